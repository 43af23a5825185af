"""Post-processing at the level of whole fibres, which is how people trace them."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from subbasal.core.labels import FloatArray, LabelImage, Mask, Structure

_EIGHT_CONNECTED = np.ones((3, 3), bool)


def bridge_gaps(structures: LabelImage, candidate_mask: Mask, max_length: int) -> LabelImage:
    """Label as nerve each short run of candidate pixels that joins two pieces of nerve.

    Parameters
    ----------
    structures
        One frame's structure labels, shape (h, w).
    candidate_mask
        The pixels that may be nerve, shape (h, w). Only background pixels change.
    max_length
        The longest gap to bridge, as the diagonal of its bounding box in pixels.

    Returns
    -------
    numpy.ndarray
        New structure labels, shape (h, w).
    """
    gap_mask = candidate_mask & (structures == Structure.BACKGROUND.value)
    gap_labels, gap_count = ndimage.label(gap_mask, _EIGHT_CONNECTED)
    adjacent_gaps = _dilate_labels(gap_labels)
    contact_mask = (adjacent_gaps > 0) & (structures == Structure.NERVE.value)
    contact_labels = ndimage.label(contact_mask, _EIGHT_CONNECTED)[0]
    # A spur touches nerve once. A gap does so twice, also when both sides belong to one loop.
    contacts = np.unique([adjacent_gaps[contact_mask], contact_labels[contact_mask]], axis=1)
    is_bridge = np.bincount(contacts[0], minlength=gap_count + 1) >= 2
    is_bridge &= _measure_lengths(gap_labels) <= max_length
    return np.where(is_bridge.take(gap_labels), np.uint8(Structure.NERVE), structures)


def remove_fragments(structures: LabelImage, min_length: int) -> LabelImage:
    """Remove the nerve pixels of each short, isolated object.

    A fibre continues through an immune cell that lies on it, and is kept if it has a neuroma.

    Parameters
    ----------
    structures
        One frame's structure labels, shape (h, w).
    min_length
        The shortest object to keep, as the diagonal of its bounding box in pixels.

    Returns
    -------
    numpy.ndarray
        New structure labels, shape (h, w).
    """
    object_labels = ndimage.label(structures, _EIGHT_CONNECTED)[0]
    is_fragment = _measure_lengths(object_labels) < min_length
    is_fragment[object_labels[structures == Structure.NEUROMA.value]] = False
    return structures * ~(is_fragment.take(object_labels) & (structures == Structure.NERVE.value))


def _measure_lengths(labels: NDArray[np.integer]) -> FloatArray:
    """Return the bounding box diagonal for each label value, and 0 for the background."""
    sides = [[axis.stop - axis.start for axis in box] for box in ndimage.find_objects(labels)]
    return np.hypot(*np.transpose([[0, 0], *sides]))


def _dilate_labels(labels: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the 3 x 3 maximum, several times faster than `ndimage.maximum_filter`."""
    padded = np.pad(labels, 1)
    rows = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])
