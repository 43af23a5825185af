import json
import shutil

import numpy as np
import pytest
from helpers import (
    NATIVE_UM_PER_PX,
    add_banner,
    compute_dice,
    simulate_plexus_sequence,
    simulate_unrelated_frames,
)
from PIL import Image

import subbasal
from subbasal.core.errors import ModelError
from subbasal.metrics.agreement import CentrelineMatch, match_centrelines
from subbasal.models.registry import find_model
from subbasal.simulation import simulate_frame


def measure_cnfl(labels, um_per_px=NATIVE_UM_PER_PX):
    return subbasal.measure(labels.structures, labels.layers, um_per_px=um_per_px).cnfl_mm_per_mm2


def test_segment_finds_nerves_and_layers_in_unseen_frames():
    frames = simulate_unrelated_frames(60)
    predicted = subbasal.segment([frame.image for frame in frames])
    structures, layers = (
        np.stack([getattr(frame.labels, name) for frame in frames])
        for name in ("structures", "layers")
    )
    assert compute_dice(predicted.structures == 1, structures == 1) > 0.75
    assert (predicted.layers == layers).mean() > 0.95
    assert not predicted.structures[predicted.layers != subbasal.Layer.PLEXUS].any()


def test_segment_is_invariant_to_input_format():
    images = np.stack([frame.image for frame in simulate_plexus_sequence()[:2]])
    stack_labels = subbasal.segment(images)
    assert (stack_labels.structures.dtype, stack_labels.layers.shape) == (np.uint8, images.shape)
    for variant in (images[1], np.dstack([images[1]] * 3), images[1] / 255, add_banner(images[1])):
        assert np.array_equal(subbasal.segment(variant).structures, stack_labels.structures[1])


@pytest.mark.parametrize("value", [0, 255])
def test_segment_labels_blank_frame_as_other(value):
    image = np.full((384, 384), value, np.uint8)
    assert (subbasal.segment(image).layers == subbasal.Layer.OTHER).all()


def test_segment_runs_single_stage():
    image = simulate_plexus_sequence()[0].image
    assert not subbasal.segment(image, stages=["layers"]).all_structures.any()
    labels = subbasal.segment(255 - image, stages=["structures"])
    assert (labels.layers == subbasal.Layer.PLEXUS).all()


@pytest.mark.parametrize("side", [768, 1000])
def test_segment_upscaled_frame_requires_pixel_size_and_preserves_length(side):
    image = simulate_plexus_sequence()[0].image
    upscaled = np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))
    with pytest.raises(subbasal.InputError, match=f"{400 / side:.4f}"):
        subbasal.segment(upscaled)
    predicted = subbasal.segment(upscaled, um_per_px=400 / side)
    assert predicted.structures.shape == (side, side)
    assert measure_cnfl(predicted, 400 / side) == pytest.approx(
        measure_cnfl(subbasal.segment(image)), rel=0.05
    )


def test_segment_is_accurate_on_tiled_mosaic():
    mosaics = (simulate_frame((8, index), shape=(700, 900)) for index in range(20))
    mosaic = next(mosaic for mosaic in mosaics if (mosaic.labels.structures == 1).mean() > 0.03)
    predicted = subbasal.segment(mosaic.image, um_per_px=NATIVE_UM_PER_PX)
    assert compute_dice(predicted.structures == 1, mosaic.labels.structures == 1) > 0.7


@pytest.mark.parametrize(
    ("file_name", "corrupt_content", "message"),
    [
        ("structures-0.safetensors", lambda content: content[:1000], "damaged"),
        ("structures-0.safetensors", lambda content: b"\x80\x04pickle", "damaged"),
        ("card.json", lambda content: b"[1]", "not a subbasal model"),
        (
            "card.json",
            lambda content: json.dumps(json.loads(content) | {"format": 99}).encode(),
            "newer",
        ),
        (
            "card.json",
            lambda content: content.replace(b'"layers": {', b'"../../x": {'),
            "not a subbasal model",
        ),
    ],
)
def test_segment_rejects_damaged_or_incompatible_model(
    tmp_path, file_name, corrupt_content, message
):
    directory = shutil.copytree(find_model("default"), tmp_path / "model")
    (directory / file_name).write_bytes(corrupt_content((directory / file_name).read_bytes()))
    with pytest.raises(ModelError, match=message):
        subbasal.segment(simulate_plexus_sequence()[0].image, model=directory)


def test_segment_with_tracer_finds_only_nerves():
    frames = simulate_plexus_sequence()[:3]
    predicted = subbasal.segment([frame.image for frame in frames], model="tracer").structures
    match = CentrelineMatch.from_matches(
        [
            match_centrelines(structures == 1, frame.labels.structures > 0, NATIVE_UM_PER_PX)
            for structures, frame in zip(predicted, frames, strict=True)
        ]
    )
    assert set(np.unique(predicted)) == {0, 1}
    assert match.sensitivity > 0.7
    assert match.false_discovery_rate < 0.1
