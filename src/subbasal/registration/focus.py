"""Selection of the best focused frame among frames of one position.

Speckle is equally sharp at every depth, so focus is measured by the contrast of the nerves. Frames
are compared on their common area only, so a position with more nerves is never preferred.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy import ndimage

from subbasal.core.labels import FRAME_PX, FloatArray, GrayImage, LabelImage, Structure
from subbasal.imaging.resampling import resize_labels, resize_to_native
from subbasal.imaging.ridges import compute_log_brightness
from subbasal.registration.frame_selection import (
    MAX_CANDIDATE_FRAMES,
    ImageLoader,
    compute_coarse_bandpass,
    estimate_coarse_shifts,
    exceeds_max_overlap,
)

MAX_POSITION_SHIFT = 0.15
"""Frames show the same position if they are shifted by at most this fraction of their side."""
_BACKGROUND_SIZE_PX = 21


def compute_nerve_contrast(image: GrayImage, structures: LabelImage) -> FloatArray:
    """Return the log contrast of each nerve pixel, and 0 elsewhere, with shape (384, 384)."""
    brightness = compute_log_brightness(resize_to_native(image))
    contrast = brightness - ndimage.uniform_filter(brightness, _BACKGROUND_SIZE_PX)
    return contrast * (resize_labels(structures, (FRAME_PX, FRAME_PX)) == Structure.NERVE.value)


def refine_focus(
    load_image: ImageLoader,
    load_structures: Callable[[int], LabelImage],
    frame_count: int,
    selected: Sequence[int],
    *,
    fixed_count: int = 0,
) -> list[int]:
    """Replace each selected frame by the best focused frame of the same position.

    Parameters
    ----------
    load_image, load_structures
        Return a frame's grey values and its structure labels, given its index.
    frame_count
        The number of candidate frames, in the order that `select_frames` was given.
    selected
        The indices of the selected frames. No replacement overlaps another by more than 20%.
    fixed_count
        The number of leading entries of ``selected`` that stay as they are.

    Returns
    -------
    list of int
        One index for each entry of ``selected``.
    """
    refined = list(selected)
    if len(refined) <= fixed_count:
        return refined
    candidates = range(fixed_count, min(frame_count, fixed_count + MAX_CANDIDATE_FRAMES))
    bandpass_images = [compute_coarse_bandpass(load_image(index)) for index in candidates]

    @cache
    def load_contrast(index: int) -> FloatArray:
        return compute_nerve_contrast(load_image(index), load_structures(index))

    for slot, reference in enumerate(selected[fixed_count:], start=fixed_count):
        reference_bandpass = bandpass_images[candidates.index(reference)]
        shifts = estimate_coarse_shifts(reference_bandpass, bandpass_images, MAX_POSITION_SHIFT)
        gains = {
            index: _compute_contrast_gain(load_contrast(reference), load_contrast(index), shift)
            for index, shift in zip(candidates, shifts, strict=True)
            if shift is not None and index not in refined
        }
        other_images = [load_image(index) for index in refined if index != reference]
        for index in sorted(gains, key=gains.__getitem__, reverse=True):
            if gains[index] <= 0:
                break
            if not any(
                exceeds_max_overlap(load_image(index), other_image) for other_image in other_images
            ):
                refined[slot] = index
                break
    return refined


def _compute_contrast_gain(reference: FloatArray, moving: FloatArray, shift: FloatArray) -> float:
    """Return the relative gain in summed contrast, from -1 to 1. ``shift`` is in frame sides."""
    offsets = np.rint(shift * FRAME_PX).astype(int)
    reference_sum, moving_sum = (
        max(
            contrast[
                tuple(slice(max(start, 0), FRAME_PX + min(start, 0)) for start in starts)
            ].sum(),
            0,
        )
        for contrast, starts in ((reference, -offsets), (moving, offsets))
    )
    return float((moving_sum - reference_sum) / (moving_sum + reference_sum + 1))
