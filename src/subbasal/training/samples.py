"""Labelled frames at the model's pixel size, and their conversion to tile datasets."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from subbasal.core.labels import (
    ALL_CLASSES,
    FRAME_PX,
    STRUCTURE_CLASSES,
    FloatArray,
    GrayImage,
    LabelClass,
    LabelImage,
    Labels,
)
from subbasal.models.model_card import Stage
from subbasal.simulation import Seed, simulate_frame
from subbasal.training.datasets import TileDataset
from subbasal.training.targets import (
    ANY_CLASS,
    encode_layer_targets,
    encode_structure_targets,
    has_labelled_pixels,
)

TRAINING_STREAM, VALIDATION_STREAM = 1, 2
"""Seeds are (seed, index, stream). `subbasal simulate` uses stream 0, on which no model trains."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled frame.

    Attributes
    ----------
    image, labels
        The grey values and the labels, shape (h, w).
    classes
        The annotated classes. The labels give no information about the others.
    artifacts
        The outline of each compression artifact, as (row, column) vertices.
    """

    image: GrayImage
    labels: Labels
    classes: tuple[LabelClass, ...] = ALL_CLASSES
    artifacts: tuple[FloatArray, ...] = ()

    def is_annotated_for(self, stage: Stage) -> bool:
        """Return whether any annotated class is one that ``stage`` predicts."""
        return any((name == "layers") == (stage == "layers") for name in self.classes)

    def compute_targets(self, stage: Stage) -> LabelImage:
        """Return the target bit masks for ``stage``, shape (h, w)."""
        if stage == "layers":
            return encode_layer_targets(self.labels.layers)
        return encode_structure_targets(
            self.labels, [STRUCTURE_CLASSES[name] for name in self.classes if name != "layers"]
        )


def simulate_sample(seed: Seed) -> Sample:
    """Return the frame of `simulate_frame` as a fully annotated sample."""
    frame = simulate_frame(seed)
    return Sample(frame.image, frame.labels)


def create_dataset(
    samples: Sequence[Sample], stage: Stage, device: torch.device
) -> TileDataset | None:
    """Split ``samples`` into tiles of 384 x 384 px on ``device``.

    Returns
    -------
    TileDataset or None
        The tiles that have labelled pixels for ``stage``, or None if there are none.
    """
    tiles = list(
        _iter_tiles(
            (sample.image, sample.compute_targets(stage))
            for sample in samples
            if sample.is_annotated_for(stage)
        )
    )
    if not tiles:
        return None
    return TileDataset.from_arrays(
        np.stack([image for image, _ in tiles]), np.stack([targets for _, targets in tiles]), device
    )


def _iter_tiles(
    frames: Iterable[tuple[GrayImage, LabelImage]],
) -> Iterator[tuple[GrayImage, LabelImage]]:
    for image, targets in frames:
        padding = [(0, max(FRAME_PX - side, 0)) for side in image.shape]
        if np.any(padding):
            image = np.pad(image, padding, "reflect")
            targets = np.pad(targets, padding, constant_values=ANY_CLASS)
        tile_starts = (
            np.linspace(0, side - FRAME_PX, math.ceil(side / FRAME_PX), dtype=int)
            for side in image.shape
        )
        for top, left in product(*tile_starts):
            tile = np.s_[top : top + FRAME_PX, left : left + FRAME_PX]
            if has_labelled_pixels(targets[tile]):
                yield image[tile], targets[tile]
