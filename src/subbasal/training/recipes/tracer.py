"""Fitting of the log-Gabor tracer: its thresholds, its feature subset and its SVM."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy import ndimage
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from subbasal.core.errors import InputError
from subbasal.core.labels import NATIVE_UM_PER_PX, FloatArray, IntArray, Layer, Mask, Structure
from subbasal.imaging.ridges import compute_ridge_response
from subbasal.metrics.agreement import CENTRELINE_TOLERANCE_UM, CentrelineMatch, match_centrelines
from subbasal.models.model_card import TracerConfig
from subbasal.models.tracer import (
    FEATURE_NAMES,
    RbfSvm,
    Tracer,
    compute_candidate_mask,
    compute_features,
    find_candidate_segments,
    round_to_indices,
)
from subbasal.training.samples import Sample

_LOW_THRESHOLDS = (0.012, 0.018, 0.025, 0.035, 0.05)
_HIGH_FACTORS = (1.5, 2.2, 3.2)
_SVM_PENALTIES = (1.0, 5.0, 25.0)
_SVM_GAMMAS = (0.3, 1.0)
_MAX_TUNING_FRAMES = 20
_MAX_SEARCH_SEGMENTS = 1200
_MAX_TRAINING_SEGMENTS = 8000
_MIN_SEGMENTS_PER_CLASS = 10
_MIN_FEATURE_COUNT = 5
_FALSE_POSITIVE_WEIGHT = 0.4
"""Below 1, so that the thresholds favour sensitivity: the SVM can only remove segments."""
MAX_STEP_COUNT = len(_LOW_THRESHOLDS) * len(_HIGH_FACTORS) + len(FEATURE_NAMES)


def fit_tracer(
    samples: Sequence[Sample], seed: int, should_continue: Callable[[], bool] = lambda: True
) -> Tracer:
    """Fit a tracer to the nerves of ``samples``.

    Parameters
    ----------
    samples
        The training frames. Those without annotated nerves are ignored.
    seed
        The seed for subsampling the segments.
    should_continue
        Called up to `MAX_STEP_COUNT` times. Once it returns false, the best result so far is used.

    Raises
    ------
    InputError
        If there are too few frames with nerves, or too few true or false segments.
    """
    samples = [
        sample for sample in samples if "nerve" in sample.classes and _get_nerve_mask(sample).any()
    ]
    if len(samples) < 2:
        raise InputError(
            f"The tracer needs at least 2 approved frames with nerves, got {len(samples)}. "
            "Approve more frames."
        )
    low, high = _tune_thresholds(
        samples[:: math.ceil(len(samples) / _MAX_TUNING_FRAMES)], should_continue
    )
    features, is_nerve, frame_indices = _collect_segments(samples, low, high)
    true_count = is_nerve.sum()
    false_count = (~is_nerve).sum()
    if min(true_count, false_count) < _MIN_SEGMENTS_PER_CLASS:
        raise InputError(
            f"The tracer needs at least {_MIN_SEGMENTS_PER_CLASS} true and as many false candidate "
            f"segments, got {true_count} and {false_count}. Approve more frames."
        )
    # Long segments are drawn more often, since the score is weighted by length.
    sampling_weights = np.exp(features[:, FEATURE_NAMES.index("length")])
    order = np.argsort(
        np.random.default_rng(seed).exponential(size=len(sampling_weights)) / sampling_weights
    )
    scaler = StandardScaler().fit(features)
    search_indices = order[:_MAX_SEARCH_SEGMENTS]
    scaled_features = scaler.transform(features)
    columns, svm = _select_features(
        scaled_features[search_indices],
        is_nerve[search_indices],
        frame_indices[search_indices],
        should_continue,
    )
    train_indices = order[:_MAX_TRAINING_SEGMENTS]
    svm.fit(
        scaled_features[train_indices][:, columns],
        is_nerve[train_indices],
        np.sqrt(sampling_weights[train_indices] / sampling_weights[train_indices].mean()),
    )
    arrays = (
        scaler.mean_[columns],
        scaler.scale_[columns],
        svm.support_vectors_,
        svm.dual_coef_[0],
        np.array([svm.gamma]),
        svm.intercept_,
    )
    return Tracer(
        TracerConfig(
            low=low, high=high, features=tuple(FEATURE_NAMES[column] for column in columns)
        ),
        RbfSvm(*arrays),
    )


def _get_nerve_mask(sample: Sample) -> Mask:
    return np.isin(sample.labels.structures, (Structure.NERVE, Structure.NEUROMA))


def _tune_thresholds(
    samples: Sequence[Sample], should_continue: Callable[[], bool]
) -> tuple[float, float]:
    strengths = [
        compute_ridge_response(sample.image).strength * (sample.labels.layers == Layer.PLEXUS)
        for sample in samples
    ]
    scores = {}
    for low, factor in product(_LOW_THRESHOLDS, _HIGH_FACTORS):
        candidate_masks = (
            compute_candidate_mask(strength, low, low * factor) for strength in strengths
        )
        match = CentrelineMatch.from_matches(
            [
                match_centrelines(mask, _get_nerve_mask(sample), NATIVE_UM_PER_PX)
                for mask, sample in zip(candidate_masks, samples, strict=True)
            ]
        )
        scores[low, round(low * factor, 4)] = (
            match.detected_count - _FALSE_POSITIVE_WEIGHT * match.false_positive_count
        )
        if not should_continue():
            break
    return max(scores, key=scores.__getitem__)


def _collect_segments(
    samples: Sequence[Sample], low: float, high: float
) -> tuple[FloatArray, Mask, IntArray]:
    """Return the features, the true class and the frame index of each candidate on the plexus."""
    features, is_nerve, frame_indices = [], [], []
    for frame_index, sample in enumerate(samples):
        ridges = compute_ridge_response(sample.image)
        plexus_mask = sample.labels.layers == Layer.PLEXUS
        near_nerve_mask = (
            ndimage.distance_transform_edt(~_get_nerve_mask(sample)) * NATIVE_UM_PER_PX
            <= CENTRELINE_TOLERANCE_UM / 2
        )
        segments = [
            segment
            for segment in find_candidate_segments(ridges.strength, low, high)
            if plexus_mask[round_to_indices(segment.points, plexus_mask.shape)].all()
        ]
        features.append(compute_features(sample.image, ridges, segments))
        is_nerve += [
            near_nerve_mask[round_to_indices(segment.points, near_nerve_mask.shape)].mean() > 0.5
            for segment in segments
        ]
        frame_indices += [frame_index] * len(segments)
    return np.concatenate(features), np.array(is_nerve, bool), np.array(frame_indices)


def _select_features(
    features: FloatArray,
    is_nerve: Mask,
    frame_indices: IntArray,
    should_continue: Callable[[], bool],
) -> tuple[list[int], SVC]:
    """Tune the SVM, then eliminate features while the cross-validated accuracy does not fall."""
    folds = GroupKFold(min(3, len(set(frame_indices.tolist()))))

    def create_svm(columns: Sequence[int], penalty: float, gamma: float) -> SVC:
        return SVC(C=penalty, gamma=gamma / len(columns))

    def compute_accuracy(columns: Sequence[int], *hyperparameters: float) -> float:
        predicted = cross_val_predict(
            create_svm(columns, *hyperparameters),
            features[:, columns],
            is_nerve,
            groups=frame_indices,
            cv=folds,
        )
        return float((predicted == is_nerve).mean())

    columns = list(range(len(FEATURE_NAMES)))
    hyperparameters = max(
        product(_SVM_PENALTIES, _SVM_GAMMAS), key=lambda pair: compute_accuracy(columns, *pair)
    )
    best_score = compute_accuracy(columns, *hyperparameters)
    while len(columns) > _MIN_FEATURE_COUNT and should_continue():
        subsets = (columns[:index] + columns[index + 1 :] for index in range(len(columns)))
        score, reduced_columns = max(
            (compute_accuracy(subset, *hyperparameters), subset) for subset in subsets
        )
        if score < best_score:
            break
        best_score, columns = score, reduced_columns
    return columns, create_svm(columns, *hyperparameters)
