"""The patch augmentations of Zemborain et al. (2023): stitched layers and pasted artifacts."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from skimage.draw import polygon2mask
from torch import Generator, Tensor

from subbasal.core.labels import FloatArray, Structure
from subbasal.training.datasets import Batch, PatchSampler, sample_uniform
from subbasal.training.samples import Sample
from subbasal.training.targets import ANY_CLASS

STITCH_PROBABILITY = 0.5
SEAM_WIDTH_PX = 4.0
PASTE_PROBABILITY = 0.15
_FEATHER_SIGMA_PX = 2.0


def add_stitching(sampler: PatchSampler) -> PatchSampler:
    """Return a sampler that joins some pairs of patches of different layers along a random line.

    The two patches are matched in brightness and blended at the seam. The targets change at the
    line.
    """

    def sample_patches(patch_count: int, patch_size: int, rng: Generator) -> Batch:
        images, targets = sampler(patch_count, patch_size, rng)
        other_images = images.roll(1, 0)
        other_targets = targets.roll(1, 0)
        other_images = (
            other_images * _compute_mean_brightness(images) / _compute_mean_brightness(other_images)
        )
        coordinates = torch.arange(patch_size, device=images.device) - patch_size / 2
        angles = sample_uniform(rng, 0, 2 * math.pi, patch_count, 1, 1)
        offset = sample_uniform(rng, -0.35, 0.35, patch_count, 1, 1)
        signed_distance = (
            angles.cos() * coordinates + angles.sin() * coordinates[:, None] - offset * patch_size
        )
        has_different_layers = (targets != other_targets).flatten(1).all(dim=1)
        is_stitched = sample_uniform(rng, 0, 1, patch_count) < STITCH_PROBABILITY
        is_stitched &= has_different_layers
        blend_weight = torch.sigmoid(signed_distance / SEAM_WIDTH_PX) * is_stitched[:, None, None]
        blended = torch.lerp(images, other_images, blend_weight[:, None]).clamp(0, 255)
        return blended, torch.where(blend_weight > 0.5, other_targets, targets)

    return sample_patches


def _compute_mean_brightness(images: Tensor) -> Tensor:
    return images.mean(dim=(1, 2, 3), keepdim=True) + 1


def add_artifact_pasting(sampler: PatchSampler, samples: Sequence[Sample]) -> PatchSampler:
    """Return a sampler that pastes the outlined artifacts of ``samples`` onto some patches.

    The structure target under an artifact becomes background.
    """
    artifacts = [
        artifact
        for sample in samples
        for outline in sample.artifacts
        if (artifact := _extract_artifact(sample, outline)) is not None
    ]

    def sample_patches(patch_count: int, patch_size: int, rng: Generator) -> Batch:
        images, targets = sampler(patch_count, patch_size, rng)
        draws = sample_uniform(rng, 0, 1, patch_count, 4).tolist()
        for index, (paste_draw, artifact_draw, position_draw, rotation_draw) in enumerate(draws):
            if paste_draw >= PASTE_PROBABILITY:
                continue
            artifact = artifacts[int(artifact_draw * len(artifacts))]
            rotated = artifact.rot90(int(4 * rotation_draw), (1, 2))
            crop = _crop_artifact(rotated, position_draw, patch_size)
            relative_brightness, alpha = crop.to(images.device)
            pasted = relative_brightness * images[index].median()
            images[index, 0] = torch.lerp(images[index, 0], pasted, alpha).clamp(0, 255)
            is_covered = (alpha > 0.5) & (targets[index] != ANY_CLASS)
            targets[index][is_covered] = 1 << Structure.BACKGROUND
        return images, targets

    return sample_patches if artifacts else sampler


def _extract_artifact(sample: Sample, outline: FloatArray) -> Tensor | None:
    """Return the relative brightness and the feathered alpha, shape (2, h, w), or None if tiny."""
    alpha = ndimage.gaussian_filter(
        polygon2mask(sample.image.shape, outline).astype(np.float32), _FEATHER_SIGMA_PX
    )
    relative_brightness = sample.image / np.float32(np.median(sample.image) + 1)
    return torch.from_numpy(np.stack([relative_brightness, alpha])) if alpha.max() > 0.5 else None


def _crop_artifact(artifact: Tensor, position_draw: float, patch_size: int) -> Tensor:
    """Return a patch centred on the artifact pixel that ``position_draw``, from 0 to 1, selects."""
    artifact_points = (artifact[1] > 0.5).nonzero()
    row, column = artifact_points[int(position_draw * len(artifact_points))].tolist()
    padded = torch.nn.functional.pad(artifact, (patch_size // 2,) * 4)
    return padded[:, row : row + patch_size, column : column + patch_size]
