"""Sampling of random, augmented patches, on the device that holds the tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional

from subbasal.core.labels import GrayImage, LabelImage
from subbasal.models.unet import CLASS_COUNT
from subbasal.training.targets import ANY_CLASS

Batch = tuple[Tensor, Tensor]
"""Float grey values from 0 to 255, shape (n, 1, size, size), and targets, shape (n, size, size)."""
PatchSampler = Callable[[int, int, Generator], Batch]
"""Returns a `Batch`, given the patch count, the patch size and a random generator."""


def sample_uniform(rng: Generator, low: float, high: float, *shape: int) -> Tensor:
    """Return uniform values from ``low`` to ``high``, on the device of ``rng``."""
    return low + (high - low) * torch.rand(shape, generator=rng, device=rng.device)


def count_class_pixels(targets: Tensor) -> Tensor:
    """Return the number of pixels whose target is exactly each class, shape (4,)."""
    return torch.stack([(targets == 1 << class_index).sum() for class_index in range(CLASS_COUNT)])


def compute_class_fractions(targets: Tensor) -> Tensor:
    """Return each class's fraction of the labelled pixels. Ambiguous targets count as class 0."""
    counts = count_class_pixels(targets).float()
    counts[0] = (targets != ANY_CLASS).sum() - counts[1:].sum()
    return counts / counts.sum().clamp(min=1)


@dataclass(frozen=True)
class TileDataset:
    """Square tiles of one size, on the training device.

    Attributes
    ----------
    images, targets
        Grey values and target bit masks, uint8 of shape (n, size, size).
    sampling_weights
        The relative probability of drawing each tile, shape (n,).
    """

    images: Tensor
    targets: Tensor
    sampling_weights: Tensor

    @classmethod
    def from_arrays(
        cls, images: GrayImage, targets: LabelImage, device: torch.device
    ) -> "TileDataset":
        """Create a dataset in which each tile's weight is its fraction of labelled pixels."""
        labelled_fractions = torch.tensor(
            [np.count_nonzero(tile != ANY_CLASS) / tile.size for tile in targets],
            dtype=torch.float32,
            device=device,
        )
        return cls(
            torch.from_numpy(images).to(device),
            torch.from_numpy(targets).to(device),
            labelled_fractions,
        )

    def estimate_class_fractions(self) -> Tensor:
        """Return `compute_class_fractions` of up to 500 evenly spaced tiles."""
        return compute_class_fractions(self.targets[:: 1 + len(self.targets) // 500])

    def sample_patches(self, patch_count: int, patch_size: int, rng: Generator) -> Batch:
        """Return random patches with flips and quarter turns, which preserve the speckle."""
        angles = torch.floor(sample_uniform(rng, 0, 4, patch_count)) * math.pi / 2
        return self._extract_patches(angles, torch.ones_like(angles), patch_size, rng)

    def sample_warped_patches(self, patch_count: int, patch_size: int, rng: Generator) -> Batch:
        """Return random patches at any angle, scaled by 0.85 to 1.15."""
        angles = sample_uniform(rng, 0, 2 * math.pi, patch_count)
        scales = sample_uniform(rng, 0.85, 1.15, patch_count)
        return self._extract_patches(angles, scales, patch_size, rng)

    def _extract_patches(
        self, angles: Tensor, scales: Tensor, patch_size: int, rng: Generator
    ) -> Batch:
        patch_count = len(angles)
        tile_size = self.images.shape[-1]
        tile_indices = torch.multinomial(
            self.sampling_weights, patch_count, replacement=True, generator=rng
        )
        # Clamping a wider range puts more patches at the tile's edges.
        max_shift = (tile_size - patch_size) // 2
        shifts = sample_uniform(rng, -1.2 * max_shift, 1.2 * max_shift, patch_count, 2)
        shifts = shifts.round().clamp(-max_shift, max_shift)
        flip_signs = torch.where(sample_uniform(rng, 0, 1, patch_count) < 0.5, -1, 1)
        cos = scales * patch_size / tile_size * angles.cos()
        sin = scales * patch_size / tile_size * angles.sin()
        linear = torch.stack([flip_signs * cos, -sin, flip_signs * sin, cos], dim=1).view(
            patch_count, 2, 2
        )
        affine = torch.cat([linear, 2 * shifts[:, :, None] / tile_size], dim=2)
        grid = functional.affine_grid(
            affine, [patch_count, 1, patch_size, patch_size], align_corners=False
        )
        images, targets = (
            functional.grid_sample(
                tiles[tile_indices, None].float(), grid, mode, "reflection", False
            )
            for tiles, mode in ((self.images, "bilinear"), (self.targets, "nearest"))
        )
        return images, targets[:, 0].to(torch.uint8)


def mix_samplers(
    first_sampler: PatchSampler, second_sampler: PatchSampler, second_fraction: float
) -> PatchSampler:
    """Return a sampler that draws ``second_fraction`` of each batch from ``second_sampler``.

    Each sampler contributes at least one patch.
    """

    def sample_patches(patch_count: int, patch_size: int, rng: Generator) -> Batch:
        second_count = min(max(round(second_fraction * patch_count), 1), patch_count - 1)
        first_images, first_targets = first_sampler(patch_count - second_count, patch_size, rng)
        second_images, second_targets = second_sampler(second_count, patch_size, rng)
        return torch.cat([first_images, second_images]), torch.cat([first_targets, second_targets])

    return sample_patches


def augment_exposure(images: Tensor, rng: Generator) -> Tensor:
    """Apply a random gamma, gain and additive noise to each of ``images``, shape (n, 1, h, w)."""
    gamma = sample_uniform(rng, -0.2, 0.2, len(images), 1, 1, 1).exp()
    gain = sample_uniform(rng, -0.45, 0.25, len(images), 1, 1, 1).exp()
    noise = torch.randn(images.shape, generator=rng, device=rng.device)
    noise *= sample_uniform(rng, -2, 2, len(images), 1, 1, 1).clamp(min=0)
    return (100 * gain * (images / 100) ** gamma + noise).clamp(0, 255)
