"""The two label images of a frame: their array types, classes and colours."""

from collections.abc import Collection
from enum import IntEnum
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

GrayImage = NDArray[np.uint8]
"""Intensities from 0 to 255."""
LabelImage = NDArray[np.uint8]
"""Values of `Structure` or of `Layer`."""
Mask = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]

FRAME_PX = 384
FIELD_UM = 400.0
NATIVE_UM_PER_PX = FIELD_UM / FRAME_PX
MAX_OFF_PLEXUS_FRACTION = 0.05
"""The fraction of a frame outside the plexus above which it has an applanation artifact."""


class Structure(IntEnum):
    """Values of the ``structures`` image."""

    BACKGROUND = 0
    NERVE = 1
    NEUROMA = 2
    IMMUNE_CELL = 3


class Layer(IntEnum):
    """Values of the ``layers`` image."""

    OTHER = 0
    EPITHELIUM = 1
    PLEXUS = 2
    STROMA = 3


STRUCTURE_COLOURS = {
    Structure.BACKGROUND: (0, 0, 0),
    Structure.NERVE: (255, 0, 0),
    Structure.NEUROMA: (0, 0, 255),
    Structure.IMMUNE_CELL: (0, 255, 0),
}
LAYER_COLOURS = {
    Layer.OTHER: (0, 0, 0),
    Layer.EPITHELIUM: (144, 238, 144),
    Layer.PLEXUS: (255, 182, 193),
    Layer.STROMA: (135, 206, 250),
}

LabelClass = Literal["nerve", "neuroma", "immune cell", "layers"]
"""A class that can be annotated. One that is not annotated is unknown, not absent."""
ALL_CLASSES: tuple[LabelClass, ...] = get_args(LabelClass)
STRUCTURE_CLASSES: dict[LabelClass, Structure] = {
    "nerve": Structure.NERVE,
    "neuroma": Structure.NEUROMA,
    "immune cell": Structure.IMMUNE_CELL,
}


class Labels:
    """The two label images of a frame (h, w) or a stack (n, h, w), as uint8.

    Each array can be edited in place, and the next access to the others reflects the edit.

    Parameters
    ----------
    all_structures
        `Structure` values over the whole frame. They are kept outside the plexus too, so that
        relabelling an area as stroma and back restores its structures.
    layers
        `Layer` values, of the same shape.
    """

    def __init__(self, all_structures: LabelImage, layers: LabelImage) -> None:
        self._all_structures = all_structures
        self._layers = layers
        # The array that `structures` returns, and a snapshot of it for detecting in-place edits.
        self._structures_cache: tuple[LabelImage, LabelImage] | None = None

    def __reduce__(self) -> tuple[type["Labels"], tuple[LabelImage, LabelImage]]:
        return Labels, (self.all_structures, self.layers)

    def __repr__(self) -> str:
        return f"<Labels of shape {self.layers.shape}>"

    @property
    def layers(self) -> LabelImage:
        """The `Layer` value of each pixel."""
        return self._layers

    @property
    def all_structures(self) -> LabelImage:
        """The `Structure` value of each pixel, inside and outside the plexus."""
        if self._structures_cache is not None:
            self._synchronize_edits(*self._structures_cache)
        return self._all_structures

    @property
    def structures(self) -> LabelImage:
        """The structures on the plexus, and 0 elsewhere. Each access scans all frames for edits."""
        if self._structures_cache is None:
            structures = restrict_to_plexus(self._all_structures, self._layers)
            self._structures_cache = structures, structures.copy()
        else:
            self._synchronize_edits(*self._structures_cache)
        return self._structures_cache[0]

    def equals(self, other: "Labels") -> bool:
        """Return whether ``other`` has the same `all_structures` and `layers`."""
        has_same_structures = np.array_equal(self.all_structures, other.all_structures)
        return has_same_structures and np.array_equal(self.layers, other.layers)

    def _synchronize_edits(self, structures: LabelImage, snapshot: LabelImage) -> None:
        for index in np.ndindex(structures.shape[:-2]):
            all_structures, layers = self._all_structures[index], self._layers[index]
            if not np.array_equal(structures[index], restrict_to_plexus(all_structures, layers)):
                is_edited = structures[index] != snapshot[index]
                np.copyto(all_structures, structures[index], where=is_edited)
                structures[index] = snapshot[index] = restrict_to_plexus(all_structures, layers)


def create_empty_labels(shape: tuple[int, ...]) -> Labels:
    """Return labels of ``shape`` that are all plexus and have no structures."""
    return Labels(np.zeros(shape, np.uint8), np.full(shape, Layer.PLEXUS.value, np.uint8))


def get_class_name(label: Structure | Layer) -> str:
    """Return the display name of a class, such as "immune cell"."""
    return label.name.lower().replace("_", " ")


def get_class_colour(label: Structure | Layer) -> tuple[int, int, int]:
    """Return the 8-bit RGB colour of a class."""
    return STRUCTURE_COLOURS[label] if isinstance(label, Structure) else LAYER_COLOURS[label]


def sort_classes(classes: Collection[str]) -> tuple[LabelClass, ...]:
    """Return the members of `ALL_CLASSES` that are in ``classes``, in that order."""
    return tuple(name for name in ALL_CLASSES if name in classes)


def restrict_to_plexus(structures: LabelImage, layers: LabelImage) -> LabelImage:
    """Return a copy of ``structures`` that is background wherever ``layers`` is not plexus."""
    return structures * (layers == Layer.PLEXUS.value)


def compute_off_plexus_fraction(layers: LabelImage) -> float:
    """Return the fraction of the pixels of ``layers`` that are not plexus."""
    return 1 - np.count_nonzero(layers == Layer.PLEXUS.value) / layers.size


def compute_layer_fractions(layers: LabelImage) -> FloatArray:
    """Return the fraction of the pixels of ``layers`` in each `Layer`, with shape (4,)."""
    return np.array([np.count_nonzero(layers == layer.value) for layer in Layer]) / layers.size
