"""Tortuosity and fractal dimension of nerve centrelines."""

import math

import numpy as np
from numpy.typing import NDArray

from subbasal.core.labels import NATIVE_UM_PER_PX, FloatArray
from subbasal.imaging import curves
from subbasal.imaging.centreline_graph import POINT_SPACING_UM, CentrelineGraph, Segment

TORTUOSITY_SIGMA_UM = 8.0
"""The least smoothing that keeps a rasterized straight line below 3 rad/mm at every angle."""
MAX_SLOPE = 2.0
"""Without this limit, a part of a trunk that is normal to its chord has an infinite slope."""
BOX_SIDES_UM = 100 / 2 ** np.arange(6)
_GRID_SHIFTS = np.array([(0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)])


def compute_tortuosity(graph: CentrelineGraph) -> float | None:
    """Return the mean absolute curvature in rad/mm, or None if no segment is long enough."""
    measurements = [
        _compute_total_curvature(segment)
        for segment in graph.segments
        if segment.length_um > 2 * TORTUOSITY_SIGMA_UM
    ]
    if not measurements:
        return None
    curvature_rad, length_um = np.sum(measurements, axis=0)
    return float(1000 * curvature_rad / length_um)


def _compute_total_curvature(segment: Segment) -> tuple[float, float]:
    """Return the total absolute curvature in radians, and the effective length in µm."""
    sigma = TORTUOSITY_SIGMA_UM / POINT_SPACING_UM
    points = curves.smooth_curve(segment.points, sigma, is_closed=segment.is_closed)
    steps = _convert_to_complex(points[1:] - points[:-1])
    curvature_rad = np.abs(np.angle(steps[1:] * steps[:-1].conj())).sum()
    if segment.is_closed:
        return curvature_rad + curves.compute_angle(steps[0], steps[-1]), segment.length_um
    # Smoothing straightens each end, over the mean of a half-normal distribution.
    return curvature_rad, segment.length_um - 2 * TORTUOSITY_SIGMA_UM * math.sqrt(2 / math.pi)


def compute_tortuosity_coefficient(trunk_points: FloatArray, um_per_px: float) -> float:
    """Return Kallinikos's tortuosity coefficient of a trunk, sampled in steps of 400/384 µm.

    Parameters
    ----------
    trunk_points
        The centreline (n, 2), in pixels.
    um_per_px
        The pixel size in µm.
    """
    points = curves.resample_curve(trunk_points * um_per_px / NATIVE_UM_PER_PX, 1)
    points = curves.smooth_curve(points, 1.5)
    displacements = _convert_to_complex(points - points[0])
    # Rotate the chord onto the x axis.
    rotated_points = displacements * np.exp(-1j * np.angle(displacements[-1]))
    x, y = rotated_points.real, rotated_points.imag
    # Where a trunk reverses, y is not a function of x, so those points are dropped.
    is_monotonic = x >= np.maximum.accumulate(x)
    offsets = np.interp(np.arange(0, x[-1]), x[is_monotonic], y[is_monotonic])
    slopes = np.diff(curves.smooth_curve(offsets[:, None], 1.5)[:, 0]).clip(-MAX_SLOPE, MAX_SLOPE)
    return float(np.sqrt(np.sum(slopes**2) + np.sum(np.diff(slopes) ** 2)))


def compute_fractal_dimension(graph: CentrelineGraph, shape: tuple[int, ...]) -> float | None:
    """Return the box-counting dimension of the centrelines, or None if there are none.

    The count at each box size is the minimum over four grid offsets. These are symmetric about
    the centre of the frame, whose ``shape`` is (h, w), so flips and rotations have no effect.
    """
    if not graph.segments:
        return None
    points = np.concatenate([segment.points for segment in graph.segments])
    # The epsilon prevents a line on a box boundary from being counted on both sides.
    centred_um = (points - (np.array(shape) - 1) / 2).T.copy() * graph.um_per_px + 1e-6
    box_counts = []
    for side_um in BOX_SIDES_UM:
        rows, columns = np.floor(centred_um[:, None] / side_um + _GRID_SHIFTS.T[:, :, None])
        box_ids = rows * 2**24 + columns
        box_counts.append(1 + np.count_nonzero(np.diff(np.sort(box_ids)), axis=1).min())
    return float(-np.polyfit(np.log(BOX_SIDES_UM), np.log(box_counts), 1)[0])


def _convert_to_complex(vectors: FloatArray) -> NDArray[np.complex128]:
    return vectors[:, 0] + 1j * vectors[:, 1]
