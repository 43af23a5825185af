"""Agreement of labels with reference labels, per pixel and along centrelines."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from subbasal.core.labels import (
    NATIVE_UM_PER_PX,
    STRUCTURE_CLASSES,
    IntArray,
    LabelClass,
    LabelImage,
    Labels,
    Layer,
    Mask,
    Structure,
    get_class_name,
)
from subbasal.imaging.thinning import find_skeleton_pixels

CENTRELINE_TOLERANCE_UM = 3 * NATIVE_UM_PER_PX


class ConfusionCounts(NamedTuple):
    """The pixel counts of one class in one frame."""

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int

    @property
    def dice(self) -> float | None:
        """The Dice coefficient, or None if neither label image has the class."""
        error_count = self.false_negatives + self.false_positives
        return _divide_or_none(2 * self.true_positives, 2 * self.true_positives + error_count)


class PixelScores(NamedTuple):
    """The scores of one class over several frames. A score without any weight is None."""

    dice: float | None
    sensitivity: float | None
    specificity: float | None


class CentrelineMatch(NamedTuple):
    """Counts of centreline pixels, matched within `CENTRELINE_TOLERANCE_UM`.

    Attributes
    ----------
    reference_count, detected_count
        All reference pixels, and those that match a predicted pixel.
    predicted_count, false_positive_count
        All predicted pixels, and those that match no reference pixel.
    """

    reference_count: int
    detected_count: int
    predicted_count: int
    false_positive_count: int

    @classmethod
    def from_matches(cls, matches: Sequence["CentrelineMatch"]) -> "CentrelineMatch":
        """Return the sum of the counts of several frames."""
        return cls(*np.reshape(matches, (-1, 4)).sum(axis=0).astype(int).tolist())

    @property
    def sensitivity(self) -> float | None:
        """The fraction of the reference that is detected, or None if it is empty."""
        return _divide_or_none(self.detected_count, self.reference_count)

    @property
    def false_discovery_rate(self) -> float | None:
        """The fraction of the prediction that is false, or None if it is empty."""
        return _divide_or_none(self.false_positive_count, self.predicted_count)


def compute_confusion_counts(
    predicted: Labels, reference: Labels, classes: Collection[LabelClass]
) -> dict[str, ConfusionCounts]:
    """Return the pixel counts of each class in one frame.

    Parameters
    ----------
    predicted, reference
        Labels of one shape. Structures are compared on the plexus of ``reference`` only.
    classes
        The classes to compare. "layers" stands for each `Layer`.

    Returns
    -------
    dict
        The counts by class name. "background" is included if all structure classes are.
    """
    plexus_mask = reference.layers == Layer.PLEXUS.value
    structure_matrix = _compute_confusion_matrix(
        predicted.structures[plexus_mask], reference.structures[plexus_mask]
    )
    structures = [structure for name, structure in STRUCTURE_CLASSES.items() if name in classes]
    if len(structures) == len(STRUCTURE_CLASSES):
        structures.insert(0, Structure.BACKGROUND)
    counts = {
        get_class_name(structure): _get_class_counts(structure_matrix, structure)
        for structure in structures
    }
    if "layers" in classes:
        layer_matrix = _compute_confusion_matrix(predicted.layers, reference.layers)
        counts |= {get_class_name(layer): _get_class_counts(layer_matrix, layer) for layer in Layer}
    return counts


def _compute_confusion_matrix(predicted: LabelImage, reference: LabelImage) -> IntArray:
    """Return the pixel counts (4, 4), indexed by the reference and then the predicted value."""
    return np.bincount((reference * 4 + predicted).ravel(), minlength=16).reshape(4, 4)


def _get_class_counts(matrix: IntArray, value: int) -> ConfusionCounts:
    true_positives = int(matrix[value, value])
    false_negatives = int(matrix[value].sum()) - true_positives
    false_positives = int(matrix[:, value].sum()) - true_positives
    true_negatives = int(matrix.sum()) - true_positives - false_negatives - false_positives
    return ConfusionCounts(true_positives, false_negatives, false_positives, true_negatives)


def compute_weighted_scores(frame_counts: Sequence[ConfusionCounts]) -> PixelScores:
    """Return the scores of one class, averaged over frames.

    For Dice and sensitivity, a frame's weight is its count of reference pixels of the class. For
    specificity, it is the count of its other reference pixels.
    """
    total = ConfusionCounts(*np.reshape(frame_counts, (-1, 4)).sum(axis=0))
    positive_count = total.true_positives + total.false_negatives
    weighted_dice = sum(
        (counts.dice or 0) * (counts.true_positives + counts.false_negatives)
        for counts in frame_counts
    )
    return PixelScores(
        _divide_or_none(weighted_dice, positive_count),
        _divide_or_none(total.true_positives, positive_count),
        _divide_or_none(total.true_negatives, total.true_negatives + total.false_positives),
    )


def match_centrelines(predicted: Mask, reference: Mask, um_per_px: float) -> CentrelineMatch:
    """Match the skeletons of two nerve masks.

    Parameters
    ----------
    predicted, reference
        Masks of one shape (h, w).
    um_per_px
        The pixel size in µm.
    """
    predicted_points = find_skeleton_pixels(predicted)
    reference_points = find_skeleton_pixels(reference)
    is_detected = _match_points(reference_points, predicted_points, um_per_px)
    is_correct = _match_points(predicted_points, reference_points, um_per_px)
    return CentrelineMatch(
        len(reference_points),
        int(is_detected.sum()),
        len(predicted_points),
        int((~is_correct).sum()),
    )


def intersect_labels(first: Labels, second: Labels, um_per_px: float) -> Labels:
    """Return the labels on which two readers agree.

    Parameters
    ----------
    first, second
        Labels of one frame.
    um_per_px
        The pixel size in µm.

    Returns
    -------
    Labels
        The structure pixels of ``first`` that have the same class in ``second`` within
        `CENTRELINE_TOLERANCE_UM`. Where the layers differ, the layer is `Layer.OTHER`.
    """
    first_structures, second_structures = first.structures, second.structures
    structures = np.zeros_like(first_structures)
    for value in STRUCTURE_CLASSES.values():
        points = np.argwhere(first_structures == value)
        is_matched = _match_points(points, np.argwhere(second_structures == value), um_per_px)
        structures[tuple(points[is_matched].T)] = value
    return Labels(structures, first.layers * (first.layers == second.layers))


def _match_points(points: IntArray, candidates: IntArray, um_per_px: float) -> Mask:
    """Return whether each point has a candidate within `CENTRELINE_TOLERANCE_UM`."""
    max_distance_px = CENTRELINE_TOLERANCE_UM / um_per_px + 1e-6
    return np.isfinite(KDTree(candidates).query(points, distance_upper_bound=max_distance_px)[0])


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
