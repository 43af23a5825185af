"""Saliency maps of a screening score, by integrated gradients."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from subbasal.core.labels import GrayImage, Structure
from subbasal.imaging.resampling import resize_image, resize_to_native
from subbasal.models.classifier_card import import_optional
from subbasal.models.unet import GaborUNet

INTEGRATION_STEP_COUNT = 16
_BASELINE_BLUR_PX = 12


def compute_saliency(
    score_images: Callable[[Tensor], Tensor], image: GrayImage, device: torch.device
) -> GrayImage:
    """Return the positive contribution of each pixel to a frame's score.

    Parameters
    ----------
    score_images
        A differentiable function from grey values, shape (n, 1, h, w), to scores, shape (n,).
    image
        The frame, shape (h, w).
    device
        The device on which ``score_images`` runs.

    Returns
    -------
    numpy.ndarray
        Smoothed attributions scaled to a maximum of 255, shape (h, w).
    """
    frame = resize_to_native(image).astype(np.float32)
    # With a black baseline, every bright pixel would get a high attribution.
    blurred = ndimage.gaussian_filter(frame, _BASELINE_BLUR_PX)
    images, baseline = (
        torch.from_numpy(array)[None, None].to(device) for array in (frame, blurred)
    )
    integrated_gradients = import_optional("captum.attr").IntegratedGradients(score_images)
    attributions = integrated_gradients.attribute(
        images, baseline, n_steps=INTEGRATION_STEP_COUNT, internal_batch_size=2
    )
    smoothed = np.maximum(ndimage.gaussian_filter(attributions[0, 0].numpy(force=True), 3), 0)
    saliency = (255 * smoothed / max(smoothed.max(), 1e-12)).astype(np.uint8)
    return resize_image(saliency, (image.shape[0], image.shape[1]))


def create_neuroma_scorer(network: GaborUNet) -> Callable[[Tensor], Tensor]:
    """Return a function that scores images by the peak neuroma probability of ``network``."""

    def score_images(images: Tensor) -> Tensor:
        neuroma_probability = network(images).softmax(dim=1)[:, Structure.NEUROMA]
        return functional.avg_pool2d(neuroma_probability, 6, 2).amax(dim=(1, 2))

    return score_images
