"""The frames of some studies that are known to hold a microneuroma, or to hold none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subbasal.core.labels import FloatArray, GrayImage, Structure
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.study.label_resolution import GraderConflictError, LabelResolver
from subbasal.study.labelled_frames import FrameRef, check_grader, iter_frame_refs
from subbasal.study.patients import infer_patients
from subbasal.study.records import Status
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore
from subbasal.training.copy_paste import compute_neuroma_centroids
from subbasal.workflows.screening import ScreenedFrame


@dataclass(frozen=True, eq=False)
class ScreeningSample:
    """A frame with its label, and the centroids (n, 2) of the neuromas in its approved reading."""

    frame_ref: FrameRef
    patient: str
    is_positive: bool
    neuroma_points: FloatArray

    @property
    def identity(self) -> tuple[object, ...]:
        """What identifies the sample in a checkpoint's directory name."""
        return self.frame_ref.frame.digest, self.is_positive, self.neuroma_points.tolist()

    def read_image(self) -> GrayImage:
        """Return the frame's pixels."""
        return self.frame_ref.read_image()

    def to_screened_frame(self, probability: float) -> ScreenedFrame:
        """Return the frame as scored with ``probability``."""
        ref = self.frame_ref
        return ScreenedFrame(
            ref.stack.record,
            ref.frame,
            ref.frame_number,
            probability,
            self.is_positive,
            self.patient,
        )


def collect_screening_samples(
    studies: Sequence[StudyStore],
    grader: str | None,
    batch_result: BatchResult,
    progress: ProgressCallback = ignore_progress,
) -> list[ScreeningSample]:
    """Return each distinct frame that was confirmed, denied, or approved for neuromas."""
    stacks_by_study = {study: study.list_stacks() for study in studies}
    check_grader([stack for stacks in stacks_by_study.values() for stack in stacks], grader)
    samples = {}
    for study, stacks in stacks_by_study.items():
        patients = infer_patients(stack.record for stack in stacks)
        for index, stack in enumerate(stacks):
            progress(index, len(stacks))
            patient = patients[stack.record.id]
            for sample in _iter_stack_samples(study, stack, patient, grader, batch_result):
                samples[sample.frame_ref.frame.digest] = sample
    return list(samples.values())


def _iter_stack_samples(
    study: StudyStore,
    stack: StoredStack,
    patient: str,
    grader: str | None,
    batch_result: BatchResult,
) -> Iterator[ScreeningSample]:
    grader_resolver, consensus_resolver = LabelResolver(stack, grader), LabelResolver(stack)
    for frame_ref in iter_frame_refs(study, [stack], batch_result):
        with batch_result.collect_errors(*frame_ref.error_context):
            is_positive, points = _resolve_finding(frame_ref, grader_resolver)
            if is_positive is not None and not consensus_resolver.is_rejected(frame_ref.frame):
                yield ScreeningSample(frame_ref, patient, is_positive, points)


def _resolve_finding(
    frame_ref: FrameRef, resolver: LabelResolver
) -> tuple[bool | None, FloatArray]:
    """Return whether the frame holds a neuroma, and where. A decision overrides the labels."""
    is_confirmed, no_points = frame_ref.annotations.microneuroma, np.empty((0, 2))
    if is_confirmed is False:
        return False, no_points
    try:
        resolved = resolver.resolve_frame(frame_ref.frame, include_undecided=False)
    except GraderConflictError:
        if is_confirmed:
            return True, no_points
        raise
    if resolved is None or resolved.status != Status.APPROVED or "neuroma" not in resolved.classes:
        return is_confirmed, no_points
    points = compute_neuroma_centroids(resolved.labels.structures == Structure.NEUROMA)
    return is_confirmed or len(points) > 0, points
