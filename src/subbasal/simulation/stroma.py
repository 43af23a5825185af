"""The anterior stroma and its keratocytes. Brightness is relative: plain plexus is 1."""

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    blur_image,
    compute_unit_vector,
    generate_noise_field,
    sample_count,
    sample_log_uniform,
    sample_position,
)
from subbasal.simulation.strokes import (
    Stroke,
    count_steps,
    create_spot,
    generate_beading,
    integrate_path,
    render_strokes,
    sample_heading_noise,
)

_NUCLEUS_RADIUS_PX = 26
_MAX_PROCESS_LENGTH_PX = 70


def generate_stroma(rng: Generator, shape: Shape) -> FloatArray:
    """Return keratocytes on a dark background, sometimes with a thick, straight nerve."""
    contrast = sample_log_uniform(rng, 0.7, 3.5)
    keratocytes = _draw_keratocytes(
        rng, shape, sample_count(rng, shape, sample_log_uniform(rng, 30, 170))
    )
    nerves = [_generate_nerve(rng, shape, contrast) for _ in range(sample_count(rng, shape, 0.25))]
    particles = [
        create_spot(
            sample_position(rng, shape), rng.uniform(0.8, 1.5), contrast * rng.uniform(0.3, 1)
        )
        for _ in range(sample_count(rng, shape, sample_log_uniform(rng, 1, 40)))
    ]
    haze = np.exp(rng.uniform(0.06, 0.22) * generate_noise_field(rng, shape, rng.uniform(10, 25)))
    return rng.uniform(0.45, 0.8) * (
        haze + contrast * keratocytes + render_strokes(nerves + particles, shape).intensity
    )


def generate_defocused_keratocytes(rng: Generator, shape: Shape) -> FloatArray:
    """Return the contrast of the keratocytes that show faintly through parts of a plexus."""
    keratocytes = _draw_keratocytes(
        rng, shape, sample_count(rng, shape, sample_log_uniform(rng, 4, 60))
    )
    visibility = apply_sigmoid(3 * (generate_noise_field(rng, shape, 150) - rng.uniform(-0.3, 1)))
    return (
        sample_log_uniform(rng, 0.25, 0.9) * visibility * blur_image(keratocytes, rng.uniform(1, 3))
    )


def _draw_keratocytes(rng: Generator, shape: Shape, cell_count: int) -> FloatArray:
    """Return cells of a contrast up to about 1: oval nuclei, or stars joined by processes."""
    centres = rng.uniform((0, 0), shape, (cell_count, 2))
    contrasts = np.exp(rng.uniform(np.log(0.25), np.log(1.3), cell_count))
    is_stellate = rng.random() < 0.45
    image = np.zeros(shape, np.float32)
    for centre, contrast in zip(centres, contrasts, strict=True):
        _add_nucleus(rng, image, centre, contrast, 0.4 if is_stellate else 0.2)
    if is_stellate:
        processes = _generate_processes(rng, centres, sample_log_uniform(rng, 0.2, 0.7) * contrasts)
        image = np.maximum(image, render_strokes(processes, shape).intensity)
    return image * np.exp(rng.uniform(0.08, 0.3) * generate_noise_field(rng, shape, 4))


def _add_nucleus(
    rng: Generator,
    image: FloatArray,
    centre: FloatArray,
    contrast: float,
    max_lobe_amplitude: float,
) -> None:
    window = tuple(
        slice(max(int(value) - _NUCLEUS_RADIUS_PX, 0), int(value) + _NUCLEUS_RADIUS_PX + 1)
        for value in centre
    )
    rows, columns = (
        np.arange(size, dtype=np.float32) + np.float32(axis.start - value)
        for size, axis, value in zip(image[window].shape, window, centre, strict=True)
    )
    angle = rng.uniform(0, np.pi)
    sine, cosine = compute_unit_vector(angle).tolist()
    major = (rows[:, None] * sine + columns * cosine) / rng.uniform(6, 17)
    minor = (rows[:, None] * cosine - columns * sine) / rng.uniform(3, 7.5)
    minor += rng.normal(0, 0.3) * major**2
    lobes = np.cos(int(rng.integers(3, 6)) * np.arctan2(minor, major) + angle)
    outline = 1 + rng.uniform(0, max_lobe_amplitude) * lobes
    nucleus = apply_sigmoid((outline - np.hypot(major, minor)) / rng.uniform(0.07, 0.25))
    np.maximum(image[window], contrast * nucleus, out=image[window])


def _generate_processes(rng: Generator, centres: FloatArray, contrasts: FloatArray) -> list[Stroke]:
    """Return processes from each cell towards its nearest neighbours."""
    processes = []
    for centre, contrast in zip(centres, contrasts, strict=True):
        offsets = centres - centre
        distances = np.hypot(*offsets.T)
        for neighbour in np.argsort(distances)[1 : rng.integers(2, 5)]:
            step_count = count_steps(min(distances[neighbour], _MAX_PROCESS_LENGTH_PX))
            headings = np.arctan2(*offsets[neighbour]) + sample_heading_noise(rng, step_count, 0.5)
            sigmas = np.geomspace(rng.uniform(1.8, 3.3), rng.uniform(0.9, 1.6), step_count)
            processes.append(
                Stroke(
                    integrate_path(centre, headings),
                    sigmas,
                    contrast * np.linspace(1.3, 0.6, step_count),
                )
            )
    return processes


def _generate_nerve(rng: Generator, shape: Shape, contrast: float) -> Stroke:
    step_count = count_steps(rng.uniform(200, 600))
    heading = rng.uniform(0, 2 * np.pi)
    start = sample_position(rng, shape) - 200 * compute_unit_vector(heading)
    points = integrate_path(start, heading + sample_heading_noise(rng, step_count, 0.15))
    return Stroke(points, rng.uniform(2, 4.5), contrast, generate_beading(rng, step_count, 0.12))
