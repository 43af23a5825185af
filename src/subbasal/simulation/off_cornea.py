"""Images of the class `Layer.OTHER`. Brightness is relative to the plexus."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    blur_image,
    generate_noise_field,
    generate_ramp,
    sample_count,
    sample_log_uniform,
    sample_position,
)
from subbasal.simulation.strokes import (
    Stroke,
    count_steps,
    create_spot,
    integrate_path,
    render_strokes,
)
from subbasal.simulation.tissue import generate_cell_mosaic


def generate_gel(rng: Generator, shape: Shape) -> FloatArray:
    """Return dark contact gel with particles, which its flow elongates into streaks."""
    heading = rng.uniform(0, np.pi)
    length = sample_log_uniform(rng, 1.5, 25)
    particles = []
    for _ in range(sample_count(rng, shape, sample_log_uniform(rng, 25, 700))):
        step_count = count_steps(length * sample_log_uniform(rng, 0.3, 2.5))
        points = integrate_path(
            sample_position(rng, shape), np.full(step_count, heading + rng.normal(0, 0.15))
        )
        taper = np.sin(np.linspace(0.5, np.pi - 0.5, step_count))
        contrast = 0.4 * np.exp(rng.exponential(0.9))
        particles.append(Stroke(points, sample_log_uniform(rng, 0.6, 1.7), contrast * taper))
    haze = np.exp(rng.uniform(0.03, 0.35) * generate_noise_field(rng, shape, 200))
    brightness = rng.uniform(0.08, 0.3) * (haze + 1.5 * render_strokes(particles, shape).intensity)
    if rng.random() < 0.3:  # The glare of the tear film, in a corner.
        brightness += rng.uniform(0.3, 2) * apply_sigmoid(
            (generate_ramp(rng, shape) - rng.uniform(140, 230)) / 14
        )
    return brightness


def generate_fringes(rng: Generator, shape: Shape) -> FloatArray:
    """Return the interference fringes of the lens cap, with bubbles."""
    phase = generate_ramp(rng, shape) / sample_log_uniform(rng, 3, 60)
    phase += rng.uniform(1, 7) * generate_noise_field(rng, shape, rng.uniform(90, 250))
    bands = 1 + rng.uniform(0.25, 0.7) * np.cos(phase)
    bands *= np.exp(rng.uniform(0, 0.25) * generate_noise_field(rng, shape, rng.uniform(6, 40)))
    bubbles = [
        create_spot(sample_position(rng, shape), 0.9 + rng.exponential(0.9), 1.0)
        for _ in range(sample_count(rng, shape, int(rng.choice([5, 300, 900, 1800]))))
    ]
    bubble_mask = (render_strokes(bubbles, shape).core > 0).astype(np.float32)
    bubble_edges = np.clip(blur_image(bubble_mask, 1.4) - bubble_mask, 0, 1)
    return bands * (1 - 0.8 * blur_image(bubble_mask, 0.6)) + rng.uniform(0, 3) * bubble_edges


def generate_blank(rng: Generator, shape: Shape) -> FloatArray:
    """Return the dark image of a blink or of the anterior chamber."""
    return sample_log_uniform(rng, 0.005, 0.12) * np.exp(
        0.15 * generate_noise_field(rng, shape, 200)
    )


def generate_endothelium(rng: Generator, shape: Shape) -> FloatArray:
    """Return a regular mosaic of bright cells with dark borders."""
    mosaic = generate_cell_mosaic(rng, shape, rng.uniform(16, 28), jitter=rng.uniform(0.06, 0.16))
    borders = np.exp(-rng.uniform(0.4, 1.1) * mosaic.borders)
    return rng.uniform(1, 1.6) * borders * np.exp(rng.uniform(0.03, 0.12) * mosaic.cell_noise)


OFF_CORNEA_GENERATORS: tuple[Callable[[Generator, Shape], FloatArray], ...] = (
    generate_gel,
    generate_fringes,
    generate_blank,
    generate_endothelium,
)
