"""Banner detection, through `read_stack`."""

import numpy as np
import pytest
from helpers import add_banner, draw_band, generate_noise, render_frame, save_frames
from PIL import Image

from subbasal import read_stack
from subbasal.core.labels import NATIVE_UM_PER_PX

FRAME = render_frame(draw_band([(20, 30), (300, 350)]))


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize("rotation_count", range(4))
def test_read_stack_crops_banner_on_any_side(tmp_path, rotation_count, background):
    image = add_banner(FRAME)
    image[384:] ^= background
    Image.fromarray(np.rot90(image, rotation_count)).save(tmp_path / "a.png")
    stack = read_stack(tmp_path)
    assert np.array_equal(stack.images, [np.rot90(FRAME, rotation_count)])
    assert stack.um_per_px == NATIVE_UM_PER_PX


@pytest.mark.parametrize("side_px", [384, 768, 1000])
def test_read_stack_crops_banner_of_upscaled_jpeg(tmp_path, side_px):
    image = Image.fromarray(add_banner(FRAME)).resize((side_px, round(side_px * 484 / 384)))
    image.convert("RGB").save(tmp_path / "a.JPG")
    assert read_stack(tmp_path).images.shape == (1, side_px, side_px)


def test_read_stack_does_not_crop_portrait_mosaic(tmp_path):
    mosaic = generate_noise(shape=(484, 384))
    mosaic[300:, 100:] = 0
    assert read_stack(save_frames(tmp_path, [mosaic])).images.shape == (1, 484, 384)


@pytest.mark.parametrize("rotation_count", range(4))
@pytest.mark.parametrize(
    "tissue_region", [np.s_[1152:1352, :100], np.s_[1250:1330, 500:580]], ids=str
)
def test_read_stack_keeps_tissue_beside_square(tmp_path, tissue_region, rotation_count):
    mosaic = np.pad(np.tile(FRAME, (3, 3)), ((0, 200), (0, 0)))
    height, width = mosaic[tissue_region].shape
    mosaic[tissue_region] = FRAME[:height, :width]
    Image.fromarray(np.rot90(mosaic, rotation_count)).save(tmp_path / "a.bmp")
    assert np.array_equal(read_stack(tmp_path).images, [np.rot90(mosaic, rotation_count)])
