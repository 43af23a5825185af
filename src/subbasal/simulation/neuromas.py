"""Neuromas: irregular, lobed swellings of a nerve."""

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import Shape, compute_unit_vector
from subbasal.simulation.nerves import sample_nerve_point
from subbasal.simulation.strokes import Stroke, create_spot


def generate_neuromas(
    rng: Generator, shape: Shape, nerves: list[Stroke], neuroma_count: int
) -> list[Stroke]:
    """Return up to ``neuroma_count`` lobed neuromas, on visible nerves or at their ends."""
    visible_nerves = [nerve for nerve in nerves if np.mean(nerve.contrast) > 0.45]
    strokes = []
    for _ in range(neuroma_count if visible_nerves else 0):
        for _attempt in range(8):
            position, contrast = sample_nerve_point(rng, visible_nerves, at_end=rng.random() < 0.35)
            if np.all((position > 0) & (position < shape)) and contrast > 0.3:
                strokes += _generate_neuroma(
                    rng, position, max(contrast, 1.1) * rng.uniform(1.0, 1.7)
                )
                break
    return strokes


def _generate_neuroma(rng: Generator, position: FloatArray, contrast: float) -> list[Stroke]:
    radius = rng.uniform(3.5, 8)
    elongation = compute_unit_vector(rng.uniform(0, np.pi)) * rng.uniform(0, 1)
    lobes = [create_spot(position, 0.55 * radius + 1, contrast)]
    for _ in range(rng.integers(4, 10)):
        offset = compute_unit_vector(rng.uniform(0, 2 * np.pi)) * rng.uniform(0.4, 0.9)
        centre = position + radius * (offset + elongation * rng.uniform(-0.7, 0.7))
        sigma = radius * rng.uniform(0.2, 0.4) + 0.8
        lobes.append(create_spot(centre, sigma, contrast * rng.uniform(0.7, 1.15)))
    return lobes
