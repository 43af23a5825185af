"""Selects the cell, neuroma or nerve segment at a point."""

from collections import Counter

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from subbasal.core.labels import FloatArray, IntArray, LabelImage, Mask, Structure
from subbasal.editing.painting import Point, get_bounding_window
from subbasal.imaging.centreline_graph import (
    FREE_END,
    CentrelineGraph,
    Segment,
    build_centreline_graph,
)
from subbasal.imaging.thinning import find_skeleton_pixels

CLICK_RADIUS_UM = 5.0
MAX_DENDRITE_LENGTH_UM = 40.0
MIN_SPUR_LENGTH_UM = 1.5
EIGHT_CONNECTIVITY = np.ones((3, 3), bool)
_SEARCH_RADIUS_UM = 600.0
_MAX_NERVE_RADIUS_UM = 12


def select_object(
    structures: LabelImage, point: Point, um_per_px: float, *, include_dendrites: bool = False
) -> Mask:
    """Return the mask of the cell, neuroma or nerve segment that is nearest to a point.

    Parameters
    ----------
    structures
        `Structure` values of shape (h, w).
    point
        The clicked position.
    um_per_px
        The pixel size in µm.
    include_dendrites
        Whether to select a whole tree of short segments: a dendritic cell labelled as nerve.

    Returns
    -------
    Mask
        Shape (h, w). All False if there is no structure within `CLICK_RADIUS_UM`.
    """
    selection = np.zeros(structures.shape, bool)
    nearest_pixel = _find_nearest_structure(structures, point, CLICK_RADIUS_UM / um_per_px)
    if nearest_pixel is None:
        return selection
    window = get_bounding_window(np.array([point]), _SEARCH_RADIUS_UM / um_per_px, structures.shape)
    crop = structures[window]
    pixel = nearest_pixel[0] - window[0].start, nearest_pixel[1] - window[1].start
    components = ndimage.label(crop == crop[pixel], EIGHT_CONNECTIVITY)[0]
    object_mask = components == components[pixel]
    if crop[pixel] == Structure.NERVE:
        object_mask = _select_nerve_segment(object_mask, pixel, um_per_px, include_dendrites)
    selection[window] = object_mask
    return selection


def compute_distances(window: tuple[slice, slice], point: Point) -> FloatArray:
    """Return the distance in pixels from each pixel of ``window`` to ``point``."""
    rows, columns = np.ogrid[window]
    return np.hypot(rows - point[0], columns - point[1])


def _find_nearest_structure(
    structures: LabelImage, point: Point, radius_px: float
) -> tuple[int, int] | None:
    window = get_bounding_window(np.array([point]), radius_px, structures.shape)
    distances = np.where(structures[window] > 0, compute_distances(window, point), np.inf)
    if distances.min(initial=np.inf) > max(radius_px, 1):
        return None
    row, column = np.unravel_index(distances.argmin(), distances.shape)
    return int(row + window[0].start), int(column + window[1].start)


def _select_nerve_segment(
    nerve_mask: Mask, pixel: tuple[int, int], um_per_px: float, include_dendrites: bool
) -> Mask:
    """Return the part of the connected ``nerve_mask`` that belongs to the segment at ``pixel``."""
    graph = build_centreline_graph(nerve_mask.view(np.uint8), um_per_px)
    if (spur_mask := _find_spur(nerve_mask, graph, pixel)) is not None:
        return spur_mask
    if len(graph.segments) < 2:
        return nerve_mask
    clicked_segment = min(
        graph.segments, key=lambda segment: np.hypot(*(segment.points - pixel).T).min()
    )
    selected_segments = {clicked_segment}
    if include_dendrites:
        selected_segments = _find_dendritic_tree(graph, clicked_segment)
    other_segments = [segment for segment in graph.segments if segment not in selected_segments]
    if not other_segments:
        return nerve_mask
    pixels = np.argwhere(nerve_mask)
    tree = KDTree(np.concatenate([segment.points for segment in selected_segments]))
    distances = tree.query(pixels, distance_upper_bound=_MAX_NERVE_RADIUS_UM / um_per_px)[0]
    pixels, distances = pixels[np.isfinite(distances)], distances[np.isfinite(distances)]
    other_distances, other_radii_um = _query_centrelines(other_segments, pixels)
    # The adjoining segments keep their full width.
    is_selected = other_distances > np.maximum(distances, other_radii_um / um_per_px)
    selection = np.zeros_like(nerve_mask)
    selection[tuple(pixels[is_selected].T)] = True
    return selection


def _query_centrelines(segments: list[Segment], pixels: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each pixel's distance in pixels to the nearest segment, and its radius in µm."""
    points = np.concatenate([segment.points for segment in segments])
    radii_um = np.concatenate(
        [np.full(len(segment.points), segment.width_um / 2) for segment in segments]
    )
    distances, nearest_indices = KDTree(points).query(pixels)
    return distances, radii_um[nearest_indices]


def _find_spur(nerve_mask: Mask, graph: CentrelineGraph, pixel: tuple[int, int]) -> Mask | None:
    """Return the spur at ``pixel``: a branch so short that ``graph`` has no segment for it.

    A spur is a protrusion beyond the segments' width that has a skeleton of its own, unlike a
    bead or a rough edge.
    """
    if not graph.segments:
        return None
    distances, radii_um = _query_centrelines(graph.segments, np.argwhere(nerve_mask))
    protrusion_um = np.zeros(nerve_mask.shape)
    protrusion_um[nerve_mask] = distances * graph.um_per_px - radii_um
    components = ndimage.label(protrusion_um > graph.um_per_px / 2, EIGHT_CONNECTIVITY)[0]
    if not components[pixel]:
        return None
    spur_mask = components == components[pixel]
    has_skeleton = spur_mask[tuple(find_skeleton_pixels(nerve_mask).T)].any()
    is_long_enough = protrusion_um[spur_mask].max() >= MIN_SPUR_LENGTH_UM
    return spur_mask if has_skeleton and is_long_enough else None


def _find_dendritic_tree(graph: CentrelineGraph, clicked_segment: Segment) -> set[Segment]:
    """Return ``clicked_segment`` and, if it is a dendrite, all dendrites connected to it."""
    dendrites = _find_dendrites(graph)
    tree = {clicked_segment}
    if clicked_segment not in dendrites:
        return tree
    while True:
        junctions = {end for segment in tree for end in segment.ends} - {FREE_END}
        adjacent_segments = {
            segment for segment in dendrites - tree if junctions.intersection(segment.ends)
        }
        if not adjacent_segments:
            return tree
        tree |= adjacent_segments


def _find_dendrites(graph: CentrelineGraph) -> set[Segment]:
    """Return the segments that repeated pruning of short terminal segments removes."""
    remaining_segments = set(graph.segments)
    while True:
        degrees = Counter(end for segment in remaining_segments for end in segment.ends)
        terminal_segments = {
            segment
            for segment in remaining_segments
            if segment.length_um < MAX_DENDRITE_LENGTH_UM
            and any(end == FREE_END or degrees[end] == 1 for end in segment.ends)
        }
        if not terminal_segments:
            return set(graph.segments) - remaining_segments
        remaining_segments -= terminal_segments
