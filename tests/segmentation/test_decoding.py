import pytest
import torch

from subbasal.models.model_card import PostprocessingConfig
from subbasal.segmentation.decoding import compute_probabilities, decode_layers, decode_structures


def decode_row(nerve, threshold, cell=0.0):
    """Return the classes of one row of pixels, given their probabilities."""
    nerve = torch.tensor(nerve)
    cell = torch.zeros_like(nerve) + torch.tensor(cell)
    probabilities = torch.stack([1 - nerve - cell, nerve, 0 * nerve, cell])
    config = PostprocessingConfig(nerve_probability=threshold)
    return decode_structures(probabilities[None, :, None], config)[0, 0, 0].tolist()


def test_decode_structures_low_threshold_finds_faint_nerve_without_widening():
    faint, bright = [0.0, 0.2, 0.35, 0.2, 0.0], [0.0, 0.4, 0.9, 1.0, 0.6, 0.28, 0.0]
    assert decode_row(faint, 0.5) == [0, 0, 0, 0, 0]
    assert decode_row(faint, 0.25) == [0, 0, 1, 0, 0]
    assert decode_row(bright, 0.5) == decode_row(bright, 0.25) == [0, 0, 1, 1, 1, 0, 0]


def test_decode_structures_low_threshold_preserves_cells():
    assert decode_row([0.35, 0.35], 0.25, cell=0.6) == [3, 3]


@pytest.mark.parametrize(("threshold", "expected"), [(0.5, [0, 1, 1]), (0.55, [0, 0, 1])])
def test_decode_structures_applies_threshold_above_half_directly(threshold, expected):
    assert decode_row([0.49, 0.53, 1.0], threshold) == expected


def test_decode_structures_marks_ridges_but_not_edges_as_gap_candidates():
    nerve = torch.tensor([0.1, 0.3, 0.1, 0.0, 0.2, 0.0, 0.3, 0.9, 0.3])
    probabilities = torch.stack([1 - nerve, nerve, 0 * nerve, 0 * nerve])[None, :, None]
    gap_mask = decode_structures(probabilities, PostprocessingConfig(gap_probability=0.25))[0, 3, 0]
    assert gap_mask.tolist() == [0, 1, 0, 0, 0, 0, 0, 1, 0]


def test_decode_layers_decodes_folds_independently_of_layers():
    plexus_fold, plexus, other_fold = [0, 0, 5, 0, 9], [0, 0, 5, 0, -9], [5, 0, 0, 0, 9]
    logits = torch.tensor([plexus_fold, plexus, other_fold]).T[None, :, None].float()
    layers, confident_mask, fold_mask = decode_layers(compute_probabilities(logits))[0, :, 0]
    assert (layers.tolist(), fold_mask.tolist()) == ([2, 2, 0], [1, 0, 0])
    assert confident_mask.all()
    assert decode_layers(compute_probabilities(logits[:, :4])).shape[1] == 2
