"""Iterates over a study's frames and their labels, for every operation that reads them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from subbasal.core.errors import InputError, StudyError
from subbasal.core.labels import GrayImage
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult, ProgressTracker
from subbasal.study.label_resolution import LabelResolver, ResolvedLabels
from subbasal.study.records import ADJUDICATION, FrameAnnotations, FrameRecord, Status
from subbasal.study.stack import StoredStack, get_reader_id
from subbasal.study.store import StudyStore

APPROVED = (Status.APPROVED,)
NOT_REJECTED = (Status.PREDICTED, Status.CORRECTED, Status.APPROVED)
ANY_STATUS = (*NOT_REJECTED, Status.REJECTED)


@dataclass(frozen=True)
class FrameRef:
    """A frame of a study. ``frame_number`` is its position in its stack, from 1."""

    study: StudyStore
    stack: StoredStack
    frame: FrameRecord
    frame_number: int
    annotations: FrameAnnotations

    @property
    def error_context(self) -> tuple[str, str]:
        """The names that identify the frame in an error message."""
        return self.stack.record.name, self.frame.name

    def read_image(self) -> GrayImage:
        """Return the frame's pixels."""
        return self.stack.read_image(self.frame)


@dataclass(frozen=True)
class LabelledFrame(FrameRef):
    """A frame with the labels that count for it."""

    resolved: ResolvedLabels


def iter_frame_refs(
    study: StudyStore, stacks: Sequence[StoredStack], batch_result: BatchResult
) -> Iterator[FrameRef]:
    """Yield every frame of ``stacks``, and record the unreadable stacks in ``batch_result``."""
    for stack in stacks:
        with batch_result.collect_errors(stack.record.name):
            annotations = stack.read_annotations()
            for frame_number, frame in enumerate(stack.frames, start=1):
                yield FrameRef(study, stack, frame, frame_number, annotations[frame.id])


def iter_labelled_frames(
    study: StudyStore,
    stacks: Sequence[StoredStack],
    statuses: Collection[Status],
    batch_result: BatchResult,
    *,
    grader: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[LabelledFrame]:
    """Yield the frames that have labels with one of ``statuses``.

    Parameters
    ----------
    study
        The study that holds ``stacks``.
    stacks
        The stacks to read, in order.
    statuses
        Such as `APPROVED`, `NOT_REJECTED` or `ANY_STATUS`.
    batch_result
        Receives an error for each frame that is disputed or damaged, and for each stack with
        frames that are not segmented.
    grader
        Use only this grader's readings.
    progress
        Receives the number of frames read.
    """
    tracker = ProgressTracker(progress, sum(stack.record.frame_count for stack in stacks))
    include_undecided = Status.PREDICTED in statuses
    for stack in stacks:
        resolver, unsegmented_count = LabelResolver(stack, grader), 0
        for frame_ref in iter_frame_refs(study, [stack], batch_result):
            with batch_result.collect_errors(*frame_ref.error_context):
                resolved = resolver.resolve_frame(
                    frame_ref.frame, include_undecided=include_undecided
                )
                unsegmented_count += resolved is None
                if resolved and resolved.status in statuses:
                    yield LabelledFrame(**vars(frame_ref), resolved=resolved)
            tracker.advance()
        if unsegmented_count and include_undecided:
            batch_result.errors.append(
                f"{stack.record.name}: {unsegmented_count} frames are not segmented yet, "
                "and are left out."
            )


def check_grader(stacks: Sequence[StoredStack], grader: str | None) -> None:
    """Raise `InputError` for an unknown ``grader``, whose labels would all be predictions."""
    if grader is None or any(get_reader_id(grader) in stack.list_readers() for stack in stacks):
        return
    graders = list_grader_names(stacks)
    if get_reader_id(grader) not in map(get_reader_id, graders):
        raise InputError(
            f"Nobody has graded here as '{grader}'. "
            f"The graders are: {', '.join(graders) or 'none'}."
        )


def list_grader_names(stacks: Sequence[StoredStack]) -> list[str]:
    """Return the sorted names of everybody who has graded or adjudicated in ``stacks``."""
    names: dict[str, str] = {}
    for stack in stacks:
        for reader in stack.list_readers():
            if reader not in names or reader == ADJUDICATION:
                with suppress(StudyError):
                    readings = (stack.load_reading(frame, reader) for frame in stack.frames)
                    if reading := next(filter(None, readings), None):
                        names[get_reader_id(reading.record.grader)] = reading.record.grader
    return sorted(names.values())
