"""Converts arrays to frames, which are 8-bit grey without a banner, and validates their size."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subbasal.core.errors import InputError
from subbasal.core.labels import GrayImage
from subbasal.imaging.banner import Region, can_have_banner, find_frame_region, get_full_region

MIN_SIDE_PX = 16
MAX_SIDE_PX = 16_384
MAX_PIXEL_COUNT = 89_000_000
MAX_FRAME_COUNT = 20_000

_MAX_NEGATIVE_FRACTION = 0.25
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


def check_image_size(height: int, width: int, *, min_side_px: int = MIN_SIDE_PX) -> None:
    """Raise `InputError` if an image of ``height`` x ``width`` pixels is outside the limits."""
    if max(height, width) > MAX_SIDE_PX or height * width > MAX_PIXEL_COUNT:
        raise InputError(
            f"{width} x {height} px exceeds the limit of {MAX_SIDE_PX:,} px per side "
            f"and {MAX_PIXEL_COUNT // 10**6} megapixels. Split the image into tiles."
        )
    if min(height, width) < min_side_px:
        raise InputError(
            f"{width} x {height} px is too small: the minimum is {min_side_px} px per side."
        )


def check_frame_count(frame_count: int) -> None:
    """Raise `InputError` if ``frame_count`` exceeds `MAX_FRAME_COUNT`."""
    if frame_count > MAX_FRAME_COUNT:
        raise InputError(
            f"{frame_count:,} frames exceed the limit of {MAX_FRAME_COUNT:,} per stack. "
            "Split them into several directories."
        )


def check_grey_values(image: NDArray[Any]) -> None:
    """Raise `InputError` unless the dtype of ``image`` is boolean, integer or floating."""
    if image.dtype.kind not in "buif":
        raise InputError(f"Pixel values must be real numbers, got dtype {image.dtype}.")


def convert_to_frame(image: NDArray[Any]) -> GrayImage:
    """Return a grey (h, w) or colour (h, w, c) image of any depth as 8-bit grey without banner."""
    grey = convert_to_grey(image)
    return np.ascontiguousarray(grey[find_frame_region(grey)])


def convert_to_grey(image: NDArray[Any], min_white_level: int = 1) -> GrayImage:
    """Return an image of any bit depth as 8-bit grey.

    Parameters
    ----------
    image
        Grey (h, w) or colour (h, w, c). Alpha is ignored.
    min_white_level
        A lower bound on `estimate_white_level`, for a dark frame of a stack.

    Returns
    -------
    GrayImage
        Shape (h, w).

    Raises
    ------
    InputError
        If the values are not real numbers, or over a quarter of them are negative.
    """
    grey = _scale_to_uint8(_drop_alpha(image), min_white_level)
    if grey.ndim == 3:
        grey = grey[..., 0] if grey.shape[2] < 3 else np.rint(grey @ _LUMA_WEIGHTS).astype(np.uint8)
    return np.ascontiguousarray(grey)


def find_stack_region(images: Iterable[NDArray[Any]]) -> Region:
    """Return the region without the banner that all ``images``, of one shape, have in common."""
    iterator = iter(images)
    first_image = next(iterator)
    full_region = get_full_region(first_image.shape)
    if not can_have_banner(first_image.shape):
        return full_region
    region = find_frame_region(convert_to_grey(first_image))
    is_common_banner = region != full_region and all(
        find_frame_region(convert_to_grey(image)) == region for image in iterator
    )
    return region if is_common_banner else full_region


class BitDepthNormalizer:
    """Converts the images of a stack to 8 bits with a common white level.

    On its own, a dark frame would be mistaken for one of fewer bits.

    Parameters
    ----------
    images
        All images of the stack. They are iterated once, and only if one is not uint8.
    """

    def __init__(self, images: Iterable[NDArray[Any]]) -> None:
        self._images = images

    def convert_to_grey(self, image: NDArray[Any]) -> GrayImage:
        """Return one ``image`` of the stack as uint8 (h, w)."""
        is_uint8 = image.dtype == np.uint8
        return convert_to_grey(image, 1 if is_uint8 else self._median_white_levels[image.dtype])

    @cached_property
    def _median_white_levels(self) -> dict[np.dtype[Any], int]:
        levels_by_dtype = defaultdict(list)
        for image in self._images:
            levels_by_dtype[image.dtype].append(estimate_white_level(_drop_alpha(image)))
        return {dtype: median_low(levels) for dtype, levels in levels_by_dtype.items()}


def _drop_alpha(image: NDArray[Any]) -> NDArray[Any]:
    return image[..., : 3 if image.shape[2] > 2 else 1] if image.ndim == 3 else image


def estimate_white_level(image: NDArray[Any]) -> int:
    """Return 1 for values from 0 to 1, or else 2**n for the smallest sufficient even n ≥ 8."""
    check_grey_values(image)
    image = _shift_signed_range(image)
    max_value = float(image.max(initial=0, where=np.isfinite(image)))
    if image.dtype.kind in "bf" and max_value <= 1.5:
        return 1
    overshoot = 1.2 if image.dtype.kind == "f" else 1  # Resampling overshoots the range.
    bit_count = max(int(max_value / overshoot).bit_length(), 8)
    return 2 ** (bit_count + bit_count % 2)


def _shift_signed_range(image: NDArray[Any]) -> NDArray[Any]:
    """Shift the black level to 0 if it is the minimum of a signed integer type."""
    if image.dtype.kind == "i" and image.itemsize < 8:
        black_level = np.iinfo(image.dtype).min
        if image.min() < black_level // 8:
            return image.astype(np.int64) - black_level
    return image


def _scale_to_uint8(image: NDArray[Any], min_white_level: int) -> GrayImage:
    if image.dtype == np.uint8:
        return image
    white_level = max(estimate_white_level(image), min_white_level)
    values = np.nan_to_num(_shift_signed_range(image).astype(np.float64), posinf=0, neginf=0)
    if (fraction := np.mean(values < -white_level / 2048)) > _MAX_NEGATIVE_FRACTION:
        raise InputError(
            f"{fraction:.0%} of the pixel values are negative. Rescale them so that 0 is black."
        )
    grey = np.rint(255 * values) if white_level == 1 else np.rint(values) // (white_level / 256)
    return np.clip(grey, 0, 255).astype(np.uint8)
