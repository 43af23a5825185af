"""Measures the frames of one eye at one visit."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee
from threading import Event

from subbasal.core.errors import StudyError
from subbasal.core.labels import FloatArray, LabelClass, compute_layer_fractions
from subbasal.core.parallel import call_in_processes
from subbasal.core.progress import CancelledError, ProgressCallback
from subbasal.core.results import BatchResult
from subbasal.metrics.morphometry import compute_metrics
from subbasal.metrics.record import Metrics
from subbasal.study.labelled_frames import (
    APPROVED,
    NOT_REJECTED,
    LabelledFrame,
    iter_labelled_frames,
)
from subbasal.study.records import FrameKey, FrameRecord, ModelRef, StackRecord
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore
from subbasal.workflows.pooling import FrameMetrics
from subbasal.workflows.selection import EyeSelection, compute_fold_fraction


@dataclass(frozen=True, kw_only=True)
class MeasuredFrame(FrameMetrics):
    """A frame's metrics and their provenance, without its pixels."""

    stack: StackRecord
    frame: FrameRecord
    frame_number: int
    layer_fractions: FloatArray
    fold_fraction: float | None
    graders: tuple[str, ...]
    model: ModelRef | None
    predicted_classes: tuple[LabelClass, ...]


@dataclass(frozen=True)
class MeasuredEye:
    """The measured frames of one eye at one visit, over all its stacks."""

    stacks: Sequence[StackRecord]
    frames: Sequence[MeasuredFrame]
    batch_result: BatchResult


@dataclass(frozen=True)
class MeasurementOptions:
    """Which frames and labels count. See `subbasal.Study.measure_eyes`."""

    approved: bool = False
    grader: str | None = None
    every_frame: bool = False


def measure_eye(
    study: StudyStore,
    options: MeasurementOptions,
    stacks: Sequence[StoredStack],
    progress: ProgressCallback,
) -> MeasuredEye:
    """Measure the frames of ``stacks``, which show one eye at one visit, and flag its selection."""
    batch_result = BatchResult(
        pixel_sizes={stack.record.um_per_px for stack in stacks}, stack_count=len(stacks)
    )
    statuses = APPROVED if options.approved else NOT_REJECTED
    labelled_frames, frames_to_measure = tee(
        iter_labelled_frames(
            study, stacks, statuses, batch_result, grader=options.grader, progress=progress
        )
    )
    frame_count = sum(stack.record.frame_count for stack in stacks)

    def select_frames(check_cancelled: ProgressCallback) -> Collection[FrameKey]:
        return (
            ()
            if options.every_frame
            else EyeSelection(study, stacks).select_frames(check_cancelled)
        )

    with _run_in_background(select_frames) as selection_future:
        all_metrics = call_in_processes(map(_create_metrics_task, frames_to_measure), frame_count)
        pairs = zip(all_metrics, labelled_frames, strict=True)
        frames = [_create_measured_frame(frame, metrics) for metrics, frame in pairs]
    selected_keys: Collection[FrameKey] = ()
    with batch_result.collect_errors(stacks[0].record.name):
        selected_keys = selection_future.result()
    for index, frame in enumerate(frames):
        if options.every_frame or (frame.stack.id, frame.frame.id) in selected_keys:
            frames[index] = replace(frame, is_selected=not frame.is_whorl)
    batch_result.frame_count = len(frames)
    return MeasuredEye([stack.record for stack in stacks], frames, batch_result)


@contextmanager
def _run_in_background(
    function: Callable[[ProgressCallback], Collection[FrameKey]],
) -> Iterator[Future[Collection[FrameKey]]]:
    """Run ``function`` on another thread during the block, and cancel it if the block fails."""
    cancel_event = Event()

    def check_cancelled(completed: int, total: int) -> None:
        if cancel_event.is_set():
            raise CancelledError

    with ThreadPoolExecutor(1) as executor:
        try:
            yield executor.submit(function, check_cancelled)
        except BaseException:
            cancel_event.set()
            raise


def _create_metrics_task(frame: LabelledFrame) -> Callable[[], Metrics]:
    resolved, um_per_px = frame.resolved, frame.stack.record.um_per_px
    return partial(
        compute_metrics, resolved.labels, um_per_px, frame.annotations.whorl, resolved.all_classes
    )


def _create_measured_frame(frame: LabelledFrame, metrics: Metrics) -> MeasuredFrame:
    resolved, fold_fraction = frame.resolved, None
    with suppress(StudyError):  # A damaged prediction does not invalidate a grader's reading.
        fold_fraction = compute_fold_fraction(frame.stack.read_prediction(frame.frame))
    return MeasuredFrame(
        metrics=metrics,
        digest=frame.frame.digest,
        status=resolved.status,
        is_whorl=frame.annotations.whorl,
        is_selected=False,
        stack=frame.stack.record,
        frame=frame.frame,
        frame_number=frame.frame_number,
        layer_fractions=compute_layer_fractions(resolved.labels.layers),
        fold_fraction=fold_fraction,
        graders=resolved.graders,
        model=resolved.model,
        predicted_classes=resolved.predicted_classes,
    )
