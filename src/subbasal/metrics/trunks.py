"""Main trunks: long chains of segments that continue through junctions and across small gaps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from subbasal.core.labels import FloatArray
from subbasal.imaging import curves
from subbasal.imaging.centreline_graph import FREE_END, POINT_SPACING_UM, CentrelineGraph, Segment

MIN_TRUNK_SPAN_UM = 200.0
MIN_RELATIVE_WIDTH = 0.7
MAX_GAP_UM = 10.0
MAX_TURN_RAD = np.radians(70)
WIDTH_PENALTY_RAD = np.radians(35)
"""The turn that costs as much as a factor of two between the widths of two segments."""
DIRECTION_WINDOW_UM = 24.0


@dataclass(frozen=True, eq=False)
class Trunk:
    """A chain of ``segments``, and their ``points`` (n, 2) in pixels from one end to the other."""

    segments: list[Segment]
    points: FloatArray

    @property
    def width_um(self) -> float:
        """The mean width of the segments, weighted by their length."""
        widths_um = [segment.width_um for segment in self.segments]
        lengths_um = [segment.length_um for segment in self.segments]
        return float(np.average(widths_um, weights=lengths_um))


class _SegmentEnd(NamedTuple):
    segment: Segment
    end_index: int

    @property
    def junction_index(self) -> int:
        return self.segment.ends[self.end_index]

    @property
    def points(self) -> FloatArray:
        return self.segment.get_points_from(self.end_index)

    @property
    def opposite_end(self) -> "_SegmentEnd":
        return _SegmentEnd(self.segment, 1 - self.end_index)


def find_trunks(graph: CentrelineGraph) -> list[Trunk]:
    """Return the main trunks of a frame.

    A chain of segments is a trunk if its endpoints are at least `MIN_TRUNK_SPAN_UM` apart, and its
    width is at least `MIN_RELATIVE_WIDTH` of the median of the other such chains.
    """
    candidates = [
        chain
        for chain in _build_chains(graph, _match_ends(graph))
        if np.hypot(*(chain.points[-1] - chain.points[0])) * graph.um_per_px >= MIN_TRUNK_SPAN_UM
    ]
    if len(candidates) == 1:
        return candidates
    widths_um = [candidate.width_um for candidate in candidates]
    return [
        candidate
        for index, candidate in enumerate(candidates)
        if widths_um[index] >= MIN_RELATIVE_WIDTH * np.median(np.delete(widths_um, index))
    ]


def count_branches(graph: CentrelineGraph, trunks: list[Trunk]) -> int:
    """Return how many ends of segments outside ``trunks`` lie at a junction of a trunk."""
    trunk_segments = {segment for trunk in trunks for segment in trunk.segments}
    trunk_junctions = {end for segment in trunk_segments for end in segment.ends} - {FREE_END}
    return sum(
        end in trunk_junctions
        for segment in graph.segments
        if segment not in trunk_segments
        for end in segment.ends
    )


def _list_ends(graph: CentrelineGraph) -> list[_SegmentEnd]:
    return [_SegmentEnd(segment, end_index) for segment in graph.segments for end_index in (0, 1)]


def _match_ends(graph: CentrelineGraph) -> dict[_SegmentEnd, _SegmentEnd]:
    """Return the end that continues each end, matched greedily by turn and width difference."""
    point_count = round(DIRECTION_WINDOW_UM / POINT_SPACING_UM)
    ends = [end for end in _list_ends(graph) if not end.segment.is_closed]
    directions = {
        end: curves.compute_direction(end.points, point_count // 6, point_count) for end in ends
    }
    pairs = *_iter_junction_pairs(ends), *_iter_gap_pairs(ends, directions, graph.um_per_px)
    candidates = []
    for first, second in pairs:
        turn_rad = curves.compute_angle(-directions[first], directions[second])
        if turn_rad <= MAX_TURN_RAD:
            width_ratio = (first.segment.width_um + 0.01) / (second.segment.width_um + 0.01)
            cost = turn_rad + WIDTH_PENALTY_RAD * abs(np.log2(width_ratio))
            candidates.append((cost, first, second))
    matches: dict[_SegmentEnd, _SegmentEnd] = {}
    for _, first, second in sorted(candidates, key=lambda candidate: candidate[0]):
        if first not in matches and second not in matches:
            matches[first], matches[second] = second, first
    return matches


def _iter_junction_pairs(ends: list[_SegmentEnd]) -> Iterator[tuple[_SegmentEnd, _SegmentEnd]]:
    ends_by_junction = defaultdict(list)
    for end in ends:
        if end.junction_index != FREE_END:
            ends_by_junction[end.junction_index].append(end)
    for junction_ends in ends_by_junction.values():
        yield from combinations(junction_ends, 2)


def _iter_gap_pairs(
    ends: list[_SegmentEnd], directions: dict[_SegmentEnd, complex], um_per_px: float
) -> Iterator[tuple[_SegmentEnd, _SegmentEnd]]:
    """Yield the pairs of free ends that face each other across at most `MAX_GAP_UM`."""
    free_ends = [end for end in ends if end.junction_index == FREE_END]
    endpoints_um = np.array([end.points[0] for end in free_ends]).reshape(-1, 2) * um_per_px
    for first_index, second_index in sorted(KDTree(endpoints_um).query_pairs(2 * MAX_GAP_UM)):
        first, second = free_ends[first_index], free_ends[second_index]
        offset_um = complex(*(endpoints_um[second_index] - endpoints_um[first_index]))
        # The gap is measured between the outlines, and a centreline ends inside its outline.
        inset_um = (first.segment.width_um + second.segment.width_um) / 4
        gap_um = abs(offset_um) - inset_um - um_per_px / 2
        turn_rad = curves.compute_angle(offset_um, directions[second] - directions[first])
        if gap_um <= MAX_GAP_UM and turn_rad <= MAX_TURN_RAD:
            yield first, second


def _build_chains(
    graph: CentrelineGraph, matches: dict[_SegmentEnd, _SegmentEnd]
) -> Iterator[Trunk]:
    visited_segments: set[Segment] = set()
    for start in _list_ends(graph):
        if start in matches or start.segment in visited_segments:
            continue
        chain = [start]
        while next_end := matches.get(chain[-1].opposite_end):
            chain.append(next_end)
        segments = [end.segment for end in chain]
        visited_segments.update(segments)
        yield Trunk(segments, np.concatenate([end.points for end in chain]))
