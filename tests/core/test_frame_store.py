import copy

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

from subbasal import InputError
from subbasal.core.frame_store import EditableFrameStore, LazyFrameStore, blank_unreadable_frames

FRAMES = np.arange(1, 61, dtype=np.uint8).reshape(3, 4, 5)
FRAMES.flags.writeable = False
KEYS = st.one_of(
    array_strategies.basic_indices(FRAMES.shape, allow_newaxis=True),
    array_strategies.integer_array_indices(FRAMES.shape),
    array_strategies.arrays(bool, FRAMES.shape),
    st.sampled_from([[2, 0], (1, FRAMES[0] > 7), (slice(None), [0, 3], 1), np.int64(-1)]),
)


@given(KEYS)
def test_getitem_matches_numpy(key):
    actual = LazyFrameStore(FRAMES.__getitem__, FRAMES.shape)[key]
    np.testing.assert_array_equal(actual, FRAMES[key], strict=True)


@given(KEYS)
def test_setitem_matches_numpy(key):
    store, expected = EditableFrameStore(FRAMES.__getitem__, FRAMES.shape), FRAMES.copy()
    store[key] = expected[key] = FRAMES[key] + 100
    assert np.array_equal(store, expected)
    assert store.modified_indices == set(np.nonzero(expected != FRAMES)[0])


def test_getitem_reads_only_selected_frames():
    read_indices = []

    def read_frame(index):
        read_indices.append(index)
        return FRAMES[0]

    store = LazyFrameStore(read_frame, (20_000, 4, 5))
    assert store[12_345, 1:3].shape == (2, 5)
    assert store[[7, 9], [0, 0], [1, 2]].tolist() == [2, 3]
    assert read_indices == [12_345, 7, 9]


def test_setitem_keeps_frame_until_released():
    store = EditableFrameStore(FRAMES.__getitem__, FRAMES.shape)
    store[...] = FRAMES
    assert store.modified_indices == set()
    store.create_view((1, 3, 4, 5))[0, 2, 0, 0] = 0
    assert (store.modified_indices, store[2, 0, 0]) == ({2}, 0)
    store.release_frame(2)
    assert np.array_equal(store, FRAMES)


def test_create_view_drops_frame_axis_of_single_frame():
    store = LazyFrameStore(FRAMES.__getitem__, (1, 4, 5))
    assert np.array_equal(store.create_view((4, 5))[1:, 2], FRAMES[0, 1:, 2])
    with pytest.raises(ValueError, match="same frames"):
        store.create_view((1, 5, 4))


def test_operators_and_reductions_match_numpy():
    store = EditableFrameStore(FRAMES.__getitem__, FRAMES.shape)
    assert np.array_equal(store == 7, FRAMES == 7)
    assert (store.max(), np.sum(store)) == (60, FRAMES.sum())
    with pytest.raises(TypeError):
        store += 1


def test_store_can_be_saved_as_tiff(tmp_path):
    store = LazyFrameStore(FRAMES.__getitem__, FRAMES.shape)
    tifffile.imwrite(tmp_path / "store.tif", store, compression="zlib", photometric="minisblack")
    assert np.array_equal(tifffile.imread(tmp_path / "store.tif"), FRAMES)


def test_deepcopy_ignores_later_changes():
    frames = FRAMES.copy()
    duplicate = copy.deepcopy(LazyFrameStore(frames.__getitem__, frames.shape))
    frames[...] = 0
    assert np.array_equal(duplicate, FRAMES)


def test_blank_unreadable_frames_reports_each_error_once():
    def read_frame(index):
        if index == 1:
            raise InputError("damaged")
        return FRAMES[index]

    messages = []
    store = blank_unreadable_frames(LazyFrameStore(read_frame, FRAMES.shape), messages.append)
    assert store[:, 0, 0].tolist() == [1, 0, 41]
    assert not store[1].any()
    assert messages == ["damaged"]
