"""Training targets for partially annotated labels.

A target pixel is a bit mask of the classes that the labels allow there. A nerve-only mask allows
background, neuroma and immune cell wherever it has no nerve, so it does not supervise those
classes. A pixel that allows every class contributes to no loss.
"""

from collections.abc import Collection

import numpy as np

from subbasal.core.labels import LabelImage, Labels, Layer, Structure

ANY_CLASS = 0b1111


def has_labelled_pixels(targets: LabelImage) -> bool:
    """Return whether any pixel of ``targets`` contributes to the loss."""
    return bool((targets != ANY_CLASS).any())


def encode_layer_targets(layers: LabelImage) -> LabelImage:
    """Return the bit mask of each pixel's layer."""
    return np.left_shift(1, layers, dtype=np.uint8)


def encode_structure_targets(
    labels: Labels, annotated_structures: Collection[Structure] = tuple(Structure)
) -> LabelImage:
    """Return the bit mask of each pixel's allowed structures. Off the plexus, all are allowed."""
    foreground = set(annotated_structures) - {Structure.BACKGROUND}
    background_bits = sum(1 << structure for structure in Structure if structure not in foreground)
    lookup_table = np.array(
        [1 << structure if structure in foreground else background_bits for structure in Structure],
        np.uint8,
    )
    is_plexus = labels.layers == Layer.PLEXUS
    return np.where(is_plexus, lookup_table[labels.all_structures], np.uint8(ANY_CLASS))
