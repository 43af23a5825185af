import threading

import numpy as np
import pytest
from helpers import draw_cell
from qtpy.QtCore import Qt

from subbasal import Layer, Structure
from subbasal.grading.propagation import compute_propagation
from subbasal.napari import dialogs
from subbasal.study.records import Status

SHIFT = Qt.KeyboardModifier.ShiftModifier


def test_fill_frames_keeps_corrected_nerves_under_stroma(study_driver, study):
    study_driver.press_keys("Q")
    study_driver.drag_on_canvas((30, 30), (30, 90))
    corrected_structures = study_driver.structures.copy()
    assert corrected_structures[30, 60] == Structure.NERVE
    study_driver.press_keys("I", SHIFT)
    assert not study_driver.structures.any()
    study_driver.reopen_path(study.path)
    assert (study_driver.controller.frame_index, study_driver.structures.any()) == (0, False)
    study_driver.press_keys("U", SHIFT)
    assert np.array_equal(study_driver.structures, corrected_structures)


def test_fill_frames_labels_selected_range_in_one_undo_step(study_driver):
    frame_list = study_driver.show_tab(study_driver.panel.review_tab).frame_list
    study_driver.click_cell(frame_list, 1)
    study_driver.click_cell(frame_list, 3, modifiers=SHIFT)
    study_driver.trigger_more_action("Call 3 frames stroma")
    is_stroma = [study_driver.session.layers[index, 0, 0] == Layer.STROMA for index in range(6)]
    assert np.flatnonzero(is_stroma).tolist() == sorted(frame_list.frame_order[1:4])
    assert frame_list.model().index(2, 2).data() == "100% off plexus"
    study_driver.press_undo()
    assert study_driver.session.count_frames(Status.CORRECTED) == 0


@pytest.mark.parametrize("is_approved_during_job", [False, True])
def test_carry_corrections_applies_only_to_unchanged_frame(
    study_driver, monkeypatch, is_approved_during_job
):
    resume_event = threading.Event()

    def compute_after_resume(*arguments):
        result = compute_propagation(*arguments)
        assert resume_event.wait(60)
        return result

    monkeypatch.setattr(
        "subbasal.napari.controllers.review.compute_propagation", compute_after_resume
    )
    session = study_driver.session
    draw_cell(session, 0, centre=(190, 190))
    study_driver.press_keys("G")
    study_driver.controller.go_to_frame(1)
    study_driver.press_keys("CG" if is_approved_during_job else "C")
    resume_event.set()
    study_driver.wait_for_jobs()
    if is_approved_during_job:
        assert session.states[1].status == Status.APPROVED
        assert "the frame changed" in study_driver.message
    else:
        assert session.states[1].status == Status.CORRECTED
        assert study_driver.message == "Corrections carried from OD1."


def test_restore_earlier_labels_restores_reverted_reading(study_driver, monkeypatch):
    draw_cell(study_driver.session, 0)
    study_driver.trigger_more_action("Revert")
    assert study_driver.structures[30, 30] != Structure.IMMUNE_CELL
    monkeypatch.setattr(dialogs, "ask_choice", lambda prompt, choices: 0)
    study_driver.trigger_more_action("Bring back")
    study_driver.wait_for_jobs()
    assert study_driver.structures[30, 30] == Structure.IMMUNE_CELL
