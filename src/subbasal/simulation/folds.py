"""Compression folds: ridges of Bowman's layer that the lens pushes into the focal plane.

A fold is a diffuse, fibrous ridge between two dark flanks, often with a bright halo outside them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import (
    Shape,
    blur_image,
    generate_noise_curve,
    sample_log_uniform,
    sample_position,
    upsample_image,
)
from subbasal.simulation.strokes import (
    Stroke,
    count_steps,
    integrate_path,
    render_strokes,
    sample_heading_noise,
)

_DOWNSCALE_FACTOR = 3
"""Folds are smooth, so they are drawn on a grid this much coarser. Sizes below are on that grid."""


@dataclass(frozen=True)
class Folds:
    """The folds of a piece of cornea.

    Attributes
    ----------
    occlusion
        From 0 to 1 at each pixel: how completely a fold replaces the plexus.
    base_brightness
        The brightness of a fold's flanks, relative to the plexus.
    added_brightness
        The ridges, halos and collagen bundles, relative to the plexus.
    """

    occlusion: FloatArray
    base_brightness: float
    added_brightness: FloatArray


def generate_folds(rng: Generator, shape: Shape, fold_count: int) -> Folds:
    """Return ``fold_count`` folds, some of them forked, on an image of ``shape``."""
    grid_shape = (shape[0] // _DOWNSCALE_FACTOR, shape[1] // _DOWNSCALE_FACTOR)
    bands = [band for _ in range(fold_count) for band in _generate_bands(rng, grid_shape)]
    ridges = [ridge for band in bands for ridge in _generate_ridges(rng, band)]
    occlusion = blur_image(
        np.tanh(1.3 * render_strokes(bands, grid_shape).intensity ** 2), rng.uniform(0.3, 2.5)
    )
    halo = (
        blur_image(occlusion, rng.uniform(4, 9)) * (1 - occlusion) * max(rng.uniform(-0.3, 1.1), 0)
    )
    ridge_image = render_strokes(
        ridges + _generate_collagen_bundles(rng, grid_shape), grid_shape
    ).intensity
    return Folds(
        occlusion=np.clip(upsample_image(occlusion, shape), 0, 1),
        base_brightness=rng.uniform(0.55, 0.98),
        added_brightness=upsample_image(ridge_image + halo, shape),
    )


def _generate_bands(rng: Generator, grid_shape: Shape) -> Iterator[Stroke]:
    """Yield the area of one fold, and of each fold that forks from it."""
    step_count = count_steps(rng.uniform(0.6, 1.7) * max(grid_shape))
    headings = _sample_headings(rng, rng.uniform(0, 2 * np.pi), step_count)
    points = integrate_path(np.zeros(2), headings)
    points += sample_position(rng, grid_shape) - points[step_count // 2]
    sigma = sample_log_uniform(rng, 3.2, 11)
    strength = rng.uniform(0.9, 2.6)
    taper = np.sin(np.linspace(0.05, np.pi - 0.05, step_count)) ** 0.4
    yield Stroke(points, _sample_sigmas(rng, sigma, step_count), strength * taper)
    for index in rng.integers(step_count // 5, 4 * step_count // 5, rng.poisson(0.7)):
        fork_step_count = count_steps(rng.uniform(25, 90))
        heading = headings[index] + rng.choice([-1, 1]) * rng.uniform(0.5, 2.4)
        yield Stroke(
            integrate_path(points[index], _sample_headings(rng, heading, fork_step_count)),
            _sample_sigmas(rng, sigma * rng.uniform(0.6, 1), fork_step_count),
            strength * np.linspace(1, 0.05, fork_step_count) ** 0.4,
        )


def _sample_headings(rng: Generator, heading: float, step_count: int) -> FloatArray:
    return heading + rng.uniform(0.1, 0.45) * generate_noise_curve(
        rng, step_count, rng.uniform(40, 90)
    )


def _sample_sigmas(rng: Generator, sigma: float, step_count: int) -> FloatArray:
    return sigma * np.exp(0.17 * generate_noise_curve(rng, step_count, 45))


def _generate_ridges(rng: Generator, band: Stroke) -> Iterator[Stroke]:
    """Yield the central ridge of ``band``, parallel streaks, and bright spots on the ridge."""
    step_count = len(band.points)
    sigma = float(np.mean(band.sigma))
    taper = band.contrast / np.max(band.contrast)
    normals = np.gradient(band.points, axis=0)[:, ::-1] * (1, -1)
    normals /= np.hypot(*normals.T)[:, None]
    contrast = sample_log_uniform(rng, 0.15, 0.8)
    for index in range(rng.integers(1, 6)):
        is_central = index == 0
        mean_offset = rng.uniform(-1, 1) * (0.2 if is_central else 1.3)
        offsets = mean_offset + (0.1 if is_central else 0.25) * generate_noise_curve(
            rng, step_count, 40
        )
        modulation = np.exp(
            (0.25 if is_central else 0.5) * generate_noise_curve(rng, step_count, 30)
        )
        yield Stroke(
            band.points + (band.sigma * offsets)[:, None] * normals,
            max(sigma * rng.uniform(0.12, 0.35), 0.9)
            if is_central
            else sample_log_uniform(rng, 0.7, 2),
            contrast * (1 if is_central else rng.uniform(0.3, 0.9)) * taper * modulation,
        )
    for start in rng.integers(step_count, size=rng.poisson(0.5)):
        points = band.points[start : start + rng.integers(3, 26)]
        spot_taper = np.sin(np.linspace(0.5, np.pi - 0.5, len(points)))
        yield Stroke(points, rng.uniform(1, 2.4), sample_log_uniform(rng, 0.7, 2.6) * spot_taper)


def _generate_collagen_bundles(rng: Generator, grid_shape: Shape) -> list[Stroke]:
    """Return faint, broad lines below the plexus. They hide no nerve, so they are not folds."""
    bundles = []
    for _ in range(rng.integers(1, 9) if rng.random() < 0.25 else 0):
        step_count = count_steps(rng.uniform(12, 70))
        headings = rng.uniform(0, 2 * np.pi) + sample_heading_noise(rng, step_count, 0.4)
        taper = np.sin(np.linspace(0.2, np.pi - 0.2, step_count))
        bundles.append(
            Stroke(
                integrate_path(sample_position(rng, grid_shape), headings),
                sample_log_uniform(rng, 0.9, 4),
                sample_log_uniform(rng, 0.08, 0.45) * taper,
            )
        )
    return bundles
