"""Training of the screening classifier. Frames are loaded one batch at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from subbasal.core.labels import FloatArray, GrayImage, IntArray, Mask
from subbasal.models.classifier import Classifier, convert_to_batch
from subbasal.models.classifier_card import Variant
from subbasal.models.devices import enable_mixed_precision
from subbasal.training.copy_paste import CopyPasteSampler, apply_random_dihedral
from subbasal.training.settings import TrainingSettings

EPOCH_COUNTS: dict[Variant, int] = {"published": 3, "close-up": 1}
MIN_STEP_COUNT = 60
COPY_PASTE_STEP_COUNT = 1200
MIN_OUTLINED_FRAMES = 10
"""With this many frames that have an outlined neuroma, training starts with copy-paste steps."""
MIXUP_ALPHA = 0.1
LEARNING_RATE = 1e-3
FINETUNE_LEARNING_RATE = 5e-5
WEIGHT_DECAY = 0.01
_FROZEN_BATCH_NORM_FRACTION = 0.25
"""Batch norm is frozen for this last part of the copy-paste steps, whose batches are too small."""
_FROZEN_STAGE_COUNT = 5
_MAX_ROTATION = math.radians(30)
_MAX_TRANSLATION = 0.2


class StepCounts(NamedTuple):
    """The number of steps on copy-paste composites, and then on batches of whole frames."""

    copy_paste: int
    whole_frame: int

    @classmethod
    def from_settings(
        cls, frame_count: int, variant: Variant, settings: TrainingSettings, device: torch.device
    ) -> "StepCounts":
        """Return the step counts for ``frame_count`` training frames."""
        return cls(
            settings.scale_steps(COPY_PASTE_STEP_COUNT) if variant == "close-up" else 0,
            settings.scale_steps(
                max(EPOCH_COUNTS[variant] * frame_count / get_batch_size(device), MIN_STEP_COUNT)
            ),
        )


def get_batch_size(device: torch.device) -> int:
    """Return the number of whole frames in a batch on ``device``."""
    return 32 if device.type == "cuda" else 8


def sample_balanced_indices(
    is_positive: Mask, sample_count: int, rng: np.random.Generator
) -> IntArray:
    """Return random indices into ``is_positive``, with both classes equally probable."""
    return rng.choice(
        len(is_positive),
        sample_count,
        p=0.5 / np.where(is_positive, is_positive.sum(), (~is_positive).sum()),
    )


def apply_balanced_mixup(
    regular_batch: Sequence[Tensor], balanced_batch: Sequence[Tensor], rng: np.random.Generator
) -> list[Tensor]:
    """Blend a regular batch with a class-balanced one, with one weight for images and labels."""
    mix_weight = float(rng.beta(MIXUP_ALPHA, 1))
    return [
        torch.lerp(regular_tensor, balanced_tensor, mix_weight)
        for regular_tensor, balanced_tensor in zip(regular_batch, balanced_batch, strict=True)
    ]


def apply_random_affine(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Apply a random rotation, flip and translation to each of ``images``, shape (n, 1, h, w)."""
    batch_size = len(images)
    angles = rng.uniform(-_MAX_ROTATION, _MAX_ROTATION, batch_size)
    flip_signs = rng.choice([-1, 1], batch_size)
    column_offsets, row_offsets = rng.uniform(
        -2 * _MAX_TRANSLATION, 2 * _MAX_TRANSLATION, (2, batch_size)
    )
    affine = np.stack(
        [
            flip_signs * np.cos(angles),
            -np.sin(angles),
            column_offsets,
            flip_signs * np.sin(angles),
            np.cos(angles),
            row_offsets,
        ],
        axis=1,
    )
    grid = functional.affine_grid(
        images.new_tensor(affine).view(batch_size, 2, 3), list(images.shape), align_corners=False
    )
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def train_classifier(
    network: Classifier,
    load_image: Callable[[int], GrayImage],
    is_positive: Mask,
    neuroma_points: Mapping[int, FloatArray],
    step_counts: StepCounts,
    seed: int,
) -> Iterator[float]:
    """Train a classifier in place.

    Parameters
    ----------
    network
        The classifier, on the training device.
    load_image
        Returns a frame, given its index.
    is_positive
        Whether each frame contains a neuroma, shape (n,). Both classes must occur.
    neuroma_points
        The result of `compute_neuroma_centroids` for each frame with outlined neuromas, by index.
    step_counts
        The length of each training phase.
    seed
        The seed for sampling and augmentation.

    Yields
    ------
    float
        The loss of each step.
    """
    learning_rate = LEARNING_RATE
    if step_counts.copy_paste:
        copy_paste = CopyPasteSampler(load_image, is_positive, neuroma_points, seed)
        freeze_step = (1 - _FROZEN_BATCH_NORM_FRACTION) * step_counts.copy_paste
        yield from _train_one_cycle(
            network,
            lambda step: copy_paste.compute_loss(network.train(step < freeze_step)),
            step_counts.copy_paste,
            learning_rate,
        )
        # The early stages take most of the time, and have converged by now.
        body = network.body
        for module in (body.conv_stem, body.bn1, body.blocks[:_FROZEN_STAGE_COUNT]):
            module.requires_grad_(False)
        learning_rate = FINETUNE_LEARNING_RATE
    compute_loss = _create_whole_frame_loss(
        network, load_image, is_positive, step_counts.whole_frame, np.random.default_rng(seed)
    )
    yield from _train_one_cycle(network, compute_loss, step_counts.whole_frame, learning_rate)


def _create_whole_frame_loss(
    network: Classifier,
    load_image: Callable[[int], GrayImage],
    is_positive: Mask,
    step_count: int,
    rng: np.random.Generator,
) -> Callable[[int], Tensor]:
    device = network.device
    batch_size = get_batch_size(device)
    is_published = network.variant == "published"
    augment = apply_random_affine if is_published else apply_random_dihedral
    # After copy-paste steps, batch norm keeps the statistics of those steps.
    network.train(is_published)
    positive_weight = torch.tensor(
        (~is_positive).sum() / is_positive.sum(), dtype=torch.float32, device=device
    )
    epoch_count = math.ceil(step_count * batch_size / len(is_positive))
    order = np.concatenate([rng.permutation(len(is_positive)) for _ in range(epoch_count)])

    def load_batch(indices: IntArray) -> tuple[Tensor, Tensor]:
        images = convert_to_batch([load_image(index) for index in indices.tolist()], device)
        return augment(images, rng), images.new_tensor(is_positive[indices])

    def compute_loss(step: int) -> Tensor:
        images, labels = apply_balanced_mixup(
            load_batch(order[step * batch_size :][:batch_size]),
            load_batch(sample_balanced_indices(is_positive, batch_size, rng)),
            rng,
        )
        with enable_mixed_precision(device):
            logits = network(images)
        return functional.binary_cross_entropy_with_logits(
            logits, labels, pos_weight=positive_weight
        )

    return compute_loss


def _train_one_cycle(
    network: Classifier,
    compute_loss: Callable[[int], Tensor],
    step_count: int,
    learning_rate: float,
) -> Iterator[float]:
    optimizer = torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=WEIGHT_DECAY, fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, total_steps=max(step_count, 10), pct_start=0.15
    )
    for step in range(step_count):
        loss = compute_loss(step)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimizer.step()
        scheduler.step()
        yield loss.item()
