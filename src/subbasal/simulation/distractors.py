"""Bright objects that resemble cells, neuromas or nerves but do not have their label."""

import numpy as np
from numpy.random import Generator

from subbasal.simulation.fields import Shape, sample_count, sample_log_uniform, sample_position
from subbasal.simulation.nerves import sample_nerve_point
from subbasal.simulation.strokes import (
    Stroke,
    count_steps,
    create_spot,
    generate_beading,
    integrate_path,
    sample_heading_noise,
)


def generate_varicosities(rng: Generator, shape: Shape, nerves: list[Stroke]) -> list[Stroke]:
    """Return bright swellings and forks, which resemble neuromas but are labelled as nerve."""
    strokes = []
    for _ in range(sample_count(rng, shape, rng.uniform(0, 12)) if nerves else 0):
        position, contrast = sample_nerve_point(rng, nerves)
        strokes.append(
            create_spot(position, rng.uniform(1.0, 2.1), contrast * rng.uniform(1.3, 2.4))
        )
    for nerve in nerves:
        if rng.random() < 0.25:
            contrast = float(np.ravel(nerve.contrast)[0]) * rng.uniform(1.2, 2.2)
            strokes.append(create_spot(nerve.points[0], rng.uniform(1.3, 2.6), contrast))
        elif rng.random() < 0.06:  # A triangular fork: the branch widens towards its root.
            points = nerve.points[: rng.integers(8, 20)]
            sigmas = np.linspace(rng.uniform(2.2, 3.4), np.mean(nerve.sigma), len(points))
            contrast = float(np.ravel(nerve.contrast)[0]) * rng.uniform(1.5, 3)
            strokes.append(Stroke(points, sigmas, contrast * np.linspace(1, 0.5, len(points))))
    return strokes


def generate_diffuse_spots(rng: Generator, shape: Shape, nerves: list[Stroke]) -> list[Stroke]:
    """Return bright spots on nerves, some with rays. Unlike a neuroma they have no outline."""
    strokes = []
    for _ in range(sample_count(rng, shape, 0.6) if nerves else 0):
        centre = sample_nerve_point(rng, nerves)[0] + rng.normal(0, 3, 2)
        sigma = rng.uniform(4, 9)
        contrast = sample_log_uniform(rng, 0.4, 1.4)
        strokes.append(create_spot(centre, sigma, contrast))
        for heading in rng.uniform(0, 2 * np.pi, rng.integers(4)):
            headings = heading + sample_heading_noise(rng, count_steps(rng.uniform(15, 70)), 0.4)
            points = integrate_path(centre, headings)[::3]
            contrasts = contrast * np.geomspace(0.6, 0.12, len(points))
            strokes.append(Stroke(points, sigma * rng.uniform(0.4, 0.9), contrasts))
    return strokes


def generate_fibrils(rng: Generator, shape: Shape) -> list[Stroke]:
    """Return short, faint, isolated lines, which a grader does not trace as nerve."""
    strokes = []
    for _ in range(sample_count(rng, shape, sample_log_uniform(rng, 1, 35))):
        step_count = count_steps(sample_log_uniform(rng, 8, 42))
        headings = rng.uniform(0, 2 * np.pi) + sample_heading_noise(
            rng, step_count, rng.uniform(0.5, 2.5)
        )
        strokes.append(
            Stroke(
                integrate_path(sample_position(rng, shape), headings),
                rng.uniform(0.75, 1.3),
                sample_log_uniform(rng, 0.18, 0.48),
                generate_beading(rng, step_count, rng.uniform(0.3, 0.6)),
            )
        )
    return strokes


def generate_debris(rng: Generator, shape: Shape) -> list[Stroke]:
    """Return spots too small to be cells, and defocused objects."""
    particles = [
        create_spot(
            sample_position(rng, shape), rng.uniform(0.7, 1.35), sample_log_uniform(rng, 0.3, 1.8)
        )
        for _ in range(sample_count(rng, shape, sample_log_uniform(rng, 2, 90)))
    ]
    defocused_objects = []
    for _ in range(sample_count(rng, shape, sample_log_uniform(rng, 0.3, 8))):
        step_count = count_steps(sample_log_uniform(rng, 2, 40))
        points = integrate_path(
            sample_position(rng, shape),
            rng.uniform(0, 2 * np.pi) + sample_heading_noise(rng, step_count, 2),
        )
        sigma = sample_log_uniform(rng, 2.8, 10)
        contrast = sample_log_uniform(rng, 0.15, 0.05 * sigma**1.9)
        defocused_objects.append(
            Stroke(points[::3], sigma, contrast, generate_beading(rng, len(points[::3]), 0.25))
        )
    return particles + defocused_objects
