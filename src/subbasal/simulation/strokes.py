"""Curves with a Gaussian profile: the primitive from which all structures are rendered."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import Shape, compute_unit_vector, generate_noise_curve

STEP_PX = 0.7


@dataclass(frozen=True)
class Stroke:
    """A curve with a Gaussian profile. Each attribute but ``points`` is a scalar or has shape (n,).

    Attributes
    ----------
    points
        The (row, column) coordinates, shape (n, 2).
    sigma
        The standard deviation of the profile, in pixels.
    contrast
        The peak brightness above the background.
    beading
        A factor on the contrast in the image but not in the label, since a grader traces a beaded
        fibre as one line.
    """

    points: FloatArray
    sigma: FloatArray | float
    contrast: FloatArray | float
    beading: FloatArray | float = 1.0


@dataclass(frozen=True)
class Rendering:
    """Rendered strokes.

    Attributes
    ----------
    intensity
        The brightness above the background.
    core
        A stroke's contrast within its full width at half maximum, and 0 elsewhere.
    """

    intensity: FloatArray
    core: FloatArray


def count_steps(length: float) -> int:
    """Return the number of points, at least 2, of a path that is ``length`` pixels long."""
    return max(int(length / STEP_PX), 2)


def integrate_path(start: FloatArray, headings: FloatArray) -> FloatArray:
    """Return the points reached from ``start`` by one step of `STEP_PX` along each heading."""
    steps = STEP_PX * compute_unit_vector(headings)
    return start + np.cumsum(steps, axis=0) - steps[0]


def sample_heading_noise(rng: Generator, step_count: int, tortuosity: float) -> FloatArray:
    """Return heading deviations in radians, as the sum of smooth noise at three scales."""
    scales = ((130, 0.28), (35, 0.26), (8, 0.22))
    return tortuosity * np.sum(
        [
            amplitude * generate_noise_curve(rng, step_count, correlation_length)
            for correlation_length, amplitude in scales
        ],
        0,
    )


def generate_beading(rng: Generator, step_count: int, strength: float) -> FloatArray:
    """Return log-normal brightness factors along a fibre, with a mean of about 1."""
    return np.exp(
        strength * generate_noise_curve(rng, step_count, rng.uniform(2.5, 5)) - strength**2 / 2
    )


def create_spot(centre: FloatArray, sigma: float, contrast: float) -> Stroke:
    """Return a stroke of a single point."""
    return Stroke(centre[None], sigma, contrast)


def render_strokes(strokes: Iterable[Stroke], shape: Shape) -> Rendering:
    """Render the pixelwise maximum of ``strokes`` on an image of ``shape``."""
    intensity, core = np.zeros((2, *shape), np.float32)
    for stroke in strokes:
        _render_stroke(stroke, intensity, core)
    return Rendering(intensity, core)


def _render_stroke(stroke: Stroke, intensity: FloatArray, core: FloatArray) -> None:
    height, width = intensity.shape
    radius = int(np.ceil(3 * np.max(stroke.sigma)))
    is_visible = np.all(
        (stroke.points > -radius) & (stroke.points < np.add(intensity.shape, radius)), axis=1
    )
    row, column, sigma, contrast, beading = (
        np.broadcast_to(values, is_visible.shape)[is_visible, None, None].astype(np.float32)
        for values in (*stroke.points.T, stroke.sigma, stroke.contrast, stroke.beading)
    )
    window = np.arange(-radius, radius + 1, dtype=np.float32)
    rows = np.clip(np.rint(row) + window[:, None], 0, height - 1)
    columns = np.clip(np.rint(column) + window, 0, width - 1)
    profile = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * sigma**2))
    pixel_indices = (rows.astype(np.intp) * width + columns.astype(np.intp)).ravel()
    np.maximum.at(intensity.reshape(-1), pixel_indices, (profile * (contrast * beading)).ravel())
    np.maximum.at(core.reshape(-1), pixel_indices, ((profile >= 0.5) * contrast).ravel())
