"""The four postprocessing rules of Zemborain et al. (2023), on 8-connected objects."""

from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure

from subbasal.core.labels import LabelImage, Mask, Structure
from subbasal.models.model_card import PostprocessingConfig

BACKGROUND, NERVE, NEUROMA, IMMUNE_CELL = (structure.value for structure in Structure)
_EIGHT_CONNECTED = np.ones((3, 3))


def resolve_objects(structures: LabelImage, config: PostprocessingConfig) -> LabelImage:
    """Give mixed objects one class, merge enclosed regions, and remove small regions.

    Parameters
    ----------
    structures
        One frame's structure labels, shape (h, w).
    config
        The area thresholds.

    Returns
    -------
    numpy.ndarray
        New structure labels, shape (h, w).
    """
    padded = np.pad(structures, 1)
    _resolve_neuromas_and_cells(padded)
    _resolve_nerves_and_cells(padded, config.clear_nerve)
    regions = _Regions(padded)
    if _merge_enclosed_regions(regions):
        regions = _Regions(padded)
    _remove_small_regions(padded, regions, config)
    return padded[1:-1, 1:-1]


def _resolve_neuromas_and_cells(structures: LabelImage) -> None:
    """Give each object of neuroma and immune cell pixels its majority class, in place."""
    pixel_indices, is_mostly_cell = _compute_cell_majority(structures, NEUROMA)
    structures.flat[pixel_indices] = np.where(is_mostly_cell, IMMUNE_CELL, NEUROMA)


def _resolve_nerves_and_cells(structures: LabelImage, min_protected_area: int | None) -> None:
    """Relabel the nerve pixels of each object that is mostly immune cell, in place.

    Nerve components with at least ``min_protected_area`` pixels are unchanged.
    """
    pixel_indices, is_mostly_cell = _compute_cell_majority(structures, NERVE)
    minority_indices = pixel_indices[is_mostly_cell & (structures.flat[pixel_indices] == NERVE)]
    if min_protected_area and len(minority_indices) >= min_protected_area:
        nerve_labels = ndimage.label(structures == NERVE, _EIGHT_CONNECTED)[0]
        component_labels = nerve_labels.flat[minority_indices]
        areas = np.bincount(component_labels)[component_labels]
        minority_indices = minority_indices[areas < min_protected_area]
    structures.flat[minority_indices] = IMMUNE_CELL


def _compute_cell_majority(
    structures: LabelImage, other_class: int
) -> tuple[NDArray[np.intp], Mask]:
    """Return the flat indices of cell and ``other_class`` pixels, and a majority flag for each.

    The flag is true if the pixel's object is mostly immune cell. Both arrays are empty unless the
    frame contains both classes.
    """
    cell_mask, other_mask = structures == IMMUNE_CELL, structures == other_class
    if not (cell_mask.any() and other_mask.any()):
        return np.zeros(0, np.intp), np.zeros(0, bool)
    union_mask = cell_mask | other_mask
    pixel_indices = np.flatnonzero(union_mask)
    object_labels = ndimage.label(union_mask, _EIGHT_CONNECTED)[0].flat[pixel_indices]
    cell_excess = np.bincount(object_labels, np.where(cell_mask.flat[pixel_indices], 1, -1))
    return pixel_indices, cell_excess[object_labels] > 0


class _Regions:
    """The connected single-class regions of a label image that is padded with background."""

    def __init__(self, structures: LabelImage) -> None:
        self._values = structures.reshape(-1)
        self._width = structures.shape[1]
        self._pixel_indices = np.flatnonzero(structures > 0)
        self._region_indices = (
            measure.label(structures, connectivity=2).reshape(-1)[self._pixel_indices] - 1
        )
        self.areas = np.bincount(self._region_indices)
        self.classes = np.zeros(len(self.areas), np.uint8)
        self.classes[self._region_indices] = self._values[self._pixel_indices]

    @cached_property
    def adjacent_class_bits(self) -> NDArray[np.uint8]:
        """A bit mask, for each region, of the other classes that are adjacent to it."""
        neighbour_bits = np.zeros(len(self._pixel_indices), np.uint8)
        for row_offset, column_offset in product((-1, 0, 1), repeat=2):
            neighbour_indices = self._pixel_indices + row_offset * self._width + column_offset
            neighbour_bits |= np.uint8(1) << self._values[neighbour_indices]
        adjacent_bits = np.zeros_like(self.classes)
        np.bitwise_or.at(adjacent_bits, self._region_indices, neighbour_bits)
        return adjacent_bits & ~(np.uint8(1) << self.classes)

    def is_adjacent_to(self, value: int) -> Mask:
        """Return whether each region is adjacent to another region of class ``value``."""
        return (self.adjacent_class_bits & (1 << value)) > 0

    def set_classes(self, classes: NDArray[np.integer]) -> None:
        """Write a new class for each region into the label image."""
        self._values[self._pixel_indices] = classes[self._region_indices]


def _merge_enclosed_regions(regions: _Regions) -> bool:
    """Merge each region that another structure class encloses, and return whether any was."""
    classes = regions.classes.copy()
    for value in (NERVE, NEUROMA, IMMUNE_CELL):
        classes[regions.adjacent_class_bits == 1 << value] = value
    regions.set_classes(classes)
    return bool((classes != regions.classes).any())


def _remove_small_regions(
    structures: LabelImage, regions: _Regions, config: PostprocessingConfig
) -> None:
    """Remove the regions below their class's minimum area, except nerves that adjoin a neuroma."""
    # A small region on a nerve becomes nerve first, since removing it would break the nerve.
    min_areas = np.array(
        [0, config.smallest_nerve, config.smallest_neuroma, config.smallest_immune_cell]
    )
    is_small = regions.areas < min_areas[regions.classes]
    is_small_on_nerve = is_small & regions.is_adjacent_to(NERVE)
    if is_small_on_nerve.any():
        regions.set_classes(np.where(is_small_on_nerve, NERVE, regions.classes))
        regions = _Regions(structures)
    is_small = regions.areas < min_areas[regions.classes]
    adjoins_neuroma = (regions.classes == NERVE) & regions.is_adjacent_to(NEUROMA)
    regions.set_classes(np.where(is_small & ~adjoins_neuroma, BACKGROUND, regions.classes))
