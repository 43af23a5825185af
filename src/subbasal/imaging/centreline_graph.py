"""The sub-pixel centreline graph of a frame's nerves, used by the metrics and the editing tools."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from subbasal.core.labels import NATIVE_UM_PER_PX, FloatArray, LabelImage, Mask, Structure
from subbasal.imaging import curves
from subbasal.imaging.dihedral import DihedralTransform
from subbasal.imaging.resampling import compute_resampled_shape
from subbasal.imaging.skeleton import SkeletonEdge, SkeletonGraph

FREE_END = -1
"""The junction index of a segment end that has no junction."""
SMOOTHING_SIGMA_UM = 1.8
"""Sufficient to remove the aliasing of the pixel grid, which would add up to 8% to a length."""
POINT_SPACING_UM = 1.0


@dataclass(frozen=True, eq=False)
class Segment:
    """A nerve from one junction or endpoint to the next.

    Attributes
    ----------
    points
        Sub-pixel (row, column) coordinates (n, 2), about `POINT_SPACING_UM` apart.
    ends
        For the first and the last point, an index into `CentrelineGraph.junctions`, or `FREE_END`.
    length_um, width_um
        The arc length and the mean width.
    is_closed
        Whether the segment is a cycle without a junction.
    """

    points: FloatArray
    ends: tuple[int, int]
    length_um: float
    width_um: float
    is_closed: bool = False

    def get_points_from(self, end_index: int) -> FloatArray:
        """Return the points in the order that starts at end 0 or 1."""
        return self.points[::-1] if end_index else self.points


@dataclass(frozen=True, eq=False)
class CentrelineGraph:
    """The segments of one frame, and the (row, column) of their ``junctions`` (n, 2) in pixels."""

    segments: list[Segment]
    junctions: FloatArray
    um_per_px: float

    @property
    def length_um(self) -> float:
        """The total length of the segments."""
        return float(sum(segment.length_um for segment in self.segments))


def build_centreline_graph(structures: LabelImage, um_per_px: float) -> CentrelineGraph:
    """Return the centreline graph of the nerves of one frame. Nerves continue through neuromas.

    Parameters
    ----------
    structures
        `Structure` values of shape (h, w).
    um_per_px
        The pixel size in µm.

    Returns
    -------
    CentrelineGraph
        In the pixel coordinates of ``structures``.

    Notes
    -----
    Thinning is anisotropic, and a single pixel can change which path is a trunk. The graph is
    therefore built in a canonical orientation and at no finer than the native pixel size, which
    makes it invariant to flips, right-angle rotations and upscaling.
    """
    transform = DihedralTransform.from_mask(structures == Structure.NERVE.value)
    canonical_structures = transform.transform_image(structures)
    shape = compute_resampled_shape(
        canonical_structures.shape, um_per_px, max(um_per_px, NATIVE_UM_PER_PX)
    )
    scale = np.divide(canonical_structures.shape, shape)
    nerve_mask = _downsample_mask(canonical_structures == Structure.NERVE.value, shape)
    neuroma_mask = _downsample_mask(canonical_structures == Structure.NEUROMA.value, shape)
    graph = _build_graph(nerve_mask, neuroma_mask, um_per_px * float(scale.mean()))

    def restore_points(points: FloatArray) -> FloatArray:
        return transform.restore_points((points + 0.5) * scale - 0.5)

    segments = [
        replace(segment, points=restore_points(segment.points)) for segment in graph.segments
    ]
    return CentrelineGraph(segments, restore_points(graph.junctions), um_per_px)


def _downsample_mask(mask: Mask, shape: tuple[int, int]) -> Mask:
    if mask.shape == shape:
        return mask
    image = Image.fromarray(mask * np.uint8(255))
    coverage = np.asarray(image.resize(shape[::-1], Image.Resampling.BOX))
    # A threshold at half the local maximum preserves lines that are one pixel wide.
    return (coverage > 0) & (coverage >= ndimage.maximum_filter(coverage, 3) // 2)


def _build_graph(nerve_mask: Mask, neuroma_mask: Mask, um_per_px: float) -> CentrelineGraph:
    skeleton = SkeletonGraph(nerve_mask, neuroma_mask, um_per_px)
    junction_nodes = [node for node, edges in skeleton.edges_by_node.items() if len(edges) > 2]
    junction_indices = {node: index for index, node in enumerate(junction_nodes)}
    junctions = np.array([skeleton.get_node_centre(node) for node in junction_nodes]).reshape(-1, 2)
    sigma = max(SMOOTHING_SIGMA_UM, 1.5 * um_per_px) / POINT_SPACING_UM
    segments = []
    for edge in skeleton.edges:
        ends = (
            junction_indices.get(edge.first_node, FREE_END),
            junction_indices.get(edge.last_node, FREE_END),
        )
        is_closed = edge.is_loop and ends[0] == FREE_END
        points: FloatArray
        if is_closed:
            points = skeleton.coordinates[edge.pixels].astype(float)
        else:
            points = _correct_endpoints(skeleton, edge, ends, junctions, nerve_mask)
        points = curves.resample_curve(points, POINT_SPACING_UM / um_per_px)
        points = curves.smooth_curve(points, sigma, is_closed=is_closed)
        length_um = curves.compute_length(points) * um_per_px
        width_um = skeleton.get_edge_width(edge) * um_per_px
        segments.append(Segment(points, ends, length_um, width_um, is_closed))
    return CentrelineGraph(segments, junctions, um_per_px)


def _correct_endpoints(
    skeleton: SkeletonGraph,
    edge: SkeletonEdge,
    ends: tuple[int, int],
    junctions: FloatArray,
    nerve_mask: Mask,
) -> FloatArray:
    """Return the points of ``edge``, with both ends replaced by straight lines."""
    # Thinning bends a path near a junction, and shortens or bends it at a free end.
    width_px = skeleton.get_edge_width(edge)
    points = skeleton.coordinates[edge.pixels].astype(float)
    trim_count = min(round(width_px), (len(points) - 2) // 3)
    interior_points = points[trim_count : len(points) - trim_count]
    first_point, last_point = (
        _extrapolate_endpoint(curve, width_px, nerve_mask) if end == FREE_END else junctions[end]
        for end, curve in zip(ends, (interior_points, interior_points[::-1]), strict=True)
    )
    return np.concatenate([[first_point], interior_points, [last_point]])


def _extrapolate_endpoint(points: FloatArray, width_px: float, nerve_mask: Mask) -> FloatArray:
    """Extend the start of a curve to a quarter of its width inside the outline: a blunt tip."""
    direction = -curves.compute_direction(points, 0, round(2 * width_px) + 3)
    unit_vector = np.array([direction.real, direction.imag])
    distances = np.arange(0, 3 * width_px + 2, 0.25)
    pixels = np.rint(points[0] + distances[:, None] * unit_vector).astype(int)
    is_inside = np.all((pixels >= 0) & (pixels < nerve_mask.shape), axis=1)
    is_inside[is_inside] = nerve_mask[pixels[is_inside, 0], pixels[is_inside, 1]]
    outline_distance = distances[-1] if is_inside.all() else distances[is_inside.argmin()]
    return points[0] + max(outline_distance - max(width_px / 4, 0.5), 0) * unit_vector
