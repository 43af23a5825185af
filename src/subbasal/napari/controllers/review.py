"""Commands on whole frames: approve, reject, carry corrections and restore earlier labels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from subbasal.core.errors import InputError
from subbasal.core.labels import Labels, Layer
from subbasal.editing.painting import paint_layer
from subbasal.grading import GradingSession
from subbasal.grading.navigation import find_next_undecided, format_frame_title
from subbasal.grading.propagation import compute_propagation
from subbasal.napari import dialogs
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.study.label_files import Reading
from subbasal.study.records import ReadingStatus, Status

CARRYING_JOB = "Carrying corrections"
READING_HISTORY_JOB = "Reading earlier labels"

ResultT = TypeVar("ResultT")


class ReviewController:
    """Applies the Review tab's commands to the displayed frame. Each is one undo step."""

    def __init__(self, controller: ViewerController) -> None:
        self._controller = controller

    def decide_and_advance(self, status: ReadingStatus, frame_order: Sequence[int]) -> None:
        """Set the frame's ``status``, and go to the next undecided frame in ``frame_order``."""

        def decide(session: GradingSession, frame_index: int) -> None:
            session.set_status(frame_index, status)
            self._advance_queue(session, frame_index, frame_order)

        self._controller.apply_to_current_frame(decide)

    def reopen_frame(self) -> None:
        """Withdraw the frame's approval or rejection."""
        self._controller.apply_to_current_frame(
            lambda session, frame_index: session.set_status(frame_index, Status.CORRECTED)
        )

    def revert_frame(self) -> None:
        """Replace the frame's labels with the prediction."""
        self._controller.apply_to_current_frame(GradingSession.revert_to_prediction)

    def start_from_colleague(self, reading: Reading) -> None:
        """Replace the frame's labels with those of another grader's ``reading``."""
        self._controller.apply_to_current_frame(
            lambda session, frame_index: session.start_from_colleague(frame_index, reading)
        )

    def fill_frames(self, frame_indices: Sequence[int], layer: Layer) -> None:
        """Label the whole of each frame as one corneal ``layer``."""
        self._controller.apply_to_current_frame(
            lambda session, _: session.edit_labels(
                frame_indices, lambda labels, _: paint_layer(labels, layer)
            )
        )

    def set_whorl(self, frame_indices: Sequence[int], is_whorl: bool) -> None:
        """Record whether the frames show the whorl."""
        self._controller.apply_to_current_frame(
            lambda session, _: session.annotate_frames(frame_indices, whorl=is_whorl)
        )

    def carry_corrections(self) -> None:
        """Apply the corrections of the last approved frame that overlaps this one."""
        self._compute_then_apply(CARRYING_JOB, compute_propagation, self._apply_propagation)

    def restore_earlier_labels(self) -> None:
        """Ask which of the grader's earlier readings of the frame to restore, and restore it."""
        self._compute_then_apply(READING_HISTORY_JOB, GradingSession.read_history, _restore_reading)

    def _advance_queue(
        self, session: GradingSession, frame_index: int, frame_order: Sequence[int]
    ) -> None:
        messages, selection = self._controller.messages, self._controller.selection
        next_index = find_next_undecided(session, frame_order, frame_index, selection.frame_ids)
        if next_index is None:
            messages.show_info("Every frame of this stack is done.")
            return
        if (
            session.states[frame_index].frame.id in selection.frame_ids
            and session.states[next_index].frame.id not in selection.frame_ids
        ):
            other_stack_count = len(selection.frame_keys) - len(selection.frame_ids)
            messages.show_info(
                f"The ★ frames here are done; the eye's other stacks have {other_stack_count}."
                if other_stack_count
                else "This eye's ★ frames are done. The rest are optional."
            )
        self._controller.go_to_frame(next_index)

    def _apply_propagation(
        self, session: GradingSession, frame_index: int, propagation: tuple[int, Labels]
    ) -> None:
        source_index, labels = propagation
        session.edit_labels([frame_index], lambda *_: labels)
        source_title = format_frame_title(session, source_index)
        self._controller.messages.show_info(f"Corrections carried from {source_title}.")

    def _compute_then_apply(
        self,
        title: str,
        compute_result: Callable[[GradingSession, int], ResultT],
        apply_result: Callable[[GradingSession, int, ResultT], object],
    ) -> None:
        """Compute in a job, and apply the result if the frame is still displayed and unchanged."""
        controller = self._controller

        def start_job(session: GradingSession, frame_index: int) -> None:
            state = session.states[frame_index]

            def apply_if_unchanged(result: ResultT, current: GradingSession, index: int) -> None:
                if current is not session or index != frame_index or current.states[index] != state:
                    raise InputError(f"{title} was cancelled, because the frame changed meanwhile.")
                apply_result(session, frame_index, result)

            controller.jobs.start(
                title,
                lambda job: compute_result(session, frame_index),
                lambda result: controller.apply_to_current_frame(
                    partial(apply_if_unchanged, result)
                ),
                quiet=True,
            )

        if not controller.jobs.is_running(title):
            controller.apply_to_current_frame(start_job)


def _restore_reading(session: GradingSession, frame_index: int, readings: list[Reading]) -> None:
    if not readings:
        raise InputError("You have no earlier labels for this frame.")
    titles = [
        f"{reading.record.status}, {reading.record.at.astimezone():%Y-%m-%d %H:%M:%S}"
        for reading in readings
    ]
    choice_index = dialogs.ask_choice("Choose the earlier labels to restore.", titles)
    if choice_index is not None:
        session.restore_reading(frame_index, readings[choice_index])
