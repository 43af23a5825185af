"""Masks are decoded, oriented and cropped as their scans are."""

import numpy as np
import pytest
import tifffile
from helpers import add_banner, compute_dice, draw_band, draw_disc, render_frame
from PIL import Image

from subbasal.core.errors import InputError
from subbasal.core.labels import NATIVE_UM_PER_PX, STRUCTURE_COLOURS
from subbasal.core.results import BatchResult
from subbasal.io.neuronj import format_tracings
from subbasal.workflows.importing.external import plan_masks

CENTRELINE = np.array([(40, 20), (250, 300)])
NERVE_MASK = draw_band(CENTRELINE, 5)
FRAME = render_frame(NERVE_MASK)
WHITE_MASK = NERVE_MASK * np.uint8(255)
CLASS_VALUES = np.select([draw_disc((300, 90), 6), NERVE_MASK], [3, 1]).astype(np.uint8)
PALETTE = np.array(list(STRUCTURE_COLOURS.values()), np.uint16) * 257


@pytest.fixture(autouse=True)
def prepare_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    (tmp_path / "masks").mkdir()
    tifffile.imwrite("images/a.tif", FRAME)


def load_structures(directory):
    batch_result = BatchResult()
    plans = plan_masks(directory / "images", directory / "masks", batch_result)
    masks = [
        load_labels(image, NATIVE_UM_PER_PX).structures
        for plan in plans
        for _, image, load_labels in plan.frames
    ]
    if batch_result.errors:
        raise InputError("\n".join(batch_result.errors))
    return masks


def create_colormap(colours):
    return np.pad(colours, ((0, 256 - len(colours)), (0, 0))).T.astype(np.uint16)


ENCODINGS = {
    "boolean": (NERVE_MASK, {}, NERVE_MASK),
    "bilevel white-is-zero": (~NERVE_MASK, {"photometric": "miniswhite"}, NERVE_MASK),
    "white-is-zero": (~WHITE_MASK, {"photometric": "miniswhite"}, NERVE_MASK),
    "12-bit": (NERVE_MASK * np.uint16(4095), {}, NERVE_MASK),
    "float": (NERVE_MASK.astype(np.float32), {}, NERVE_MASK),
    "JPEG": (WHITE_MASK, {"compression": "jpeg"}, NERVE_MASK),
    "2-bit classes": (CLASS_VALUES, {"bitspersample": 2}, CLASS_VALUES),
    "16-bit colours": (PALETTE[CLASS_VALUES], {}, CLASS_VALUES),
    "class colours in a palette": (
        3 - CLASS_VALUES,
        {"colormap": create_colormap(PALETTE[::-1])},
        CLASS_VALUES,
    ),
    "other colours in a palette": (
        CLASS_VALUES,
        {"colormap": create_colormap(PALETTE // 2)},
        CLASS_VALUES,
    ),
    "rotated": (np.rot90(WHITE_MASK), {"extratags": [(274, "H", 1, 6, True)]}, NERVE_MASK),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_plan_masks_decodes_tiff_masks(tmp_path, name):
    array, options, expected = ENCODINGS[name]
    tifffile.imwrite("masks/a.tif", array, **options)
    assert np.array_equal(load_structures(tmp_path), [expected])


@pytest.mark.parametrize("rotation_count", range(4))
@pytest.mark.parametrize(
    "mask", [WHITE_MASK, np.vstack([WHITE_MASK, FRAME[:100]])], ids=["frame", "banner"]
)
def test_plan_masks_crops_banner_from_mask(tmp_path, mask, rotation_count):
    tifffile.imwrite("images/a.tif", np.rot90(add_banner(FRAME), rotation_count))
    Image.fromarray(np.rot90(mask, rotation_count)).save("masks/a.png")
    assert np.array_equal(load_structures(tmp_path), [np.rot90(NERVE_MASK, rotation_count)])


def test_plan_masks_offsets_tracings_by_top_banner(tmp_path):
    tifffile.imwrite("images/a.tif", add_banner(FRAME[::-1])[::-1])
    (tmp_path / "masks/a.ndf").write_text(
        format_tracings([np.add(CENTRELINE, (100, 0))], (484, 384))
    )
    assert compute_dice(load_structures(tmp_path)[0] == 1, NERVE_MASK) > 0.85


def test_plan_masks_pairs_pages_with_frames(tmp_path):
    tifffile.imwrite("images/a.tif", np.stack([FRAME, FRAME.T]))
    tifffile.imwrite("masks/a.tif", np.stack([CLASS_VALUES, NERVE_MASK.T]))
    assert np.array_equal(load_structures(tmp_path), [CLASS_VALUES, NERVE_MASK.T])


@pytest.mark.parametrize(
    ("mask", "expected_message"),
    [
        (np.stack([WHITE_MASK] * 2), "page count is 2"),
        (NERVE_MASK + np.uint8(1), "background must be 0"),
    ],
)
def test_plan_masks_rejects_unusable_masks(tmp_path, mask, expected_message):
    tifffile.imwrite("masks/a.tif", mask)
    with pytest.raises(InputError, match=f"a.tif: .*{expected_message}"):
        load_structures(tmp_path)
