import numpy as np
import pytest
import tifffile
from helpers import add_banner, generate_noise, save_frames

from subbasal import InputError
from subbasal.core.progress import ignore_progress
from subbasal.io.scan_preview import ScanPreview, find_stacks_quickly

IMAGES = np.stack([generate_noise(seed) for seed in range(6)])


def create_preview(path):
    (source,) = find_stacks_quickly([path], max_header_count=1).sources
    return ScanPreview.from_source(source)


def test_from_source_reads_directory_in_any_order(tmp_path):
    preview = create_preview(save_frames(tmp_path, list(map(add_banner, IMAGES))))
    assert np.array_equal(preview.images[::-1], IMAGES[::-1])


def test_from_source_reads_pages_in_any_order(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", IMAGES)
    preview = create_preview(tmp_path / "scan.tif")
    for index in (3, 0, 5, 4):
        assert np.array_equal(preview.images[index], IMAGES[index])


def test_find_stacks_quickly_keeps_multipage_files_apart(tmp_path):
    for index in range(3):
        tifffile.imwrite(tmp_path / f"{index}.tif", IMAGES[: index + 2], photometric="minisblack")
    sources = find_stacks_quickly([tmp_path], max_header_count=1).sources
    assert [source.frame_count for source in sources] == [2, 3, 4]


def test_stream_stack_skips_files_that_preview_assumed_valid(tmp_path):
    save_frames(tmp_path, IMAGES, [f"{index}.tif" for index in range(6)])
    (tmp_path / "1.tif").write_text("no image")
    tifffile.imwrite(tmp_path / "2.tif", IMAGES[0, :100])
    tifffile.imwrite(tmp_path / "3.tif", IMAGES)
    preview = create_preview(tmp_path)
    assert len(preview.images) == 6
    for index in (1, 2):
        with pytest.raises(InputError, match=rf"{index}\.tif"):
            preview.images[index]
    stack = preview.stream_stack(ignore_progress)
    names, images = zip(*stack.iter_named_images(), strict=True)
    assert names == ("0", "4", "5")
    assert np.array_equal(images, IMAGES[[0, 4, 5]])
    assert [error.partition(": ")[0][-5:] for error in sorted(stack.errors)] == [
        "1.tif",
        "2.tif",
        "3.tif",
    ]
