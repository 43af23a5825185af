"""The approved frames of some studies, as training samples at a model's pixel size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from subbasal.core.labels import STRUCTURE_CLASSES, Labels
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult, pluralize
from subbasal.imaging.resampling import compute_resampled_shape, resize_image, resize_labels
from subbasal.metrics.morphometry import count_objects
from subbasal.study.labelled_frames import (
    APPROVED,
    LabelledFrame,
    check_grader,
    iter_labelled_frames,
)
from subbasal.study.store import StudyStore
from subbasal.training.samples import Sample


@dataclass(frozen=True)
class StudySample:
    """A training sample, and the frame that it was resampled from."""

    labelled_frame: LabelledFrame
    sample: Sample


def collect_study_samples(
    studies: Sequence[StudyStore],
    grader: str | None,
    um_per_px: float,
    batch_result: BatchResult,
    progress: ProgressCallback = ignore_progress,
) -> list[StudySample]:
    """Return each distinct approved frame once, so that it cannot be on both sides of a split."""
    stacks_by_study = {study: study.list_stacks() for study in studies}
    check_grader([stack for stacks in stacks_by_study.values() for stack in stacks], grader)
    samples: dict[str, StudySample] = {}
    for study, stacks in stacks_by_study.items():
        for frame in iter_labelled_frames(
            study, stacks, APPROVED, batch_result, grader=grader, progress=progress
        ):
            if frame.frame.digest not in samples and frame.resolved.classes:
                with batch_result.collect_errors(*frame.error_context):
                    samples[frame.frame.digest] = StudySample(
                        frame, _resample_frame(frame, um_per_px)
                    )
    return list(samples.values())


def describe_objects(samples: Sequence[Sample]) -> Iterator[str]:
    """Yield the amount of each class, among the samples that annotate it."""
    for name, structure in STRUCTURE_CLASSES.items():
        if masks := [
            sample.labels.structures == structure for sample in samples if name in sample.classes
        ]:
            yield pluralize(sum(map(count_objects, masks)), name)
    if layer_frame_count := sum("layers" in sample.classes for sample in samples):
        yield f"the layers of {pluralize(layer_frame_count, 'frame')}"


def _resample_frame(frame: LabelledFrame, um_per_px: float) -> Sample:
    record, labels = frame.stack.record, frame.resolved.labels
    shape = compute_resampled_shape(record.shape, record.um_per_px, um_per_px)
    resized = Labels(resize_labels(labels.structures, shape), resize_labels(labels.layers, shape))
    scale = np.divide(shape, record.shape)
    outlines = tuple(np.multiply(outline, scale) for outline in frame.annotations.artifacts)
    return Sample(
        resize_image(frame.read_image(), shape), resized, frame.resolved.classes, outlines
    )
