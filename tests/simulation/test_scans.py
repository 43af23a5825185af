from itertools import islice

import numpy as np
from helpers import CLEAR_NERVES, compute_dice, simulate_plexus_sequence, simulate_unrelated_frames

from subbasal.core.labels import Layer, Structure
from subbasal.simulation import simulate_frame, simulate_repeated_frames, simulate_volume


def test_simulate_frame_is_determined_by_seed():
    assert np.array_equal(simulate_frame(1).image, simulate_frame(1).image)
    assert not np.array_equal(simulate_frame(1).image, simulate_frame(2).image)


def test_simulate_frame_covers_all_classes_and_mixed_frames():
    labels = [frame.labels for frame in simulate_unrelated_frames(60)]
    plexus_fractions = np.array([(frame.layers == Layer.PLEXUS).mean() for frame in labels])
    assert {value for frame in labels for value in np.unique(frame.structures)} == set(Structure)
    assert {value for frame in labels for value in np.unique(frame.layers)} == set(Layer)
    assert ((plexus_fractions > 0.2) & (plexus_fractions < 0.8)).any()
    assert any(not frame.layers.any() for frame in labels)


def test_simulate_repeated_frames_repeats_labels_with_new_speckle():
    seed = next(
        seed
        for seed, frame in enumerate(simulate_unrelated_frames(60))
        if frame.labels.structures.mean() > 0.05
    )
    first, second = islice(simulate_repeated_frames((12345, seed)), 2)
    assert np.array_equal(first.image, simulate_unrelated_frames(60)[seed].image)
    assert compute_dice(first.labels.structures > 0, second.labels.structures > 0) > 0.9
    assert (first.image != second.image).mean() > 0.7


def test_simulate_volume_hides_nerves_under_fold_mask():
    (frame,) = simulate_volume(1, 1, depths_um=(0, 0), nerve_style=CLEAR_NERVES, fold_count=2)
    (unfolded_frame,) = simulate_volume(
        1, 1, depths_um=(0, 0), nerve_style=CLEAR_NERVES, fold_count=0
    )
    nerve_mask = frame.labels.structures == Structure.NERVE
    assert frame.fold_mask.mean() > 0.05
    assert (frame.labels.layers[frame.fold_mask] == Layer.PLEXUS).all()
    assert nerve_mask[frame.fold_mask].mean() < 0.6 * nerve_mask[~frame.fold_mask].mean()
    assert not unfolded_frame.fold_mask.any()


def test_simulate_volume_passes_through_layers_in_order():
    frames = simulate_volume(0, 5, depths_um=(-24, 24), nerve_style=CLEAR_NERVES)
    layers = [np.bincount(frame.labels.layers.ravel()).argmax() for frame in frames]
    assert (layers[0], layers[2], layers[4]) == (Layer.EPITHELIUM, Layer.PLEXUS, Layer.STROMA)


def test_simulate_sequence_shifts_rows_within_frames():
    shifts = simulate_plexus_sequence()[1].origins - simulate_plexus_sequence()[0].origins
    assert 1 < np.ptp(shifts[:, 1]) < 60
