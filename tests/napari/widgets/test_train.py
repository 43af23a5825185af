import time

import numpy as np
import pytest
import torch
from helpers import open_session
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from subbasal import Layer, Structure
from subbasal.core.errors import InputError
from subbasal.editing.painting import paint_layer
from subbasal.io.user_data import get_default_grader
from subbasal.models.registry import list_models
from subbasal.napari.widgets.train import ESTIMATING_JOB
from subbasal.study.records import Status

TRAINING_TIMEOUT_MS = 120_000


@pytest.fixture
def train_tab(driver, study):
    """The Train tab of a study in which five of six frames are approved as stroma."""
    with open_session(study, get_default_grader()) as session:
        session.edit_labels(range(5), lambda labels, _: paint_layer(labels, Layer.STROMA))
        for frame_index in range(5):
            session.set_status(frame_index, Status.APPROVED)
    driver.open_path(study.path)
    return driver.show_tab(driver.panel.train_tab)


def test_train_widget_reports_too_few_approved_frames(study_driver):
    tab = study_driver.show_tab(study_driver.panel.train_tab)
    assert "at least 5 approved frames, and there are 0" in tab.plan_label.text()


def test_train_widget_stops_resumes_and_switches_model(driver, train_tab):
    assert "5 approved frames of 1 unassigned stack" in train_tab.plan_label.text()
    initial_model_count = len(list_models())
    train_tab.options.settings_form["length"].value = 0.4
    driver.click_button(train_tab.train_button)
    driver.qtbot.waitUntil(train_tab.curves_plot.isVisible, timeout=TRAINING_TIMEOUT_MS)
    driver.controller.layer_manager.structures_layer.paint((5, 30, 30), Structure.IMMUNE_CELL)
    driver.press_undo()
    driver.click_button(train_tab.stop_button)
    driver.wait_for_jobs()
    assert "Stopped early" in train_tab.conclusion_label.text()

    driver.click_button(train_tab.train_button)
    driver.wait_for_jobs()
    assert "is better" in train_tab.conclusion_label.text()
    assert "optimistic" in train_tab.conclusion_label.text()
    assert driver.session.study.settings.model.name == "default"

    approved_layers = np.array(driver.session.layers[:5])
    driver.click_button(train_tab.use_model_button)
    driver.wait_for_jobs()
    assert driver.session.study.settings.model.name == train_tab.result.model_directory.name
    assert (driver.session.layers[5] == Layer.STROMA).mean() > 0.9
    assert np.array_equal(driver.session.layers[:5], approved_layers)
    assert driver.panel.segment_tab.model_combobox.findText("default") > 0
    assert len(list_models()) == initial_model_count + 2


def test_train_widget_enables_button_after_out_of_memory_error(driver, train_tab, monkeypatch):
    def raise_out_of_memory(self):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("subbasal.training.trainer.Trainer._train_step", raise_out_of_memory)
    train_tab.options.settings_form["length"].value = 0.01
    driver.click_button(train_tab.train_button)
    driver.wait_for_jobs()
    assert "ran out of memory" in driver.message
    assert train_tab.train_button.isEnabled()
    assert not train_tab.stop_button.isEnabled()
    assert not train_tab.use_model_button.isEnabled()


def test_train_widget_runs_one_cancellable_estimate(driver, train_tab, monkeypatch):
    length_field, requested_lengths = train_tab.options.settings_form["length"], []

    def estimate_until_cancelled(workloads, device, progress):
        requested_lengths.append(length_field.value)
        while True:
            progress(0, 1)
            time.sleep(0.01)

    monkeypatch.setattr(
        "subbasal.workflows.training.segmentation.estimate_training_seconds",
        estimate_until_cancelled,
    )
    for _ in range(8):
        QTest.keyClick(length_field.native, Qt.Key.Key_Up)
    driver.qtbot.waitUntil(lambda: bool(requested_lengths), timeout=TRAINING_TIMEOUT_MS)
    assert requested_lengths == [3]
    QTest.keyClick(length_field.native, Qt.Key.Key_Up)
    driver.qtbot.waitUntil(lambda: len(requested_lengths) == 2, timeout=TRAINING_TIMEOUT_MS)
    ((job, job_bar),) = driver.panel.status_area.job_bars.items()
    assert job.title == ESTIMATING_JOB
    driver.click_button(job_bar.cancel_button)
    driver.wait_for_jobs()
    assert train_tab.plan_label.text() == "The estimate was cancelled."


def test_train_widget_passes_checked_diagnoses_to_screening_recipe(driver, study, monkeypatch):
    def report_diagnoses(*_, positive_diagnoses, **options):
        raise InputError(f"Positive: {positive_diagnoses}")

    monkeypatch.setattr("subbasal.workflows.training.plan_training", report_diagnoses)
    study.update_stacks({study.list_records()[0].id: {"diagnosis": "pain & dry eye"}})
    driver.open_path(study.path)
    tab = driver.show_tab(driver.panel.train_tab)
    tab.options.settings_form["recipe"].native.setCurrentText("the screening classifier")
    driver.wait_for_jobs()
    assert tab.plan_label.text() == "Positive: []"
    tab.options.diagnosis_selector.checkboxes["pain & dry eye"].click()
    driver.wait_for_jobs()
    assert tab.plan_label.text() == "Positive: ['pain & dry eye']"
