"""The screening classifier of Koseoglu et al. (2025): EfficientNet-B3 on whole frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subbasal.core.errors import ModelError
from subbasal.core.labels import FloatArray, GrayImage
from subbasal.imaging.resampling import resize_to_native
from subbasal.models.classifier_card import (
    ClassifierCard,
    Variant,
    get_classifier_weights_path,
    import_optional,
    read_classifier_card,
)
from subbasal.models.model import load_weights
from subbasal.models.unet import normalize_brightness

ARCHITECTURE = ClassifierCard.model_fields["architecture"].default
GRID_STRIDE_PX = 32
_MIN_SPECKLE_CONTRAST = 0.2
_BLANK_LOGIT = -10.0
_IMAGENET_MEANS = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATIONS = (0.229, 0.224, 0.225)


class Classifier(nn.Module):
    """The published classifier, which averages its logit grid over the frame.

    Parameters
    ----------
    pretrained
        Whether to start from ImageNet weights.
    weights
        A local file of those weights. By default timm downloads them.

    Raises
    ------
    ModelError
        If timm is not installed, or the ImageNet weights cannot be loaded.
    """

    variant: Variant = "published"

    def __init__(self, *, pretrained: bool = False, weights: Path | None = None) -> None:
        super().__init__()
        timm = import_optional("timm")
        config_overlay = {"file": str(weights)} if weights else None
        try:
            self.body = timm.create_model(
                ARCHITECTURE,
                pretrained=pretrained,
                num_classes=1,
                pretrained_cfg_overlay=config_overlay,
            )
        except Exception as error:  # The download clients share no exception class.
            raise ModelError(
                f"The ImageNet weights could not be loaded ({type(error).__name__}). "
                "Without internet access, download "
                f"model.safetensors from huggingface.co/timm/{ARCHITECTURE} elsewhere and "
                "give it with --weights."
            ) from error
        # timm's initialization is far too large for a single output.
        nn.init.zeros_(self.body.classifier.weight)

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self.body.classifier.weight.device

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits, shape (n,), of grey values from 0 to 255, shape (n, 1, h, w)."""
        return self.compute_logit_grid(self.normalize_images(images)).mean(dim=(1, 2))

    def normalize_images(self, images: Tensor) -> Tensor:
        """Convert grey values, shape (n, 1, h, w), to the network's input, shape (n, 3, h, w)."""
        means, deviations = (
            images.new_tensor(values)[:, None, None]
            for values in (_IMAGENET_MEANS, _IMAGENET_DEVIATIONS)
        )
        return (images / 255 - means) / deviations

    def compute_logit_grid(self, normalized: Tensor) -> Tensor:
        """Return logits, shape (n, rows, columns), every `GRID_STRIDE_PX` pixels from (0, 0)."""
        channels_last = normalized.contiguous(memory_format=torch.channels_last)
        features = self.body.forward_features(channels_last).movedim(1, 3)
        return self.body.classifier(features)[..., 0].float()


class CloseUpClassifier(Classifier):
    """The "close-up" variant, which takes local contrast and returns its maximum grid logit."""

    variant = "close-up"

    def forward(self, images: Tensor) -> Tensor:
        """Return the maximum grid logit of each image, shape (n,)."""
        normalized = self.normalize_images(images)
        logits = self.compute_logit_grid(normalized)
        # The output is arbitrary in regions without speckle, which contain no tissue.
        max_contrast = functional.max_pool2d(
            normalized[:, 0], GRID_STRIDE_PX, padding=GRID_STRIDE_PX // 2
        )
        return logits.where(max_contrast > _MIN_SPECKLE_CONTRAST, _BLANK_LOGIT).amax(dim=(1, 2))

    def normalize_images(self, images: Tensor) -> Tensor:
        """Return the clipped local contrast, repeated over three channels."""
        return normalize_brightness(images, 0).clamp(-2, 2.5).expand(-1, 3, -1, -1)

    def compute_logit_grid(self, normalized: Tensor) -> Tensor:
        """Return the logit grid, extended to cover the last rows and columns of the image."""
        return super().compute_logit_grid(
            functional.pad(normalized, (0, GRID_STRIDE_PX // 2) * 2, "reflect")
        )


CLASSIFIER_TYPES = {
    classifier_type.variant: classifier_type for classifier_type in (Classifier, CloseUpClassifier)
}


class ClassifierEnsemble(nn.Module):
    """The classifiers of all cross-validation folds, whose probabilities are averaged."""

    def __init__(self, members: Sequence[Classifier]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    @classmethod
    def load(cls, directory: Path) -> "ClassifierEnsemble":
        """Load the ensemble in ``directory`` onto the CPU, in evaluation mode."""
        card = read_classifier_card(directory)
        paths = [get_classifier_weights_path(directory, member) for member in range(card.members)]
        return cls([load_weights(CLASSIFIER_TYPES[card.variant](), path) for path in paths]).eval()

    def forward(self, images: Tensor) -> Tensor:
        """Return the mean probability, shape (n,), of grey values of shape (n, 1, h, w)."""
        return torch.stack([member(images).sigmoid() for member in self.members]).mean(dim=0)

    @torch.inference_mode()
    def predict_probabilities(self, frames: Sequence[GrayImage]) -> FloatArray:
        """Return the probability that each of ``frames`` contains a microneuroma."""
        return self.eval()(convert_to_batch(frames, next(self.parameters()).device)).cpu().numpy()


def convert_to_batch(frames: Sequence[GrayImage], device: torch.device) -> Tensor:
    """Resize ``frames`` and stack them into a float tensor of shape (n, 1, 384, 384)."""
    images = np.stack([resize_to_native(frame) for frame in frames])
    return torch.from_numpy(images)[:, None].to(device).float()
