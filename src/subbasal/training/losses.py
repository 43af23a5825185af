"""The weighted cross-entropies of Zemborain et al. (2023) and a Dice loss, on partial labels."""

from itertools import product

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from subbasal.models.unet import CLASS_COUNT
from subbasal.training.targets import ANY_CLASS

EDGE_RADIUS_PX = 2
EDGE_WEIGHT = 2.0
"""The weight added to the 1 of a pixel within `EDGE_RADIUS_PX` of another class."""


class LossWeights(BaseModel, frozen=True):
    """The composition of `compute_segmentation_loss`.

    Attributes
    ----------
    class_weight_exponent
        The exponent of the inverse class frequency: 1 in the paper, 0 for equal weights.
    edges, dice
        The weights of the edge-weighted cross-entropy and of the Dice loss.
    """

    class_weight_exponent: float = 1.0
    edges: float = 1.0
    dice: float = 0.0


def compute_class_weights(class_fractions: Tensor, exponent: float) -> Tensor:
    """Return the inverse of ``class_fractions``, raised to ``exponent``."""
    return class_fractions.clamp(min=1e-4) ** -exponent


def compute_edge_mask(targets: Tensor) -> Tensor:
    """Return the pixels within `EDGE_RADIUS_PX` of a pixel with a different target."""
    height, width = targets.shape[1:]
    padded = functional.pad(targets, (EDGE_RADIUS_PX,) * 4, "replicate")
    edge_mask = torch.zeros_like(targets, dtype=torch.bool)
    for top, left in product(range(2 * EDGE_RADIUS_PX + 1), repeat=2):
        edge_mask |= padded[:, top : top + height, left : left + width] != targets
    return edge_mask


def compute_segmentation_loss(
    logits: Tensor, targets: Tensor, class_weights: Tensor, loss_weights: LossWeights
) -> Tensor:
    """Return the scalar loss of a batch. A pixel is correct if its target allows the class.

    Parameters
    ----------
    logits
        Shape (n, 4, h, w).
    targets
        Bit masks of the allowed classes, shape (n, h, w). See `subbasal.training.targets`.
    class_weights
        Shape (4,).
    loss_weights
        The weights of the loss terms.
    """
    probabilities = logits.softmax(dim=1)
    likelihood = (probabilities * _compute_allowed_mask(targets)).sum(dim=1)
    negative_log_likelihood = -(likelihood + 1e-8).log()
    labelled_mask = targets != ANY_CLASS
    # A target that allows background and the unannotated classes has the background's weight.
    target_weights = class_weights[0].repeat(ANY_CLASS + 1)
    target_weights[_get_class_bits(targets).ravel().long()] = class_weights
    target_weights[ANY_CLASS] = 0
    loss = _compute_weighted_mean(negative_log_likelihood, target_weights[targets.long()])
    if loss_weights.edges:
        pixel_weights = (1 + EDGE_WEIGHT * compute_edge_mask(targets)) * labelled_mask
        loss = loss + loss_weights.edges * _compute_weighted_mean(
            negative_log_likelihood, pixel_weights
        )
    if loss_weights.dice:
        labelled_counts, predicted, intersection = count_overlap(probabilities, targets)
        loss = (
            loss
            + loss_weights.dice
            * (1 - (2 * intersection + 10) / (labelled_counts + predicted + 10)).mean()
        )
    return loss


def count_overlap(predicted: Tensor, targets: Tensor) -> Tensor:
    """Return the labelled, predicted and intersection areas of each class, shape (3, 4).

    ``predicted`` has shape (n, 4, h, w). A pixel counts for a class only where that class is
    annotated.
    """
    allowed_mask = _compute_allowed_mask(targets)
    exact_mask = targets[:, None] == _get_class_bits(targets)
    axes = (0, 2, 3)
    intersection = (predicted * exact_mask).sum(axes)
    return torch.stack(
        [exact_mask.sum(axes), intersection + (predicted * ~allowed_mask).sum(axes), intersection]
    )


def count_argmax_overlap(logits: Tensor, targets: Tensor) -> Tensor:
    """Return `count_overlap` for the most probable class of each pixel."""
    classes = logits.max(dim=1, keepdim=True).indices
    return count_overlap(1 << classes.to(torch.uint8) == _get_class_bits(targets), targets)


def _get_class_bits(targets: Tensor) -> Tensor:
    return (1 << torch.arange(CLASS_COUNT, device=targets.device, dtype=torch.uint8))[:, None, None]


def _compute_allowed_mask(targets: Tensor) -> Tensor:
    return (targets[:, None] & _get_class_bits(targets)) > 0


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
