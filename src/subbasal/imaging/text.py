"""Detects and redacts text that is burnt into a frame.

A line of text is a band of rows with high horizontal gradient energy that ends abruptly at the
baseline and has low energy above it. Tissue has no such alignment. The test is a ratio, so it
holds for light and dark text, on tissue and on a box.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np
from PIL import Image
from scipy import ndimage

from subbasal.core.labels import FloatArray, GrayImage, Mask
from subbasal.imaging.padding import count_margin_rows

_CELL_WIDTH_PX = 8
_MIN_HEIGHT_PX = 5
_MAX_HEIGHT_PX = 22
_ENERGY_FLOOR = 4
_MIN_ENERGY_RATIOS = {3: 3.5, 6: 2.2, 10: 1.85, 20: 1.6}
"""The energy of a line over that of its surroundings, by the line's width in cells."""
_MIN_CELL_LOG_RATIO = 0.3
_SECONDARY_SCORE = 0.75
"""The score, of a threshold of 1, that suffices in an image that has other text."""
_RARE_TEXT_SCORE = 1.4
"""The threshold for large or rotated text, which cells and nerves resemble more."""
_MIN_REDUCED_SIDE_PX = 128
_Box = tuple[slice, slice]


def find_text(image: GrayImage) -> Mask:
    """Return the mask of the rectangles that cover burnt-in text and its box.

    Parameters
    ----------
    image
        A frame or a mosaic, uint8, of shape (h, w).

    Returns
    -------
    Mask
        Shape (h, w).
    """
    mask = np.zeros(image.shape, bool)
    for box in _find_lines(image, 1):
        mask[box] = True
    downscale_factor = 2
    while min(image.shape) >= downscale_factor * _MIN_REDUCED_SIDE_PX:
        reduced_image = np.asarray(Image.fromarray(image).reduce(downscale_factor))
        for box in _find_lines(reduced_image, _RARE_TEXT_SCORE):
            mask[_scale_box(box, downscale_factor)] = True
        downscale_factor *= 2
    for box in _find_lines(image.T, _RARE_TEXT_SCORE):
        mask.T[box] = True
    return mask


def find_static_text(images: Iterable[GrayImage]) -> Mask:
    """Return the mask (h, w) of the text that is common to ``images``, frames of one stack.

    Averaging suppresses the speckle, which reveals text that is too faint for `find_text`.
    A dozen frames that are spread over the stack are sufficient.
    """
    return find_text(np.rint(np.mean(list(images), axis=0)).astype(np.uint8))


def redact_text(image: GrayImage, static_text: Mask | None = None) -> GrayImage:
    """Return ``image`` with each area of burnt-in text replaced by one grey value.

    Parameters
    ----------
    image
        A uint8 array of shape (h, w). It is not modified, and is returned if it has no text.
    static_text
        The result of `find_static_text` for the stack, which is redacted too.
    """
    mask = find_text(image) if static_text is None else find_text(image) | static_text
    if not mask.any():
        return image
    redacted_image = image.copy()
    components, _ = ndimage.label(mask)
    for label, box in enumerate(ndimage.find_objects(components), start=1):
        area = components[box] == label
        redacted_image[box][area] = np.median(image[box][area])
    return redacted_image


def _scale_box(box: _Box, factor: int) -> _Box:
    rows, columns = (slice(extent.start * factor, extent.stop * factor) for extent in box)
    return rows, columns


def _find_lines(image: GrayImage, min_score: float) -> list[_Box]:
    energy = _compute_log_energy(image)
    if not energy.size:
        return []
    padded_energy = np.pad(energy, ((_MAX_HEIGHT_PX + 2, 2), (0, 0)), constant_values=energy.mean())
    cumulative_sums = np.zeros((len(padded_energy), energy.shape[1] + 1), np.float32)
    np.cumsum(padded_energy, axis=1, out=cumulative_sums[:, 1:])
    widths = [width for width in _MIN_ENERGY_RATIOS if width <= energy.shape[1]]
    scores = {
        width: _score_baselines(cumulative_sums[:, width:] - cumulative_sums[:, :-width])
        / (width * math.log(_MIN_ENERGY_RATIOS[width]))
        for width in widths
    }
    if not any(score.max() >= min_score for score in scores.values()):
        return []
    boxes = []
    for width, score in scores.items():
        components, component_count = ndimage.label(score >= _SECONDARY_SCORE * min_score)
        for row, cell in ndimage.maximum_position(score, components, range(1, component_count + 1)):
            boxes.append(_delimit_line(image, energy, int(row), slice(cell, cell + width)))
    return boxes


def _compute_log_energy(image: GrayImage) -> FloatArray:
    """Return the log of the RMS horizontal gradient in each cell, as (h, cell count)."""
    cell_count = (image.shape[1] - 1) // _CELL_WIDTH_PX
    values = np.ascontiguousarray(image[:, : cell_count * _CELL_WIDTH_PX + 1])
    gradient = np.subtract(values[:, 1:], values[:, :-1], dtype=np.float32)
    squares = np.square(gradient, out=gradient).reshape(-1, _CELL_WIDTH_PX)
    means = squares @ np.full(_CELL_WIDTH_PX, 1 / _CELL_WIDTH_PX, np.float32)
    return np.log(np.sqrt(means) + _ENERGY_FLOOR).reshape(len(image), cell_count)


def _score_baselines(padded_energy: FloatArray) -> FloatArray:
    """Return by how much the rows that end at each row exceed those below and above them."""
    start = _MAX_HEIGHT_PX + 2
    row_count = len(padded_energy) - start - 2
    pair_means = (padded_energy[:-1] + padded_energy[1:]) / 2
    line_energy = reduce(
        np.minimum,
        (padded_energy[start - offset :][:row_count] for offset in range(_MIN_HEIGHT_PX)),
    )
    energy_above = pair_means
    for shift in (1, 2, 4, 8):  # The minimum over 16 rows, by doubling.
        energy_above = np.minimum(energy_above[:-shift], energy_above[shift:])
    return line_energy - np.maximum(
        pair_means[start + 1 :][:row_count], energy_above[2:][:row_count]
    )


def _delimit_line(image: GrayImage, energy: FloatArray, baseline: int, cells: slice) -> _Box:
    """Return the rectangle of the whole line that has its ``baseline`` in ``cells``."""
    profile = energy[max(baseline - _MAX_HEIGHT_PX, 0) : baseline + 3, cells].mean(axis=1)
    upward_profile = energy[baseline::-1, cells][:_MAX_HEIGHT_PX].mean(axis=1)
    is_text = upward_profile > (upward_profile[:_MIN_HEIGHT_PX].mean() + profile.min()) / 2
    is_text[:_MIN_HEIGHT_PX] = True
    height = int(np.argmin(np.append(is_text, False)))
    top = baseline + 1 - height
    start, stop = _extend_cells(energy, top, baseline + 1, cells)
    # Ascenders and accents rise above the dense rows, and descenders fall below them.
    top_edge, bottom_edge = max(top - 2 - height * 2 // 3, 0), baseline + 3 + height // 2
    left_edge = max(start * _CELL_WIDTH_PX - height, 0)
    right_edge = stop * _CELL_WIDTH_PX + height
    columns = image[:, start * _CELL_WIDTH_PX : stop * _CELL_WIDTH_PX]
    rows = image[top : baseline + 1].T
    return (
        _extend_over_box(columns, top_edge, bottom_edge),
        _extend_over_box(rows, left_edge, right_edge),
    )


def _extend_cells(energy: FloatArray, top: int, bottom: int, cells: slice) -> tuple[int, int]:
    """Return the range of cells that continue ``cells``, across the gaps between words."""
    height = bottom - top
    surroundings = np.concatenate([energy[max(top - height, 0) : top], energy[bottom:][:height]])
    background = ndimage.uniform_filter1d(np.quantile(surroundings, 0.4, axis=0), 3)
    is_text = energy[top:bottom].mean(axis=0) - background > _MIN_CELL_LOG_RATIO
    (indices,) = np.nonzero(is_text)
    max_step = 2 + 2 * height // _CELL_WIDTH_PX
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > max_step) + 1)
    runs = [run for run in runs if run.size and run[0] < cells.stop and run[-1] >= cells.start]
    return (int(runs[0][0]), int(runs[-1][-1]) + 1) if runs else (cells.start, cells.stop)


def _extend_over_box(strip: GrayImage, start: int, stop: int) -> slice:
    """Extend the rows ``start:stop`` of ``strip`` over the uniform rows on both sides."""
    rows_before, rows_after = strip[:start][::-1], strip[stop:]
    return slice(
        start - (count_margin_rows(rows_before) if len(rows_before) else 0),
        stop + (count_margin_rows(rows_after) if len(rows_after) else 0),
    )
