"""The skeleton of a nerve mask as a graph, with spurs pruned and nearby junctions merged."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from subbasal.core.labels import FloatArray, Mask
from subbasal.imaging.curves import compute_angle, compute_direction, compute_length
from subbasal.imaging.thinning import (
    fill_small_holes,
    find_coordinates,
    find_skeleton_pixels,
    trace_paths,
)

MIN_BRANCH_LENGTH_UM = 6.0
"""A terminal edge that extends less far beyond the outline of its parent nerve is a spur."""
MAX_HOLE_AREA_UM2 = 10.0
"""Holes up to this area are filled: each would be thinned to a cycle with two junctions."""
JUNCTION_MERGE_DISTANCE_UM = 7.0
MAX_CROSSING_LENGTH_UM = 40.0
_ADJACENCY_DISTANCE_PX = 2.0
_DIRECTION_WINDOW_UM = 20


@dataclass(eq=False)
class SkeletonEdge:
    """A path from ``first_node`` to ``last_node``. ``pixels`` index `SkeletonGraph.coordinates`."""

    pixels: list[int]
    first_node: int
    last_node: int
    length_px: float

    @property
    def nodes(self) -> tuple[int, int]:
        """The first and the last node."""
        return self.first_node, self.last_node

    @property
    def is_loop(self) -> bool:
        """Whether both ends are the same node."""
        return self.first_node == self.last_node

    def get_pixels_from(self, node: int) -> list[int]:
        """Return the pixels in the order that starts at ``node``."""
        return self.pixels if node == self.first_node else self.pixels[::-1]

    def get_opposite_node(self, node: int) -> int:
        """Return the node at the other end from ``node``."""
        return self.last_node if node == self.first_node else self.first_node


class SkeletonGraph:
    """The simplified skeleton of the nerves of one frame.

    Parameters
    ----------
    nerve_mask, neuroma_mask
        Shape (h, w). A nerve continues through a neuroma, but a neuroma alone has no edges.
    um_per_px
        The pixel size in µm.

    Attributes
    ----------
    coordinates
        The (row, column) of each skeleton pixel, with shape (n, 2).
    edges_by_node
        The incident edges of each node. A node is the index of one of its pixels.
    """

    def __init__(self, nerve_mask: Mask, neuroma_mask: Mask, um_per_px: float) -> None:
        mask = fill_small_holes(nerve_mask | neuroma_mask, MAX_HOLE_AREA_UM2 / um_per_px**2)
        self.coordinates = find_skeleton_pixels(mask)
        self.edges_by_node: dict[int, list[SkeletonEdge]] = defaultdict(list)
        self._px_per_um = 1 / um_per_px
        self._is_nerve = nerve_mask[self.coordinates[:, 0], self.coordinates[:, 1]]
        self._areas, self._radii = self._compute_areas_and_radii(mask, nerve_mask)
        self._merged_pixels: dict[int, list[int]] = {}
        self._width_cache: dict[SkeletonEdge, float] = {}
        for pixels in trace_paths(self.coordinates, mask.shape):
            length_px = self._estimate_length(pixels)
            self._add_edge(SkeletonEdge(pixels, pixels[0], pixels[-1], length_px))
        self._simplify_graph()

    @property
    def edges(self) -> list[SkeletonEdge]:
        """All edges, each once."""
        return list(dict.fromkeys(edge for edges in self.edges_by_node.values() for edge in edges))

    def get_node_centre(self, node: int) -> FloatArray:
        """Return the centroid (row, column) of the pixels that were merged into ``node``."""
        pixels = self._merged_pixels.get(node, [node])
        return self.coordinates[pixels].sum(axis=0) / len(pixels)

    def get_edge_width(self, edge: SkeletonEdge) -> float:
        """Return the mean width in pixels: the nerve area over the length outside neuromas."""
        if edge not in self._width_cache:
            pixels = np.array(edge.pixels)
            nerve_fraction = np.count_nonzero(self._is_nerve[pixels]) / len(pixels)
            nerve_length_px = max((edge.length_px + 1) * nerve_fraction, 1)
            self._width_cache[edge] = float(self._areas[pixels].sum() / nerve_length_px)
        return self._width_cache[edge]

    def _estimate_length(self, pixels: list[int]) -> float:
        if len(pixels) <= 2:
            return 1.0
        # Sampling every third pixel makes the length almost independent of the direction.
        return compute_length(self.coordinates[[*pixels[:-1:3], pixels[-1]]])

    def _compute_areas_and_radii(
        self, mask: Mask, nerve_mask: Mask
    ) -> tuple[FloatArray, FloatArray]:
        """Return the nerve area and radius of each skeleton pixel's Voronoi cell in ``mask``."""
        radii = np.full(len(self.coordinates), 0.5)
        if not len(self.coordinates):
            return radii, radii
        off_skeleton_mask = mask.copy()
        off_skeleton_mask[tuple(self.coordinates.T)] = False
        points = find_coordinates(off_skeleton_mask)
        tree = KDTree(self.coordinates, leafsize=16, balanced_tree=False, compact_nodes=False)
        distances, nearest_pixels = tree.query(points, workers=2)
        np.maximum.at(radii, nearest_pixels, distances + 0.5)
        areas = np.bincount(nearest_pixels, nerve_mask[tuple(points.T)], len(radii))
        return self._is_nerve + areas.astype(float), radii

    def _get_degree(self, node: int) -> int:
        return len(self.edges_by_node[node])

    def _add_edge(self, edge: SkeletonEdge) -> None:
        for node in edge.nodes:
            self.edges_by_node[node].append(edge)

    def _remove_edge(self, edge: SkeletonEdge) -> None:
        for node in edge.nodes:
            self.edges_by_node[node].remove(edge)
            if not self.edges_by_node[node]:
                del self.edges_by_node[node]

    def _contract_edge(self, edge: SkeletonEdge) -> None:
        """Remove ``edge``, and merge its last node into its first."""
        kept_node, removed_node = edge.nodes
        kept_pixels = self._merged_pixels.setdefault(kept_node, [kept_node])
        kept_pixels.extend(self._merged_pixels.pop(removed_node, [removed_node]))
        self._remove_edge(edge)
        for incident_edge in self.edges_by_node.pop(removed_node):
            incident_edge.first_node, incident_edge.last_node = (
                kept_node if node == removed_node else node for node in incident_edge.nodes
            )
            self.edges_by_node[kept_node].append(incident_edge)

    def _simplify_graph(self) -> None:
        self._merge_junctions(_ADJACENCY_DISTANCE_PX)
        self._prune_spurs()
        self._merge_junctions(JUNCTION_MERGE_DISTANCE_UM * self._px_per_um)
        self._prune_spurs()
        self._merge_crossings()

    def _remove_degree_two_nodes(self) -> None:
        """Concatenate the edges at each node where only two meet, which is not a junction."""
        for node in list(self.edges_by_node):
            edges = self.edges_by_node.get(node, [])
            if len(edges) == 2 and edges[0] is not edges[1]:
                incoming_edge, outgoing_edge = edges
                joined_edge = SkeletonEdge(
                    incoming_edge.get_pixels_from(node)[::-1]
                    + outgoing_edge.get_pixels_from(node)[1:],
                    incoming_edge.get_opposite_node(node),
                    outgoing_edge.get_opposite_node(node),
                    incoming_edge.length_px + outgoing_edge.length_px,
                )
                self._remove_edge(incoming_edge)
                self._remove_edge(outgoing_edge)
                self._add_edge(joined_edge)

    def _prune_spurs(self) -> None:
        while spurs := [spur for node in self.edges_by_node for spur in self._find_spurs(node)]:
            for spur in dict.fromkeys(spurs):
                self._remove_edge(spur)
            self._remove_degree_two_nodes()

    def _find_spurs(self, node: int) -> list[SkeletonEdge]:
        """Return the terminal edges at ``node`` that lie within a neuroma, or are too short."""
        edges = self.edges_by_node[node]
        terminal_edges = [
            edge for edge in edges if self._get_degree(edge.get_opposite_node(node)) == 1
        ]
        neuroma_edges = [
            edge for edge in terminal_edges if not any(map(self._is_nerve.item, edge.pixels))
        ]
        if neuroma_edges or len(edges) < 3 or not terminal_edges:
            return neuroma_edges
        radius = max(
            self._radii.item(pixel) for edge in edges for pixel in edge.get_pixels_from(node)[:3]
        )
        min_length_px = radius + MIN_BRANCH_LENGTH_UM * self._px_per_um
        short_edges = [edge for edge in terminal_edges if edge.length_px < min_length_px]
        if len(short_edges) < len(edges):
            return short_edges
        # The two longest edges stay, so that a small component is not removed entirely.
        return _sort_by_length(short_edges)[:-2]

    def _merge_junctions(self, max_distance_px: float) -> None:
        """Merge the junctions that are closer than ``max_distance_px``, and remove small loops."""
        # Merging the nearest first, and measuring between merged centres, prevents chaining.
        for edge in _sort_by_length(self.edges):
            if edge.is_loop:
                if edge.length_px < 2.5 * max_distance_px:
                    self._remove_edge(edge)
            elif edge.length_px < max_distance_px and self._links_junctions(edge, max_distance_px):
                self._contract_edge(edge)
        self._remove_degree_two_nodes()

    def _links_junctions(self, edge: SkeletonEdge, max_distance_px: float) -> bool:
        offset = self.get_node_centre(edge.first_node) - self.get_node_centre(edge.last_node)
        return np.hypot(*offset) < max_distance_px and min(map(self._get_degree, edge.nodes)) > 2

    def _merge_crossings(self) -> None:
        """Contract each edge that is the overlap of two nerves crossing at a shallow angle."""
        for edge in _sort_by_length(self.edges):
            if (
                not edge.is_loop
                and self._get_degree(edge.first_node) == self._get_degree(edge.last_node) == 3
                and edge.length_px < MAX_CROSSING_LENGTH_UM * self._px_per_um
                and all(edge.length_px < self._estimate_overlap(edge, node) for node in edge.nodes)
            ):
                self._contract_edge(edge)

    def _estimate_overlap(self, edge: SkeletonEdge, node: int) -> float:
        """Return the length in pixels over which the two other edges at ``node`` would cross."""
        branches = [branch for branch in self.edges_by_node[node] if branch is not edge]
        if any(branch.get_opposite_node(node) in edge.nodes for branch in branches):
            return 0
        point_count = round(_DIRECTION_WINDOW_UM * self._px_per_um)
        directions = [
            compute_direction(
                self.coordinates[branch.get_pixels_from(node)[: 2 * point_count]],
                point_count // 5,
                point_count,
            )
            for branch in branches
        ]
        angle = max(compute_angle(*directions), 0.1)
        width_px = (self.get_edge_width(branches[0]) + self.get_edge_width(branches[1])) / 2
        return 1.3 * (width_px + 1) / np.sin(angle / 2) if angle < np.pi / 2 else 0


def _sort_by_length(edges: list[SkeletonEdge]) -> list[SkeletonEdge]:
    return sorted(edges, key=lambda edge: edge.length_px)
