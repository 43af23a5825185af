import errno
import shutil
import threading

import dask.array
import numpy as np
import pytest
from helpers import add_banner, generate_noise, open_session, save_frames, simulate_plexus_sequence
from PIL import Image, ImageDraw

import subbasal
from subbasal import Structure
from subbasal.grading import session as session_module
from subbasal.io.neuronj import format_tracings
from subbasal.napari import dialogs
from subbasal.napari.controllers import warning_relay
from subbasal.study.records import Status


@pytest.fixture
def lazy_reader(monkeypatch):
    """Make every stack of several frames count as long."""
    for module in ("reader", "controllers.session_loader"):
        monkeypatch.setattr(f"subbasal.napari.{module}.MAX_EAGER_FRAME_COUNT", 1)


@pytest.fixture
def open_preview(driver, lazy_reader, monkeypatch):
    """Return a function that opens a study but pauses before its labels, until an event is set."""
    resume_event, load_frame_states = threading.Event(), session_module.load_frame_states

    def pause_and_load(*arguments, **options):
        resume_event.wait(30)
        return load_frame_states(*arguments, **options)

    def open_paused(study_path):
        monkeypatch.setattr(session_module, "load_frame_states", pause_and_load)
        driver.viewer.layers.clear()
        driver.viewer.open(str(study_path), plugin="subbasal")
        driver.qtbot.waitUntil(lambda: any(layer.ndim == 3 for layer in driver.viewer.layers))
        return resume_event

    yield open_paused
    resume_event.set()


def test_open_stack_displays_saved_frame_before_labels_are_loaded(driver, study, open_preview):
    with open_session(study, driver.controller.grader.name) as session:
        session.save_position(4)
    resume_event = open_preview(study.path)
    (preview_layer,) = driver.viewer.layers
    assert (driver.session, driver.viewer.dims.current_step[0]) == (None, 4)
    assert np.array_equal(preview_layer.data[4], simulate_plexus_sequence()[4].image)
    driver.viewer.dims.set_point(0, 1)
    resume_event.set()
    driver.wait_for_jobs()
    assert [layer.name for layer in driver.viewer.layers] == [
        "scan",
        "corneal layers",
        "structures",
    ]
    assert driver.controller.frame_index == 1


def test_open_stack_hides_names_in_preview_of_masked_study(driver, tmp_path, open_preview):
    images = [Image.fromarray(frame.image // 2) for frame in simulate_plexus_sequence()[:2]]
    for image in images:
        ImageDraw.Draw(image).text((12, 10), "SURNAME Forename 1970", fill=255, font_size=16)
    driver.open_path(save_frames(tmp_path / "SURNAME", list(map(np.array, images))))
    driver.run_segmentation()
    study = driver.session.study
    study.update_settings(masked=True)
    resume_event = open_preview(study.path)
    (preview_layer,) = driver.viewer.layers
    assert "SURNAME" not in preview_layer.name
    assert 0 < preview_layer.data.max() < 200
    resume_event.set()
    driver.wait_for_jobs()
    assert len(driver.viewer.layers) == 3


def test_open_layer_aligns_long_scan_with_labels_when_file_is_damaged(
    driver, scan, lazy_reader, monkeypatch
):
    notifications = []
    monkeypatch.setattr(warning_relay, "show_warning", notifications.append)
    (scan / "OD3.png").write_text("no image")
    driver.open_path(scan)
    (image_layer,) = driver.viewer.layers
    assert len(image_layer.data) == 6
    driver.viewer.dims.set_point(0, 0)
    driver.run_segmentation()
    assert "OD3.png" in notifications[0]
    (scan / "OD4.png").unlink()
    expected_images = [simulate_plexus_sequence()[index].image for index in (0, 1, 3, 4, 5)]
    assert np.array_equal(image_layer.data, expected_images)
    assert driver.session.count_frames(Status.PREDICTED) == 5


def test_open_layer_aligns_labels_with_external_layer(driver, queue_directories, tmp_path):
    images = [frame.image for frame in simulate_plexus_sequence()[:2]]
    data = dask.array.from_array(np.stack([np.dstack([add_banner(image)] * 3) for image in images]))
    image_layer = driver.viewer.add_image(data, rgb=True, scale=(1, 3, 3), translate=(5, 70, -20))
    queue_directories(tmp_path)
    driver.run_segmentation()
    labels_layer = driver.viewer.layers["structures"]
    assert np.array_equal(labels_layer.data[1], subbasal.segment(images[1]).structures)
    assert labels_layer.data_to_world((1, 10, 20)) == image_layer.data_to_world((1, 10, 20))
    driver.controller.go_to_frame(1)
    assert (driver.controller.frame_index, driver.viewer.dims.point[0]) == (1, 6)
    # A second layer without a file goes into the same study, without a second dialog.
    driver.viewer.add_image(generate_noise())
    driver.run_segmentation()
    assert driver.viewer.layers["structures"].data.shape == (384, 384)
    assert len(driver.session.study.list_records()) == 2


def test_open_layer_asks_for_study_directory_if_scan_is_read_only(
    driver, scan, queue_directories, tmp_path, monkeypatch
):
    class ReadOnlyPath(type(scan)):
        def is_file(self):
            raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("subbasal.grading.loading.get_sibling_study_path", ReadOnlyPath)
    driver.open_path(scan)
    queue_directories(tmp_path / "writable")
    driver.run_segmentation()
    assert driver.session.study.path == tmp_path / "writable"
    assert driver.session.count_frames(Status.PREDICTED) == 6


@pytest.mark.parametrize(
    ("choice_index", "expected_study"), [(0, "copy.subbasal"), (1, "scan.subbasal")]
)
def test_open_layer_adds_copied_scan_to_original_study_only_on_request(
    driver, scan, tmp_path, monkeypatch, choice_index, expected_study
):
    driver.open_path(scan)
    driver.run_segmentation()
    copied_scan = shutil.copytree(scan, tmp_path / "other" / "copy")
    driver.open_path(copied_scan)
    assert driver.session is None
    pending_choices = [choice_index]
    monkeypatch.setattr(dialogs, "ask_choice", lambda *_: pending_choices.pop())
    driver.run_segmentation()
    assert (driver.session.study.path.name, pending_choices) == (expected_study, [])
    driver.viewer.layers.clear()
    driver.open_path(copied_scan)
    assert driver.session.study.path.name == expected_study


def test_open_path_offsets_tracings_by_banner_of_external_layer(
    driver, queue_directories, tmp_path
):
    image = np.rot90(add_banner(simulate_plexus_sequence()[0].image), 2)
    driver.viewer.add_image(image)
    queue_directories(tmp_path)
    driver.run_segmentation()
    points = np.array([(150.0, 50), (150, 200)])
    (tmp_path / "traced.ndf").write_text(format_tracings([points], image.shape))
    driver.open_path(tmp_path / "traced.ndf")
    nerve_mask = driver.session.structures[0] == Structure.NERVE
    assert nerve_mask[50, 50:200].all()
    assert not nerve_mask[60:].any()
