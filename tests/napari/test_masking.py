"""The window of a masked study shows no name."""

import numpy as np
import pytest
from helpers import approve_frames, run_cli, save_frames, simulate_plexus_sequence
from PIL import Image, ImageDraw
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QLabel,
    QLineEdit,
    QWidget,
)

from subbasal.study.store import StudyStore

MARKER_NAMES = ("Patientname", "Stackname", "Framename", "Visitname", "Colleaguename", "Studyname")


def collect_window_text(driver):
    """Return every title, label, tooltip and list entry, and napari's status for each layer."""
    window = driver.panel.window()
    texts = [str(layer.get_status((0, 0, 0))) for layer in driver.viewer.layers]
    for widget in (window, *window.findChildren(QWidget)):
        texts += [widget.windowTitle(), widget.toolTip()]
        if isinstance(widget, QLabel | QLineEdit | QAbstractButton):
            texts.append(widget.text())
        if isinstance(widget, QAbstractItemView) and (model := widget.model()):
            texts += [
                str(model.index(row, 0).data(role))
                for row in range(model.rowCount())
                for role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole)
            ]
    return "\n".join(texts)


def find_names(text):
    return [line for line in text.splitlines() if any(name in line for name in MARKER_NAMES)]


@pytest.fixture
def named_study(tmp_path):
    """Two stacks, with a disputed frame, and a unique marker in every name."""
    images = [frame.image for frame in simulate_plexus_sequence()]
    for start_index, eye in ((0, "OD"), (2, "OS")):
        directory = tmp_path / "Patientname" / f"Stackname {eye}"
        save_frames(
            directory, images[start_index : start_index + 2], ["Framename1.png", "Framename2.png"]
        )
    run_cli("segment", tmp_path / "Patientname", "--out", tmp_path / "Studyname")
    study = StudyStore(tmp_path / "Studyname")
    metadata = {"patient": "Patientname", "visit": "Visitname"}
    study.update_stacks({record.id: metadata for record in study.list_records()})
    approve_frames(study, "Colleaguename A", [0])
    approve_frames(study, "Colleaguename B", [0], cell_centre=(30, 30))
    return study


def test_masking_removes_names_from_window(driver, named_study, tmp_path):
    driver.open_path(tmp_path / "Patientname")
    driver.click_button(driver.panel.screen_tab.screen_button)
    driver.wait_for_jobs()
    assert find_names(collect_window_text(driver))
    driver.panel.study_tab.names_checkbox.click()
    driver.panel.study_tab.masked_checkbox.click()
    driver.wait_for_jobs()
    assert find_names(collect_window_text(driver)) == []
    assert not driver.panel.study_tab.names_checkbox.isChecked()


def test_masked_study_opened_from_its_scans_shows_no_names(
    driver, named_study, tmp_path, queue_directories, disconnect_share
):
    named_study.update_settings(masked=True)
    driver.open_path(tmp_path / "Patientname")
    panel = driver.panel
    assert len(driver.viewer.layers) == 3
    buttons = (
        panel.study_tab.export_button,
        panel.measure_tab.save_button,
        panel.screen_tab.screen_button,
    )
    for button in (*buttons, panel.train_tab.train_button, panel.segment_tab.segment_button):
        queue_directories(tmp_path / button.text())
        driver.click_button(button)
        driver.wait_for_jobs()
        assert driver.message
        assert find_names(collect_window_text(driver)) == []
    for tab_index in range(panel.tab_widget.count()):
        panel.tab_widget.setCurrentIndex(tab_index)
        driver.wait_for_jobs()
    disconnect_share(named_study.path)
    driver.press_keys("G")
    driver.qtbot.waitUntil(panel.status_area.save_error_label.isVisible)
    assert find_names(collect_window_text(driver)) == []


def test_masked_study_hides_burnt_in_name(driver, tmp_path):
    image = Image.fromarray(simulate_plexus_sequence()[0].image // 2)
    ImageDraw.Draw(image).text((12, 10), "SURNAME Forename 1970", fill=255, font_size=16)
    driver.open_path(save_frames(tmp_path / "scan", [np.array(image)]))
    driver.run_segmentation()
    assert driver.controller.layer_manager.image_layer.data[0].max() == 255
    driver.panel.study_tab.masked_checkbox.click()
    driver.wait_for_jobs()
    displayed_image = driver.controller.layer_manager.image_layer.data[0]
    assert displayed_image.max() < 200
    assert np.array_equal(displayed_image[100:], np.array(image)[100:])
    assert np.array_equal(driver.session.images[0], image)
