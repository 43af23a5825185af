"""Denying a microneuroma in the window changes the labels, the metrics and the export."""

import pytest
from helpers import (
    NATIVE_UM_PER_PX,
    draw_band,
    draw_disc,
    open_session,
    read_png,
    read_rows,
    render_frame,
    run_cli,
    save_frames,
)

from subbasal import Structure
from subbasal.core.labels import create_empty_labels
from subbasal.editing.painting import paint_structures
from subbasal.io.user_data import get_default_grader
from subbasal.study.records import Status
from subbasal.study.store import StudyStore

NERVE_MASK, NEUROMA_MASK = draw_band([(100, 0), (120, 383)], 4), draw_disc((110, 190), 9)


@pytest.fixture
def two_stack_study(tmp_path):
    """A patient's two stacks of one frame. Another grader approved a neuroma on each."""
    for seed, eye in enumerate(("OD", "OS")):
        save_frames(tmp_path / "scans" / eye, [render_frame(NERVE_MASK | NEUROMA_MASK, seed)])
    run_cli("segment", tmp_path / "scans", "--out", tmp_path / "study")
    study = StudyStore(tmp_path / "study")
    study.update_stacks({record.id: {"patient": "007"} for record in study.list_records()})
    labels = paint_structures(
        create_empty_labels(NERVE_MASK.shape), NERVE_MASK, Structure.NERVE, NATIVE_UM_PER_PX
    )
    labels = paint_structures(labels, NEUROMA_MASK, Structure.NEUROMA, NATIVE_UM_PER_PX)
    for grader in ("colleague", get_default_grader()):
        for stack_index in range(2):
            with open_session(study, grader, stack=stack_index) as session:
                session.edit_labels([0], lambda *_: labels)
                session.set_status(0, Status.APPROVED)
    return study


def measure_neuroma_presence(driver, queue_directories, output_directory):
    queue_directories(output_directory)
    driver.click_button(driver.panel.measure_tab.save_button)
    driver.wait_for_jobs()
    rows = read_rows(output_directory / "frames.csv")
    return {row["stack"]: float(row["neuroma_density"]) > 0 for row in rows}


def test_deny_removes_neuroma_from_labels_metrics_and_export(
    driver, two_stack_study, queue_directories, tmp_path
):
    driver.open_path(two_stack_study.path)
    driver.show_tab(driver.panel.measure_tab)
    initial_metrics = driver.panel.measure_tab.frame_metrics
    driver.press_keys("0")
    driver.wait_for_jobs()
    denied_metrics = driver.panel.measure_tab.frame_metrics
    assert not (driver.structures == Structure.NEUROMA).any()
    assert (initial_metrics.neuroma_density > 0, denied_metrics.neuroma_density) == (True, 0)
    assert denied_metrics.cnfl_mm_per_mm2 == pytest.approx(
        initial_metrics.cnfl_mm_per_mm2, rel=0.005
    )
    assert driver.session.states[0].status == Status.APPROVED
    has_neuroma = measure_neuroma_presence(driver, queue_directories, tmp_path / "denied")
    assert has_neuroma == {"OD": False, "OS": True}
    run_cli("export", two_stack_study.path, "--names", "--out", tmp_path / "export")
    assert (read_png(tmp_path / "export/OD/structures/OD1.png") == driver.structures).all()
    driver.press_undo()
    assert ((driver.structures == Structure.NEUROMA) == NEUROMA_MASK).all()
    has_neuroma = measure_neuroma_presence(driver, queue_directories, tmp_path / "undone")
    assert has_neuroma == {"OD": True, "OS": True}


def test_undo_withdraws_denial_after_screen_moved_to_another_stack(
    driver, two_stack_study, queue_directories, tmp_path
):
    driver.open_path(two_stack_study.path)
    screen_tab = driver.show_tab(driver.panel.screen_tab)
    driver.click_button(screen_tab.screen_button)
    driver.wait_for_jobs()
    first_name, second_name = (
        frame.stack.name for frame in screen_tab.result.group_visits()[0].frames
    )
    driver.click_cell(screen_tab.ranking_view, 0)
    driver.wait_for_jobs()
    driver.click_button(screen_tab.deny_button)
    driver.wait_for_jobs()
    assert driver.session.stack.record.name == second_name
    assert "denied" in screen_tab.ranking_view.model().index(0).data()
    has_neuroma = measure_neuroma_presence(driver, queue_directories, tmp_path / "denied")
    assert has_neuroma == {first_name: False, second_name: True}
    driver.press_undo()
    driver.wait_for_jobs()
    assert driver.session.stack.record.name == first_name
    assert ((driver.structures == Structure.NEUROMA) == NEUROMA_MASK).all()
    assert "denied" not in screen_tab.ranking_view.model().index(0).data()
    has_neuroma = measure_neuroma_presence(driver, queue_directories, tmp_path / "undone")
    assert has_neuroma == {first_name: True, second_name: True}
