"""Geometry of polylines, which are arrays (n, 2) of points (row, column)."""

import cmath
import math
from functools import lru_cache

import numpy as np
from scipy import ndimage

from subbasal.core.labels import FloatArray, IntArray


def compute_arc_lengths(points: FloatArray | IntArray) -> FloatArray:
    """Return the arc length from the first point to each point, with shape (n,)."""
    steps = points[1:] - points[:-1]
    return np.concatenate([[0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def compute_length(points: FloatArray | IntArray) -> float:
    """Return the arc length of a curve, in the unit of ``points``."""
    return float(compute_arc_lengths(points)[-1])


def resample_curve(points: FloatArray, spacing: float) -> FloatArray:
    """Return equidistant points (m, 2), at most ``spacing`` apart, including both endpoints."""
    arc_lengths = compute_arc_lengths(points)
    step_count = max(math.ceil(arc_lengths[-1] / spacing), 1)
    sample_lengths = np.arange(step_count + 1) * (arc_lengths[-1] / step_count)
    # As complex numbers, both coordinates are interpolated in one call.
    samples = np.interp(sample_lengths, arc_lengths, points[:, 0] + 1j * points[:, 1])
    return samples.view(float).reshape(-1, 2)


def smooth_curve(points: FloatArray, sigma: float, *, is_closed: bool = False) -> FloatArray:
    """Return a curve smoothed along its length by a Gaussian filter.

    Parameters
    ----------
    points
        Equidistant points (n, d).
    sigma
        The standard deviation, in points.
    is_closed
        Whether the last point repeats the first. An open curve keeps its endpoints.

    Returns
    -------
    FloatArray
        Shape (n, d).
    """
    kernel = _create_gaussian_kernel(sigma)
    if is_closed:
        smoothed_values = ndimage.correlate1d(points[:-1], kernel, axis=0, mode="wrap")
        return np.concatenate([smoothed_values, smoothed_values[:1]])
    chord_step = (points[-1] - points[0]) / (len(points) - 1)
    chord = points[0] + np.arange(len(points))[:, None] * chord_step
    offsets = points - chord
    # An odd extension at the endpoints keeps a straight line straight; an even one would not.
    extended_offsets = np.concatenate([offsets, -offsets[-2:0:-1]])
    smoothed_values = ndimage.correlate1d(
        extended_offsets, kernel, 0, np.empty_like(extended_offsets), "wrap"
    )
    return chord + smoothed_values[: len(points)]


@lru_cache(maxsize=16)  # Creating the kernel takes longer than filtering a short curve.
def _create_gaussian_kernel(sigma: float) -> FloatArray:
    radius = math.ceil(3.5 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return kernel / kernel.sum()


def compute_direction(points: FloatArray | IntArray, start_index: int, point_count: int) -> complex:
    """Return the direction in which a curve leaves its first point.

    Parameters
    ----------
    points
        The curve (n, 2).
    start_index, point_count
        The range of points over which the direction is measured. It is reduced for a short curve.

    Returns
    -------
    complex
        A unit vector, as ``row + 1j * column``.
    """
    last_index = min(start_index + point_count, len(points) - 1)
    vector = complex(*(points[last_index] - points[min(start_index, last_index // 3)]))
    return vector / abs(vector) if vector else 1


def compute_angle(first: complex, second: complex) -> float:
    """Return the unsigned angle between two directions, in radians from 0 to π."""
    return abs(cmath.phase(first * second.conjugate()))
