import numpy as np
import pytest
from helpers import (
    approve_frames,
    erase_structures,
    measure_tables,
    open_session,
    run_cli,
    save_frames,
    simulate_plexus_sequence,
)

from subbasal.study.records import Status
from subbasal.workflows.selection import EyeSelection


def test_selection_is_stored_and_redrawn_after_rejection(study):
    def get_selected_indices():
        selected_ids = {
            frame for _, frame in EyeSelection(study, study.list_stacks()).select_frames()
        }
        return [
            index
            for index, frame in enumerate(study.list_stacks()[0].frames)
            if frame.id in selected_ids
        ]

    (first,) = get_selected_indices()
    assert not (study.path / "selections").exists()
    with open_session(study) as session:
        erase_structures(session, first)
        session.write_queue.flush()
        assert get_selected_indices() == [first], "erasing its nerves does not unselect it"
        session.set_status(first, Status.REJECTED)
    (second,) = get_selected_indices()
    with open_session(study) as session:
        session.set_status(first, Status.APPROVED)
        manual_choice = session.stack.record.id, session.states[second].frame.id
    assert second != first
    assert get_selected_indices() == [first]
    EyeSelection(study, study.list_stacks()).set_selected(manual_choice, True)
    study.update_stacks({manual_choice[0]: {"patient": "assigned late", "eye": "OS"}})
    assert get_selected_indices() == sorted([first, second])


def test_selection_is_filled_from_later_scan(study, tmp_path):
    eye = {"patient": "P", "eye": "OD"}
    study.update_stacks({study.list_records()[0].id: eye})
    approve_frames(study, "A", [0])
    assert measure_tables(study, tmp_path / "out")[1][0]["frames"] == "1"
    run_cli(
        "segment",
        save_frames(tmp_path / "later", [simulate_plexus_sequence(2, 9, 0)[0].image]),
        "--out",
        study.path,
    )
    study.update_stacks({study.list_records()[1].id: eye})
    assert measure_tables(study, tmp_path / "out")[1][0]["frames"] == "2"


def test_selection_keeps_manual_choices_when_stacks_are_joined(study, tmp_path):
    later_scan = save_frames(tmp_path / "later", [simulate_plexus_sequence(2, 9, 0)[0].image])
    run_cli("segment", later_scan, "--out", study.path)
    stack = study.list_stacks()[0]
    (automatic_key,) = EyeSelection(study, [stack]).select_frames()
    manual_choice = {(stack.record.id, frame.id) for frame in stack.frames[:3]} - {automatic_key}
    EyeSelection(study, [stack]).set_selected(automatic_key, False)
    for key in manual_choice:
        EyeSelection(study, [stack]).set_selected(key, True)
    study.update_stacks(
        {record.id: {"patient": "P", "eye": "OD"} for record in study.list_records()}
    )
    other = study.list_stacks()[1]
    selected_keys = EyeSelection(study, study.list_stacks()).select_frames()
    assert selected_keys == manual_choice | {(other.record.id, other.frames[0].id)}


def test_selection_ignores_padding(study, tmp_path):
    padded = [np.pad(frame.image, 40) for frame in simulate_plexus_sequence()]
    scan = save_frames(tmp_path / "padded", padded)
    run_cli("segment", scan, "--out", study.path, "--um-per-px", 400 / 384)
    frames, (_, padded_eye) = measure_tables(study, tmp_path / "out")
    selected_name = next(row["frame"] for row in frames[6:] if row["selected"] == "yes")
    expected = next(row["cnfl_mm_per_mm2"] for row in frames[:6] if row["frame"] == selected_name)
    assert float(padded_eye["cnfl_mm_per_mm2"]) == pytest.approx(float(expected), rel=0.05)
