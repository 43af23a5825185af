import numpy as np
import torch
from helpers import draw_disc

from subbasal.training.copy_paste import (
    CROPS_PER_FRAME,
    CopyPasteSampler,
    compute_neuroma_centroids,
)


class BrightPixelDetector(torch.nn.Module):
    """A fake classifier whose logit is positive where a grid cell contains a bright pixel."""

    device = torch.device("cpu")

    def normalize_images(self, images):
        return images

    def compute_logit_grid(self, images):
        return 40.0 * (torch.nn.functional.max_pool2d(images, 32, 32, 16)[:, 0] > 100) - 20


def compute_losses(network, *, has_distractor=False):
    """Return the losses on three frames: outlined positive, negative, and plain positive."""
    neuroma = draw_disc((301, 380), 3)
    masks = neuroma, draw_disc((96, 224), 3) & has_distractor, draw_disc((200, 200), 3)
    frames = [mask * np.uint8(255) for mask in masks]
    is_positive = np.array([True, False, True])
    neuroma_points = {0: compute_neuroma_centroids(neuroma)}
    sampler = CopyPasteSampler(frames.__getitem__, is_positive, neuroma_points, 0)
    return [float(sampler.compute_loss(network)) for _ in range(20)]


def test_compute_loss_is_zero_for_exact_detector():
    assert max(compute_losses(BrightPixelDetector())) < 0.01


def test_compute_loss_penalizes_missed_neuromas():
    constant_network = BrightPixelDetector()
    constant_network.normalize_images = torch.zeros_like
    assert min(compute_losses(constant_network)) > 1


def test_compute_loss_repeats_hard_negatives():
    losses = compute_losses(BrightPixelDetector(), has_distractor=True)
    single_error_loss = 20 / CROPS_PER_FRAME
    assert np.mean(losses[10:]) > 1.5 * single_error_loss
