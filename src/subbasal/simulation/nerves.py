"""The nerve network: trunks, two orders of branches, and the connections between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FRAME_PX, FloatArray
from subbasal.simulation.fields import (
    Shape,
    compute_unit_vector,
    generate_noise_curve,
    sample_log_uniform,
    sample_position,
)
from subbasal.simulation.strokes import (
    STEP_PX,
    Stroke,
    count_steps,
    generate_beading,
    integrate_path,
    sample_heading_noise,
)

_OCCUPANCY_CELL_PX = 3
_COLLISION_FREE_STEP_COUNT = 18


@dataclass(frozen=True)
class NerveStyle:
    """The parameters that all nerves of one eye share.

    Attributes
    ----------
    trunks_per_frame
        The mean number of trunks in one frame.
    whorl
        Whether the trunks form a spiral. Otherwise they are roughly parallel.
    tortuosity
        The scale of the random changes of heading.
    branches_per_100_px
        The mean number of branches on 100 pixels of a fibre.
    branch_angle
        The mean angle between a branch and its parent, in radians.
    sigma
        The standard deviation of a trunk's Gaussian profile, in pixels.
    contrast
        A trunk's peak brightness above the background, relative to the plexus.
    beading
        The scale of the log brightness variation along a fibre.
    """

    trunks_per_frame: float
    whorl: bool
    tortuosity: float
    branches_per_100_px: float
    branch_angle: float
    sigma: float
    contrast: float
    beading: float

    @classmethod
    def from_rng(cls, rng: Generator) -> "NerveStyle":
        """Return a random style."""
        density = rng.choice([0.0, rng.uniform(0.5, 3), rng.uniform(3, 9)], p=[0.07, 0.28, 0.65])
        return cls(
            trunks_per_frame=density,
            whorl=bool(rng.random() < 0.2),
            tortuosity=sample_log_uniform(rng, 0.45, 1.8),
            branches_per_100_px=sample_log_uniform(rng, 0.35, 1.9),
            branch_angle=rng.uniform(0.6, 1.35),
            sigma=sample_log_uniform(rng, 0.85, 1.6) * (1.4 if rng.random() < 0.06 else 1),
            contrast=sample_log_uniform(rng, 0.6, 2.4),
            beading=rng.uniform(0.2, 0.5),
        )


def generate_nerves(rng: Generator, shape: Shape, style: NerveStyle) -> list[Stroke]:
    """Return the fibres of a nerve network on an image of ``shape``."""
    network = _NerveNetwork(rng, shape, style)
    generate_guides = _generate_whorl_guides if style.whorl else _generate_parallel_guides
    parents = [
        network.add_fibre(
            start,
            headings,
            sigma=style.sigma * rng.uniform(0.72, 1.25),
            contrast=style.contrast * sample_log_uniform(rng, 0.4, 1.6),
            stop_at_collision=rng.random() < 0.5,
        )
        for start, headings in generate_guides(rng, shape, style.trunks_per_frame)
    ]
    for max_length_px in (380, 220):
        parents = [
            branch for parent in parents for branch in network.add_branches(parent, max_length_px)
        ]
    return network.fibres


def sample_nerve_point(
    rng: Generator, nerves: list[Stroke], *, at_end: bool = False
) -> tuple[FloatArray, float]:
    """Return a random point on a bright part of ``nerves``, and the contrast at that point."""
    lengths = np.array([len(nerve.points) for nerve in nerves])
    nerve = nerves[rng.choice(len(nerves), p=lengths / lengths.sum())]
    contrasts = np.broadcast_to(nerve.contrast, len(nerve.points))
    bright_indices = np.flatnonzero(contrasts >= 0.7 * contrasts.mean())
    index = bright_indices[-1] if at_end else rng.choice(bright_indices)
    return nerve.points[index], float(contrasts[index])


def _generate_parallel_guides(
    rng: Generator, shape: Shape, density: float
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the start point and the headings of each of a set of roughly parallel trunks."""
    diagonal = float(np.hypot(*shape))
    heading, spread = rng.uniform(0, 2 * np.pi), rng.uniform(0.03, 0.35)
    trunk_count = round(density * diagonal / FRAME_PX)
    for trunk_index in rng.permutation(trunk_count):
        offset = ((trunk_index + rng.uniform(-0.2, 1.2)) / trunk_count - 0.5) * diagonal
        trunk_heading = heading + rng.normal(0, spread)
        midpoint = np.divide(shape, 2) + offset * compute_unit_vector(heading + np.pi / 2)
        length = diagonal * (1.2 if rng.random() < 0.8 else rng.uniform(0.35, 0.9))
        yield (
            midpoint - 0.55 * diagonal * compute_unit_vector(trunk_heading),
            np.full(count_steps(length), trunk_heading),
        )


def _generate_whorl_guides(
    rng: Generator, shape: Shape, density: float
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the start point and the headings of logarithmic spirals with a common centre."""
    centre = sample_position(rng, shape)
    pitch = rng.choice([-1, 1]) * rng.uniform(0.5, 1.2)
    arc_length = STEP_PX * np.arange(count_steps(1.3 * max(shape)))
    for _ in range(round(1.4 * density * max(shape) / FRAME_PX)):
        radius, angle = rng.uniform(8, 110), rng.uniform(0, 2 * np.pi)
        rotation = np.tan(pitch) * np.log1p(arc_length * np.cos(pitch) / radius)
        yield centre + radius * compute_unit_vector(angle), angle + pitch + rotation


class _NerveNetwork:
    """The fibres so far, with an occupancy grid on which a new fibre detects collisions."""

    def __init__(self, rng: Generator, shape: Shape, style: NerveStyle) -> None:
        self.rng, self.shape, self.style = rng, shape, style
        self.fibres: list[Stroke] = []
        self._occupancy = np.zeros(np.floor_divide(shape, _OCCUPANCY_CELL_PX) + 1, bool)

    def add_fibre(
        self,
        start: FloatArray,
        guide_headings: FloatArray,
        *,
        sigma: float,
        contrast: float,
        stop_at_collision: bool,
    ) -> Stroke:
        """Add and return a fibre that follows ``guide_headings`` with random deviations."""
        rng = self.rng
        tortuosity = self.style.tortuosity * rng.uniform(0.7, 1.3) * (1.2 / sigma) ** 0.8
        headings = guide_headings + sample_heading_noise(rng, len(guide_headings), tortuosity)
        points = self._register_path(integrate_path(start, headings), stop_at_collision)
        step_count = len(points)
        contrasts = contrast * np.exp(0.15 * generate_noise_curve(rng, step_count, 200))
        if step_count == len(guide_headings) and rng.random() < 0.7:
            contrasts *= np.clip(np.arange(step_count)[::-1] / rng.uniform(10, 60), 0, 1) ** 0.5
        widths = sigma * np.exp(
            0.08 * generate_noise_curve(rng, step_count, 60)
            + 0.07 * generate_noise_curve(rng, step_count, 6)
        )
        beading_strength = self.style.beading * rng.uniform(0.7, 1.4) * min(1.9, contrast**-0.6)
        modulation = np.exp(
            rng.uniform(0.1, 0.35) * generate_noise_curve(rng, step_count, rng.uniform(15, 60))
        )
        beading = modulation * generate_beading(rng, step_count, beading_strength)
        self.fibres.append(Stroke(points, widths, contrasts, beading))
        return self.fibres[-1]

    def add_branches(self, parent: Stroke, max_length_px: float) -> Iterator[Stroke]:
        """Add and yield a random number of branches of ``parent``."""
        rng = self.rng
        step_count = len(parent.points)
        for _ in range(rng.poisson(self.style.branches_per_100_px * step_count * STEP_PX / 100)):
            index = int(rng.integers(step_count))
            row_offset, column_offset = (
                parent.points[min(index + 10, step_count - 1)] - parent.points[max(index - 10, 0)]
            )
            parent_heading = np.arctan2(row_offset, column_offset) + np.pi * (rng.random() < 0.3)
            angle = rng.choice([-1, 1]) * self.style.branch_angle * rng.uniform(0.5, 1.5)
            branch_step_count = count_steps(rng.uniform(0.15, 1) * max_length_px)
            final_angle_fraction = rng.uniform(0.1, 1)
            decay = np.exp(-np.arange(branch_step_count) / rng.uniform(30, 120))
            angle_fractions = final_angle_fraction + (1 - final_angle_fraction) * decay
            yield self.add_fibre(
                parent.points[index],
                parent_heading + angle * angle_fractions,
                sigma=max(
                    float(np.mean(parent.sigma)) * rng.uniform(0.7, 1), rng.uniform(0.7, 0.95)
                ),
                contrast=max(
                    float(np.mean(parent.contrast)) * rng.uniform(0.3, 0.85), rng.uniform(0.15, 0.7)
                ),
                stop_at_collision=rng.random() < 0.92,
            )

    def _register_path(self, points: FloatArray, stop_at_collision: bool) -> FloatArray:
        """Mark ``points`` as occupied and return them, optionally cut at the first collision."""
        is_inside = np.all((points >= 0) & (points < self.shape), axis=1)
        cells = np.where(is_inside[:, None], points // _OCCUPANCY_CELL_PX, 0).astype(int)
        is_collision = is_inside & self._occupancy[tuple(cells.T)]
        is_collision[:_COLLISION_FREE_STEP_COUNT] = False
        end = len(points)
        if stop_at_collision and is_collision.any():
            end = int(is_collision.argmax()) + 3
        self._occupancy[tuple(cells[:end][is_inside[:end]].T)] = True
        return points[:end]
