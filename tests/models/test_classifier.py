import numpy as np
import pytest
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torchvision.transforms import Normalize

from subbasal.models.classifier import GRID_STRIDE_PX, ClassifierEnsemble, CloseUpClassifier
from subbasal.models.classifier_card import get_classifier_weights_path
from subbasal.models.model import save_weights


def test_ensemble_load_defaults_to_published_variant(tmp_path):
    torch.manual_seed(0)
    body = timm.create_model("efficientnet_b3", num_classes=1)
    images = 255 * torch.rand(2, 1, 64, 64)
    normalized = Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)(
        images.expand(-1, 3, -1, -1) / 255
    )
    save_weights(torch.nn.ModuleDict({"body": body}), get_classifier_weights_path(tmp_path, 0))
    (tmp_path / "classifier.json").write_text('{"format": 1, "name": "x", "members": 1, "seed": 0}')
    (member,) = ClassifierEnsemble.load(tmp_path).members
    assert torch.allclose(member.train()(images), body(normalized)[:, 0], atol=1e-3)


@pytest.mark.parametrize("value", [0.0, 90.0, 255.0])
def test_close_up_classifier_scores_blank_frame_as_negative(value):
    network = CloseUpClassifier()
    torch.nn.init.constant_(network.body.classifier.bias, 9)
    frame = np.full((384, 384), value, np.uint8)
    assert ClassifierEnsemble([network]).predict_probabilities([frame]) < 0.001


def test_compute_logit_grid_covers_last_row_and_column():
    logits = CloseUpClassifier().compute_logit_grid(torch.rand(1, 3, 64, 96))
    assert [GRID_STRIDE_PX * (size - 1) for size in logits.shape[1:]] == [64, 96]
