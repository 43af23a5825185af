"""Thins a mask to a skeleton, and splits that into paths of pixels."""

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from subbasal.core.labels import IntArray, Mask


def find_skeleton_pixels(mask: Mask) -> IntArray:
    """Return the coordinates (n, 2) of the skeleton of ``mask`` (h, w), in row-major order."""
    # The default method can erode a diagonal band to a single pixel.
    return find_coordinates(skeletonize(mask, method="lee"))


def find_coordinates(mask: Mask) -> IntArray:
    """Return the same as `numpy.argwhere` for a 2-D ``mask``, but faster."""
    return np.stack(np.divmod(np.flatnonzero(mask), mask.shape[1]), axis=1)


def fill_small_holes(mask: Mask, max_area_px: float) -> Mask:
    """Return ``mask`` with the background components of at most ``max_area_px`` filled."""
    holes = ndimage.label(~mask, output=np.intp)[0]
    is_small = np.bincount(holes.ravel()) <= max_area_px
    return mask | is_small.take(holes) if is_small[1:].any() else mask


def trace_paths(coordinates: IntArray, shape: tuple[int, ...]) -> list[list[int]]:
    """Return the unbranched paths of a skeleton.

    Parameters
    ----------
    coordinates
        The skeleton's pixels (n, 2).
    shape
        The shape (h, w) of its image.

    Returns
    -------
    list of list of int
        Indices into ``coordinates``. A path runs from an endpoint or junction to the next, or
        once around a cycle that has neither.
    """
    neighbours = _build_adjacency_lists(coordinates, shape)
    is_node = [len(adjacent_pixels) != 2 for adjacent_pixels in neighbours]
    paths = []
    # Each link is removed when it is traversed, so only cycles remain after the nodes.
    for start_pixel in [*np.flatnonzero(is_node).tolist(), *range(len(neighbours))]:
        while neighbours[start_pixel]:
            path, pixel = [start_pixel], start_pixel
            while True:
                previous_pixel = pixel
                pixel = neighbours[pixel].pop()
                neighbours[pixel].remove(previous_pixel)
                path.append(pixel)
                if is_node[pixel] or pixel == start_pixel:
                    break
            paths.append(path)
    return paths


def _build_adjacency_lists(coordinates: IntArray, shape: tuple[int, ...]) -> list[list[int]]:
    """Link the pixels that share a side, or a corner where no third pixel connects them."""
    stride = shape[1] + 2
    flat_indices = coordinates[:, 0] * stride + coordinates[:, 1] + 1
    index_image = np.full((shape[0] + 1) * stride, -1, np.int32)
    index_image[flat_indices] = np.arange(len(flat_indices))

    def get_neighbours(row_offset: int, column_offset: int) -> IntArray:
        return index_image[flat_indices + (row_offset * stride + column_offset)]

    right, below, left = get_neighbours(0, 1), get_neighbours(1, 0), get_neighbours(0, -1)
    below_right = np.where((right < 0) & (below < 0), get_neighbours(1, 1), -1)
    below_left = np.where((left < 0) & (below < 0), get_neighbours(1, -1), -1)
    neighbours: list[list[int]] = [[] for _ in range(len(coordinates))]
    for targets in (right, below, below_right, below_left):
        sources = np.flatnonzero(targets >= 0)
        for source, target in zip(sources.tolist(), targets[sources].tolist(), strict=True):
            neighbours[source].append(target)
            neighbours[target].append(source)
    return neighbours
