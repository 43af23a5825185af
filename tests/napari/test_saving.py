"""What the window writes: File > Save, Save elsewhere, and the tabs' outputs."""

import threading

import pytest
from helpers import approve_frames, read_rows
from qtpy.QtCore import Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLineEdit

from subbasal import Study
from subbasal.core.errors import SubbasalError
from subbasal.grading import flush_open_sessions


def type_metadata(driver, patient, eye):
    driver.panel.show_tab(driver.panel.study_tab)
    table = driver.panel.study_tab.stack_table
    for column, value in ((1, patient), (2, eye)):
        position = table.visualItemRect(table.item(0, column)).center()
        QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=position)
        QTest.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=position)
        editor = next(x for x in table.findChildren(QLineEdit) if x.isVisible())
        QTest.keyClicks(editor, value)
        QTest.keyClick(editor, Qt.Key.Key_Return)
        driver.wait_for_jobs()


@pytest.fixture
def reassigned_driver(driver, study):
    """A stack that opened as one patient's OD, and was corrected to another's OS."""
    study.update_stacks({study.list_records()[0].id: {"patient": "wrong", "eye": "OD"}})
    driver.open_path(study.path)
    type_metadata(driver, "right", "OS")
    return driver


def test_file_save_writes_corrected_patient_and_eye(reassigned_driver, study, tmp_path):
    reassigned_driver.press_keys("G")
    reassigned_driver.viewer.layers.save(str(tmp_path / "saved"), plugin="subbasal")
    (row,) = read_rows(tmp_path / "saved" / "frames.csv")
    names = {entry["code"]: entry["name"] for entry in read_rows(study.path / "key.csv")}
    assert (names[row["patient"]], row["eye"]) == ("right", "OS")
    assert reassigned_driver.controller.layer_manager.image_layer.name == "right OS: scan"


def test_file_save_processes_events_and_can_be_cancelled(study_driver, tmp_path, monkeypatch):
    cancelled_event, export_labels = threading.Event(), Study.export_labels

    def wait_and_export(*arguments, **options):
        assert cancelled_event.wait(30)
        return export_labels(*arguments, **options)

    def cancel_jobs():
        study_driver.controller.jobs.cancel()
        cancelled_event.set()

    monkeypatch.setattr(Study, "export_labels", wait_and_export)
    study_driver.press_keys("G")
    QTimer.singleShot(0, cancel_jobs)
    with pytest.raises(SubbasalError, match="cancelled"):
        study_driver.viewer.layers.save(str(tmp_path / "saved"), plugin="subbasal")
    assert not (tmp_path / "saved" / "frames.csv").exists()


def test_save_elsewhere_writes_corrected_patient_and_eye(
    reassigned_driver, study, tmp_path, queue_directories, disconnect_share
):
    disconnect_share(study.path)
    reassigned_driver.press_keys("G")
    reassigned_driver.qtbot.waitUntil(
        reassigned_driver.panel.status_area.save_elsewhere_button.isVisible
    )
    queue_directories(tmp_path / "rescued")
    reassigned_driver.click_button(reassigned_driver.panel.status_area.save_elsewhere_button)
    reassigned_driver.wait_for_jobs()
    assert reassigned_driver.session.study.path == tmp_path / "rescued"
    (record,) = reassigned_driver.session.study.list_records()
    assert (record.patient, record.eye) == ("right", "OS")


def test_outputs_raise_error_while_edits_are_unsaved(
    study_driver, study, tmp_path, queue_directories, disconnect_share
):
    study_driver.press_keys("GGGGG")
    flush_open_sessions(study.path)
    disconnect_share(study_driver.session.stack.directory / "readings")
    study_driver.press_keys("N")
    study_driver.wait_for_jobs()
    panel = study_driver.panel
    for button in (
        panel.measure_tab.save_button,
        panel.measure_tab.compare_button,
        panel.study_tab.export_button,
        panel.screen_tab.screen_button,
        panel.screen_tab.save_button,
        panel.train_tab.train_button,
    ):
        study_driver.controller.messages.clear()
        queue_directories(tmp_path / "output")
        study_driver.click_button(button)
        study_driver.wait_for_jobs()
        assert "they are not saved" in study_driver.message, button.text()
    with pytest.raises(SubbasalError, match="they are not saved"):
        study_driver.viewer.layers.save(str(tmp_path / "output"), plugin="subbasal")
    assert not (tmp_path / "output").exists()
    assert (panel.screen_tab.result, panel.train_tab.result) == (None, None)


def test_compare_reports_two_graders_when_third_only_adjudicates(
    driver, study, tmp_path, queue_directories
):
    approve_frames(study, "A", [0, 1])
    approve_frames(study, "B", [0])
    approve_frames(study, "B", [1], cell_centre=(30, 30))
    driver.open_path(study.path)
    driver.click_button(driver.panel.study_tab.adjudicate_checkbox)
    driver.wait_for_jobs()
    driver.press_keys("G")
    queue_directories(tmp_path / "agreement")
    driver.click_button(driver.panel.measure_tab.compare_button)
    driver.wait_for_jobs()
    assert driver.message.startswith("2 frames compared"), driver.message
    assert (tmp_path / "agreement" / "report.html").exists()
