"""Conversion of logits to probabilities, and of those to uint8 planes for transfer to the CPU."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from subbasal.core.labels import Layer, Structure
from subbasal.models.model_card import PostprocessingConfig
from subbasal.models.unet import CLASS_COUNT, FOLD_CHANNEL

MIN_CONFIDENCE = 0.8
LOGIT_SCALE, LOGIT_ZERO_POINT = 8, 128
"""A logit is quantized to a byte as ``logit * LOGIT_SCALE + LOGIT_ZERO_POINT``."""
_RIDGE_FRACTION = 0.7
"""A gap pixel needs this fraction of its highest neighbour's probability, which excludes rims."""


def compute_probabilities(logits: Tensor) -> Tensor:
    """Return the softmax of the classes in ``logits`` (n, c, h, w), and any fold probability."""
    probabilities = logits[:, :CLASS_COUNT].softmax(dim=1)
    if logits.shape[1] == CLASS_COUNT:
        return probabilities
    return torch.cat([probabilities, logits[:, FOLD_CHANNEL:].sigmoid()], dim=1)


def decode_layers(probabilities: Tensor) -> Tensor:
    """Return each pixel's class, its confidence flag and any fold mask, as (n, 2 or 3, h, w)."""
    class_probabilities = probabilities[:, :CLASS_COUNT]
    layers = _compute_argmax(class_probabilities.unbind(dim=1))[:, None]
    fold_mask = (probabilities[:, FOLD_CHANNEL:] > 0.5) & (layers != Layer.OTHER.value)
    confident_mask = _compute_confident_mask(class_probabilities)[:, None]
    return torch.cat([layers, confident_mask, fold_mask.view(torch.uint8)], dim=1)


def decode_structures(probabilities: Tensor, config: PostprocessingConfig) -> Tensor:
    """Return the class, its confidence flag, the neuroma logit and the gap mask, as (n, 4, h, w).

    A nerve pixel needs ``config.nerve_probability`` against the background. It also needs half
    that of any neighbour, so a low threshold finds faint nerves without widening clear ones.
    The gap mask marks the ridges that reach ``config.gap_probability``.
    """
    background, nerves, *other_classes = probabilities.unbind(dim=1)
    nerve_probability = nerves / (nerves + background + 1e-9)
    local_maximum = _compute_local_maximum(nerve_probability)
    thresholds = (local_maximum / 2).clamp_(min=config.nerve_probability)
    classes = _compute_argmax((background, nerves / thresholds - nerves, *other_classes))
    gap_mask = nerve_probability >= (_RIDGE_FRACTION * local_maximum).clamp_(
        min=config.gap_probability
    )
    neuroma_logits = (
        torch.logit(probabilities[:, Structure.NEUROMA], 1e-7) * LOGIT_SCALE + LOGIT_ZERO_POINT
    )
    planes = classes, _compute_confident_mask(probabilities), neuroma_logits.clamp(0, 255), gap_mask
    return torch.stack([plane.to(torch.uint8) for plane in planes], dim=1)


def _compute_confident_mask(probabilities: Tensor) -> Tensor:
    return (probabilities.amax(dim=1) >= MIN_CONFIDENCE).view(torch.uint8)


def _compute_local_maximum(values: Tensor) -> Tensor:
    """Return the 3 x 3 maximum. For one channel, `max_pool2d` is many times slower on a CPU."""
    padded = functional.pad(values, (1, 1, 1, 1))
    rows = padded[:, :-2].maximum(padded[:, 1:-1]).maximum(padded[:, 2:])
    return rows[..., :-2].maximum(rows[..., 1:-1]).maximum(rows[..., 2:])


def _compute_argmax(scores: Sequence[Tensor]) -> Tensor:
    """Return the index of the highest score, several times faster than `argmax` on a CPU."""
    max_score = scores[0]
    classes = torch.zeros_like(scores[0], dtype=torch.uint8)
    for value, score in enumerate(scores[1:], start=1):
        classes = torch.maximum(classes, (score > max_score).view(torch.uint8) * value)
        max_score = torch.maximum(max_score, score)
    return classes
