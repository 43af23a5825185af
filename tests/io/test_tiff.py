"""Series, axes and pages of multi-frame files, read through `read_stack`."""

import numpy as np
import pytest
import tifffile
from helpers import draw_band, generate_noise, render_frame
from PIL import Image

from subbasal import InputError, read_stack

FRAME = render_frame(draw_band([(20, 30), (300, 350)]))
FRAMES = np.stack([generate_noise(seed, (48, 64)) for seed in range(6)])


def create_tiff_writer(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def save_with_thumbnail(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(FRAMES[0, :8, :8], subfiletype=1, metadata=None)
        writer.write(FRAMES, metadata=None)


def save_mixed_compression(path):
    with tifffile.TiffWriter(path) as writer:
        for index, frame in enumerate(FRAMES):
            writer.write(frame, compression=(None, "zlib")[index % 2], metadata=None)


def save_appended_pages(path):
    for frame in FRAMES:
        tifffile.imwrite(path, frame, append=True)


def save_animated_png(path):
    first_image, *remaining_images = map(Image.fromarray, FRAMES)
    first_image.save(path, format="PNG", save_all=True, append_images=remaining_images)


LAYOUT_WRITERS = {
    "imagej": create_tiff_writer(FRAMES, imagej=True),
    "imagej with one page": create_tiff_writer(FRAMES, imagej=True, truncate=True),
    "imagej RGB": create_tiff_writer(np.stack([FRAMES] * 3, -1), imagej=True),
    "imagej equal channels": create_tiff_writer(np.stack([FRAMES] * 2, 1), imagej=True),
    "ome": create_tiff_writer(FRAMES, ome=True),
    "ome equal channels": create_tiff_writer(
        np.stack([FRAMES] * 2), ome=True, metadata={"axes": "CTYX"}
    ),
    "time and depth": create_tiff_writer(FRAMES.reshape(3, 2, 48, 64), metadata={"axes": "TZYX"}),
    "frame axis last": create_tiff_writer(np.moveaxis(FRAMES, 0, -1), metadata={"axes": "YXT"}),
    "volumetric": create_tiff_writer(FRAMES, volumetric=True, tile=(2, 16, 16)),
    "thumbnail": save_with_thumbnail,
    "mixed compression": save_mixed_compression,
    "appended": save_appended_pages,
    "animated PNG": save_animated_png,
}


@pytest.mark.parametrize("layout", LAYOUT_WRITERS)
def test_read_stack_returns_frames_of_each_layout(tmp_path, layout):
    LAYOUT_WRITERS[layout](tmp_path / "a.tif")
    assert np.array_equal(read_stack(tmp_path).images, FRAMES)


@pytest.mark.parametrize("page_count", [2, 3, 4])
@pytest.mark.parametrize("options", [{"photometric": "minisblack"}, {"imagej": True}])
def test_read_stack_reads_pages_as_frames_not_colour(tmp_path, page_count, options):
    images = np.stack([generate_noise(seed) for seed in range(page_count)])
    tifffile.imwrite(tmp_path / "scan.tif", images, **options)
    stack = read_stack(tmp_path / "scan.tif")
    assert np.array_equal(stack.images, images)
    assert stack.names == [str(page + 1) for page in range(page_count)]


def test_read_stack_reads_uncorrelated_colour_planes_as_frames(tmp_path):
    images = np.stack([generate_noise(seed) for seed in range(3)])
    tifffile.imwrite(tmp_path / "scan.tif", images, photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_stack(tmp_path / "scan.tif").images, images)


def save_truncated_imagej(path):
    LAYOUT_WRITERS["imagej with one page"](path)
    path.write_bytes(path.read_bytes()[:-5000])


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (create_tiff_writer(FRAMES.reshape(3, 2, 48, 64), imagej=True), "2 channels"),
        (create_tiff_writer(FRAMES[:2], imagej=True, metadata={"mode": "composite"}), "2 channels"),
        (
            create_tiff_writer(FRAMES[:2], ome=True, metadata={"Channel": {"Name": ["a", "b"]}}),
            "2 channels",
        ),
        (create_tiff_writer(FRAMES[:2], metadata={"axes": "CYX"}), "2 channels"),
        (
            create_tiff_writer(np.dstack(FRAMES), photometric="minisblack", planarconfig=1),
            "6 channels",
        ),
        (create_tiff_writer((FRAME - FRAME.mean()) / FRAME.std()), "negative"),
        (save_truncated_imagej, "truncated"),
    ],
)
def test_read_stack_rejects_ambiguous_pixels(tmp_path, write_file, expected_message):
    write_file(tmp_path / "a.tif")
    with pytest.raises(InputError, match=f"a.tif: .*{expected_message}"):
        read_stack(tmp_path)
