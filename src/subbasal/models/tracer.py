"""The log-Gabor nerve tracer (Guimarães, Wigdahl and Ruggeri, TVST 2016; 5(5):7).

An SVM classifies the segments of a thresholded ridge response. Images must have the pixel size
`NATIVE_UM_PER_PX`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.filters import apply_hysteresis_threshold

from subbasal.core.labels import NATIVE_UM_PER_PX, FloatArray, GrayImage, IntArray, Mask
from subbasal.imaging.centreline_graph import Segment, build_centreline_graph
from subbasal.imaging.ridges import RidgeResponse, compute_ridge_response
from subbasal.imaging.width_estimation import draw_nerve_mask
from subbasal.models.model_card import TracerConfig

_BASE_IMAGE_NAMES = ("raw", "top_hat", "strength", "even", "odd")
_DERIVED_IMAGE_NAMES = ("gradient", "laplacian")
FEATURE_NAMES = (
    "length",
    "area",
    *(
        f"{image}_{statistic}"
        for statistic in ("mean", "deviation")
        for image in (*_BASE_IMAGE_NAMES, *_DERIVED_IMAGE_NAMES)
    ),
    *(f"{image}_range" for image in _BASE_IMAGE_NAMES),
)
MIN_CANDIDATE_AREA_PX = 25
_UNCERTAIN_MARGIN = 0.35


@dataclass(frozen=True)
class RbfSvm:
    """A support vector machine with an RBF kernel, as arrays that can be stored without pickle.

    Attributes
    ----------
    means, scales
        The standardization of each feature, shape (d,).
    vectors, weights
        The support vectors, shape (k, d), and their dual coefficients, shape (k,).
    gamma, bias
        The kernel coefficient and the intercept, each of shape (1,).
    """

    means: FloatArray
    scales: FloatArray
    vectors: FloatArray
    weights: FloatArray
    gamma: FloatArray
    bias: FloatArray

    def compute_margins(self, features: FloatArray) -> FloatArray:
        """Return the decision function, shape (n,), of ``features``, shape (n, d)."""
        distances = cdist((features - self.means) / self.scales, self.vectors, "sqeuclidean")
        return np.exp(-self.gamma * distances) @ self.weights + self.bias


@dataclass(frozen=True)
class Tracer:
    """A fitted tracer: its thresholds, its selected features and its SVM."""

    settings: TracerConfig
    svm: RbfSvm

    @classmethod
    def from_arrays(cls, config: TracerConfig, arrays: Mapping[str, FloatArray]) -> "Tracer":
        """Create a tracer from the result of `to_arrays`.

        Raises
        ------
        TypeError, ValueError
            If the names or shapes of ``arrays`` do not match ``config``.
        """
        tracer = cls(config, RbfSvm(**arrays))
        # A trial evaluation validates the shapes.
        tracer.compute_margins(np.zeros((1, len(FEATURE_NAMES))))
        return tracer

    def to_arrays(self) -> dict[str, FloatArray]:
        """Return the SVM's arrays by name, for storage."""
        return {name: np.ascontiguousarray(array) for name, array in asdict(self.svm).items()}

    def compute_margins(self, features: FloatArray) -> FloatArray:
        """Return the SVM margin of each row of `compute_features`. A nerve's margin is positive."""
        return self.svm.compute_margins(
            features[:, [FEATURE_NAMES.index(name) for name in self.settings.features]]
        )

    def trace_nerves(self, image: GrayImage) -> tuple[Mask, Mask]:
        """Segment the nerves of one frame.

        Parameters
        ----------
        image
            Grey values, shape (h, w).

        Returns
        -------
        nerve_mask : numpy.ndarray
            The nerves at their estimated widths, shape (h, w).
        uncertain_mask : numpy.ndarray
            The centrelines of the segments near the decision boundary, shape (h, w).
        """
        ridges = compute_ridge_response(image)
        segments = find_candidate_segments(ridges.strength, self.settings.low, self.settings.high)
        margins = self.compute_margins(compute_features(image, ridges, segments))
        uncertain_mask = np.zeros(image.shape, bool)
        for segment, margin in zip(segments, margins, strict=True):
            uncertain_mask[round_to_indices(segment.points, image.shape)] |= (
                abs(margin) < _UNCERTAIN_MARGIN
            )
        nerve_paths = [
            segment.points for segment, margin in zip(segments, margins, strict=True) if margin > 0
        ]
        return draw_nerve_mask(image, nerve_paths, NATIVE_UM_PER_PX), uncertain_mask


def compute_candidate_mask(strength: FloatArray, low: float, high: float) -> Mask:
    """Apply the hysteresis thresholds ``low`` and ``high``, and remove small components."""
    thresholded = apply_hysteresis_threshold(strength, low, high)
    component_labels = ndimage.label(thresholded, np.ones((3, 3)))[0]
    is_large = np.bincount(component_labels.ravel()) >= MIN_CANDIDATE_AREA_PX
    return (component_labels > 0) & is_large[component_labels]


def find_candidate_segments(strength: FloatArray, low: float, high: float) -> list[Segment]:
    """Return the centreline segments of `compute_candidate_mask`."""
    candidate_mask = compute_candidate_mask(strength, low, high)
    return build_centreline_graph(candidate_mask.view(np.uint8), NATIVE_UM_PER_PX).segments


def round_to_indices(points: FloatArray, shape: tuple[int, ...]) -> tuple[IntArray, ...]:
    """Return the row and column indices nearest to ``points`` (n, 2), clipped to ``shape``."""
    return tuple(np.clip(np.rint(points), 0, np.subtract(shape, 1)).astype(int).T)


def compute_features(
    image: GrayImage, ridges: RidgeResponse, segments: Sequence[Segment]
) -> FloatArray:
    """Compute the SVM's input features of each segment.

    Parameters
    ----------
    image
        Grey values, shape (h, w). The "raw" features are relative to their mean.
    ridges
        The ridge response of ``image``.
    segments
        The candidate segments.

    Returns
    -------
    numpy.ndarray
        One row for each segment, and one column for each of `FEATURE_NAMES`.
    """
    if not segments:
        return np.zeros((0, len(FEATURE_NAMES)))
    smoothed = ndimage.gaussian_filter(ridges.top_hat, 1.5, truncate=3)
    feature_images = (
        image / np.float32(image.mean() + 1),
        ridges.top_hat,
        ridges.strength,
        ridges.even,
        ridges.odd,
        np.hypot(*np.gradient(smoothed)),
        ndimage.laplace(smoothed),
    )
    points = np.concatenate([segment.points for segment in segments])
    indices = round_to_indices(points, image.shape)
    samples = np.stack([values[indices] for values in feature_images], axis=1).astype(float)
    point_counts = np.array([len(segment.points) for segment in segments])
    starts = np.cumsum(point_counts) - point_counts
    means = np.add.reduceat(samples, starts) / point_counts[:, None]
    mean_squares = np.add.reduceat(samples**2, starts) / point_counts[:, None]
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    ranges = np.maximum.reduceat(samples, starts) - np.minimum.reduceat(samples, starts)
    sizes = np.log1p(
        [(segment.length_um, segment.length_um * segment.width_um) for segment in segments]
    )
    return np.concatenate([sizes, means, deviations, ranges[:, : len(_BASE_IMAGE_NAMES)]], axis=1)
