"""Binary classification metrics for frames or patients, with bootstrap confidence intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from subbasal.core.labels import FloatArray, Mask
from subbasal.metrics.statistics import Interval
from subbasal.screening.scoring import assign_confidence_bins

BOOTSTRAP_SAMPLE_COUNT = 200


class ConfidenceBin(NamedTuple):
    """The metrics of the frames whose confidence is in one bin, 5 percentage points wide."""

    lowest_percent: int
    frame_count: int
    metrics: dict[str, float]


def compute_classification_metrics(
    is_positive: Mask, probabilities: FloatArray
) -> dict[str, float]:
    """Compute the metrics of Koseoglu et al. (2025), at a probability threshold of 0.5.

    Parameters
    ----------
    is_positive
        The true class of each case, shape (n,).
    probabilities
        The predicted probability of the positive class, shape (n,).

    Returns
    -------
    dict
        AUROC, AUPRC, sensitivity, specificity, precision, F1 and accuracy. An undefined metric
        is NaN.
    """
    is_predicted = probabilities >= 0.5
    positive_count, predicted_count = int(is_positive.sum()), int(is_predicted.sum())
    true_positives = int((is_predicted & is_positive).sum())
    true_negatives = int((~is_predicted & ~is_positive).sum())
    auroc = auprc = np.nan
    if 0 < positive_count < len(is_positive):
        auroc = float(metrics.roc_auc_score(is_positive, probabilities))
        auprc = float(metrics.average_precision_score(is_positive, probabilities))
    return {
        "AUROC": auroc,
        "AUPRC": auprc,
        "sensitivity": _divide_or_nan(true_positives, positive_count),
        "specificity": _divide_or_nan(true_negatives, len(is_positive) - positive_count),
        "precision": _divide_or_nan(true_positives, predicted_count),
        "F1": _divide_or_nan(2 * true_positives, positive_count + predicted_count),
        "accuracy": _divide_or_nan(true_positives + true_negatives, len(is_positive)),
    }


def _divide_or_nan(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else np.nan


def bootstrap_metrics(
    is_positive: Mask, probabilities: FloatArray, patients: Sequence[str]
) -> dict[str, Interval]:
    """Return `compute_classification_metrics` with 95% percentile bootstrap intervals.

    Whole patients are resampled, since the frames of one patient are not independent.

    Parameters
    ----------
    is_positive, probabilities
        The true class and the predicted probability of each case, shape (n,).
    patients
        The patient of each case.

    Returns
    -------
    dict
        The estimate and the interval of each metric.
    """
    rng = np.random.default_rng(0)
    patient_indices = np.unique(patients, return_inverse=True)[1]
    groups = [
        np.flatnonzero(patient_indices == patient) for patient in range(patient_indices.max() + 1)
    ]
    resamples = (
        np.concatenate(
            [groups[group_index] for group_index in rng.integers(len(groups), size=len(groups))]
        )
        for _ in range(BOOTSTRAP_SAMPLE_COUNT)
    )
    resampled_metrics = [
        compute_classification_metrics(is_positive[indices], probabilities[indices])
        for indices in resamples
    ]
    intervals = {}
    for name, value in compute_classification_metrics(is_positive, probabilities).items():
        finite_values = [sample[name] for sample in resampled_metrics if not np.isnan(sample[name])]
        intervals[name] = Interval(
            value, *np.percentile(finite_values or [np.nan], (2.5, 97.5)).tolist()
        )
    return intervals


def evaluate_confidence_bins(is_positive: Mask, probabilities: FloatArray) -> list[ConfidenceBin]:
    """Return the classification metrics of each bin of `assign_confidence_bins`."""
    bins = assign_confidence_bins(probabilities)
    bin_masks = {lower_percent: bins == lower_percent for lower_percent in range(50, 100, 5)}
    return [
        ConfidenceBin(
            lower_percent,
            int(mask.sum()),
            compute_classification_metrics(is_positive[mask], probabilities[mask]),
        )
        for lower_percent, mask in bin_masks.items()
    ]


def compute_curves(
    is_positive: Mask, probabilities: FloatArray
) -> tuple[tuple[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]:
    """Return the ROC curve and the precision-recall curve, each as arrays of x and y."""
    false_positive_rate, true_positive_rate, _ = metrics.roc_curve(is_positive, probabilities)
    precision, recall, _ = metrics.precision_recall_curve(is_positive, probabilities)
    return (false_positive_rate, true_positive_rate), (recall, precision)
