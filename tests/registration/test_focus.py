import numpy as np
import pytest
from helpers import CLEAR_NERVES

from subbasal.registration.focus import refine_focus
from subbasal.simulation import simulate_sequence, simulate_volume

DEPTHS_UM = np.arange(-4, 9, 2)


def simulate_depth_series(seed):
    depth_range = (DEPTHS_UM[0], DEPTHS_UM[-1])
    return list(
        simulate_volume(
            seed, len(DEPTHS_UM), depths_um=depth_range, nerve_style=CLEAR_NERVES, fold_count=0
        )
    )


def refine_frames(frames, selected, **options):
    return refine_focus(
        lambda index: frames[index].image,
        lambda index: frames[index].labels.structures,
        len(frames),
        selected,
        **options,
    )


@pytest.mark.parametrize("initial_index", [0, 2, 6])
def test_refine_focus_finds_plexus_in_each_depth_series(initial_index):
    frames = simulate_depth_series(0) + simulate_depth_series(1)
    first, second = refine_frames(frames, [initial_index, len(DEPTHS_UM) + initial_index])
    assert abs(DEPTHS_UM[first]) <= 2
    assert second >= len(DEPTHS_UM)
    assert abs(DEPTHS_UM[second - len(DEPTHS_UM)]) <= 2


def test_refine_focus_keeps_fixed_frames():
    assert refine_frames(simulate_depth_series(0), [6], fixed_count=1) == [6]


def test_refine_focus_stays_at_selected_position():
    frames = list(
        simulate_sequence(2, 20, max_offset_px=200, nerve_style=CLEAR_NERVES, fold_count=0)
    )
    for index in range(0, len(frames), 4):
        (refined,) = refine_frames(frames, [index])
        assert np.abs(np.median(frames[refined].origins - frames[index].origins, axis=0)).max() < 70
