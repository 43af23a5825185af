import torch
from helpers import simulate_plexus_sequence

from subbasal.core.labels import Labels, create_empty_labels
from subbasal.training.samples import Sample, create_dataset

CPU = torch.device("cpu")


def test_sample_patches_aligns_targets_with_images():
    structures = simulate_plexus_sequence()[0].labels.structures
    dataset = create_dataset(
        [Sample(structures * 50, Labels(structures, create_empty_labels((384, 384)).layers))],
        "structures",
        CPU,
    )
    images, targets = dataset.sample_patches(16, 128, torch.Generator().manual_seed(0))
    assert torch.equal(2 ** (images[:, 0] / 50).round(), targets.float())
