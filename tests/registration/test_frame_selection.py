from itertools import combinations

import numpy as np
from helpers import CLEAR_NERVES, simulate_plexus_sequence
from scipy import ndimage

from subbasal.registration.frame_selection import compute_sharpness, select_frames
from subbasal.simulation.cornea import Cornea
from subbasal.simulation.optics import Optics


def compute_true_overlap(first, second):
    return np.prod(np.maximum(1 - np.abs(np.median(np.subtract(first, second), axis=0)) / 384, 0))


def test_select_frames_limits_overlap():
    frames = simulate_plexus_sequence(60, 5, 450)
    selected = select_frames(lambda index: frames[index].image, len(frames))
    assert len(selected) >= 5
    for first, second in combinations(selected, 2):
        assert compute_true_overlap(frames[first].origins, frames[second].origins) <= 0.25


def test_select_frames_skips_central_frame_that_excludes_neighbours():
    rng = np.random.default_rng(1)
    cornea = Cornea(rng, (760, 1120), nerve_style=CLEAR_NERVES, fold_count=0)
    optics = Optics.from_rng(rng, (384, 384))
    corners = [(180, 180), (180, 540), *((top, left) for top in (0, 360) for left in (0, 360, 720))]
    windows = [
        (top + np.arange(384)[:, None], left + np.arange(384)[None]) for top, left in corners
    ]
    images = [
        optics.acquire_image(rng, cornea.render_section(window, np.zeros((384, 384))).brightness)
        for window in windows
    ]
    assert select_frames(images.__getitem__, len(images)) == [2, 3, 4, 5, 6, 7]
    assert select_frames(images.__getitem__, len(images), fixed_count=1) == [0, 4, 7]


def test_compute_sharpness_decreases_with_motion_blur():
    image = simulate_plexus_sequence()[0].image
    blurred = ndimage.uniform_filter1d(image, 5, axis=1)
    assert compute_sharpness(blurred) < 0.8 * compute_sharpness(image)
