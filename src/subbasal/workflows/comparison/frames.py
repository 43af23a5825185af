"""The agreement of several readers on one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from subbasal.core.labels import Structure
from subbasal.metrics.agreement import (
    CentrelineMatch,
    ConfusionCounts,
    compute_confusion_counts,
    match_centrelines,
)
from subbasal.metrics.morphometry import compute_metrics
from subbasal.study.label_resolution import ResolvedLabels
from subbasal.study.labelled_frames import FrameRef
from subbasal.study.records import FrameRecord, StackRecord, Status
from subbasal.workflows.pooling import FrameMetrics


@dataclass(frozen=True, kw_only=True)
class ReaderScores(FrameMetrics):
    """One reader's metrics on a frame, and their agreement with the reference.

    Attributes
    ----------
    confusion_counts
        By class name, for the classes that both have.
    centreline_match
        None unless both have nerves.
    """

    confusion_counts: dict[str, ConfusionCounts]
    centreline_match: CentrelineMatch | None


@dataclass(frozen=True)
class ComparedFrame:
    """The scores of every reader on one frame. The reference is first, and scored against itself.

    ``dependent_pairs`` are the indices of readers who started from the same labels.
    """

    stack: StackRecord
    frame: FrameRecord
    frame_number: int
    scores: list[ReaderScores]
    dependent_pairs: list[tuple[int, int]]


def compare_frame(frame_ref: FrameRef, resolved_labels: Sequence[ResolvedLabels]) -> ComparedFrame:
    """Score each of ``resolved_labels`` against the first."""
    scores = [
        _score_reader(frame_ref, resolved, resolved_labels[0]) for resolved in resolved_labels
    ]
    dependent_pairs = [
        (first_index, second_index)
        for (first_index, first), (second_index, second) in combinations(
            enumerate(resolved_labels), 2
        )
        if _share_initial_labels(first, second)
    ]
    return ComparedFrame(
        frame_ref.stack.record, frame_ref.frame, frame_ref.frame_number, scores, dependent_pairs
    )


def _score_reader(
    frame_ref: FrameRef, resolved: ResolvedLabels, reference: ResolvedLabels
) -> ReaderScores:
    um_per_px, is_whorl = frame_ref.stack.record.um_per_px, frame_ref.annotations.whorl
    shared_classes = set(resolved.all_classes) & set(reference.all_classes)
    centreline_match = None
    if "nerve" in shared_classes:
        nerve_mask, reference_mask = (
            each.labels.structures == Structure.NERVE.value for each in (resolved, reference)
        )
        centreline_match = match_centrelines(nerve_mask, reference_mask, um_per_px)
    return ReaderScores(
        metrics=compute_metrics(resolved.labels, um_per_px, is_whorl, resolved.all_classes),
        digest=frame_ref.frame.digest,
        status=resolved.status,
        is_whorl=is_whorl,
        is_selected=True,
        confusion_counts=compute_confusion_counts(
            resolved.labels, reference.labels, shared_classes
        ),
        centreline_match=centreline_match,
    )


def _share_initial_labels(first: ResolvedLabels, second: ResolvedLabels) -> bool:
    """Return whether one started from the other's labels, or both from one model's prediction."""
    provenances = [resolved.provenance for resolved in (first, second) if resolved.provenance]
    graders = first.graders + second.graders
    if any(
        provenance.kind == "colleague" and provenance.grader in graders
        for provenance in provenances
    ):
        return True
    has_same_model = first.model is not None and first.model == second.model
    return (
        bool(provenances) and has_same_model and all(map(_derives_from_prediction, (first, second)))
    )


def _derives_from_prediction(resolved: ResolvedLabels) -> bool:
    if resolved.status == Status.PREDICTED:
        return True
    return resolved.provenance is not None and resolved.provenance.kind in (
        "prediction",
        "colleague",
    )
