from dataclasses import replace

import numpy as np
import torch

from subbasal import Layer
from subbasal.core.labels import Labels, create_empty_labels
from subbasal.training.augmentation import add_artifact_pasting, add_stitching
from subbasal.training.samples import Sample, create_dataset

CPU = torch.device("cpu")


def test_add_stitching_joins_layers_at_equal_brightness():
    uniform_samples = [
        Sample(
            np.full((384, 384), value, np.uint8), Labels(*np.full((2, 384, 384), layer, np.uint8))
        )
        for value, layer in ((60, 1), (180, 3))
    ]
    sampler = add_stitching(create_dataset(uniform_samples, "layers", CPU).sample_patches)
    images, targets = sampler(32, 64, torch.Generator().manual_seed(0))
    stitched_indices = [index for index, target in enumerate(targets) if len(target.unique()) == 2]
    assert 3 < len(stitched_indices) < 20
    assert images[stitched_indices].std(dim=(1, 2, 3)).max() < 1.5
    assert set(targets.unique().tolist()) == {1 << Layer.EPITHELIUM, 1 << Layer.STROMA}


def test_add_artifact_pasting_sets_covered_targets_to_background():
    nerve_sample = Sample(
        np.full((384, 384), 100, np.uint8),
        Labels(np.ones((384, 384), np.uint8), create_empty_labels((384, 384)).layers),
    )
    artifact_sample = replace(
        nerve_sample,
        image=nerve_sample.image.copy(),
        artifacts=(np.array([(100, 0), (140, 0), (140, 383), (100, 383)]),),
    )
    artifact_sample.image[95:146] = 40
    dataset = create_dataset([nerve_sample], "structures", CPU)
    sampler = add_artifact_pasting(dataset.sample_patches, [artifact_sample])
    images, targets = sampler(64, 96, torch.Generator().manual_seed(0))
    assert (targets == 1).any()
    assert images[:, 0][targets == 1].max() < 72
    assert images[:, 0][targets == 2].min() > 68
