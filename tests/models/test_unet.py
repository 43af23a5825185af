import pytest
import torch
from helpers import simulate_plexus_sequence

from subbasal.models.model import Model
from subbasal.models.registry import find_model


@pytest.fixture
def model():
    return Model.load(find_model("default"))


def test_optimize_for_inference_preserves_logits(model):
    network = model.networks["structures"][0]
    images = torch.from_numpy(simulate_plexus_sequence()[0].image)[None, None].float()
    with torch.no_grad():
        assert torch.allclose(network(images), network.optimize_for_inference()(images), atol=1e-2)


@pytest.mark.parametrize("half_dtype", [torch.float16, torch.bfloat16])
def test_optimize_for_inference_in_half_precision_changes_few_pixels(model, half_dtype):
    network = model.networks["structures"][0]
    crop = simulate_plexus_sequence()[0].image[128:256, 128:256]
    images = torch.from_numpy(crop)[None, None].float()
    full_classes, half_classes = (
        network.optimize_for_inference(dtype)(images).argmax(1)
        for dtype in (torch.float32, half_dtype)
    )
    assert (full_classes != half_classes).sum() < 0.02 * (full_classes > 0).sum()


def test_gabor_bank_learns_only_frequency_and_orientation(model):
    parameters = dict(model.networks["layers"][0].gabor.named_parameters())
    assert parameters.keys() == {"frequency", "orientation"}
