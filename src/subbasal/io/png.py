"""PNG encoding, for frames and for labels."""

import io
from collections.abc import Mapping
from typing import Any

import imagecodecs
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from subbasal.core.labels import GrayImage, LabelImage


def encode_frame(image: GrayImage) -> bytes:
    """Return ``image`` (h, w) as a greyscale PNG, compressed for speed."""
    # Speckle has no repeated sequences, so string matching would only cost time.
    return bytes(
        imagecodecs.png_encode(
            image,
            level=1,
            strategy=imagecodecs.PNG.STRATEGY.HUFFMAN_ONLY,
            filter=imagecodecs.PNG.FILTER.SUB,
        )
    )


def encode_labels(
    labels: LabelImage,
    *,
    colours: Mapping[Any, tuple[int, int, int]] | None = None,
    text: Mapping[str, str] | None = None,
) -> bytes:
    """Return a label image as an 8-bit PNG whose pixel values are the class values.

    Parameters
    ----------
    labels
        Shape (h, w).
    colours
        The RGB colour of each class, in the order of their values. Without it, the PNG is grey.
    text
        Metadata to store as iTXt chunks.
    """
    image = Image.fromarray(labels)
    png_info = PngInfo()
    file = io.BytesIO()
    if colours:
        image.putpalette([channel for colour in colours.values() for channel in colour])
    for key, value in (text or {}).items():
        png_info.add_itxt(key, value)
    image.save(file, "PNG", compress_level=1, pnginfo=png_info, bits=8)
    return file.getvalue()
