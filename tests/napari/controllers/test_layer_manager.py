"""Only the displayed frame, over its own image, can be edited or approved."""

import numpy as np
import pytest
from helpers import draw_band, generate_noise, render_frame, save_frames
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from subbasal import Structure
from subbasal.core.labels import create_empty_labels
from subbasal.editing.painting import paint_structures
from subbasal.study.records import Status


@pytest.fixture
def two_eye_driver(driver, tmp_path):
    """Open a dark OD of 2 frames and a bright OS of 5, and segment OD."""
    for eye, frame_count, offset in (("OD", 2, 0), ("OS", 5, 190)):
        frames = [generate_noise(offset + seed) // 4 + offset for seed in range(frame_count)]
        save_frames(tmp_path / "patient" / eye, frames)
    driver.open_path(tmp_path / "patient")
    driver.run_segmentation()
    assert driver.session.stack.record.name == "OD"
    return driver


def get_centre_brightness(driver):
    with driver.controller.layer_manager.hide_labels():
        screenshot = driver.viewer.screenshot(flash=False)
    row, column = np.floor_divide(screenshot.shape[:2], 2)
    return screenshot[row - 20 : row + 20, column - 20 : column + 20, :3].mean()


def test_layer_manager_displays_selected_image_under_its_labels(two_eye_driver):
    assert get_centre_brightness(two_eye_driver) < 70
    two_eye_driver.select_item(two_eye_driver.panel.segment_tab.image_combobox, "OS")
    two_eye_driver.run_segmentation()
    assert two_eye_driver.session.stack.record.name == "OS"
    assert get_centre_brightness(two_eye_driver) > 180


@pytest.mark.parametrize("cause", ["made visible", "added"])
def test_showing_another_image_closes_labels(two_eye_driver, cause):
    if cause == "added":
        other_image = two_eye_driver.viewer.add_image(generate_noise())
    else:
        (other_image := two_eye_driver.viewer.layers["OS"]).visible = True
    two_eye_driver.wait_for_jobs()
    assert "structures" not in two_eye_driver.viewer.layers
    assert "your work is saved" in two_eye_driver.message
    assert two_eye_driver.panel.segment_tab.selected_image is other_image


def test_clamp_slider_stops_at_last_frame_of_graded_stack(two_eye_driver):
    slider = two_eye_driver.viewer.window._qt_viewer.dims.slider_widgets[0].slider
    end_position = QPoint(slider.width() - 40, slider.height() // 2)
    QTest.mouseClick(slider, Qt.MouseButton.LeftButton, pos=end_position)
    two_eye_driver.wait_for_jobs()
    assert (slider.maximum(), slider.value(), two_eye_driver.viewer.dims.point[0]) == (4, 1, 1)
    two_eye_driver.press_keys(["Right", "Right"])
    two_eye_driver.wait_for_jobs()
    assert (slider.value(), two_eye_driver.viewer.dims.point[0]) == (1, 1)
    assert get_centre_brightness(two_eye_driver) > 15
    two_eye_driver.press_keys("G")
    assert two_eye_driver.session.states[1].status == Status.APPROVED


@pytest.mark.parametrize(
    ("hide_frame", "expected_message"),
    [
        (lambda viewer: setattr(viewer.dims, "ndisplay", 3), "2-D view"),
        (lambda viewer: viewer.dims.roll(), "2-D view"),
        (lambda viewer: setattr(viewer.layers[0], "visible", False), "image is hidden"),
        (lambda viewer: viewer.layers.reverse(), "covers its labels"),
    ],
    ids=["3-D", "rolled axes", "hidden image", "covered labels"],
)
def test_check_frame_displayed_rejects_approval_of_hidden_frame(
    study_driver, hide_frame, expected_message
):
    hide_frame(study_driver.viewer)
    study_driver.press_keys("G")
    assert study_driver.session.count_frames(Status.APPROVED) == 0
    assert expected_message in study_driver.message


@pytest.mark.parametrize("overlays_first", [False, True])
def test_tools_in_3d_view_show_message(study_driver, overlays_first):
    def show_overlays():
        study_driver.press_keys("T")
        study_driver.panel.review_tab.uncertainty_checkbox.click()
        study_driver.panel.measure_tab.graph_checkbox.click()
        study_driver.wait_for_jobs()

    if overlays_first:
        show_overlays()
    study_driver.viewer.dims.ndisplay = 3
    if not overlays_first:
        show_overlays()
    for key in "TADS":
        study_driver.controller.messages.clear()
        study_driver.press_keys(key)
        assert "2-D view" in study_driver.message
        QTest.mouseClick(study_driver.vispy_canvas.native, Qt.MouseButton.LeftButton)
    assert study_driver.session.count_frames(Status.CORRECTED) == 0
    study_driver.viewer.dims.ndisplay = 2
    study_driver.wait_for_jobs()
    assert "centrelines" in study_driver.viewer.layers


def test_remove_tool_removes_short_spur_and_keeps_parent(driver, tmp_path):
    parent, spur = draw_band([(100, 20), (100, 360)], 3), draw_band([(100, 190), (94, 188)], 2)
    driver.open_path(save_frames(tmp_path / "scan", [render_frame(parent | spur)]))
    driver.run_segmentation()
    drawn_labels = paint_structures(
        create_empty_labels(parent.shape), parent | spur, Structure.NERVE, 1
    )
    driver.session.edit_labels([0], lambda *_: drawn_labels)
    driver.viewer.scene.camera.zoom *= 1.5
    driver.press_keys("D")
    driver.click_canvas((95, 188))
    remaining_mask = driver.structures > 0
    assert remaining_mask[parent].all()
    assert not remaining_mask[:98].any()
