"""The order and the display names of the frames and stacks that a grader works through."""

from collections.abc import Collection, Sequence

from natsort import natsorted, ns

from subbasal.grading.frame_state import FrameState
from subbasal.grading.session import GradingSession
from subbasal.study.records import StackRecord, Status
from subbasal.study.store import StudyStore


def order_frames(
    session: GradingSession, *, by_uncertainty: bool = False, priority_ids: Collection[str] = ()
) -> list[int]:
    """Return the indices of the frames to grade, in grading order.

    An adjudicator gets only the disputed frames. In a masked study the order is shuffled.

    Parameters
    ----------
    session
        The open session.
    by_uncertainty
        Whether the most uncertain predictions come first.
    priority_ids
        The ids of the frames that precede all others.
    """
    states = session.states
    order = list(range(len(states)))
    if session.grader.adjudicating:
        order = [index for index in order if states[index].is_disputed]
    if session.study.settings.masked:
        order.sort(key=lambda index: states[index].frame.id)
    if by_uncertainty:
        order.sort(key=lambda index: -_get_uncertainty(states[index]))
    priority_indices = _find_indices(session, priority_ids)
    return sorted(order, key=lambda index: index not in priority_indices)


def find_next_undecided(
    session: GradingSession,
    order: Sequence[int],
    current_index: int,
    priority_ids: Collection[str] = (),
) -> int | None:
    """Return the next index in ``order`` whose frame has labels but no decision, or None.

    The search wraps around, and prefers the frames whose id is in ``priority_ids``.
    """
    start = order.index(current_index) + 1 if current_index in order else 0
    undecided_indices = session.get_indices(Status.PREDICTED) | session.get_indices(
        Status.CORRECTED
    )
    candidates = [index for index in (*order[start:], *order[:start]) if index in undecided_indices]
    priority_indices = _find_indices(session, priority_ids)
    return min(candidates, key=lambda index: index not in priority_indices, default=None)


def order_stacks(study: StudyStore) -> list[StackRecord]:
    """Return the stacks sorted by patient, eye and visit or, in a masked study, shuffled."""
    if study.settings.masked:
        return sorted(study.list_records(), key=lambda record: record.id)
    return natsorted(
        study.list_records(),
        key=lambda record: (
            not record.patient,
            record.patient,
            record.eye,
            record.visit,
            record.name,
        ),
        alg=ns.IGNORECASE,
    )


def format_stack_title(study: StudyStore, record: StackRecord) -> str:
    """Return a stack's patient, eye, visit and name or, in a masked study, its id."""
    if study.settings.masked:
        return record.id
    prefix = " ".join(filter(None, (record.patient, record.eye, record.visit)))
    return f"{prefix}: {record.name}" if prefix else record.name


def format_frame_title(session: GradingSession, index: int) -> str:
    """Return a frame's name or, in a masked study, its id."""
    frame = session.states[index].frame
    return frame.id if session.study.settings.masked else frame.name


def format_progress(
    session: GradingSession, order: Sequence[int], selected_ids: Collection[str]
) -> str:
    """Return a summary of the frames in ``order``, such as "37 of 100 approved; 2 of 6 ★"."""
    indices = set(order)
    approved_indices = indices & session.get_indices(Status.APPROVED)
    suffix = "disputed frames approved" if session.grader.adjudicating else "approved"
    text = f"{len(approved_indices)} of {len(order)} {suffix}"
    if rejected_indices := indices & session.get_indices(Status.REJECTED):
        text += f", {len(rejected_indices)} rejected"
    if selected_indices := indices & _find_indices(session, selected_ids):
        text += f"; {len(selected_indices & approved_indices)} of {len(selected_indices)} ★"
    return text


def _find_indices(session: GradingSession, frame_ids: Collection[str]) -> set[int]:
    return {
        session.frame_indices[frame_id]
        for frame_id in frame_ids
        if frame_id in session.frame_indices
    }


def _get_uncertainty(state: FrameState) -> float:
    return state.prediction.record.uncertainty if state.prediction else 0
