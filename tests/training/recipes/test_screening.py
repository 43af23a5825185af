import numpy as np
import pytest
import torch

from subbasal.training.recipes.screening import apply_balanced_mixup, sample_balanced_indices


def test_apply_balanced_mixup_blends_images_and_labels_with_one_small_weight():
    rng = np.random.default_rng(0)
    zeros = torch.zeros(2)
    ones = torch.ones(2)
    blends = torch.stack(
        [torch.stack(apply_balanced_mixup((zeros, zeros), (ones, ones), rng)) for _ in range(2000)]
    )
    assert torch.equal(blends[:, 0], blends[:, 1])
    assert blends.mean() == pytest.approx(0.1 / 1.1, abs=0.015)


def test_sample_balanced_indices_draws_classes_equally():
    rng = np.random.default_rng(0)
    is_positive = np.arange(100) < 2
    assert is_positive[sample_balanced_indices(is_positive, 4000, rng)].mean() == pytest.approx(
        0.5, abs=0.03
    )
