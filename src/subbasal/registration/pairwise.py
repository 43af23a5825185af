"""Registration of two frames, with one shift for each row.

The eye moves while a frame is scanned. Strips of rows are therefore matched independently, and a
cubic polynomial in the row index is fitted to their shifts.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from subbasal.core.errors import InputError
from subbasal.core.labels import FloatArray, GrayImage
from subbasal.core.validation import convert_to_array
from subbasal.imaging.resampling import resize_to_native
from subbasal.io.frames import check_image_size, convert_to_frame
from subbasal.registration.correlation import compute_bandpass, cross_correlate, locate_peak

COARSE_DOWNSCALE_FACTOR = 3
FINE_DOWNSCALE_FACTOR = 2
MIN_OVERLAP = 0.1
MIN_MATCH_SCORE = 23.0
"""A threshold on correlation times the square root of the overlap area, in fine pixels.

Frames of different eyes score below it.
"""
_BAND_COUNT = 4
_STRIP_HEIGHT = 12
_REFINEMENT_PASSES = ((11, 2), (4, 3))
"""The search radius in fine pixels, and the polynomial degree, of each pass."""


@dataclass(frozen=True)
class RowShiftTransform:
    """A mapping from a reference frame to a moving frame that translates each row.

    Attributes
    ----------
    shifts
        The (row, column) offset of each reference row in pixels, shape (h, 2).
    shape
        The shape (h, w) of both frames.
    """

    shifts: FloatArray
    shape: tuple[int, ...]

    def compute_coordinates(self) -> FloatArray:
        """Return each reference pixel's (row, column) in the moving frame, shape (2, h, w)."""
        return np.indices(self.shape) + self.shifts.T[:, :, None]

    @property
    def overlap(self) -> float:
        """The fraction of the reference frame that lies inside the moving frame."""
        rows = np.arange(self.shape[0]) + self.shifts[:, 0]
        widths = np.maximum(1 - np.abs(self.shifts[:, 1]) / self.shape[1], 0)
        return float(np.mean(widths * ((rows >= 0) & (rows < self.shape[0]))))


def register(first: ArrayLike, second: ArrayLike) -> FloatArray | None:
    """Find the position in ``second`` of each pixel of ``first``.

    Parameters
    ----------
    first, second
        Two frames of one size, of shape (h, w) or (h, w, 3).

    Returns
    -------
    numpy.ndarray or None
        The row and column in ``second``, shape (2, h, w). Pixels outside the overlap have
        coordinates outside ``second``. None if the frames do not overlap.

    Raises
    ------
    InputError
        If an argument is not a frame, or the two sizes differ.
    """
    reference, moving = _convert_frame(first, "first"), _convert_frame(second, "second")
    if reference.shape != moving.shape:
        raise InputError(
            f"first and second must have one size, got {reference.shape} and {moving.shape}."
        )
    transform = estimate_transform(reference, moving)
    return transform.compute_coordinates() if transform else None


def _convert_frame(image: ArrayLike, parameter: str) -> GrayImage:
    array = convert_to_array(image, parameter)
    if array.ndim != 2 and not (array.ndim == 3 and 1 <= array.shape[2] <= 4):
        raise InputError(f"{parameter} must have shape (h, w) or (h, w, 3), got {array.shape}.")
    check_image_size(*array.shape[:2])
    return convert_to_frame(array)


def estimate_transform(
    reference_image: GrayImage, moving_image: GrayImage, min_match_score: float = MIN_MATCH_SCORE
) -> RowShiftTransform | None:
    """Estimate the row shifts from one frame to another.

    Parameters
    ----------
    reference_image, moving_image
        Grey values of one shape (h, w).
    min_match_score
        The score below which the frames count as unrelated. See `MIN_MATCH_SCORE`.

    Returns
    -------
    RowShiftTransform or None
        None if the score is too low, or the overlap is below `MIN_OVERLAP`.
    """
    images = resize_to_native(reference_image), resize_to_native(moving_image)
    coarse_shift = _estimate_initial_shift(
        *(compute_bandpass(image, COARSE_DOWNSCALE_FACTOR) for image in images)
    )
    fine_reference, fine_moving = (
        compute_bandpass(image, FINE_DOWNSCALE_FACTOR) for image in images
    )
    initial_shift = coarse_shift * COARSE_DOWNSCALE_FACTOR / FINE_DOWNSCALE_FACTOR
    shifts: FloatArray = np.tile(initial_shift, (len(fine_reference), 1))
    for max_shift, degree in _REFINEMENT_PASSES:
        shifts = _refine_shifts(fine_reference, fine_moving, shifts, max_shift, degree)
    warped = _warp_image(fine_moving, shifts, order=1)
    overlap_mask = (warped != 0) & (fine_reference != 0)
    if overlap_mask.mean() < MIN_OVERLAP:
        return None
    match_score = (fine_reference * warped).sum() / np.sqrt(overlap_mask.sum())
    if match_score < min_match_score:
        return None
    height, fine_height = len(reference_image), len(fine_reference)
    rows = (np.arange(height) + 0.5) * fine_height / height - 0.5
    row_shifts = np.stack(
        [np.interp(rows, np.arange(fine_height), shift) for shift in shifts.T], axis=1
    )
    scale = np.divide(reference_image.shape, fine_reference.shape)
    return RowShiftTransform(row_shifts * scale, reference_image.shape)


def _estimate_initial_shift(reference: FloatArray, moving: FloatArray) -> FloatArray:
    """Return one shift for the whole frame, tolerating small offsets between bands of rows."""
    side = len(reference)
    max_shift = int(0.85 * side)
    band_indices = np.arange(side) * _BAND_COUNT // side
    bands = reference * (band_indices == np.arange(_BAND_COUNT)[:, None])[:, :, None]
    correlation = cross_correlate(bands, moving, (max_shift, max_shift))
    band_scores = ndimage.maximum_filter(np.maximum(correlation, 0) ** 2, (1, 3, 5))
    overlap_lengths = side - np.abs(np.arange(-max_shift, max_shift + 1, dtype=np.float32))
    scores = band_scores.sum(axis=0) + correlation.sum(axis=0).clip(0) ** 2 / 2
    return locate_peak(scores / (np.outer(overlap_lengths, overlap_lengths) + 0.05 * side**2))


def _warp_image(image: FloatArray, shifts: FloatArray, order: int) -> FloatArray:
    return ndimage.map_coordinates(
        image, RowShiftTransform(shifts, image.shape).compute_coordinates(), order=order
    )


def _refine_shifts(
    reference: FloatArray, moving: FloatArray, shifts: FloatArray, max_shift: int, degree: int
) -> FloatArray:
    """Return row shifts fitted to each strip's best match within ``max_shift`` of ``shifts``."""
    side = len(reference)
    strip_count = len(reference) // _STRIP_HEIGHT
    shifts = np.rint(shifts)
    padded = np.pad(_warp_image(moving, shifts, order=0), ((max_shift, max_shift), (0, 0)))
    search_windows = np.stack(
        [padded[top : top + _STRIP_HEIGHT + 2 * max_shift] for top in range(0, side, _STRIP_HEIGHT)]
    )
    reference_strips = np.pad(
        reference.reshape(strip_count, _STRIP_HEIGHT, -1), ((0, 0), (max_shift, max_shift), (0, 0))
    )
    correlation = cross_correlate(reference_strips, search_windows, (max_shift, max_shift))
    overlap_areas = np.count_nonzero(search_windows[:, max_shift:-max_shift], axis=(1, 2))
    match_scores = correlation.max(axis=(1, 2)) / np.sqrt(overlap_areas + 200)
    weights = (match_scores - 3).clip(0, 10)
    if np.count_nonzero(weights) < 2:
        return shifts
    residual_shifts = [locate_peak(strip) for strip in correlation]
    strip_shifts = shifts.reshape(strip_count, _STRIP_HEIGHT, 2).mean(axis=1) + residual_shifts
    return _fit_shift_polynomial(strip_shifts, weights, degree, side)


def _fit_shift_polynomial(
    strip_shifts: FloatArray, weights: FloatArray, degree: int, row_count: int
) -> FloatArray:
    """Return each row's shift from a regularized polynomial, reweighted to reject outliers."""
    strip_basis, row_basis = (
        np.vander(
            (np.arange(sample_count) + 0.5) * 2 / sample_count - 1, degree + 1, increasing=True
        )
        for sample_count in (len(strip_shifts), row_count)
    )
    regularization = np.diag([1e-6, 0.003, 0.03, 0.03][: degree + 1])
    robust_weights = weights
    for tolerance in (8, 4, 2, 1.5, 1, 1):
        weighted_basis = strip_basis.T * robust_weights
        coefficients = np.linalg.solve(
            weighted_basis @ strip_basis + regularization, weighted_basis @ strip_shifts
        )
        residuals = np.hypot(*(strip_basis @ coefficients - strip_shifts).T)
        robust_weights = weights / (1 + (residuals / tolerance) ** 2) ** 2
    return row_basis @ coefficients
