import numpy as np
import pytest
import torch

from subbasal import Structure
from subbasal.core.labels import Labels
from subbasal.training.losses import (
    LossWeights,
    compute_class_weights,
    compute_edge_mask,
    compute_segmentation_loss,
)
from subbasal.training.targets import encode_structure_targets


def compute_loss(predicted, targets, loss_weights=LossWeights(dice=1), class_weights=(1, 1, 1, 1)):  # noqa: B008
    logits = 8 * torch.nn.functional.one_hot(torch.tensor([[predicted]]), 4).movedim(3, 1).float()
    return compute_segmentation_loss(
        logits, torch.from_numpy(targets)[None], torch.tensor(class_weights).float(), loss_weights
    ).item()


def create_row_labels(structures, layers=None):
    return Labels(
        np.array([structures], np.uint8), np.array([layers or [2] * len(structures)], np.uint8)
    )


def test_compute_segmentation_loss_ignores_unannotated_classes():
    labels = create_row_labels([0, 1, 1, 0])
    nerve_targets = encode_structure_targets(labels, [Structure.NERVE])
    full_targets = encode_structure_targets(labels)
    assert compute_loss([3, 1, 1, 2], nerve_targets) < 0.01
    assert compute_loss([3, 1, 1, 2], full_targets) > 1
    assert compute_loss([1, 1, 1, 0], nerve_targets) > 1


def test_compute_segmentation_loss_ignores_structures_off_plexus():
    targets = encode_structure_targets(create_row_labels([0, 1, 0, 0], [2, 2, 3, 1]))
    assert compute_loss([0, 1, 3, 2], targets) < 0.01


def test_compute_segmentation_loss_weights_rare_classes_and_edges():
    targets = encode_structure_targets(create_row_labels([0] * 8 + [1] * 2))
    weights = compute_class_weights(torch.tensor([0.8, 0.2, 0.1, 0.1]), 1).tolist()
    false_negative_loss, false_positive_loss = (
        compute_loss(predicted, targets, LossWeights(edges=0), weights)
        for predicted in ([0] * 9 + [1], [1] + [0] * 7 + [1] * 2)
    )
    assert false_negative_loss == pytest.approx(4 * false_positive_loss, rel=0.01)
    edge_mask = compute_edge_mask(torch.from_numpy(targets)[None])
    assert edge_mask[0, 0].tolist() == [False] * 6 + [True] * 4
