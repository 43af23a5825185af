import threading

import numpy as np
import pytest
from helpers import save_frames, simulate_plexus_sequence

import subbasal
from subbasal import Layer, Structure
from subbasal.core.labels import ALL_CLASSES, NATIVE_UM_PER_PX
from subbasal.napari import dialogs
from subbasal.segmentation.api import load_segmenter
from subbasal.study.records import Status
from subbasal.study.store import StudyStore
from subbasal.workflows.prediction import Predictor

START_INDEX = 4


@pytest.fixture
def resume_event(driver, scan, monkeypatch):
    """Start to segment ``scan``, and pause after its first frame until the event is set."""
    event, predict_frames = threading.Event(), Predictor.predict_frames

    def predict_and_pause(*arguments):
        for result in predict_frames(*arguments):
            yield result
            event.wait(30)

    monkeypatch.setattr(Predictor, "predict_frames", predict_and_pause)
    driver.open_path(scan)
    driver.viewer.dims.set_point(0, START_INDEX)
    driver.click_button(driver.panel.segment_tab.segment_button)
    driver.qtbot.waitUntil(
        lambda: bool(driver.session and driver.session.count_frames(Status.PREDICTED)),
        timeout=60_000,
    )
    yield event
    event.set()


def list_layer_names(driver):
    return [layer.name for layer in driver.viewer.layers]


def test_segment_layer_creates_paintable_labels_for_sample(driver):
    layers = driver.viewer.layers
    driver.viewer.open_sample("subbasal", "scan")
    driver.wait_for_jobs()
    driver.run_segmentation()
    assert list_layer_names(driver) == ["simulated scan", "corneal layers", "structures"]
    for layer in layers:
        assert (layer.scale[-1], str(layer.units[-1])) == (
            pytest.approx(NATIVE_UM_PER_PX),
            "micrometer",
        )
    assert all((frame == Structure.NERVE).mean() > 0.01 for frame in layers["structures"].data[:9])
    layer_values = set(np.unique(layers["corneal layers"].data))
    assert layer_values >= {Layer.EPITHELIUM, Layer.PLEXUS, Layer.STROMA}
    device_text = driver.panel.segment_tab.device_label.text()
    assert device_text.startswith(("Device: CPU", "Device: GPU", "Device: Apple"))
    driver.press_keys("W")
    driver.drag_on_canvas((40, 40), (40, 80))
    assert (driver.structures[40, 42:78] == Structure.NEUROMA).all()
    assert driver.session.states[driver.controller.frame_index].status == Status.CORRECTED


def test_segment_layer_starts_at_displayed_frame_and_keeps_it_on_cancel(driver, resume_event):
    assert driver.session.get_indices(Status.PREDICTED) == {START_INDEX}
    assert "Wait" in driver.panel.segment_tab.segment_button.toolTip()
    driver.click_button(next(iter(driver.panel.status_area.job_bars.values())).cancel_button)
    resume_event.set()
    driver.wait_for_jobs()
    assert 1 <= driver.session.count_frames(Status.PREDICTED) < 6
    driver.run_segmentation()
    assert driver.session.count_frames(Status.PREDICTED) == 6


@pytest.mark.parametrize(
    "modify_viewer",
    [
        lambda driver: driver.viewer.layers.remove("structures"),
        lambda driver: setattr(driver.viewer.layers["structures"], "name", "renamed"),
        lambda driver: driver.viewer.layers.reverse(),
        lambda driver: (driver.viewer.window.remove_dock_widget(driver.dock), driver.open_panel()),
    ],
    ids=["deleted", "renamed", "reordered", "panel closed"],
)
def test_segment_layer_keeps_edit_when_layers_change(driver, resume_event, modify_viewer):
    point = (START_INDEX, 30, 30)
    driver.controller.layer_manager.structures_layer.paint(point, Structure.IMMUNE_CELL)
    modify_viewer(driver)
    resume_event.set()
    driver.wait_for_jobs()
    driver.run_segmentation()
    assert driver.session.count_frames(Status.PREDICTED) == 5
    assert driver.controller.layer_manager.structures_layer.data[point] == Structure.IMMUNE_CELL


def test_segment_layer_shows_network_error_and_enables_button(driver, scan, monkeypatch):
    def raise_out_of_memory(*arguments, **options):
        raise RuntimeError("CUDA out of memory")

    monkeypatch.setattr("torch.nn.functional.conv2d", raise_out_of_memory)
    driver.open_path(scan)
    driver.run_segmentation()
    assert "ran out of memory" in driver.message
    assert driver.panel.segment_tab.segment_button.isEnabled()


def test_segment_layer_loads_no_network_for_stored_predictions(driver, study, monkeypatch):
    monkeypatch.delattr("subbasal.workflows.prediction.load_segmenter")
    driver.open_path(study.path)
    driver.run_segmentation()
    assert driver.message.startswith("6 frames")


def test_segment_layer_runs_one_stage_on_one_frame(driver, scan):
    driver.open_path(scan)
    driver.panel.segment_tab.frames_combobox.setCurrentText("this frame")
    driver.panel.segment_tab.stages_combobox.setCurrentText("layers only")
    driver.run_segmentation()
    assert driver.session.count_frames(Status.PREDICTED) == 1
    assert driver.session.layers[driver.controller.frame_index].any()
    assert not driver.structures.any()


@pytest.mark.parametrize(
    "stage_sequence",
    [
        ("layers and structures", "layers only", "structures only"),
        ("structures only", "layers only"),
    ],
)
def test_segment_layer_with_one_stage_keeps_other_stage(driver, tmp_path, stage_sequence):
    image = simulate_plexus_sequence()[0].image
    driver.open_path(save_frames(tmp_path / "scan", [image]))
    for stages in stage_sequence:
        driver.select_item(driver.panel.segment_tab.stages_combobox, stages)
        driver.run_segmentation()
    (stack,) = StudyStore(driver.session.study.path).list_stacks()
    assert stack.read_prediction(stack.frames[0]).record.classes == ALL_CLASSES
    assert np.array_equal(driver.session.structures[0], subbasal.segment(image).structures)


def test_segment_layer_requires_pixel_size_of_nonstandard_image(driver, tmp_path):
    image = simulate_plexus_sequence()[0].image.repeat(2, axis=0).repeat(2, axis=1)
    driver.open_path(save_frames(tmp_path / "large", [image]))
    tab = driver.panel.segment_tab
    assert not tab.segment_button.isEnabled()
    assert "0.5208" in tab.hint_label.text()
    for um_per_px in (0.5208, 0.39):
        tab.pixel_size_spinbox.setValue(um_per_px)
        driver.run_segmentation()
        assert driver.session.um_per_px == driver.viewer.layers["structures"].scale[-1] == um_per_px
        assert driver.structures.any()


def test_segment_layer_applies_pixel_size_after_label_layer_was_deleted(study_driver):
    study_driver.viewer.layers.remove("structures")
    study_driver.wait_for_jobs()
    study_driver.panel.segment_tab.pixel_size_spinbox.setValue(0.7813)
    study_driver.run_segmentation()
    assert study_driver.session.um_per_px == 0.7813


@pytest.mark.parametrize(("is_confirmed", "expected_model"), [(False, "default"), (True, "tracer")])
def test_segment_layer_confirms_model_change_after_label_layer_was_deleted(
    study_driver, study, monkeypatch, is_confirmed, expected_model
):
    questions = []

    def record_question(question):
        questions.append(question)
        return is_confirmed

    monkeypatch.setattr(dialogs, "ask_confirmation", record_question)
    study_driver.viewer.layers.remove("structures")
    study_driver.wait_for_jobs()
    study_driver.select_item(study_driver.panel.segment_tab.model_combobox, "tracer")
    study_driver.run_segmentation()
    (question,) = questions
    assert "from 'default' to 'tracer'" in question
    assert StudyStore(study.path).settings.model.name == expected_model
    assert list_layer_names(study_driver) == ["scan", "corneal layers", "structures"]


def test_segment_layer_runs_on_selected_device(driver, scan, monkeypatch):
    requested_devices = []

    def record_device(model_directory, device):
        requested_devices.append(device)
        return load_segmenter(model_directory, device)

    monkeypatch.setattr("subbasal.workflows.prediction.load_segmenter", record_device)
    tab = driver.panel.segment_tab
    driver.open_path(scan)
    driver.select_item(tab.device_selector.combobox, "CPU")
    driver.run_segmentation()
    assert (requested_devices, tab.device_label.text()) == (["cpu"], "Device: CPU")
    assert tab.device_selector.combobox.currentText() == "CPU"
