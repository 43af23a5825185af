"""Pairs of simulated frames, held on the training device.

The two frames of a pair show one position, each with its own speckle and focus error.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from subbasal.core.labels import FRAME_PX, GrayImage, Layer
from subbasal.models.model_card import STAGES, Stage
from subbasal.simulation import simulate_repeated_frames
from subbasal.simulation.cells import MAX_CELLS_PER_FRAME
from subbasal.training.datasets import augment_exposure, sample_uniform
from subbasal.training.samples import TRAINING_STREAM

PAIR_SHIFT_PX = 5
"""The second patch of a pair is shifted by this much, so that the pooling grids differ."""
_CROWDED_PROBABILITY = 0.3
_MAX_CROWDED_NEUROMAS = 7
_PLAIN_LAYERS = (Layer.PLEXUS, Layer.OTHER)
"""A frame with only these layers and no fold is sampled less often for the layer stage."""
_LAYER_BIT, _FOLD_BIT = 2, 4
_STRUCTURE_SAMPLING_WEIGHTS = (0.012, 1.0, 10.0, 1.0)
"""What a pixel of each structure adds to its pair's sampling weight for the structure stage."""


class Batch(NamedTuple):
    """``images`` (2n, 1, h, w) holds the first patches of n pairs, then the second ones.

    ``packed_labels`` (2n, h, w) holds the structure, the layer and the fold flag in one byte.
    """

    images: Tensor
    packed_labels: Tensor

    @property
    def structures(self) -> Tensor:
        return (self.packed_labels & 0b11).long()

    @property
    def layers(self) -> Tensor:
        return (self.packed_labels >> _LAYER_BIT & 0b11).long()

    @property
    def folds(self) -> Tensor:
        return (self.packed_labels >> _FOLD_BIT).float()


class FramePair(NamedTuple):
    """``planes`` (2, 2, h, w) holds both images, then both packed labels."""

    planes: GrayImage
    sampling_weights: dict[Stage, float]


def simulate_pair(seed: int, index: int) -> FramePair:
    """Return one training pair. Some pairs are crowded with neuromas and immune cells."""
    rng = np.random.default_rng((seed, index, TRAINING_STREAM, 1))
    is_crowded = rng.random() < _CROWDED_PROBABILITY
    repeats = simulate_repeated_frames(
        (seed, index, TRAINING_STREAM),
        neuroma_count=int(rng.integers(_MAX_CROWDED_NEUROMAS + 1)) if is_crowded else None,
        cells_per_frame=MAX_CELLS_PER_FRAME * rng.random() ** 2 if is_crowded else None,
    )
    frames = list(islice(repeats, 2))
    packed_labels = [
        frame.labels.all_structures
        | frame.labels.layers << _LAYER_BIT
        | frame.fold_mask.view(np.uint8) << _FOLD_BIT
        for frame in frames
    ]
    labels = frames[0].labels
    pixel_counts = np.bincount(labels.structures.ravel(), minlength=4)
    is_plain = not frames[0].fold_mask.any() and np.isin(labels.layers, _PLAIN_LAYERS).all()
    return FramePair(
        np.array([[frame.image for frame in frames], packed_labels]),
        {
            "layers": 1.0 if is_plain else 3.0,
            "structures": float(pixel_counts @ _STRUCTURE_SAMPLING_WEIGHTS),
        },
    )


class PairDataset:
    """Holds ``pairs`` on ``device``."""

    def __init__(self, pairs: Sequence[FramePair], device: torch.device) -> None:
        self.device = device
        self._planes = torch.from_numpy(np.stack([pair.planes for pair in pairs])).to(device)
        self._weights = {
            stage: torch.tensor([pair.sampling_weights[stage] for pair in pairs], device=device)
            for stage in STAGES
        }

    def sample_batch(
        self, stage: Stage, pair_count: int, patch_size: int, generator: Generator
    ) -> Batch:
        """Return ``pair_count`` random pairs of patches, each patch with a random exposure."""
        indices = torch.multinomial(self._weights[stage], pair_count, True, generator=generator)
        crop_size = patch_size + PAIR_SHIFT_PX
        max_corner = FRAME_PX - crop_size
        # Clamping a wider range puts more patches at the frame's edges.
        corners = sample_uniform(generator, -0.15, 1.15, 2, pair_count).clamp(0, 1) * max_corner
        tops, lefts = corners.round().long()
        windows = self._planes.unfold(3, crop_size, 1).unfold(4, crop_size, 1)
        crops = windows[indices, :, :, tops, lefts]
        first = crops[:, :, 0, :patch_size, :patch_size]
        second = crops[:, :, 1, PAIR_SHIFT_PX:, PAIR_SHIFT_PX:]
        patches = torch.cat([first, second])
        return Batch(augment_exposure(patches[:, :1].float(), generator), patches[:, 1])


def align_pairs(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the overlapping parts of the first and the second patches in ``values`` (2n, h, w)."""
    first, second = values.chunk(2)
    return first[:, PAIR_SHIFT_PX:, PAIR_SHIFT_PX:], second[:, :-PAIR_SHIFT_PX, :-PAIR_SHIFT_PX]
