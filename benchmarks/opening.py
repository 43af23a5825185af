"""Times how napari opens a long stack, and measures its peak memory. Linux only.

    python benchmarks/opening.py SCAN [--frames 100 --frames 20000]

The stack repeats the frames of SCAN, each shifted by its own amount. Its study repeats
their predictions. Each case runs in a new process, whose window and panel are already open.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import subbasal
from subbasal.core.results import BatchResult
from subbasal.study.store import StudyStore
from subbasal.workflows.prediction import Predictor

SAMPLE_COUNT = 30


def write_scan(directory, images, frame_count):
    directory.mkdir()
    for index in range(frame_count):
        shift = divmod(index // len(images), images.shape[2])
        image = np.roll(images[index % len(images)], shift, axis=(0, 1))
        Image.fromarray(image).save(directory / f"{index}.tif", compression="packbits")


def create_study(study_path, scan_directory, segmented_count):
    subbasal.Study(study_path).add_scans(scan_directory)
    study = StudyStore(study_path)
    predictor = Predictor(study)
    (stack,) = study.list_stacks()
    results = predictor.predict_frames(stack, stack.frames[:segmented_count], BatchResult())
    predictions = [prediction for _, prediction in results]
    for index, frame in enumerate(stack.frames):
        stack.write_prediction(frame, predictions[index % len(predictions)])


def read_peak_memory_mb():
    """Return VmHWM, which unlike ru_maxrss does not inherit the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def measure_opening(path, frame_count):
    import napari
    from qtpy.QtTest import QTest

    viewer = napari.Viewer()
    controller = viewer.window.add_plugin_dock_widget("subbasal")[1].controller
    repaint = viewer.window._qt_viewer.canvas.native.repaint
    QTest.qWait(1000)
    print(f"  empty window: {read_peak_memory_mb():.0f} MB")

    def wait_until(predicate):
        while not predicate():
            QTest.qWait(10)
        repaint()

    def paint_frame(index):
        viewer.layers["structures"].paint((index, 30, 30), subbasal.Structure.IMMUNE_CELL)
        QTest.qWait(0)

    start_time = time.perf_counter()
    viewer.open(str(path), plugin="subbasal")
    wait_until(lambda: any(len(layer.data) == frame_count for layer in viewer.layers))
    print(f"  first frame: {time.perf_counter() - start_time:.2f} s")
    wait_until(lambda: "structures" in viewer.layers)
    print(f"  labels: {time.perf_counter() - start_time:.2f} s")
    QTest.qWait(1000)
    wait_until(lambda: not controller.jobs.running_jobs)
    print(f"  frame selection: {time.perf_counter() - start_time:.2f} s", flush=True)

    durations_ms = {controller.go_to_frame: [], paint_frame: []}
    for index in np.random.default_rng(0).integers(frame_count, size=SAMPLE_COUNT).tolist():
        for action, values in durations_ms.items():
            start_time = time.perf_counter()
            action(index)
            repaint()
            values.append(1000 * (time.perf_counter() - start_time))
    for action, values in durations_ms.items():
        print(f"  {action.__name__}: {statistics.median(values):.0f} ms (max {max(values):.0f})")
    print(f"  peak memory: {read_peak_memory_mb():.0f} MB", flush=True)
    while controller.session.undo():
        pass
    controller.jobs.cancel()
    viewer.close()


def run_in_process(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


def main(scan: Path, frames: list[int] = [100, 20_000]):  # noqa: B006
    images = subbasal.read_stack(scan).images
    for frame_count in frames:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            os.environ["SUBBASAL_HOME"] = str(directory / "home")
            write_scan(directory / "scan", images, frame_count)
            create_study(directory / "scan.subbasal", directory / "scan", len(images))
            for case in ("scan", "scan.subbasal"):
                print(f"{frame_count} frames, {case}", flush=True)
                run_in_process(measure_opening, directory / case, frame_count)


if __name__ == "__main__":
    typer.run(main)
