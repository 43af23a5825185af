"""Assigns classes to pixels, keeping the structures and the layers consistent."""

import numpy as np
from scipy import ndimage

from subbasal.core.labels import FloatArray, IntArray, LabelImage, Labels, Layer, Mask, Structure

PLEXUS_MARGIN_UM = 12.0
Point = tuple[float, float]
"""A (row, column) position in pixels."""


def get_bounding_window(
    points: FloatArray | IntArray, margin_px: float, shape: tuple[int, ...]
) -> tuple[slice, slice]:
    """Return the bounding box of ``points`` (n, 2) plus ``margin_px``, clipped to ``shape``."""
    start = np.maximum(np.floor(points.min(axis=0) - margin_px), 0).astype(int)
    stop = np.minimum(np.ceil(points.max(axis=0) + margin_px + 1), shape).astype(int)
    return slice(start[0], stop[0]), slice(start[1], stop[1])


def paint_structures(
    labels: Labels, mask: Mask, values: LabelImage | int, um_per_px: float
) -> Labels:
    """Return ``labels`` with the structures in ``mask`` set to ``values``.

    A structure that is painted outside the plexus relabels `PLEXUS_MARGIN_UM` around it as plexus.

    Parameters
    ----------
    labels
        Label images of shape (h, w).
    mask
        The pixels to set, of the same shape.
    values
        One `Structure`, or an image (h, w) of them.
    um_per_px
        The pixel size in µm.
    """
    structures = np.where(mask, values, labels.all_structures).astype(np.uint8)
    layers = labels.layers.copy()
    is_off_plexus = layers != Layer.PLEXUS.value
    hidden_mask = mask & (structures > 0) & is_off_plexus
    if hidden_mask.any():
        margin_px = PLEXUS_MARGIN_UM / um_per_px
        window = get_bounding_window(np.argwhere(hidden_mask), margin_px, hidden_mask.shape)
        margin_mask = np.zeros_like(hidden_mask)
        margin_mask[window] = ndimage.distance_transform_edt(~hidden_mask[window]) <= margin_px
        # Other hidden structures in the margin are erased, or they would become visible.
        structures[margin_mask & ~mask & is_off_plexus] = Structure.BACKGROUND.value
        layers[margin_mask] = Layer.PLEXUS.value
    return Labels(structures, layers)


def paint_layer(labels: Labels, layer: Layer, mask: Mask | bool = True) -> Labels:
    """Return ``labels`` with ``layer`` in ``mask`` (h, w), which defaults to the whole frame.

    Structures outside the plexus are hidden, but stay in `Labels.all_structures`.
    """
    return Labels(labels.all_structures, np.where(mask, np.uint8(layer), labels.layers))


def apply_painted_edits(
    labels: Labels, structures: LabelImage, layers: LabelImage, um_per_px: float
) -> Labels:
    """Return ``labels`` with the edits that were made to displayed copies of them.

    Parameters
    ----------
    labels
        The labels before the edits.
    structures, layers
        The edited copies (h, w) of `Labels.structures` and `Labels.layers`. Values that are not a
        class are ignored.
    um_per_px
        The pixel size in µm.
    """
    is_valid_layer = (layers >= 0) & (layers <= max(Layer))
    valid_layers = np.where(is_valid_layer, layers, labels.layers).astype(np.uint8)
    is_valid_structure = (structures >= 0) & (structures <= max(Structure).value)
    painted_mask = (structures != labels.structures) & is_valid_structure
    updated_labels = Labels(labels.all_structures, valid_layers)
    return paint_structures(updated_labels, painted_mask, structures, um_per_px)
