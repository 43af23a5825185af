"""Calibration of frame probabilities, their confidence, and patient scores."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from subbasal.core.labels import FloatArray, IntArray

TOP_FRAME_COUNT = 9
DEFAULT_MIN_CONFIDENCE = 0.9
PREVALENCE = 0.02
"""The fraction of frames with a microneuroma in Koseoglu et al. (2025)."""


def compute_patient_score(probabilities: ArrayLike) -> float:
    """Return the mean of the `TOP_FRAME_COUNT` highest probabilities, or of all if fewer."""
    return float(np.sort(probabilities)[-TOP_FRAME_COUNT:].mean())


def compute_confidence(probabilities: ArrayLike) -> FloatArray:
    """Return the probability of the predicted class, from 0.5 to 1."""
    return np.maximum(probabilities, 1 - np.asarray(probabilities))


def assign_confidence_bins(probabilities: ArrayLike) -> IntArray:
    """Return the lower edge of each probability's confidence bin, in percent: 50, 55, ..., 95."""
    return (
        np.minimum(np.floor(np.round(compute_confidence(probabilities) * 20, 9)).astype(int), 19)
        * 5
    )


def fit_calibration(logits: ArrayLike, is_positive: Sequence[bool]) -> tuple[float, float]:
    """Fit a logistic calibration from neuroma logits to frame probabilities, at `PREVALENCE`.

    Parameters
    ----------
    logits
        The logit of the strongest neuroma in each frame, shape (n,).
    is_positive
        Whether each frame contains a neuroma. With a single class, only the prior is applied.

    Returns
    -------
    slope, offset : float
        The ``calibration`` for `apply_calibration`.
    """
    from sklearn.linear_model import LogisticRegression

    if len(set(is_positive)) < 2:
        return 1.0, float(logit(PREVALENCE))
    regression = LogisticRegression(class_weight="balanced").fit(
        np.reshape(logits, (-1, 1)), is_positive
    )
    return round(float(regression.coef_[0, 0]), 4), round(
        float(regression.intercept_[0] + logit(PREVALENCE)), 4
    )


def apply_calibration(neuroma_logit: float, calibration: tuple[float, float]) -> float:
    """Return the probability that a frame contains a neuroma, given its strongest logit."""
    return float(expit(calibration[0] * neuroma_logit + calibration[1]))


def needs_review(probability: float, min_confidence: float) -> bool:
    """Return whether the confidence of ``probability`` is below ``min_confidence``."""
    return bool(compute_confidence(probability) < min_confidence)
