"""Colour spaces and sample formats, read through `read_stack`."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import draw_band, render_frame
from PIL import Image

from subbasal import read_stack

FRAME = render_frame(draw_band([(20, 30), (300, 350)]))
TWELVE_BIT_FRAME = FRAME * np.uint16(16)
MID_GREY_FRAME = np.full_like(FRAME, 128)
IMAGEJ_TAGS = {"description": "ImageJ=1.54f\n", "metadata": None}


def create_tiff_writer(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def create_pillow_writer(mode, **options):
    return lambda path: Image.fromarray(FRAME).convert("RGB").convert(mode).save(path, **options)


def create_png_writer(array):
    return lambda path: path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(array)))


ENCODINGS = {
    "cmyk.tif": (create_pillow_writer("CMYK"), 0),
    "cmyk.jpg": (create_pillow_writer("CMYK", quality=100), 3),
    "black-ink.tif": (
        create_tiff_writer(np.dstack([0 * FRAME] * 3 + [~FRAME]), photometric="separated"),
        0,
    ),
    "ycbcr.tif": (create_pillow_writer("YCbCr"), 1),
    "ycbcr-jpeg.tif": (
        create_tiff_writer(
            np.dstack([FRAME] * 3), compression="jpeg", compressionargs={"level": 100}
        ),
        3,
    ),
    "lab.tif": (create_pillow_writer("LAB"), 2),
    "imagej-inverted.tif": (create_tiff_writer(FRAME, photometric="miniswhite", **IMAGEJ_TAGS), 0),
    "inverted-12bit.tif": (
        create_tiff_writer(4095 - TWELVE_BIT_FRAME, photometric="miniswhite", bitspersample=12),
        0,
    ),
    "inverted-float.tif": (create_tiff_writer(1 - FRAME / 255, photometric="miniswhite"), 0),
    "4bit.tif": (create_tiff_writer(FRAME >> 4, bitspersample=4), 15),
    "int8.tif": (create_tiff_writer((FRAME ^ 128).view(np.int8)), 0),
    "int16.tif": (create_tiff_writer((FRAME.astype(int) * 256 - 32_768).astype(np.int16)), 0),
    "int16-positive.tif": (create_tiff_writer(TWELVE_BIT_FRAME.astype(np.int16)), 0),
    "big-endian.tif": (
        create_tiff_writer(TWELVE_BIT_FRAME, byteorder=">", bigtiff=True, tile=(64, 64)),
        0,
    ),
    "grey-alpha.tif": (create_pillow_writer("LA"), 0),
    "rgb-12bit.png": (create_png_writer(np.dstack([TWELVE_BIT_FRAME] * 3)), 0),
    "grey-alpha-12bit.png": (
        create_png_writer(np.dstack([TWELVE_BIT_FRAME, MID_GREY_FRAME * np.uint16(511)])),
        0,
    ),
    "png-named.tif": (create_pillow_writer("L", format="PNG"), 0),
    "equal-channels.tif": (
        create_tiff_writer(np.stack([FRAME] * 3), imagej=True, metadata={"mode": "composite"}),
        0,
    ),
    "tinted-planes.tif": (
        create_tiff_writer(np.stack([FRAME, FRAME, FRAME - FRAME // 20]), photometric="rgb"),
        2,
    ),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_read_stack_decodes_grey_values(tmp_path, name):
    write_file, tolerance = ENCODINGS[name]
    write_file(tmp_path / name)
    (image,) = read_stack(tmp_path).images
    assert np.abs(image - FRAME.astype(int)).max() <= tolerance
