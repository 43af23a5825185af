"""Random scalars, curves and fields, and basic image operations. Sizes are in pixels."""

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from subbasal.core.labels import FRAME_PX, FloatArray

Shape = tuple[int, int]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a value between ``low`` and ``high`` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_count(rng: Generator, shape: Shape, mean_per_frame: float) -> int:
    """Return a Poisson count for an area of ``shape``, given the mean count in one frame."""
    return int(rng.poisson(mean_per_frame * shape[0] * shape[1] / FRAME_PX**2))


def sample_position(rng: Generator, shape: Shape) -> FloatArray:
    """Return a uniformly distributed (row, column) within ``shape``."""
    return rng.uniform((0, 0), shape)


def compute_unit_vector(heading: FloatArray | float) -> FloatArray:
    """Return the unit vector (row, column) of each ``heading`` in radians."""
    return np.stack([np.sin(heading), np.cos(heading)], axis=-1)


def generate_noise_curve(rng: Generator, length: int, correlation_length: float) -> FloatArray:
    """Return ``length`` samples of smooth noise with about unit variance."""
    knots = rng.standard_normal(int(length / correlation_length) + 3)
    return 1.22 * np.interp(
        np.arange(length) / correlation_length + rng.random(), np.arange(len(knots)), knots
    )


def upsample_image(image: FloatArray, shape: Shape) -> FloatArray:
    """Resize ``image`` to ``shape`` by bicubic interpolation."""
    pil_image = Image.fromarray(image.astype(np.float32))
    return np.asarray(pil_image.resize(shape[::-1], Image.Resampling.BICUBIC))


def generate_noise_field(
    rng: Generator, shape: Shape, correlation_length: float | tuple[float, float]
) -> FloatArray:
    """Return an image of smooth noise with about unit variance."""
    knots = (np.divide(shape, correlation_length) + 2).astype(int)
    return 1.2 * upsample_image(rng.standard_normal(tuple(knots), dtype=np.float32), shape)


def blur_image(image: FloatArray, sigma: float | tuple[float, float]) -> FloatArray:
    """Apply a Gaussian filter that is truncated at 3 ``sigma``."""
    return ndimage.gaussian_filter(image, sigma, truncate=3)


def generate_ramp(rng: Generator, shape: Shape) -> FloatArray:
    """Return each pixel's signed distance from a line through the centre at a random angle."""
    row_component, column_component = compute_unit_vector(rng.uniform(0, 2 * np.pi))
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    distance = row_component * (rows - shape[0] / 2) + column_component * (columns - shape[1] / 2)
    return distance.astype(np.float32)


def apply_sigmoid(values: FloatArray) -> FloatArray:
    """Return the logistic function of ``values``, computed without overflow."""
    return 0.5 + 0.5 * np.tanh(values / 2)
