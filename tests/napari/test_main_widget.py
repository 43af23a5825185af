import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    compute_dice,
    draw_band,
    draw_disc,
    open_session,
    render_frame,
    run_cli,
    save_frames,
)
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox

from subbasal import Layer, Structure
from subbasal.io.user_data import get_default_grader
from subbasal.study.records import Status
from subbasal.study.store import StudyStore

SHIFT = Qt.KeyboardModifier.ShiftModifier
TRUNK_MASK = draw_band([(100, 0), (120, 383)], 4)
BRANCH_MASK = draw_band([(110, 190), (240, 250), (383, 260)], 3)
CELL_MASK = draw_disc((300, 80), 5)
MAX_TAB_HEIGHT_PX = 560


@pytest.mark.smoke
def test_main_widget_opens_and_segments(driver, tmp_path):
    driver.open_path(save_frames(tmp_path / "scan", [render_frame(TRUNK_MASK)]))
    driver.run_segmentation()
    assert driver.message.startswith("1 frame")
    structures = driver.session.structures[0]
    assert compute_dice(structures == Structure.NERVE, TRUNK_MASK) > 0.5
    driver.show_tab(driver.panel.measure_tab)
    assert driver.panel.measure_tab.frame_metrics.cnfl_mm_per_mm2 > 0


def test_main_widget_has_tooltips_and_fits_small_screen(driver):
    panel = driver.panel
    controls = [
        control
        for control_type in (QAbstractButton, QComboBox, QAbstractSpinBox)
        for control in panel.findChildren(control_type)
        if type(control).__name__ not in ("QToolButton", "QAbstractButton")  # Qt's own buttons.
    ]
    assert [control for control in controls if not control.toolTip()] == []
    for tab_index in range(panel.tab_widget.count()):
        size = panel.tab_widget.widget(tab_index).widget().minimumSizeHint()
        assert size.height() <= MAX_TAB_HEIGHT_PX
        assert size.width() <= panel.minimumWidth()


def correct_first_frame(driver):
    """Use each tool, and undo and redo, checking the labels after each step."""
    driver.controller.go_to_frame(0)
    driver.press_keys("U", SHIFT)
    driver.press_keys("D")
    driver.click_canvas((175, 220))
    driver.click_canvas((300, 80))
    assert not driver.structures[130:].any()

    driver.press_keys("T")
    driver.click_canvas((110, 190))
    driver.click_canvas((240, 250))
    driver.click_canvas((380, 260), modifiers=SHIFT)
    assert compute_dice(driver.structures[130:] == Structure.NERVE, BRANCH_MASK[130:]) > 0.8

    driver.press_keys("RA")
    driver.click_canvas((300, 80))
    assert compute_dice(driver.structures == Structure.IMMUNE_CELL, CELL_MASK) > 0.8

    driver.press_keys("WS")
    driver.click_canvas((300, 80))
    assert driver.structures[300, 80] == Structure.NEUROMA

    driver.press_keys("PY")
    driver.drag_on_canvas((20, 20), (20, 100))
    driver.press_keys("E")
    driver.drag_on_canvas((80, 40), (130, 40))
    assert driver.session.layers[0, 20, 60] == Layer.EPITHELIUM
    assert driver.structures[102, 40] == Structure.BACKGROUND

    driver.press_undo()
    assert driver.session.layers[0, 20, 60] == Layer.EPITHELIUM
    assert driver.structures[102, 40] == Structure.NERVE
    driver.press_undo()
    assert driver.session.layers[0, 20, 60] == Layer.PLEXUS
    driver.press_keys("Z", SHIFT | Qt.KeyboardModifier.ControlModifier)
    assert driver.session.layers[0, 20, 60] == Layer.EPITHELIUM


def test_main_widget_segments_corrects_resumes_and_exports(driver, tmp_path, queue_directories):
    images = [render_frame(TRUNK_MASK | BRANCH_MASK | CELL_MASK, seed) for seed in range(3)]
    scan = save_frames(tmp_path / "scan", images)
    driver.open_path(scan)
    driver.run_segmentation()
    correct_first_frame(driver)
    expected_labels = driver.structures.copy(), driver.session.layers[0].copy()
    driver.press_keys("G")
    assert driver.panel.review_tab.progress_label.text().startswith("1 of 3 approved")
    driver.press_keys("KN")
    last_frame_index = driver.controller.frame_index

    driver.reopen_path(scan)
    assert driver.controller.frame_index == last_frame_index != 0
    assert sorted((state.status, state.annotations.whorl) for state in driver.session.states) == [
        (Status.APPROVED, False),
        (Status.PREDICTED, False),
        (Status.REJECTED, True),
    ]

    queue_directories(tmp_path / "export")
    driver.click_button(driver.panel.study_tab.export_button)
    driver.wait_for_jobs()
    run_cli("import", tmp_path / "export", "--out", tmp_path / "imported", "--grader", "B")
    with open_session(StudyStore(tmp_path / "imported"), "B") as session:
        assert np.array_equal((session.structures[0], session.layers[0]), expected_labels)


CLOSE_DURING_JOBS_SCRIPT = """
import sys
from pathlib import Path
from qtpy.QtTest import QTest
from subbasal.napari.launch import open_viewer

viewer = open_viewer([Path(sys.argv[1])])
panel = viewer.window.add_plugin_dock_widget("subbasal")[1]
while not panel.controller.session:
    QTest.qWait(20)
panel.train_tab.options.settings_form["length"].value = 100
panel.train_tab.train_button.click()
panel.segment_tab.stages_combobox.setCurrentText("structures only")
panel.segment_tab.segment_button.click()
QTest.qWait(500)
panel.controller.layer_manager.structures_layer.paint((5, 30, 30), 3)
viewer.close()
"""


def test_closing_window_during_jobs_exits_and_saves_last_edit(study):
    with open_session(study, get_default_grader()) as session:
        for frame_index in range(5):
            session.set_status(frame_index, Status.APPROVED)
    command = [sys.executable, "-c", CLOSE_DURING_JOBS_SCRIPT, study.path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
    with open_session(study, get_default_grader()) as session:
        assert session.structures[5, 30, 30] == Structure.IMMUNE_CELL
