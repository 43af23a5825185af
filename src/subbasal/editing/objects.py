"""Adds, removes or reclassifies the object at a point."""

import numpy as np
from scipy import ndimage
from skimage.morphology import disk

from subbasal.core.labels import FloatArray, GrayImage, Labels, Mask, Structure
from subbasal.editing.painting import Point, get_bounding_window, paint_structures
from subbasal.editing.selection import EIGHT_CONNECTIVITY, compute_distances, select_object
from subbasal.editing.tracing import trace_nerve

MAX_OBJECT_RADIUS_UM = 26.0
_PEAK_SEARCH_RADIUS_UM = 3


def add_object(
    labels: Labels, image: GrayImage, point: Point, structure: Structure, um_per_px: float
) -> Labels:
    """Return ``labels`` with the bright object at a point added.

    The object is thresholded halfway between its peak and the surrounding background.

    Parameters
    ----------
    labels, image
        One frame, of shape (h, w).
    point
        The clicked position.
    structure
        The class of the object: an immune cell or a neuroma.
    um_per_px
        The pixel size in µm.
    """
    window = get_bounding_window(np.array([point]), MAX_OBJECT_RADIUS_UM / um_per_px, image.shape)
    distances_um = compute_distances(window, point) * um_per_px
    smoothed_image = ndimage.gaussian_filter(image[window].astype(np.float32), 1 / um_per_px)
    is_near_point = distances_um <= max(_PEAK_SEARCH_RADIUS_UM, um_per_px)
    peak_index = int(np.argmax(np.where(is_near_point, smoothed_image, -1)))
    threshold = (smoothed_image.flat[peak_index] + np.median(smoothed_image)) / 2
    foreground = (smoothed_image >= threshold) & (distances_um < MAX_OBJECT_RADIUS_UM)
    nerve_mask = labels.structures[window] == Structure.NERVE.value
    if structure == Structure.NEUROMA or nerve_mask.flat[peak_index]:
        foreground = _remove_thin_parts(foreground, peak_index, distances_um, um_per_px)
    else:
        foreground &= ~ndimage.binary_dilation(nerve_mask) | (
            distances_um <= _PEAK_SEARCH_RADIUS_UM
        )
    components = ndimage.label(foreground, EIGHT_CONNECTIVITY)[0]
    peak_component = foreground & (components == components.flat[peak_index])
    object_mask = np.zeros(image.shape, bool)
    object_mask[window] = ndimage.binary_fill_holes(peak_component)
    return paint_structures(labels, object_mask, structure, um_per_px)


def _remove_thin_parts(
    foreground: Mask, peak_index: int, distances_um: FloatArray, um_per_px: float
) -> Mask:
    """Separate a blob from the nerve that it lies on, by a morphological opening."""
    boundary_distances = ndimage.distance_transform_edt(foreground)
    radius_px = boundary_distances[distances_um <= max(4, um_per_px)].max()
    blob_mask = ndimage.binary_opening(foreground, disk(max(int(0.7 * radius_px), 1)))
    blob_mask &= distances_um <= 3 * radius_px * um_per_px + 2
    blob_mask.flat[peak_index] = True
    return ndimage.binary_dilation(blob_mask, mask=foreground)


def remove_object(labels: Labels, image: GrayImage, point: Point, um_per_px: float) -> Labels:
    """Return ``labels`` without the cell, neuroma or nerve segment at a point.

    A nerve that a removed cell or neuroma interrupted is traced across the gap.

    Parameters
    ----------
    labels, image
        One frame, of shape (h, w).
    point
        The clicked position. If no structure is near it, nothing changes.
    um_per_px
        The pixel size in µm.
    """
    object_mask = select_object(labels.structures, point, um_per_px)
    is_nerve = (labels.structures[object_mask] == Structure.NERVE.value).any()
    labels = paint_structures(labels, object_mask, Structure.BACKGROUND, um_per_px)
    if is_nerve or not object_mask.any():
        return labels
    nerve_mask = labels.structures == Structure.NERVE.value
    contact_mask = ndimage.binary_dilation(object_mask, EIGHT_CONNECTIVITY) & nerve_mask
    contacts, contact_count = ndimage.label(contact_mask, EIGHT_CONNECTIVITY)
    endpoints = ndimage.center_of_mass(contact_mask, contacts, range(1, contact_count + 1))
    for endpoint in endpoints[1:]:
        labels = trace_nerve(labels, image, endpoints[0], endpoint, um_per_px)
    return labels


def reclassify_object(
    labels: Labels, point: Point, structure: Structure, um_per_px: float
) -> Labels:
    """Return ``labels`` with the cell, neuroma or nerve segment at a point in another class.

    Parameters
    ----------
    labels
        Label images of shape (h, w).
    point
        The clicked position. If no structure is near it, nothing changes.
    structure
        The new class. A nerve segment that becomes an immune cell includes its dendrites.
    um_per_px
        The pixel size in µm.
    """
    object_mask = select_object(
        labels.structures, point, um_per_px, include_dendrites=structure == Structure.IMMUNE_CELL
    )
    return paint_structures(labels, object_mask, structure, um_per_px)
