"""Bit depth conversion, read through `read_stack`."""

import numpy as np
import pytest
import tifffile
from helpers import generate_noise

from subbasal import read_stack

FRAME = generate_noise()


@pytest.mark.parametrize("scale", [np.uint16(16), np.uint16(256), np.float32(1)])
@pytest.mark.parametrize("is_one_file_per_frame", [False, True])
def test_read_stack_scales_dark_frame_by_stack_bit_depth(tmp_path, scale, is_one_file_per_frame):
    frames = np.stack([FRAME // 5, FRAME, FRAME // 200, FRAME[::-1], FRAME.T])
    for index, pages in enumerate(frames * scale if is_one_file_per_frame else [frames * scale]):
        tifffile.imwrite(tmp_path / f"{index}.tif", pages)
    assert np.array_equal(read_stack(tmp_path).images, frames)


def test_read_stack_clips_floats_above_one(tmp_path):
    image = FRAME / np.float32(255)
    image[0, 0] = 1.3
    tifffile.imwrite(tmp_path / "frame.tif", image)
    assert np.array_equal(read_stack(tmp_path).images[0, 1:], FRAME[1:])
