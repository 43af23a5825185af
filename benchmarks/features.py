"""Time each feature through Python, the command line and napari, on Linux.

    python benchmarks/features.py SCAN [--frames 10 --frames 5000] [--only napari]

Stacks of any length are built from the scan's frames, with a different shift for each repetition.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import subbasal
from subbasal.core.labels import FRAME_PX, NATIVE_UM_PER_PX
from subbasal.grading import Grader, GradingSession
from subbasal.grading.loading import resolve_stack
from subbasal.study.record_files import copy_validated, write_record
from subbasal.study.records import StackList, Status
from subbasal.study.store import StudyStore
from subbasal.workflows.selection import EyeSelection

MOSAIC_SIZE_PX = 4000
COHORT_STACK_COUNT = 2000
REPETITION_COUNT = 7
MAX_TRAINING_FRAMES = 20
# A child's peak memory starts at its parent's, so a small intermediate process starts the command.
GRADER = Grader("benchmark")
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@contextmanager
def print_duration(name):
    start_time = time.perf_counter()
    yield
    print(f"  {name}: {time.perf_counter() - start_time:.2f} s", flush=True)


def time_command(*arguments):
    """Print the duration and the peak memory of ``subbasal`` with ``arguments``."""
    command = [sys.executable, "-m", "subbasal", *map(str, arguments)]
    start_time = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command])
    seconds = time.perf_counter() - start_time
    print(f"  subbasal {arguments[0]}: {seconds:.2f} s, {int(output) / 2**10:.0f} MB", flush=True)


def benchmark_command_line(directory):
    study = directory / "study"
    time_command("--help")
    time_command("segment", directory / "scan", "--out", study)
    time_command("measure", study, "--out", directory / "tables")
    time_command("screen", study, "--out", directory / "screening")
    time_command("export", study, "--all", "--out", directory / "export")


def benchmark_python(directory):
    with print_duration("read_stack"):
        images = subbasal.read_stack(directory / "scan").images
    subbasal.segment(images[0])
    with print_duration("segment"):
        labels = subbasal.segment(images)
    with print_duration("measure"):
        list(map(subbasal.measure, labels.structures, labels.layers))
    with print_duration("register each frame with the next"):
        for first, second in pairwise(images):
            subbasal.register(first, second)


def benchmark_selection(directory):
    store = StudyStore(directory / "study")
    with print_duration("selecting the eye's frames"):
        EyeSelection(store, store.list_stacks()).select_frames()


def process_events_while(condition):
    from qtpy.QtTest import QTest

    while condition():
        QTest.qWait(2)


def benchmark_napari(directory):
    from qtpy.QtTest import QTest

    from subbasal.napari.controllers.review import CARRYING_JOB
    from subbasal.napari.controllers.tools import IMMUNE_CELL, Tool
    from subbasal.napari.launch import open_viewer

    def wait_for_jobs():
        QTest.qWait(50)
        process_events_while(lambda: controller.jobs.running_jobs)

    def time_action(name, action, prepare=lambda: None):
        """Print the latency of ``action``, up to the end of the repaint that it causes."""
        durations_ms = []
        for _ in range(REPETITION_COUNT):
            prepare()
            QTest.qWait(30)
            start_time = time.perf_counter()
            action()
            viewer.window._qt_viewer.canvas.native.repaint()
            durations_ms.append(1000 * (time.perf_counter() - start_time))
        median_ms = statistics.median(durations_ms)
        print(f"  {name}: {median_ms:.0f} ms (longest {max(durations_ms):.0f})", flush=True)

    def click_nerve():
        structures = controller.session.structures[controller.frame_index]
        points = np.argwhere(structures == subbasal.Structure.NERVE)
        tools.apply_tool(tuple(points[len(points) // 2]))

    def start_trace():
        tools.select_tool(Tool.TRACE)
        tools.apply_tool((150, 120))

    def carry_corrections():
        panel.review_tab.carry_button.click()
        process_events_while(partial(controller.jobs.is_running, CARRYING_JOB))

    with print_duration("opening the window, the scan and its study"):
        viewer = open_viewer([directory / "scan"])
        panel = viewer.window.add_plugin_dock_widget("subbasal")[1]
        controller, tools = panel.controller, panel.tool_controller
        wait_for_jobs()
    panel.segment_tab.segment_button.click()
    for _ in range(2):
        QTest.qWait(600)
        wait_for_jobs()
    panel.show_tab(panel.review_tab)
    tools.select_class(IMMUNE_CELL)
    time_action("repaint alone", lambda: None)
    for tool in (Tool.ADD, Tool.REMOVE, Tool.RECLASSIFY):
        time_action(tool.name.lower(), click_nerve, partial(tools.select_tool, tool))
    time_action("trace", partial(tools.apply_tool, (250, 220)), start_trace)
    time_action("undo", controller.undo)
    time_action("approve and advance", panel.review_tab.approve_button.click)
    time_action("carry", carry_corrections)
    print(f"  memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:.0f} MB")
    viewer.close()


def benchmark_training(directory):
    """Time fine-tuning on frames that are approved without corrections."""
    store = StudyStore(directory / "study")
    session = GradingSession(store, resolve_stack(store, None, GRADER), GRADER)
    for index in range(min(len(session), MAX_TRAINING_FRAMES)):
        session.set_status(index, Status.APPROVED)
    session.close()
    time_command("train", store.path, "--grader", "benchmark", "--out", directory / "model")


def benchmark_mosaic(directory):
    images = subbasal.read_stack(directory / "scan").images
    grid_size = MOSAIC_SIZE_PX // FRAME_PX + 1
    tiles = [
        [images[(row * grid_size + column) % len(images)] for column in range(grid_size)]
        for row in range(grid_size)
    ]
    path, study = directory / "mosaic.tif", directory / "mosaic"
    Image.fromarray(np.block(tiles)[:MOSAIC_SIZE_PX, :MOSAIC_SIZE_PX]).save(path)
    time_command("segment", path, "--out", study, "--um-per-px", NATIVE_UM_PER_PX)
    time_command("measure", study, "--out", directory / "mosaic-tables")


def benchmark_cohort(directory):
    """Time opening one stack of many. The others have no files, so reading them would fail."""
    store = StudyStore(directory / "study")
    (record,) = store.list_records()
    other_records = [
        copy_validated(record, id=f"x{index}", name=f"stack {index}")
        for index in range(COHORT_STACK_COUNT - 1)
    ]
    write_record(store.index.path, StackList(stacks=(*other_records, record)))
    with print_duration(f"opening a study of {COHORT_STACK_COUNT} stacks"):
        store = StudyStore(store.path)
        GradingSession(store, resolve_stack(store, record.id, GRADER), GRADER).close()


# The napari benchmark reports this process's peak memory, so it precedes the Python one.
BENCHMARKS = {
    "command_line": benchmark_command_line,
    "selection": benchmark_selection,
    "napari": benchmark_napari,
    "python": benchmark_python,
}
SHORTEST_STACK_BENCHMARKS = {
    "training": benchmark_training,
    "mosaic": benchmark_mosaic,
    "cohort": benchmark_cohort,
}


def write_scan(directory, images, frame_count):
    directory.mkdir()
    for index in range(frame_count):
        repetition, image_index = divmod(index, len(images))
        image = np.roll(images[image_index], repetition, axis=1)
        Image.fromarray(image).save(directory / f"{index}.tif", compression="packbits")


def main(scan: Path, frames: list[int] = [10, 5000], only: list[str] = []):  # noqa: B006
    images = subbasal.read_stack(scan).images
    for frame_count in frames:
        benchmarks = BENCHMARKS | (SHORTEST_STACK_BENCHMARKS if frame_count == min(frames) else {})
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            os.environ["SUBBASAL_HOME"] = str(directory / "home")
            write_scan(directory / "scan", images, frame_count)
            for name, run_benchmark in benchmarks.items():
                if not only or name in only:
                    print(f"{frame_count} frames, {name}")
                    run_benchmark(directory)


if __name__ == "__main__":
    typer.run(main)
