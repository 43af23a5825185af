"""Converts the samples of a TIFF page to grey or RGB, by its photometric interpretation."""

from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from subbasal.core.errors import InputError
from subbasal.io.frames import check_grey_values, estimate_white_level
from subbasal.io.pages import Page

_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_IMAGEJ_SIGNED_OFFSET = 32_768


def interpret_samples(samples: NDArray[Any], tags: tifffile.TiffPage) -> Page:
    """Return the page for ``samples``, (h, w) or (h, w, s), that ``tags`` describe."""
    check_grey_values(samples)
    is_lossy = tags.compression in _JPEG_COMPRESSIONS
    if tags.photometric not in (
        PHOTOMETRIC.MINISBLACK,
        PHOTOMETRIC.MINISWHITE,
        PHOTOMETRIC.PALETTE,
    ):
        return Page(_convert_to_rgb(samples, tags), is_lossy=is_lossy)
    values = samples if samples.ndim == 2 else samples[..., 0]
    pixels = _map_values(values, tags)
    if pixels is values:
        return Page(samples, is_lossy=is_lossy)
    return Page(pixels, values, is_lossy)


def _map_values(values: NDArray[Any], tags: tifffile.TiffPage) -> NDArray[Any]:
    """Return the grey values or colours that single-sample ``values`` represent."""
    # ImageJ's palettes and inversions are display settings, not image data.
    if (imagej_metadata := tags.parent.imagej_metadata) is not None:
        has_signed_offset = imagej_metadata.get("c0") == -_IMAGEJ_SIGNED_OFFSET
        is_signed = has_signed_offset and values.dtype == np.uint16
        return (values - _IMAGEJ_SIGNED_OFFSET).view(np.int16) if is_signed else values
    if tags.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(tags.colormap).T
        palette = palette >> 8 if palette.max() > 255 else palette
        return palette.astype(np.uint8).take(values, axis=0)
    max_value = 2**tags.bitspersample - 1
    if tags.photometric == PHOTOMETRIC.MINISWHITE:
        if values.dtype.kind == "f":
            values = max(estimate_white_level(values) - 1, 1) - values
        else:
            values = max_value - values if values.dtype.kind == "u" else ~values
    if 1 < tags.bitspersample < 8:
        return np.rint(values * (255 / max_value)).astype(np.uint8)
    return values


def _convert_to_rgb(samples: NDArray[Any], tags: tifffile.TiffPage) -> NDArray[Any]:
    photometric = tags.photometric
    is_decoded = tags.compression in _JPEG_COMPRESSIONS or samples.ndim == 2
    if photometric == PHOTOMETRIC.RGB or (photometric == PHOTOMETRIC.YCBCR and is_decoded):
        return samples if samples.ndim == 2 else samples[..., :4]
    if samples.ndim == 3 and samples.dtype.kind == "u":
        high_bytes = (samples >> max(tags.bitspersample - 8, 0)).astype(np.uint8)
        if photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] >= 4:
            return _convert_mode(high_bytes[..., :4], "CMYK")
        if photometric == PHOTOMETRIC.YCBCR:
            return _convert_mode(high_bytes[..., :3], "YCbCr")
        if photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB):
            return _convert_lab(high_bytes, has_signed_chroma=photometric == PHOTOMETRIC.CIELAB)
    raise InputError(
        f"the colour space, {getattr(photometric, 'name', photometric)} in {samples.dtype}, "
        "is not supported. Save the file as grey or RGB."
    )


def _convert_mode(samples: NDArray[np.uint8], mode: str) -> NDArray[np.uint8]:
    image = Image.frombytes(mode, samples.shape[1::-1], samples.tobytes())
    return np.asarray(image.convert("RGB"))


def _convert_lab(samples: NDArray[np.uint8], *, has_signed_chroma: bool) -> NDArray[np.uint8]:
    # Pillow's LAB mode stores a* and b* as signed bytes, as CIELAB does.
    offset = np.array([0, 0, 0] if has_signed_chroma else [0, 128, 128], np.uint8)
    return _convert_mode(samples[..., :3] ^ offset, "LAB")
