"""Propagates a grader's edits from one frame to another that overlaps it."""

import numpy as np
from scipy import ndimage

from subbasal.core.labels import FloatArray, GrayImage, LabelImage, Labels, Mask, Structure
from subbasal.editing.painting import paint_structures
from subbasal.editing.tracing import find_ridge_path
from subbasal.imaging.centreline_graph import build_centreline_graph
from subbasal.imaging.width_estimation import draw_nerve_mask

MATCH_TOLERANCE_UM = 4.5
"""Structures of two registered frames are the same if they are within this distance."""
LOCAL_EDIT_MARGIN_UM = 2.0
_RETRACE_SECTION_UM = 45.0
_MIN_NERVE_LENGTH_UM = 5.0


def propagate_edits(
    labels: Labels,
    initial_labels: Labels,
    image: GrayImage,
    source_labels: tuple[Labels, Labels],
    source_coordinates: FloatArray,
    um_per_px: float,
) -> Labels:
    """Return ``labels`` with the edits that were made to an overlapping source frame.

    Parameters
    ----------
    labels, initial_labels
        The target frame's current labels (h, w), and those before any edit. Their differences are
        the grader's local edits, which are never overwritten.
    image
        The target frame, on which added nerves are retraced.
    source_labels
        The source frame's labels before and after its edits.
    source_coordinates
        The (row, column) in the source frame of each target pixel, with shape (2, h, w).
    um_per_px
        The pixel size in µm.
    """
    overlap_mask, old_labels, new_labels = _warp_labels(source_labels, source_coordinates)
    is_layer_unedited = labels.layers == initial_labels.layers
    is_relabelled = overlap_mask & (old_labels.layers != new_labels.layers) & is_layer_unedited
    layers = np.where(is_relabelled, new_labels.layers, labels.layers)

    current_structures = labels.all_structures
    old_source = old_labels.all_structures * overlap_mask
    new_source = new_labels.all_structures * overlap_mask
    structures = _apply_changes(current_structures, old_source, new_source, um_per_px)
    structures = _apply_additions(structures, old_source, new_source, image, um_per_px)

    margin_px = max(round(LOCAL_EDIT_MARGIN_UM / um_per_px), 1)
    is_protected = ndimage.maximum_filter(
        current_structures != initial_labels.all_structures, 2 * margin_px + 1
    )
    is_changed = overlap_mask & ~is_protected & (structures != current_structures)
    modified_labels = Labels(
        np.where(is_changed & (current_structures > 0), structures, current_structures), layers
    )
    # Only an added structure extends the plexus, and never over a local edit of the layers.
    is_visible = Labels(structures, layers).structures > 0
    is_added = is_changed & (current_structures == 0) & (is_visible | is_layer_unedited)
    painted_labels = paint_structures(modified_labels, is_added, structures, um_per_px)
    return Labels(
        painted_labels.all_structures,
        np.where(is_layer_unedited, painted_labels.layers, labels.layers),
    )


def _warp_labels(
    source_labels: tuple[Labels, Labels], source_coordinates: FloatArray
) -> tuple[Mask, Labels, Labels]:
    """Return the overlap, and both source labels resampled to the target by nearest neighbour."""
    rows, columns = np.rint(source_coordinates).astype(int)
    height, width = source_labels[0].layers.shape
    overlap_mask = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    indices = rows.clip(0, height - 1), columns.clip(0, width - 1)
    old_labels, new_labels = (
        Labels(labels.all_structures[indices], labels.layers[indices]) for labels in source_labels
    )
    return overlap_mask, old_labels, new_labels


def _apply_changes(
    structures: LabelImage, old_source: LabelImage, new_source: LabelImage, um_per_px: float
) -> LabelImage:
    """Erase or reclassify each pixel like the nearest source pixel that had its class."""
    result = structures.copy()
    for value in np.unique(old_source[(old_source > 0) & (old_source != new_source)]).tolist():
        distances, nearest_indices = ndimage.distance_transform_edt(
            old_source != value, return_indices=True
        )
        # Trimming an outline by one pixel is not an erasure: the target has its own outline.
        is_retained = ndimage.binary_dilation((old_source == value) & (new_source == value))
        new_values = np.where(new_source == 0, is_retained * np.uint8(value), new_source)
        is_matched = (structures == value) & (distances * um_per_px <= MATCH_TOLERANCE_UM)
        result[is_matched] = new_values[tuple(nearest_indices)][is_matched]
    return result


def _apply_additions(
    structures: LabelImage,
    old_source: LabelImage,
    new_source: LabelImage,
    image: GrayImage,
    um_per_px: float,
) -> LabelImage:
    """Copy the added cells and neuromas, and retrace the added nerves on ``image``."""
    additions = np.where(old_source == 0, new_source, 0)
    result = np.where((additions > Structure.NERVE) & (structures == 0), additions, structures)
    old_nerve_mask = ndimage.binary_dilation(old_source == Structure.NERVE)
    added_nerve_mask = (additions == Structure.NERVE) & ~old_nerve_mask
    if added_nerve_mask.any():
        graph = build_centreline_graph(added_nerve_mask.view(np.uint8), um_per_px)
        centrelines = [
            _retrace_centreline(image, segment.points, um_per_px)
            for segment in graph.segments
            if segment.length_um >= _MIN_NERVE_LENGTH_UM
        ]
        nerve_mask = _close_gaps(draw_nerve_mask(image, centrelines, um_per_px), structures)
        result[nerve_mask & (result == 0)] = Structure.NERVE
    return result


def _close_gaps(added_mask: Mask, structures: LabelImage) -> Mask:
    """Extend ``added_mask`` over gaps of up to two pixels to the nerves in ``structures``."""
    nerve_mask = structures == Structure.NERVE
    closed_mask = ndimage.binary_closing(added_mask | nerve_mask, np.ones((3, 3)))
    return added_mask | (closed_mask & ndimage.binary_dilation(added_mask, iterations=2))


def _retrace_centreline(image: GrayImage, points: FloatArray, um_per_px: float) -> FloatArray:
    """Replace each section of a centreline by its ridge path, unless that deviates too far."""
    sections = []
    for section in np.array_split(points, max(round(len(points) / _RETRACE_SECTION_UM), 1)):
        path = find_ridge_path(image, section[0], section[-1], um_per_px)
        deviation_um = np.hypot(*(path[:, None] - section).T).min(axis=0).max() * um_per_px
        sections.append(section if deviation_um > MATCH_TOLERANCE_UM else path)
    return np.concatenate(sections)
