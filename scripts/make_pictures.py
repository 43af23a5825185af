"""Write the manual's pictures: ``xvfb-run -a python scripts/make_pictures.py``."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from qtpy.QtTest import QTest
from scipy import ndimage

from subbasal import Layer, Structure
from subbasal.core.labels import get_class_name
from subbasal.napari.launch import open_viewer
from subbasal.reports.images import draw_overlay
from subbasal.simulation import simulate_frame

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "pictures"
CROP_SIZE_PX = 128


def write_screenshots():
    """Write screenshots of the main tabs, with the sample scan open."""
    viewer = open_viewer([])
    viewer.window.resize(1280, 700)
    panel = viewer.window.add_plugin_dock_widget("subbasal")[1]

    def wait_for_jobs():
        for _ in range(2):
            QTest.qWait(600)
            while panel.controller.jobs.running_jobs:
                QTest.qWait(20)

    def save_screenshot(name, tab):
        panel.show_tab(tab)
        viewer.fit_to_view()
        wait_for_jobs()
        screenshot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
        screenshot.convert("RGB").save(OUTPUT_DIRECTORY / f"{name}.jpg", quality=85)

    wait_for_jobs()
    panel.segment_tab.segment_button.click()
    wait_for_jobs()
    panel.controller.go_to_frame(4)
    save_screenshot("segment", panel.segment_tab)
    panel.controller.go_to_frame(panel.review_tab.frame_list.frame_order[0])
    panel.review_tab.approve_button.click()
    save_screenshot("review", panel.review_tab)
    panel.measure_tab.graph_checkbox.click()
    save_screenshot("measure", panel.measure_tab)
    viewer.close()


def get_class_mask(label_class, frame):
    labels = frame.labels.layers if isinstance(label_class, Layer) else frame.labels.structures
    return labels == label_class


def score_example(label_class, frame):
    """Return the contrast of a class in a frame, or 0 if it is small or the frame has padding."""
    image, mask = frame.image, get_class_mask(label_class, frame)
    if mask.sum() < 150 or (image == 0).mean() > 0.01:
        return 0
    if isinstance(label_class, Layer):
        return (mask.mean() > 0.9) * image.std()
    margin = CROP_SIZE_PX // 2
    central_fraction = mask[margin:-margin, margin:-margin].mean()
    return np.quantile(image[mask], 0.8) / np.median(image) * central_fraction**0.2


def render_example(label_class, frame):
    """Return a captioned crop around the class, above the same crop with its overlay."""
    mask = get_class_mask(label_class, frame)
    density = ndimage.uniform_filter(mask.astype(float), CROP_SIZE_PX // 2, mode="constant")
    centre = np.unravel_index(density.argmax(), mask.shape)
    top, left = np.clip(np.subtract(centre, CROP_SIZE_PX // 2), 0, len(mask) - CROP_SIZE_PX)
    window = np.s_[top : top + CROP_SIZE_PX, left : left + CROP_SIZE_PX]
    images = np.dstack([frame.image] * 3), draw_overlay(frame.image, frame.labels)
    column = Image.fromarray(np.vstack([image[window] for image in images]))
    column = column.resize((3 * CROP_SIZE_PX // 2, 3 * CROP_SIZE_PX), Image.Resampling.BICUBIC)
    ImageDraw.Draw(column).text((4, 3), get_class_name(label_class), fill="yellow", font_size=15)
    return np.pad(column, ((0, 0), (2, 2), (0, 0)), constant_values=255)


def write_class_examples():
    """Write one picture with the clearest simulated example of each class."""
    frames = [simulate_frame((11, index)) for index in range(60)]
    columns = [
        render_example(label_class, max(frames, key=partial(score_example, label_class)))
        for label_class in (*list(Structure)[1:], Layer.EPITHELIUM, Layer.STROMA)
    ]
    Image.fromarray(np.hstack(columns)).save(OUTPUT_DIRECTORY / "classes.jpg", quality=85)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ["SUBBASAL_HOME"] = data_directory
        OUTPUT_DIRECTORY.mkdir(exist_ok=True)
        write_class_examples()
        write_screenshots()
