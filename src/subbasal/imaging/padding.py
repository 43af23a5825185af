"""Detects padding: areas of one grey value that a program, not the microscope, has written."""

from functools import reduce

import numpy as np
from scipy import ndimage

from subbasal.core.labels import GrayImage, Mask

_FLAT_WINDOW_PX = 5
_MIN_BORDER_CONTACT_PX = 16
_MIN_INTERIOR_AREA_PX = 512
_MAX_HOLE_AREA_PX = 1024
_MAX_VALUE_COUNT = 4
_JPEG_BLOCK_PX = 8
_MAX_RINGING_AMPLITUDE = 14
_MIN_STEP_CONTRAST = 6
_NEIGHBOURHOOD = np.ones((3, 3), bool)


def find_padding(image: GrayImage) -> Mask:
    """Return the mask of margins, blank corners and blanked-out areas.

    Padding is constant and ends in a step. Clipped vignetting and glare are constant too, but
    fade into the tissue, and are not reported.

    Parameters
    ----------
    image
        A frame or a mosaic, uint8, of shape (h, w).

    Returns
    -------
    Mask
        Shape (h, w). All False for an image of one value, which has no tissue to delimit.
    """
    padding = np.zeros(image.shape, bool)
    if min(image.shape) < 2 * _JPEG_BLOCK_PX:
        return padding
    for rotation_count in range(4):
        row_count = count_margin_rows(np.rot90(image, rotation_count))
        np.rot90(padding, rotation_count)[:row_count] = True
    is_flat = _find_flat_pixels(image)
    counts = np.bincount(image[is_flat], minlength=256)
    for value in np.argsort(-counts)[:_MAX_VALUE_COUNT]:
        if counts[value] >= _MIN_BORDER_CONTACT_PX:
            padding |= _find_constant_area(image, is_flat & (image == value), int(value))
    return _fill_small_holes(padding) if padding.any() else padding


def count_margin_rows(image: GrayImage, max_row_count: int = 2 * _JPEG_BLOCK_PX) -> int:
    """Return the height of a uniform top margin, even if it is all JPEG ringing, or 0."""
    rows = image[: max_row_count + 2].astype(np.int16)
    deviations = np.abs(rows - np.sort(rows[0])[rows.shape[1] // 2]).mean(axis=1)
    margin_deviations, next_deviations = np.maximum.accumulate(deviations)[:-2], deviations[2:]
    is_step = next_deviations >= np.maximum(5 * margin_deviations, _MIN_STEP_CONTRAST)
    step_rows = np.flatnonzero(is_step & (margin_deviations < _MIN_STEP_CONTRAST))
    return int(step_rows[-1]) + 1 if len(step_rows) else 0


def _find_flat_pixels(image: GrayImage) -> Mask:
    """Return the centres of the windows that hold a single value."""
    size = _FLAT_WINDOW_PX
    height, width = np.subtract(image.shape, size - 1)
    is_equal = (image[:-1, :-1] == image[1:, :-1]) & (image[:-1, :-1] == image[:-1, 1:])
    rows = reduce(
        np.logical_and, (is_equal[offset : offset + height] for offset in range(size - 1))
    )
    windows = reduce(
        np.logical_and, (rows[:, offset : offset + width] for offset in range(size - 1))
    )
    return np.pad(windows, size // 2)


def _dilate_mask(mask: Mask, radius: int) -> Mask:
    return ndimage.maximum_filter(mask, 2 * radius + 1)


def _find_constant_area(image: GrayImage, centres: Mask, value: int) -> Mask:
    """Return the padding of one ``value``, given the ``centres`` of its flat windows."""
    core_mask = _select_components(_dilate_mask(centres, _FLAT_WINDOW_PX // 2), value)
    if not core_mask.any():
        return core_mask
    deviation = np.maximum(image, value) - np.minimum(image, value)
    core_mask = ndimage.binary_dilation(core_mask, _NEIGHBOURHOOD, 2, mask=deviation == 0)
    distance = ndimage.distance_transform_cdt(~core_mask)

    def compute_ring_deviation(start: int, stop: int, quantile: float = 0.5) -> float:
        ring = deviation[(distance >= start) & (distance < stop)]
        return float(np.quantile(ring, quantile)) if ring.size else 0.0

    # JPEG ringing extends over one block at most; beyond it, a step has reached its plateau.
    near_deviation = compute_ring_deviation(_JPEG_BLOCK_PX, _JPEG_BLOCK_PX + 3)
    far_deviation = compute_ring_deviation(3 * _JPEG_BLOCK_PX, 4 * _JPEG_BLOCK_PX)
    if near_deviation < max(_MIN_STEP_CONTRAST, 0.65 * far_deviation):
        return np.zeros_like(core_mask)
    if compute_ring_deviation(1, 2) >= 0.65 * near_deviation:
        return core_mask
    is_ring_clipped = not compute_ring_deviation(_JPEG_BLOCK_PX, _JPEG_BLOCK_PX + 3, 0.08)
    if near_deviation < 2 * _MIN_STEP_CONTRAST or is_ring_clipped:
        return np.zeros_like(core_mask)  # The tissue around it is flat or clipped as well.
    max_amplitude = min(_MAX_RINGING_AMPLITUDE, near_deviation / 2)
    is_ringing = ndimage.median_filter(deviation, 3) <= max_amplitude
    area = ndimage.binary_dilation(core_mask, _NEIGHBOURHOOD, _JPEG_BLOCK_PX, mask=is_ringing)
    return _dilate_mask(area, 1)


def _select_components(mask: Mask, value: int) -> Mask:
    components, component_count = ndimage.label(mask)
    border = np.concatenate([components[[0, -1]].ravel(), components[:, [0, -1]].ravel()])
    is_selected = np.bincount(border, minlength=component_count + 1) >= _MIN_BORDER_CONTACT_PX
    if value < 255:  # A white area away from the border can be a saturated neuroma.
        is_selected |= np.bincount(components.ravel()) >= _MIN_INTERIOR_AREA_PX
    return is_selected[components] & mask


def _fill_small_holes(padding: Mask) -> Mask:
    """Add the enclosed components that are too small to be tissue, such as a caption."""
    components, _ = ndimage.label(~padding)
    return padding | (np.bincount(components.ravel()) < _MAX_HOLE_AREA_PX)[components]
