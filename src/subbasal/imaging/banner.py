"""Detects the text banner that an export puts on one side of a square frame."""

import numpy as np
from scipy import ndimage

from subbasal.core.labels import FRAME_PX, GrayImage, Mask

Region = tuple[slice, slice]
"""The rows and the columns of an image that are the frame."""

_MAX_NOISE_LEVEL = 12
_MIN_TEXT_CONTRAST = 60
_MIN_TEXT_AREA_PX = 20
_MAX_RINGING_PX = 12
_TISSUE_WINDOW_PX = 16
_MAX_WINDOW_SCALE = 3


def get_full_region(shape: tuple[int, ...]) -> Region:
    """Return the region that covers all of an image of ``shape`` (h, w, ...)."""
    return slice(0, shape[0]), slice(0, shape[1])


def can_have_banner(shape: tuple[int, ...]) -> bool:
    """Return whether an image of ``shape`` (h, w, ...) can be a square plus a banner."""
    short_side, long_side = sorted(shape[:2])
    return short_side < long_side <= 2 * short_side


def find_frame_region(image: GrayImage) -> Region:
    """Return the square beside the banner of ``image`` (h, w), or all of it if it has none.

    A banner is a uniform strip with text and without tissue. Below the frame, where the microscope
    puts it, a strip whose text was erased counts too.
    """
    if not can_have_banner(image.shape):
        return get_full_region(image.shape)
    height, width = image.shape
    portrait_image = image if height > width else image.T
    length_px, side_px = portrait_image.shape
    leading_slice, trailing_slice = slice(0, side_px), slice(length_px - side_px, length_px)
    text_area = _measure_banner_text(portrait_image[side_px:])
    if (text_area or 0) >= _MIN_TEXT_AREA_PX:
        return leading_slice, leading_slice
    if (_measure_banner_text(portrait_image[::-1][side_px:]) or 0) >= _MIN_TEXT_AREA_PX:
        region = trailing_slice, leading_slice
        return region if height > width else region[::-1]
    is_blanked = text_area is not None and width < height <= 1.5 * width
    return (leading_slice, leading_slice) if is_blanked else get_full_region(image.shape)


def _measure_banner_text(strip: GrayImage) -> int | None:
    """Return the text's area in pixels, or None if ``strip`` is not a banner.

    The first row of ``strip`` adjoins the frame.
    """
    width = strip.shape[1]
    strip = strip[np.clip(width // 128, 1, _MAX_RINGING_PX) :]
    if len(strip) < 4:
        return None
    deviation = np.abs(strip.astype(np.int16) - round(np.median(strip)))
    exceeds_noise = deviation > _MAX_NOISE_LEVEL
    if np.median(deviation) > 1 or exceeds_noise[: max(width // 192, 1)].mean() >= 0.1:
        return None
    if _contains_tissue(strip, deviation > _MAX_NOISE_LEVEL // 2):
        return None
    return int(np.count_nonzero(deviation > _MIN_TEXT_CONTRAST))


def _contains_tissue(strip: GrayImage, is_foreground: Mask) -> bool:
    # Tissue fills a window with speckle, whereas glyphs leave gaps and logos have flat areas.
    scale = np.clip(strip.shape[1] / FRAME_PX, 1, _MAX_WINDOW_SCALE)
    window_px = round(_TISSUE_WINDOW_PX * scale)
    speckle = is_foreground & (ndimage.morphological_gradient(strip, 3) > 2)
    if ndimage.uniform_filter(speckle, window_px, np.float32, mode="nearest").max() > 0.97:
        return True
    # Tissue that extends only a short distance into the strip still crosses its first row.
    return bool(ndimage.minimum_filter1d(speckle[0], 2 * window_px, mode="constant").any())
