"""Writes simulated frames in the export's layout."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from subbasal.core.labels import ALL_CLASSES, NATIVE_UM_PER_PX
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.io.export import CLASS_SEPARATOR, open_export_writer
from subbasal.io.frames import check_frame_count
from subbasal.simulation import SimulatedFrame, simulate_frame, simulate_sequence, simulate_volume
from subbasal.study.records import Status

SimulationKind = Literal["frames", "sequence", "volume"]
_STACK_ID = "simulated"
_ROW = {
    "status": Status.APPROVED.value,
    "grader": "simulator",
    "classes": CLASS_SEPARATOR.join(ALL_CLASSES),
    "um_per_px": repr(NATIVE_UM_PER_PX),
    "stack_id": _STACK_ID,
}


def simulate_export(
    output_directory: Path,
    *,
    frame_count: int,
    seed: int,
    kind: SimulationKind = "frames",
    progress: ProgressCallback = ignore_progress,
) -> BatchResult:
    """Write one stack of simulated frames with their labels, as approved.

    Parameters
    ----------
    output_directory
        The export's directory.
    frame_count
        The number of frames.
    seed
        The same seed gives the same frames.
    kind
        Unrelated frames, a sequence across one eye's plexus, or a depth series.
    progress
        Receives the number of frames written.
    """
    check_frame_count(frame_count)
    stack_name = f"{_STACK_ID}-{kind}-{seed}"
    with open_export_writer(output_directory, {_STACK_ID}) as writer:
        for frame_number, frame in enumerate(_simulate_frames(kind, frame_count, seed), start=1):
            writer.write_frame(stack_name, f"{frame_number:04d}", frame.image, frame.labels, _ROW)
            progress(frame_number, frame_count)
    return BatchResult(frame_count)


def _simulate_frames(kind: SimulationKind, frame_count: int, seed: int) -> Iterator[SimulatedFrame]:
    if kind == "frames":
        return (simulate_frame((seed, index)) for index in range(frame_count))
    return (simulate_sequence if kind == "sequence" else simulate_volume)(seed, frame_count)
