"""Selection of an eye's frames by protocol: sharp, on the plexus, and with little overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from subbasal.core.labels import FloatArray, GrayImage, IntArray
from subbasal.imaging.resampling import resize_to_native
from subbasal.imaging.ridges import compute_log_brightness
from subbasal.registration.correlation import compute_bandpass, cross_correlate, locate_peak
from subbasal.registration.pairwise import estimate_transform

DEFAULT_FRAMES_PER_EYE = 8
MAX_OVERLAP = 0.205
"""The protocol's 20%, rounded to the nearest percent."""
_COARSE_DOWNSCALE_FACTOR = 4
_MIN_COARSE_MATCH_SCORE = 11.0
_MIN_OVERLAP_MATCH_SCORE = 17.0
"""Lower than `MIN_MATCH_SCORE`, so that a frame that might overlap is not selected."""
MAX_CANDIDATE_FRAMES = 300
"""Callers order frames by plexus fraction and shuffle ties, so this many cover the eye."""
_SWEEP_COUNT = 400
_MAX_VERIFIED_SUBSETS = 4

ImageLoader = Callable[[int], GrayImage]


def compute_sharpness(image: GrayImage) -> float:
    """Return the speckle sharpness along the more blurred axis: about 0.7 for a frame in focus.

    It is the ratio of the mean log brightness differences at lags of 1 and 4 pixels. Differences
    are clipped, so that the number of nerves has no effect.
    """
    log_image = compute_log_brightness(resize_to_native(image))
    ratios = []
    for lines in (log_image[::3], log_image.T[::3]):
        short_lag_difference, long_lag_difference = (
            np.abs(lines[:, lag:] - lines[:, :-lag]).clip(max=0.3).mean() for lag in (1, 4)
        )
        ratios.append(short_lag_difference / max(long_lag_difference, 1e-6))
    return float(min(ratios))


def select_frames(
    load_image: ImageLoader,
    frame_count: int,
    *,
    fixed_count: int = 0,
    target_count: int = DEFAULT_FRAMES_PER_EYE,
) -> list[int]:
    """Select frames of which no two overlap by more than 20%.

    Parameters
    ----------
    load_image
        Returns a frame, given its index. Lower indices are preferred.
    frame_count
        The number of candidate frames.
    fixed_count
        The number of leading frames that are selected regardless of overlap.
    target_count
        The maximum number of frames to select.

    Returns
    -------
    list of int
        The selected indices, in ascending order.
    """
    graph = _OverlapGraph(load_image, min(frame_count, fixed_count + MAX_CANDIDATE_FRAMES))
    selected = graph.select_greedily(fixed_count, target_count)
    if len(selected) == target_count:
        return selected
    # One central frame can exclude four around it, so search the layout for a larger subset.
    subsets = _propose_subsets(*graph.compute_layout(), fixed_count, target_count)
    for subset in subsets[:_MAX_VERIFIED_SUBSETS]:
        if len(subset) > len(selected):
            selected = max(selected, graph.remove_overlapping(subset, fixed_count), key=len)
    return selected


def _compute_overlap(shifts: FloatArray) -> FloatArray:
    """Return the overlap fraction of two frames at ``shifts``, in units of the frame side."""
    return np.prod(np.maximum(1 - np.abs(shifts), 0), axis=-1)


class _OverlapGraph:
    """Frames as nodes, and the shifts between the pairs registered so far as edges."""

    def __init__(self, load_image: ImageLoader, frame_count: int) -> None:
        self._load_image = lru_cache(4 * DEFAULT_FRAMES_PER_EYE)(
            lambda index: resize_to_native(load_image(index))
        )
        self._frame_count = frame_count
        self._edges: dict[int, list[tuple[int, FloatArray]]] = defaultdict(list)

    def select_greedily(self, fixed_count: int, target_count: int) -> list[int]:
        """Return the fixed frames, and each later frame that overlaps no selected frame."""
        selected: list[int] = []
        bandpass_images: list[FloatArray] = []
        for index in range(self._frame_count):
            if len(selected) >= target_count:
                break
            bandpass = compute_coarse_bandpass(self._load_image(index))
            shifts = estimate_coarse_shifts(bandpass, bandpass_images)
            has_overlap = False
            for other_index, shift in zip(selected, shifts, strict=True):
                if shift is not None:
                    self._add_edge(index, other_index, shift)
                    has_overlap |= bool(_compute_overlap(shift) > MAX_OVERLAP + 0.03)
            if index < fixed_count or not (has_overlap or self._overlaps_any(index, selected)):
                selected.append(index)
                bandpass_images.append(bandpass)
        return selected

    def remove_overlapping(self, subset: Sequence[int], fixed_count: int) -> list[int]:
        """Return ``subset`` without the frames that full registration finds to overlap."""
        selected: list[int] = []
        for index in sorted(subset):
            if index < fixed_count or not self._overlaps_any(index, selected):
                selected.append(index)
        return selected

    def compute_layout(self) -> tuple[FloatArray, IntArray]:
        """Return each frame's position in frame sides, and the id of its connected component."""
        positions = np.zeros((self._frame_count, 2))
        components = np.full(self._frame_count, -1)
        for start in range(self._frame_count):
            if components[start] >= 0:
                continue
            components[start] = start
            queue = [start]
            for index in queue:
                for other_index, shift in self._edges[index]:
                    if components[other_index] < 0:
                        positions[other_index] = positions[index] + shift
                        components[other_index] = start
                        queue.append(other_index)
        return positions, components

    def _overlaps_any(self, index: int, other_indices: Sequence[int]) -> bool:
        """Register a frame with others, up to the first that it overlaps too much."""
        for other_index in other_indices:
            images = self._load_image(index), self._load_image(other_index)
            transform = estimate_transform(*images, _MIN_OVERLAP_MATCH_SCORE)
            if transform is not None:
                shift = np.median(transform.shifts, axis=0) / transform.shape
                self._add_edge(index, other_index, shift)
                if transform.overlap > MAX_OVERLAP:
                    return True
        return False

    def _add_edge(self, index: int, other_index: int, shift: FloatArray) -> None:
        self._edges[index].append((other_index, shift))
        self._edges[other_index].append((index, -shift))


def exceeds_max_overlap(reference_image: GrayImage, moving_image: GrayImage) -> bool:
    """Return whether two frames overlap too much to be selected together."""
    transform = estimate_transform(
        resize_to_native(reference_image), resize_to_native(moving_image), _MIN_OVERLAP_MATCH_SCORE
    )
    return transform is not None and transform.overlap > MAX_OVERLAP


def compute_coarse_bandpass(image: GrayImage) -> FloatArray:
    """Return the downscaled band-pass image that `estimate_coarse_shifts` compares."""
    return compute_bandpass(resize_to_native(image), _COARSE_DOWNSCALE_FACTOR)


def estimate_coarse_shifts(
    reference: FloatArray, bandpass_images: Sequence[FloatArray], max_shift: float = 0.85
) -> Iterator[FloatArray | None]:
    """Yield the shift from ``reference`` to each of ``bandpass_images``, or None without a match.

    Shifts are (row, column), and like ``max_shift`` in units of the frame side.
    """
    if not bandpass_images:
        return
    side = len(reference)
    radius = int(max_shift * side)
    overlap_lengths = side - np.abs(np.arange(-radius, radius + 1, dtype=np.float32))
    for correlation in cross_correlate(reference, np.stack(bandpass_images), (radius, radius)):
        scores = correlation / np.sqrt(np.outer(overlap_lengths, overlap_lengths))
        yield locate_peak(scores) / side if scores.max() > _MIN_COARSE_MATCH_SCORE else None


def _propose_subsets(
    positions: FloatArray, components: IntArray, fixed_count: int, target_count: int
) -> list[tuple[int, ...]]:
    """Return subsets without overlap, largest first, from greedy sweeps in random directions."""
    rng = np.random.default_rng(0)
    subsets = set()
    for _ in range(_SWEEP_COUNT):
        priorities = positions @ rng.normal(size=2)
        priorities += rng.uniform(0, 0.3) * rng.normal(size=len(positions))
        priorities[:fixed_count] = -np.inf
        subset = list[int]()
        while len(subset) < target_count and priorities.min(initial=np.inf) < np.inf:
            index = int(priorities.argmin())
            subset.append(index)
            overlaps = _compute_overlap(positions - positions[index])
            is_excluded = (components == components[index]) & (overlaps > MAX_OVERLAP)
            is_excluded[:fixed_count] = False
            priorities[is_excluded] = priorities[index] = np.inf
        subsets.add(tuple(sorted(subset)))
    return sorted(subsets, key=lambda subset: (-len(subset), sum(subset), subset))
