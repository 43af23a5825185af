"""Immune cells of five morphological types."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    compute_unit_vector,
    sample_count,
    sample_log_uniform,
    sample_position,
)
from subbasal.simulation.nerves import sample_nerve_point
from subbasal.simulation.strokes import (
    Stroke,
    count_steps,
    generate_beading,
    integrate_path,
    sample_heading_noise,
)

MAX_CELLS_PER_FRAME = 120


def generate_immune_cells(
    rng: Generator, shape: Shape, nerves: list[Stroke], cells_per_frame: float | None = None
) -> list[Stroke]:
    """Return immune cells of random types, some of them on ``nerves``.

    ``cells_per_frame`` is the mean count in the area of one frame. By default it is random.
    """
    if cells_per_frame is None:
        cells_per_frame = (
            0 if rng.random() < 0.25 else sample_log_uniform(rng, 1.5, MAX_CELLS_PER_FRAME)
        )
    type_probabilities = rng.dirichlet([0.8, 1.2, 1.5, 0.7, 0.5])
    contrast = sample_log_uniform(rng, 0.75, 2.6)
    strokes = []
    cell_count = sample_count(rng, shape, cells_per_frame)
    for cell_type in rng.choice(len(CELL_GENERATORS), cell_count, p=type_probabilities):
        position = _sample_cell_position(rng, shape, nerves)
        strokes += CELL_GENERATORS[cell_type](
            rng, position, contrast * sample_log_uniform(rng, 0.65, 1.5)
        )
    return strokes


def _sample_cell_position(rng: Generator, shape: Shape, nerves: list[Stroke]) -> FloatArray:
    if nerves and rng.random() < 0.12:
        return sample_nerve_point(rng, nerves)[0] + rng.normal(0, 3, 2)
    return sample_position(rng, shape)


def _generate_round_cell(rng: Generator, position: FloatArray, contrast: float) -> list[Stroke]:
    points = integrate_path(
        position, np.full(count_steps(rng.uniform(1, 4)), rng.uniform(0, 2 * np.pi))
    )
    return [Stroke(points, rng.uniform(1.9, 3.2), contrast)]


def _generate_crescent_cell(rng: Generator, position: FloatArray, contrast: float) -> list[Stroke]:
    relative_headings = np.linspace(0, rng.uniform(1.2, 3.4), count_steps(rng.uniform(7, 19)))
    return _generate_slender_cell(rng, position, relative_headings, contrast)


def _generate_sinuous_cell(rng: Generator, position: FloatArray, contrast: float) -> list[Stroke]:
    step_count = count_steps(sample_log_uniform(rng, 6, 28))
    relative_headings = sample_heading_noise(rng, step_count, rng.uniform(1.2, 3.5))
    if rng.random() < 0.4:  # A hook.
        relative_headings += rng.normal(0, 1.5) * apply_sigmoid(
            np.arange(step_count) - rng.uniform(0.2, 0.8) * step_count
        )
    return _generate_slender_cell(rng, position, relative_headings, contrast)


def _generate_slender_cell(
    rng: Generator, position: FloatArray, relative_headings: FloatArray, contrast: float
) -> list[Stroke]:
    """Return a cell as thin as a nerve, distinguishable only by its length and protrusions."""
    sigma = sample_log_uniform(rng, 0.9, 2.1)
    body = _generate_cell_body(rng, position, relative_headings, sigma, contrast)
    protrusions = [
        integrate_path(
            root,
            rng.uniform(0, 2 * np.pi)
            + sample_heading_noise(rng, count_steps(rng.uniform(2, 6)), 2),
        )
        for root in rng.choice(body.points, rng.poisson(0.8))
    ]
    return [
        body,
        *(
            Stroke(protrusion, 0.8 * sigma, contrast * rng.uniform(0.5, 1.1))
            for protrusion in protrusions
        ),
    ]


def _generate_dendritic_cell(rng: Generator, position: FloatArray, contrast: float) -> list[Stroke]:
    scale = rng.uniform(0.5, 1.3)
    relative_headings = sample_heading_noise(rng, count_steps(scale * rng.uniform(6, 16)), 1.5)
    body = _generate_cell_body(
        rng, position, relative_headings, 1.3 + scale * rng.uniform(0.7, 1.6), 1.15 * contrast
    )
    strokes = [body]
    dendrite_count = rng.integers(2, 6)
    headings = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(dendrite_count) / dendrite_count
    for heading in headings:
        step_count = count_steps(scale * rng.uniform(7, 26))
        root = body.points[np.argmax(body.points @ compute_unit_vector(heading))]
        strokes.append(
            Stroke(
                integrate_path(root, heading + sample_heading_noise(rng, step_count, 1.6)),
                np.linspace(rng.uniform(1.2, 1.7), 0.9, step_count),
                contrast * np.linspace(0.85, rng.uniform(0.3, 0.6), step_count),
                generate_beading(rng, step_count, 0.25),
            )
        )
    return strokes


def _generate_mature_cell(rng: Generator, centre: FloatArray, contrast: float) -> list[Stroke]:
    """Return a bright body with long dendrites, which are as thin as nerves and can fork."""
    relative_headings = sample_heading_noise(rng, count_steps(rng.uniform(8, 26)), 2.2)
    body = _generate_cell_body(rng, centre, relative_headings, rng.uniform(1.6, 3), 1.2 * contrast)
    strokes = [body]
    for index in range(rng.integers(2, 6)):
        # The first two dendrites continue the body's ends; the others leave any earlier stroke.
        parent = body if index < 2 else strokes[rng.integers(len(strokes))]
        root = parent.points[-index if index < 2 else rng.integers(len(parent.points))]
        heading = np.arctan2(*(root - centre)) + rng.normal(0, 0.6)
        step_count = count_steps(sample_log_uniform(rng, 12, 48 if parent is body else 22))
        root_contrast = float(np.mean(parent.contrast)) * rng.uniform(0.5, 0.95)
        strokes.append(
            Stroke(
                integrate_path(
                    root, heading + sample_heading_noise(rng, step_count, rng.uniform(1, 2.4))
                ),
                np.linspace(rng.uniform(1.1, 1.6), 0.9, step_count),
                root_contrast * np.geomspace(1, rng.uniform(0.3, 0.7), step_count),
                generate_beading(rng, step_count, 0.3),
            )
        )
    return strokes


def _generate_cell_body(
    rng: Generator,
    position: FloatArray,
    relative_headings: FloatArray,
    sigma: float,
    contrast: float,
) -> Stroke:
    step_count = len(relative_headings)
    points = integrate_path(position, rng.uniform(0, 2 * np.pi) + relative_headings)
    taper = 0.65 + 0.35 * np.sin(
        np.pi * np.linspace(0, 1, step_count) ** sample_log_uniform(rng, 0.5, 2)
    )
    return Stroke(
        points - points[step_count // 2] + position,
        sigma * taper * generate_beading(rng, step_count, 0.12),
        contrast * taper,
        generate_beading(rng, step_count, rng.uniform(0.1, 0.4)),
    )


CELL_GENERATORS: tuple[Callable[[Generator, FloatArray, float], list[Stroke]], ...] = (
    _generate_round_cell,
    _generate_crescent_cell,
    _generate_sinuous_cell,
    _generate_dendritic_cell,
    _generate_mature_cell,
)
