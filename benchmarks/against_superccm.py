"""Time subbasal and SuperCCM on the same frames, in alternating rounds.

    python benchmarks/against_superccm.py SCAN SUPERCCM_PYTHON

SuperCCM is licensed under the GPL, so it runs in a separate environment.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import subbasal

ROUND_COUNT = 3
FRAMES_PER_ROUND = 8
COMMAND_FRAME_COUNT = 100
SUPERCCM_SCRIPT = """
import json, sys, time
start_time = time.perf_counter()
from superccm import api
durations = {"import": time.perf_counter() - start_time, "segment": 0, "analyse": 0}
paths = sys.argv[1:]
api.seg(api.read(paths[0])[0])
for path in paths:
    image = api.read(path)[0]
    for name, function, argument in (("segment", api.seg, image), ("analyse", api.analysis, path)):
        start_time = time.perf_counter()
        function(argument)
        durations[name] += (time.perf_counter() - start_time) / len(paths)
print(json.dumps(durations))
"""


def measure_seconds(function, *args, **kwargs):
    start_time = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start_time


def analyse_frames(images):
    labels = subbasal.segment(images)
    return list(map(subbasal.measure, labels.structures, labels.layers))


def run_commands(directory):
    for arguments in ("segment frames --out study", "measure study --out tables"):
        command = [sys.executable, "-m", "subbasal", *arguments.split()]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)


def write_frames(directory, images):
    """Write `COMMAND_FRAME_COUNT` frames, rotating repeated images, and return their paths."""
    directory.mkdir()
    paths = [directory / f"{index}.tif" for index in range(COMMAND_FRAME_COUNT)]
    for index, path in enumerate(paths):
        repetition, image_index = divmod(index, len(images))
        Image.fromarray(images[image_index]).rotate(90 * repetition).save(path)
    return paths


def time_superccm(python_path, paths):
    """Return SuperCCM's import time, and its mean times per frame, in seconds."""
    command = [python_path, "-c", SUPERCCM_SCRIPT, *paths]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def time_round(paths, superccm_seconds):
    """Return the seconds per frame of subbasal and of SuperCCM, for each task."""
    images = subbasal.read_stack(paths).images
    segment_seconds = measure_seconds(subbasal.segment, images) / len(images)
    analyse_seconds = measure_seconds(analyse_frames, images) / len(images)
    tracer_seconds = measure_seconds(subbasal.segment, images, model="tracer") / len(images)
    return {
        "segment": (segment_seconds, superccm_seconds["segment"]),
        "segment and measure": (analyse_seconds, superccm_seconds["analyse"]),
        "tracer": (tracer_seconds, superccm_seconds["segment"]),
    }


def main(scan: Path, superccm_python: Path):
    images = subbasal.read_stack(scan).images
    # Load both models before timing.
    analyse_frames(images[:1])
    subbasal.segment(images[0], model="tracer")
    rounds = []
    with tempfile.TemporaryDirectory() as directory:
        paths = write_frames(Path(directory, "frames"), images)
        for start in range(0, ROUND_COUNT * FRAMES_PER_ROUND, FRAMES_PER_ROUND):
            round_paths = paths[start : start + FRAMES_PER_ROUND]
            superccm_seconds = time_superccm(superccm_python, round_paths)
            rounds.append(time_round(round_paths, superccm_seconds))
        command_seconds = measure_seconds(run_commands, directory)
    medians = {task: np.median([times[task] for times in rounds], axis=0) for task in rounds[0]}
    medians[f"{COMMAND_FRAME_COUNT} frames, files to tables"] = (
        command_seconds,
        superccm_seconds["import"] + COMMAND_FRAME_COUNT * medians["segment and measure"][1],
    )
    for task, (seconds, reference_seconds) in medians.items():
        print(
            f"{task}: {1000 * seconds:.0f} ms against {1000 * reference_seconds:.0f} ms, "
            f"{reference_seconds / seconds:.1f} times as fast"
        )


if __name__ == "__main__":
    typer.run(main)
