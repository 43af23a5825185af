from itertools import combinations

import numpy as np
import pytest
from helpers import simulate_plexus_sequence, simulate_unrelated_frames

from subbasal import InputError, register


@pytest.mark.parametrize("pair", [(0, 1), (2, 5)])
def test_register_locates_pixels_in_overlapping_frame(pair):
    first, second = (simulate_plexus_sequence()[index] for index in pair)
    rows, columns = register(first.image, second.image)[:, :, 192]
    is_inside = (rows >= 0) & (rows <= 383)
    cornea_coordinates = second.origins[np.rint(rows[is_inside]).astype(int)]
    cornea_coordinates += np.outer(columns[is_inside], (0, 1))
    assert np.median(np.hypot(*(cornea_coordinates - first.origins[is_inside] - (0, 192)).T)) < 1.5


def test_register_returns_none_for_unrelated_or_blank_frames():
    images = [frame.image for frame in simulate_unrelated_frames(60)[:8]]
    images += [np.zeros((384, 384), np.uint8)] * 2
    assert all(register(first, second) is None for first, second in combinations(images, 2))


def test_register_returns_coordinates_in_input_pixels():
    first, second = (frame.image for frame in simulate_plexus_sequence()[:2])
    upscaled_coordinates = register(*(image.repeat(2, 0).repeat(2, 1) for image in (first, second)))
    assert np.median(np.abs(upscaled_coordinates[:, ::2, ::2] / 2 - register(first, second))) < 0.5
    with pytest.raises(InputError, match="one size"):
        register(first, second[:100])
