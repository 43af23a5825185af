"""Overlays of labels on frames, and their encoding for HTML."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from subbasal.core.labels import LAYER_COLOURS, STRUCTURE_COLOURS, GrayImage, Labels, Layer

MAX_SIDE_PX = 768


def draw_overlay(image: GrayImage, labels: Labels) -> NDArray[np.uint8]:
    """Return ``image`` as RGB (h, w, 3), with its structures, epithelium and stroma blended in."""
    colours = np.zeros((4, 4, 3), np.float32)
    opacities = np.zeros((4, 4, 1), np.float32)
    for layer in (Layer.EPITHELIUM, Layer.STROMA):
        colours[layer], opacities[layer] = LAYER_COLOURS[layer], 0.3
    colours[Layer.PLEXUS] = list(STRUCTURE_COLOURS.values())
    opacities[Layer.PLEXUS, 1:] = 0.6
    grey_levels = np.arange(256, dtype=np.float32)[:, None, None, None]
    lookup_table = (grey_levels + opacities * (colours - grey_levels)).astype(np.uint8)
    return lookup_table[image, labels.layers, labels.all_structures]


def encode_image_url(image: NDArray[np.uint8]) -> str:
    """Return the data URL of a grey or RGB image as JPEG, reduced to `MAX_SIDE_PX`."""
    thumbnail, buffer = Image.fromarray(image), io.BytesIO()
    thumbnail.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
    thumbnail.save(buffer, "JPEG", quality=82, subsampling=0)
    return encode_data_url(buffer.getvalue(), "image/jpeg")


def encode_data_url(content: bytes, media_type: str) -> str:
    """Return ``content`` as a base64 data URL."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
