"""Parses masks that were made with other programs."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from subbasal.core.errors import InputError
from subbasal.core.labels import STRUCTURE_CLASSES, STRUCTURE_COLOURS, LabelClass, LabelImage, Mask
from subbasal.imaging.banner import Region
from subbasal.io.images import wrap_file_errors
from subbasal.io.pages import Page

_WHITE_VALUES = (1, 2**8 - 1, 2**12 - 1, 2**16 - 1)


@dataclass(frozen=True)
class ImportedMask:
    """The labels in one mask.

    Attributes
    ----------
    structures
        `Structure` values of shape (h, w).
    classes
        The classes that the mask annotates.
    is_white
        Whether the nerves are drawn in white, as opposed to the class value 1.
    """

    structures: LabelImage
    classes: tuple[LabelClass, ...]
    is_white: bool = False

    @property
    def is_centreline_mask(self) -> bool:
        """Whether the mask has only nerves, drawn one pixel wide."""
        mask = self.structures > 0
        filled_blocks = mask[1:, 1:] & mask[:-1, 1:] & mask[1:, :-1] & mask[:-1, :-1]
        return self.classes == ("nerve",) and bool(filled_blocks.sum() < 0.05 * mask.sum())


def parse_mask(page: Page, full_shape: tuple[int, ...], region: Region) -> ImportedMask:
    """Return the labels in a decoded mask.

    Black and white annotates nerves only. Class values, or red, blue and green, annotate all
    structure classes.

    Parameters
    ----------
    page
        The mask, of either ``full_shape`` or the shape of ``region``.
    full_shape, region
        The shape of the mask's image, and the part of it without the banner.

    Raises
    ------
    InputError
        If the mask has another shape, invalid values or colours, or is mostly foreground.
    """
    shape = page.pixels.shape[:2]
    _check_shape(
        shape, full_shape, tuple(axis_slice.stop - axis_slice.start for axis_slice in region)
    )
    crop = region if shape == full_shape else ...
    pixels = _drop_transparency(page.pixels[crop])
    if page.is_lossy:
        pixels = _binarize_jpeg(pixels)
    elif page.stored_values is not None:
        pixels = _choose_values(pixels, page.stored_values[crop])
    mask = _classify_pixels(pixels)
    if (fraction := np.mean(mask.structures > 0)) > 0.5:
        raise InputError(
            "the mask is mostly white. Nerves must be white on black."
            if mask.classes == ("nerve",)
            else f"{fraction:.0%} of the mask is foreground. The background must be 0, or black."
        )
    return mask


def _classify_pixels(pixels: NDArray[Any]) -> ImportedMask:
    if pixels.ndim == 3 and (pixels != pixels[..., :1]).any():
        return ImportedMask(_convert_colours(pixels), tuple(STRUCTURE_CLASSES))
    grey = pixels[..., 0] if pixels.ndim == 3 else pixels
    values = set(np.unique(grey).tolist())
    if any(values <= {0, white_value} for white_value in _WHITE_VALUES):
        is_white = grey.dtype == bool or max(values) > 1
        return ImportedMask((grey > 0).view(np.uint8), ("nerve",), is_white)
    return ImportedMask(_convert_class_values(grey), tuple(STRUCTURE_CLASSES))


def read_class_values(path: Path, shape: tuple[int, ...]) -> LabelImage:
    """Read a label image of an export, or raise `InputError` if it does not have ``shape``."""
    with wrap_file_errors(path), Image.open(path) as image:
        _check_shape((image.height, image.width), shape)
        if image.mode not in ("P", "L"):
            raise InputError(
                f"the pixel values are not class values in mode {image.mode}. "
                "Save the file as a palette PNG."
            )
        return _convert_class_values(np.asarray(image))


def _drop_transparency(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return ``pixels`` without alpha, and black where they are transparent."""
    if pixels.ndim == 2 or pixels.shape[2] not in (2, 4):
        return pixels
    colours, is_visible = pixels[..., :-1], pixels[..., -1] > 0
    if is_visible.any() and not is_visible.all() and not colours[is_visible].any():
        raise InputError("the mask is black on transparent. Nerves must be white on black.")
    return colours * is_visible[..., None]


def _choose_values(pixels: NDArray[Any], stored_values: NDArray[Any]) -> NDArray[Any]:
    """Return the displayed ``pixels`` if they are a mask, or else the ``stored_values``.

    Programs store class values under palettes of their own, and boolean arrays as white-is-zero.
    """
    with suppress(InputError):
        if np.mean(_classify_pixels(pixels).structures > 0) <= 0.5:
            return pixels
    is_mask = set(np.unique(stored_values).tolist()) <= {0, 1, 2, 3, 255}
    return stored_values if is_mask and np.mean(stored_values > 0) <= 0.5 else pixels


def _check_shape(shape: tuple[int, ...], *expected_shapes: tuple[int, ...]) -> None:
    if shape not in expected_shapes:
        height, width = expected_shapes[0]
        raise InputError(
            f"the mask is {shape[1]} x {shape[0]} px, but its image is {width} x {height} px."
        )


def _binarize_jpeg(pixels: NDArray[Any]) -> Mask:
    """Return the white pixels. JPEG causes intermediate values along edges, but not in areas."""
    grey = pixels.mean(axis=2) if pixels.ndim == 3 else pixels
    is_coloured = pixels.ndim == 3 and np.ptp(pixels, axis=2).max() > 60
    is_intermediate = (grey > 64) & (grey < 192)
    if (
        is_coloured
        or ndimage.binary_erosion(is_intermediate, np.ones((3, 3))).any()
        or 0 < grey.max() < 192
    ):
        raise InputError("a JPEG mask must be black and white. Save other masks as PNG.")
    return grey > 127


def _convert_colours(pixels: NDArray[Any]) -> LabelImage:
    if pixels.dtype == np.uint16 and pixels.max() > 255:
        pixels = pixels >> 8
    structures = np.full(pixels.shape[:2], 255, np.uint8)
    for structure, colour in STRUCTURE_COLOURS.items():
        structures[(pixels == colour).all(axis=2)] = structure
    if (structures == 255).any():
        colour = tuple(pixels[structures == 255][0].tolist())
        raise InputError(
            f"the mask has the colour {colour}. Only black, red (nerve), "
            "blue (neuroma) and green (immune cell) are valid."
        )
    return structures


def _convert_class_values(grey: NDArray[Any]) -> LabelImage:
    if invalid_values := sorted(set(np.unique(grey).tolist()) - {0, 1, 2, 3}):
        value_list = ", ".join(f"{value:g}" for value in invalid_values[:5])
        raise InputError(
            f"the mask has the values {value_list}. "
            "It must be black and white, or hold the class values 0 to 3."
        )
    return grey.astype(np.uint8)
