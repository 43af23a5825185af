"""Time segmentation on a GPU, and compare its labels with those of a CPU in float32.

python benchmarks/gpu.py [MODEL]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import typer
from PIL import Image

import subbasal
from subbasal.models.model import Model
from subbasal.models.model_card import STAGES
from subbasal.models.registry import find_model
from subbasal.segmentation import inference
from subbasal.segmentation.api import load_segmenter
from subbasal.simulation import simulate_frame

DISTINCT_FRAME_COUNT = 32
FRAME_COUNT = 2048
BATCH_SIZE = 32


@contextmanager
def print_throughput(name):
    start_time = time.perf_counter()
    yield
    seconds = time.perf_counter() - start_time
    print(f"{name}: {FRAME_COUNT / seconds:.0f} frames a second, {seconds:.1f} s", flush=True)


def compute_mismatch_fraction(images, model):
    """Return the fraction of pixels whose labels differ from those of a CPU in float32."""
    with mock.patch.object(inference, "get_inference_dtype", return_value=torch.float32):
        segmenter = inference.Segmenter(Model.load(find_model(model)), "cpu")
    predictions = segmenter.predict(images, images[0].shape, segmenter.card.um_per_px)
    expected = [prediction.labels for prediction in predictions]
    actual = subbasal.segment(images, model=model)
    structures_differ = actual.structures != [labels.structures for labels in expected]
    layers_differ = actual.layers != [labels.layers for labels in expected]
    return np.mean(structures_differ | layers_differ)


def time_studies(stack, model, directory):
    scan = directory / "scan"
    scan.mkdir()
    for index, image in enumerate(stack):
        Image.fromarray(image).save(scan / f"{index}.tif", compression="packbits")
    with print_throughput("files to study"):
        subbasal.Study(directory / "python-study").segment_scans(scan, model=model)
    arguments = ["segment", scan, "--out", directory / "command-study", "--model", model]
    with print_throughput("the command, with start-up"):
        subprocess.run(
            [sys.executable, "-m", "subbasal", *arguments], check=True, capture_output=True
        )


def main(model: str = typer.Argument("default")):
    images = np.stack([simulate_frame((99, index)).image for index in range(DISTINCT_FRAME_COUNT)])
    shifts = range(FRAME_COUNT // DISTINCT_FRAME_COUNT)
    stack = np.concatenate([np.roll(images, shift, axis=2) for shift in shifts])
    segmenter = load_segmenter(find_model(model))
    print(segmenter.device_name, "torch", torch.__version__)
    print(f"pixels that differ from the CPU's: {compute_mismatch_fraction(images, model):.4%}")
    with print_throughput("both networks"):
        for batch in np.split(stack, FRAME_COUNT // BATCH_SIZE):
            segmenter._decode_batch([(image, None) for image in batch], STAGES)
    with print_throughput("subbasal.segment"):
        subbasal.segment(stack, model=model)
    with tempfile.TemporaryDirectory() as directory:
        time_studies(stack, model, Path(directory))


if __name__ == "__main__":
    typer.run(main)
