"""Copy-paste augmentation with hard negative mining, for the screening classifier.

A neuroma covers a thousandth of a frame, so a frame with pasted crops has the training signal of
many plain frames. Crops are pasted into whole frames because each logit depends on the whole image.
"""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from subbasal.core.labels import FRAME_PX, FloatArray, GrayImage, IntArray, Mask
from subbasal.imaging.resampling import resize_to_native
from subbasal.models.classifier import GRID_STRIDE_PX, Classifier
from subbasal.models.devices import enable_mixed_precision
from subbasal.training.datasets import augment_exposure

FRAMES_PER_STEP = 2
CROPS_PER_FRAME = 14
POSITIVE_FRACTION = 0.4
"""The fraction of the frames, and of the pasted crops, that contain a neuroma."""
_CROP_RADIUS_PX = 48
_PASTE_RADIUS_RANGE_PX = (18, 32)
_MIN_PASTE_DISTANCE_PX = 52
_MAX_POSITIVE_DISTANCE_PX = 20
"""At least one grid point within this distance of each neuroma must be positive."""
_MIN_NEGATIVE_DISTANCE_PX = 40
"""Every grid point at this distance or more from all neuromas must be negative."""
_HARD_NEGATIVES_PER_FRAME = 3
_MAX_HARD_NEGATIVES = 600
_GRID_POINTS = GRID_STRIDE_PX * np.argwhere(np.ones((FRAME_PX // GRID_STRIDE_PX + 1,) * 2))


class _CompositeFrame(NamedTuple):
    """``image`` is the frame before pasting. Points are (row, column), shape (n, 2)."""

    image: GrayImage
    normalized: Tensor
    original_neuroma_points: IntArray
    paste_points: IntArray
    neuroma_points: IntArray


def compute_neuroma_centroids(neuroma_mask: Mask) -> FloatArray:
    """Return each neuroma's centroid, shape (n, 2), as fractions of the height and width."""
    object_labels, object_count = ndimage.label(neuroma_mask, np.ones((3, 3)))
    centroids = ndimage.center_of_mass(neuroma_mask, object_labels, range(1, object_count + 1))
    return np.reshape(centroids, (-1, 2)) / neuroma_mask.shape


class CopyPasteSampler:
    """Composes training frames from crops of neuromas and of the network's false positives.

    Parameters
    ----------
    load_image
        Returns a frame, given its index.
    is_positive
        Whether each frame contains a neuroma, shape (n,).
    neuroma_points
        The result of `compute_neuroma_centroids` for each frame with outlined neuromas, by index.
    seed
        The random seed.
    """

    def __init__(
        self,
        load_image: Callable[[int], GrayImage],
        is_positive: Mask,
        neuroma_points: Mapping[int, FloatArray],
        seed: int,
    ) -> None:
        self._load_image = lambda index: resize_to_native(load_image(index))
        self._rng = np.random.default_rng(seed)
        self._torch_rng = torch.Generator().manual_seed(seed)
        self._neuroma_points = {
            index: (points * FRAME_PX).astype(int) for index, points in neuroma_points.items()
        }
        self._negative_indices = np.flatnonzero(~is_positive).tolist()
        self._positive_crops = [
            crop
            for index, points in self._neuroma_points.items()
            for crop in _extract_crops(self._load_image(index), points)
        ]
        random_points = self._rng.integers(FRAME_PX, size=(8, 2))
        initial_crops = _extract_crops(self._load_image(self._negative_indices[0]), random_points)
        self._hard_negative_crops = deque(initial_crops, _MAX_HARD_NEGATIVES)

    def compute_loss(self, network: Classifier) -> Tensor:
        """Return the grid loss on new composite frames, and add hard negatives from them."""
        composites = [self._compose_frame(network) for _ in range(FRAMES_PER_STEP)]
        batch = torch.stack([composite.normalized for composite in composites]).to(network.device)
        with enable_mixed_precision(network.device):
            logit_grids = network.compute_logit_grid(batch).flatten(1).cpu()
        losses = []
        for composite, logits in zip(composites, logit_grids, strict=True):
            if not len(composite.original_neuroma_points):
                self._mine_hard_negatives(composite, logits.detach())
            losses.append(_compute_grid_loss(logits, composite.neuroma_points))
        return torch.stack(losses).mean() / CROPS_PER_FRAME

    def _compose_frame(self, network: Classifier) -> _CompositeFrame:
        image, original_points = self._sample_frame()
        margin = _PASTE_RADIUS_RANGE_PX[1]
        canvas = functional.pad(self._augment_and_normalize(image, network), (margin,) * 4)
        paste_points = self._sample_paste_points(original_points)
        positive_flags = self._rng.random(len(paste_points)) < POSITIVE_FRACTION
        for point, is_neuroma in zip(paste_points, positive_flags, strict=True):
            crops = self._positive_crops if is_neuroma else self._hard_negative_crops
            crop = apply_random_dihedral(
                self._augment_and_normalize(crops[self._rng.integers(len(crops))], network),
                self._rng,
            )
            before, after = self._rng.integers(*_PASTE_RADIUS_RANGE_PX, (2, 2), endpoint=True)
            source, target = (
                tuple(map(slice, centre - before, centre + after))
                for centre in (_CROP_RADIUS_PX, point + margin)
            )
            canvas[:, *target] = crop[:, *source]
        normalized = canvas[:, margin:-margin, margin:-margin]
        return _CompositeFrame(
            image,
            normalized,
            original_points,
            paste_points,
            np.concatenate([original_points, paste_points[positive_flags]]),
        )

    def _sample_frame(self) -> tuple[GrayImage, IntArray]:
        """Return a randomly flipped and rotated frame, and its neuroma points."""
        point_mask = np.zeros((FRAME_PX, FRAME_PX), np.uint8)
        if self._rng.random() < POSITIVE_FRACTION:
            index = int(self._rng.choice(list(self._neuroma_points)))
            point_mask[tuple(self._neuroma_points[index].T)] = 1
        else:
            index = int(self._rng.choice(self._negative_indices))
        planes = torch.from_numpy(np.stack([self._load_image(index), point_mask]))
        image, point_mask = apply_random_dihedral(planes, self._rng).numpy()
        return image, np.argwhere(point_mask)

    def _augment_and_normalize(self, image: GrayImage, network: Classifier) -> Tensor:
        batch = torch.from_numpy(image)[None, None].float()
        return network.normalize_images(augment_exposure(batch, self._torch_rng))[0]

    def _sample_paste_points(self, original_points: IntArray) -> IntArray:
        occupied_points = original_points
        for point in self._rng.integers(FRAME_PX, size=(4 * CROPS_PER_FRAME, 1, 2)):
            if _is_far_from(point, occupied_points, _MIN_PASTE_DISTANCE_PX).all():
                occupied_points = np.concatenate([occupied_points, point])
        return occupied_points[len(original_points) :][:CROPS_PER_FRAME]

    def _mine_hard_negatives(self, composite: _CompositeFrame, logits: Tensor) -> None:
        is_unpasted = _is_far_from(_GRID_POINTS, composite.paste_points, _MIN_NEGATIVE_DISTANCE_PX)
        probabilities = logits[torch.from_numpy(is_unpasted)].double().softmax(0)
        indices = torch.multinomial(
            probabilities, _HARD_NEGATIVES_PER_FRAME, generator=self._torch_rng
        )
        self._hard_negative_crops += _extract_crops(
            composite.image, _GRID_POINTS[is_unpasted][indices.numpy()]
        )


def apply_random_dihedral(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Apply a random flip and quarter turns, which preserve all neuromas and the speckle."""
    return (images.flip(-1) if rng.random() < 0.5 else images).rot90(int(rng.integers(4)), (-2, -1))


def _compute_grid_loss(logits: Tensor, neuroma_points: IntArray) -> Tensor:
    distances = torch.from_numpy(cdist(neuroma_points, _GRID_POINTS, "chebyshev"))
    positive_logits = logits.where(distances <= _MAX_POSITIVE_DISTANCE_PX, -torch.inf).amax(dim=1)
    signed_errors = torch.cat(
        [-positive_logits, logits[(distances >= _MIN_NEGATIVE_DISTANCE_PX).all(dim=0)]]
    )
    return functional.softplus(signed_errors).sum()


def _is_far_from(points: IntArray, other_points: IntArray, min_distance: int) -> Mask:
    return (cdist(points, other_points, "chebyshev") >= min_distance).all(axis=1)


def _extract_crops(image: GrayImage, points: IntArray) -> list[GrayImage]:
    padded = np.pad(image, _CROP_RADIUS_PX, "reflect")
    crop_size = 2 * _CROP_RADIUS_PX
    return [padded[top : top + crop_size, left : left + crop_size].copy() for top, left in points]
