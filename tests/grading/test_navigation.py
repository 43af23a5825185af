from helpers import open_session

from subbasal.grading.navigation import (
    find_next_undecided,
    format_frame_title,
    format_progress,
    format_stack_title,
    order_frames,
)
from subbasal.study.records import Status


def test_find_next_undecided_prefers_selected_frames_and_skips_decided_ones(study):
    with open_session(study) as session:
        selected_ids = {session.states[4].frame.id}
        order = order_frames(session, priority_ids=selected_ids)
        assert order == [4, 0, 1, 2, 3, 5]
        assert find_next_undecided(session, order, 1, selected_ids) == 4
        session.set_status(4, Status.APPROVED)
        session.set_status(0, Status.REJECTED)
        assert find_next_undecided(session, order, 5, selected_ids) == 1
        progress_text = format_progress(session, order, selected_ids)
        assert progress_text == "1 of 6 approved, 1 rejected; 1 of 1 ★"


def test_order_frames_sorts_by_descending_uncertainty(study):
    with open_session(study) as session:
        order = order_frames(session, by_uncertainty=True)
        uncertainties = [session.states[index].prediction.record.uncertainty for index in order]
    assert uncertainties == sorted(uncertainties, reverse=True)
    assert uncertainties[0] > uncertainties[-1]


def test_order_frames_shuffles_masked_study(study):
    study.update_settings(masked=True)
    with open_session(study) as session:
        order = order_frames(session)
    assert sorted(order) == list(range(6)) != order


def test_format_titles_hide_names_in_masked_study(study):
    study.update_settings(masked=True)
    with open_session(study) as session:
        assert "OD" not in format_frame_title(session, 0)
        assert "scan" not in format_stack_title(study, session.stack.record)
