import numpy as np
import pytest
from helpers import add_banner, generate_noise

from subbasal import InputError, measure, read_stack, register, segment
from subbasal.core.labels import NATIVE_UM_PER_PX

FRAME = generate_noise()
EMPTY_LABELS = np.zeros((384, 384), np.uint8)
RAGGED_LIST = [FRAME, FRAME[:100]]
VALID_ARGUMENTS = {
    read_stack: {"path": "scan"},
    segment: {"images": FRAME},
    measure: {"structures": EMPTY_LABELS},
    register: {"first": FRAME, "second": FRAME},
}
INVALID_VALUES = {
    (read_stack, "path"): [None, 3, "", b"scan", ["scan", None], FRAME],
    (read_stack, "um_per_px"): ["1", True],
    (segment, "images"): [None, "scan.tif", RAGGED_LIST, FRAME[0], FRAME * 1j],
    (segment, "um_per_px"): ["1", True, (1, 1)],
    (segment, "model"): [None, 3],
    (segment, "device"): [0],
    (segment, "stages"): [None, [], "layers", ["nerves"], [["layers"]]],
    (segment, "progress"): [True],
    (measure, "structures"): [
        None,
        RAGGED_LIST,
        EMPTY_LABELS[None],
        EMPTY_LABELS + 4,
        EMPTY_LABELS + np.nan,
    ],
    (measure, "layers"): [EMPTY_LABELS[:100], EMPTY_LABELS == 0, "plexus"],
    (measure, "um_per_px"): ["1"],
    (measure, "whorl"): ["no", None, EMPTY_LABELS],
    (measure, "classes"): [None, "nerve", ["nerves"], [1]],
    (register, "first"): [None, RAGGED_LIST, FRAME[0], np.stack([FRAME] * 2)],
    (register, "second"): ["b.tif", FRAME[0], FRAME[:100]],
}


@pytest.mark.parametrize(
    ("function", "parameter", "value"),
    [(*key, value) for key, values in INVALID_VALUES.items() for value in values],
)
def test_public_function_names_an_invalid_argument(function, parameter, value):
    with pytest.raises(InputError, match=parameter):
        function(**VALID_ARGUMENTS[function] | {parameter: value})


@pytest.mark.parametrize("function", [read_stack, segment, measure])
@pytest.mark.parametrize("um_per_px", [0, -1, np.nan, np.inf, 400])
def test_public_function_rejects_a_pixel_size_out_of_range(function, um_per_px):
    with pytest.raises(InputError, match="outside the range"):
        function(**VALID_ARGUMENTS[function], um_per_px=um_per_px)


def test_register_rejects_an_empty_frame():
    with pytest.raises(InputError, match="too small"):
        register(FRAME[:0], FRAME[:0])


def test_segment_crops_only_a_banner_that_all_frames_have():
    with_text, tall = add_banner(FRAME)[::-1], generate_noise(shape=(484, 384))
    assert segment([with_text] * 2, model="tracer").layers.shape == (2, 384, 384)
    assert segment([with_text, tall], model="tracer", um_per_px=NATIVE_UM_PER_PX).layers.shape == (
        2,
        484,
        384,
    )
