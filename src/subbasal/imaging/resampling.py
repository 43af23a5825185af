"""Resamples images and labels between pixel sizes."""

import numpy as np
from PIL import Image

from subbasal.core.labels import FRAME_PX, GrayImage, LabelImage

SCALE_TOLERANCE = 0.02
"""The relative difference below which two pixel sizes are treated as equal."""


def compute_resampled_shape(
    shape: tuple[int, ...], um_per_px: float, target_um_per_px: float
) -> tuple[int, int]:
    """Return the shape that an image has at another pixel size.

    Parameters
    ----------
    shape
        The current shape, (..., h, w).
    um_per_px, target_um_per_px
        The current and the target pixel size in µm.

    Returns
    -------
    tuple of int
        The height and the width, each at least 2. They are unchanged if the pixel sizes differ
        by less than `SCALE_TOLERANCE`.
    """
    scale = um_per_px / target_um_per_px
    if abs(scale - 1) < SCALE_TOLERANCE:
        scale = 1
    return max(round(shape[-2] * scale), 2), max(round(shape[-1] * scale), 2)


def resize_image(image: GrayImage, shape: tuple[int, int]) -> GrayImage:
    """Return ``image`` resized to ``shape`` by Lanczos interpolation, or itself if it fits."""
    if image.shape == shape:
        return image
    return np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling.LANCZOS))


def resize_to_native(image: GrayImage) -> GrayImage:
    """Resize ``image`` to the microscope's frame size, `FRAME_PX` on each side."""
    return resize_image(image, (FRAME_PX, FRAME_PX))


def resize_labels(labels: LabelImage, shape: tuple[int, int]) -> LabelImage:
    """Return ``labels`` resized to ``shape``, or itself if it fits.

    Each class is interpolated separately, and a pixel takes the class with the highest coverage.
    Unlike nearest-neighbour interpolation, this gives smooth outlines.
    """
    if labels.shape == shape:
        return labels
    resized_labels, max_coverage = np.zeros((2, *shape), np.uint8)
    for value in range(labels.max() + 1):
        mask = Image.fromarray((labels == value) * np.uint8(255))
        coverage = np.asarray(mask.resize(shape[::-1], Image.Resampling.BICUBIC))
        resized_labels[coverage > max_coverage] = value
        np.maximum(max_coverage, coverage, out=max_coverage)
    return resized_labels
