"""Removes every neuroma from a frame, without cutting the nerves that run through them."""

import numpy as np
from scipy.spatial import KDTree

from subbasal.core.labels import Labels, Structure
from subbasal.imaging.centreline_graph import build_centreline_graph


def has_neuromas(labels: Labels) -> bool:
    """Return whether any pixel is a neuroma, on the plexus or hidden under another layer."""
    return bool((labels.all_structures == Structure.NEUROMA.value).any())


def remove_neuromas(labels: Labels, um_per_px: float) -> Labels:
    """Return one frame's labels without neuromas.

    Morphometry follows a nerve through a neuroma, so that centreline is redrawn as nerve at the
    nerve's own width. Nerve length and branching are unchanged.

    Parameters
    ----------
    labels
        The label images, each of shape (h, w).
    um_per_px
        The pixel size in µm.
    """
    structures = labels.all_structures.copy()
    pixels = np.argwhere(structures == Structure.NEUROMA.value)
    structures[tuple(pixels.T)] = Structure.BACKGROUND.value
    for segment in build_centreline_graph(labels.all_structures, um_per_px).segments:
        radius = max(segment.width_um / um_per_px / 2, 1)
        distances = KDTree(segment.points).query(pixels, distance_upper_bound=radius)[0]
        structures[tuple(pixels[np.isfinite(distances)].T)] = Structure.NERVE.value
    return Labels(structures, labels.layers)
