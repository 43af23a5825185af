"""Inference on images of any size, in overlapping tiles whose probabilities are blended."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from subbasal.models.unet import SIDE_MULTIPLE

TILE_PX = 512
OVERLAP_PX = 128


def predict_tiled(
    images: Tensor, predict: Callable[[Tensor], Tensor], decode: Callable[[Tensor], Tensor]
) -> Tensor:
    """Return ``decode(predict(images))``, computed in tiles of at most `TILE_PX`.

    Probabilities are held for one row of tiles at a time, so memory grows only with the width.

    Parameters
    ----------
    images
        Shape (n, h, w).
    predict
        Maps tiles of shape (m, y, x) to probabilities of shape (m, c, y, x).
    decode
        Maps probabilities to planes of shape (m, k, y, x).

    Returns
    -------
    torch.Tensor
        Shape (n, k, h, w).
    """
    height, width = images.shape[1:]
    padded = _pad_to_multiple(images)
    if max(padded.shape[1:]) <= TILE_PX:
        decoded = decode(predict(padded))
    else:
        decoded = torch.stack([_blend_tiles(image, predict, decode) for image in padded])
    return decoded[..., :height, :width]


def _pad_to_multiple(images: Tensor) -> Tensor:
    for axis in (1, 2):
        if padding := -images.shape[axis] % SIDE_MULTIPLE:
            indices = np.pad(np.arange(images.shape[axis]), (0, padding), "reflect")
            images = images.index_select(axis, torch.from_numpy(indices).to(images.device))
    return images


def _blend_tiles(
    image: Tensor, predict: Callable[[Tensor], Tensor], decode: Callable[[Tensor], Tensor]
) -> Tensor:
    height, width = (min(length, TILE_PX) for length in image.shape)
    tops, lefts = (_compute_tile_starts(length) for length in image.shape)
    weights = torch.outer(_compute_blend_weights(height), _compute_blend_weights(width)).to(
        image.device
    )
    # The last channel accumulates the weights. The first tile gives the channel count.
    accumulator = torch.empty(0)
    decoded_rows = []
    for top, next_top in zip(tops, [*tops[1:], len(image)], strict=True):
        tiles = torch.stack([image[top : top + height, left : left + width] for left in lefts])
        for left, tile in zip(lefts, predict(tiles), strict=True):
            if not accumulator.numel():
                accumulator = tile.new_zeros(len(tile) + 1, height, image.shape[1])
            accumulator[:-1, :, left : left + width] += weights * tile
            accumulator[-1, :, left : left + width] += weights
        completed_rows = accumulator[None, :, : next_top - top]
        decoded_rows.append(decode(completed_rows[:, :-1] / completed_rows[:, -1:])[0])
        accumulator = torch.cat(
            [accumulator[:, next_top - top :], torch.zeros_like(completed_rows[0])], dim=1
        )
    return torch.cat(decoded_rows, dim=1)


def _compute_tile_starts(length: int) -> list[int]:
    max_start = max(length - TILE_PX, 0)
    step_count = math.ceil(max_start / (TILE_PX - OVERLAP_PX))
    return [min(step * (TILE_PX - OVERLAP_PX), max_start) for step in range(step_count + 1)]


def _compute_blend_weights(length: int) -> Tensor:
    """Return weights that decrease towards a tile's edges, where the network has less context."""
    edge_distance = torch.minimum(torch.arange(1, length + 1), torch.arange(length, 0, -1))
    return (edge_distance / OVERLAP_PX).clamp(max=1) ** 2
