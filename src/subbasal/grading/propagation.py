"""Propagates a grader's corrections from an approved frame to one that overlaps it."""

from subbasal.core.errors import InputError
from subbasal.core.labels import Labels
from subbasal.editing.propagation import propagate_edits
from subbasal.grading.session import NO_LABELS_MESSAGE, GradingSession
from subbasal.registration.pairwise import register
from subbasal.study.label_files import Reading
from subbasal.study.records import Status

MAX_SOURCE_FRAMES = 12


def compute_propagation(session: GradingSession, index: int) -> tuple[int, Labels]:
    """Compute a frame's labels with the corrections of the latest approved frame that overlaps it.

    The session is not changed, so this can run on a worker thread.

    Parameters
    ----------
    session
        The open session.
    index
        The frame that receives the corrections.

    Returns
    -------
    source_index : int
        The approved frame that they come from.
    labels : Labels
        The corrected labels (h, w), for `GradingSession.edit_labels`.

    Raises
    ------
    InputError
        If the frame has no labels, no recently approved frame overlaps it, or nothing changes.
    """
    state = session.states[index]
    if not state.has_labels:
        raise InputError(NO_LABELS_MESSAGE)
    image, labels = session.images[index], state.decode_labels()
    for source_index, reading in _list_recent_approvals(session, excluded_index=index):
        source_coordinates = register(image, session.images[source_index])
        if source_coordinates is None:
            continue
        propagated_labels = propagate_edits(
            labels,
            state.decode_initial_labels().labels,
            image,
            (reading.decode_initial_labels(), reading.decode_labels()),
            source_coordinates,
            session.um_per_px,
        )
        if propagated_labels.equals(labels):
            raise InputError(
                "The last approved frame that overlaps this one has no corrections to carry here."
            )
        return source_index, propagated_labels
    raise InputError(
        f"None of the last {MAX_SOURCE_FRAMES} frames that you approved overlaps this one."
    )


def _list_recent_approvals(
    session: GradingSession, excluded_index: int
) -> list[tuple[int, Reading]]:
    """Return the index and reading of the latest approved frames, the newest first."""
    approvals = [
        (index, state.reading)
        for index, state in enumerate(session.states)
        if state.reading and state.status == Status.APPROVED and index != excluded_index
    ]
    approvals.sort(key=lambda approval: approval[1].record.at, reverse=True)
    return approvals[:MAX_SOURCE_FRAMES]
