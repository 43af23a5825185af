"""Converts centrelines to a nerve mask, using the full width at half maximum in the image."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from subbasal.core.labels import FloatArray, GrayImage, IntArray, Mask
from subbasal.imaging import curves

WIDTH_RANGE_UM = (2.0, 8.0)
_PROFILE_STEP_UM = 0.75
_PROFILE_OFFSETS_UM = np.arange(-11, 12) * _PROFILE_STEP_UM
_MAX_PEAK_OFFSET_UM = 1.5
_MIN_BACKGROUND_OFFSET_UM = 5.0
_TANGENT_WINDOW_UM = 8.0
_AVERAGING_WINDOW_UM = 20.0
_POINT_SPACING_PX = 0.7
_MIN_RADIUS_PX = 0.8


def draw_nerve_mask(image: GrayImage, centrelines: Iterable[FloatArray], um_per_px: float) -> Mask:
    """Return the mask of the nerves along ``centrelines``, each at its local width in ``image``.

    Parameters
    ----------
    image
        Shape (h, w).
    centrelines
        Polylines (n, 2) of (row, column) in pixels.
    um_per_px
        The pixel size in µm.

    Returns
    -------
    Mask
        Shape (h, w). Widths are clipped to `WIDTH_RANGE_UM`.
    """
    mask = np.zeros(image.shape, bool)
    if resampled_lines := [curves.resample_curve(line, _POINT_SPACING_PX) for line in centrelines]:
        radii = _estimate_widths_um(image, resampled_lines, um_per_px) / 2 / um_per_px
        _draw_discs(mask, np.concatenate(resampled_lines), np.maximum(radii, _MIN_RADIUS_PX))
    return mask


def _estimate_widths_um(
    image: GrayImage, centrelines: list[FloatArray], um_per_px: float
) -> FloatArray:
    """Return the full width at half maximum at each point of the concatenated ``centrelines``."""
    profiles = _sample_profiles(image, centrelines, um_per_px)
    offsets_um = np.abs(_PROFILE_OFFSETS_UM)
    is_background = offsets_um >= _MIN_BACKGROUND_OFFSET_UM
    profiles -= np.median(profiles[:, is_background], axis=1, keepdims=True)
    peaks = profiles[:, offsets_um <= _MAX_PEAK_OFFSET_UM].max(axis=1, keepdims=True)
    # A soft threshold at half the peak resolves widths between the profile's samples.
    coverage = np.clip((profiles / np.maximum(peaks, 1e-3) - 0.5) * 4 + 0.5, 0, 1)
    return np.clip(coverage[:, ~is_background].sum(axis=1) * _PROFILE_STEP_UM, *WIDTH_RANGE_UM)


def _sample_profiles(
    image: GrayImage, centrelines: list[FloatArray], um_per_px: float
) -> FloatArray:
    """Return the intensity profile normal to each point, as (point count, offset count).

    Profiles are summed over a window along the centreline, to suppress speckle and beading.
    """
    points = np.concatenate(centrelines)
    point_counts = np.array([len(line) for line in centrelines])
    indices = np.arange(len(points))
    line_starts = np.repeat(np.cumsum(point_counts) - point_counts, point_counts)
    line_ends = line_starts + np.repeat(point_counts, point_counts) - 1

    def get_window_bounds(window_um: float) -> tuple[IntArray, IntArray]:
        radius = max(round(window_um / 2 / um_per_px / _POINT_SPACING_PX), 1)
        return np.maximum(indices - radius, line_starts), np.minimum(indices + radius, line_ends)

    first_indices, last_indices = get_window_bounds(_TANGENT_WINDOW_UM)
    tangents = points[last_indices] - points[first_indices]
    normals = tangents[:, ::-1] * (1, -1) / np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]
    coordinates = points.T[:, :, None] + _PROFILE_OFFSETS_UM / um_per_px * normals.T[:, :, None]
    samples = ndimage.map_coordinates(image, coordinates, float, order=1, mode="mirror")
    cumulative_sums = np.pad(samples.cumsum(axis=0), ((1, 0), (0, 0)))
    first_indices, last_indices = get_window_bounds(_AVERAGING_WINDOW_UM)
    return cumulative_sums[last_indices + 1] - cumulative_sums[first_indices]


def _draw_discs(mask: Mask, centres: FloatArray, radii: FloatArray) -> None:
    axis_offsets = np.arange(-int(radii.max()) - 1, int(radii.max()) + 2)
    offsets = np.stack(np.meshgrid(axis_offsets, axis_offsets), axis=-1).reshape(-1, 2)
    pixels = np.rint(centres).astype(int)[:, None] + offsets
    is_inside = ((pixels - centres[:, None]) ** 2).sum(axis=2) <= radii[:, None] ** 2
    is_inside &= np.all((pixels >= 0) & (pixels < mask.shape), axis=2)
    mask[tuple(pixels[is_inside].T)] = True
