"""Processes that are killed or interrupted while they write."""

import multiprocessing
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import (
    NATIVE_UM_PER_PX,
    generate_noise,
    open_session,
    read_files,
    read_rows,
    run_cli,
    save_frames,
)

from subbasal.editing.painting import paint_structures
from subbasal.study.records import Status
from subbasal.study.store import StudyStore

BIT_COUNT = 24


def edit_until_killed(path, start, edit_times):
    """Edit repeatedly, and record the time of each edit.

    The first pixels of the labels encode the edit's number in binary.
    """
    mask = np.zeros((384, 384), bool)
    mask[0, :BIT_COUNT] = True
    with open_session(StudyStore(path)) as session:
        for edit_number in range(start, len(edit_times)):
            digits = np.resize(edit_number >> np.arange(BIT_COUNT) & 1, (384, 384)) * 2 + 1
            session.edit_labels(
                [0],
                lambda labels, _, digits=digits: paint_structures(
                    labels, mask, digits, NATIVE_UM_PER_PX
                ),
            )
            if edit_number % 3 == 0:
                session.set_status(0, Status.APPROVED)
            edit_times[edit_number] = time.time()
            time.sleep(0.02)


def test_kill_during_grading_loses_at_most_one_second(study):
    context = multiprocessing.get_context("forkserver" if sys.platform != "win32" else "spawn")
    context.set_forkserver_preload(["subbasal.grading", "subbasal.simulation", "pytest"])
    rng, edit_times, start = np.random.default_rng(0), context.RawArray("d", 20_000), 1
    for kill_index in range(50):
        process = context.Process(target=edit_until_killed, args=(study.path, start, edit_times))
        process.start()
        while not edit_times[start]:
            assert process.is_alive()
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.12) + 1.1 * (kill_index % 10 == 0))
        killed_at = time.time()
        process.kill()
        process.join()
        with open_session(StudyStore(study.path)) as session:
            assert session.load_result.errors == []
            saved_number = (session.structures[0, 0, :BIT_COUNT] == 3) @ (1 << np.arange(BIT_COUNT))
        timestamps = np.array(edit_times)
        assert saved_number >= np.flatnonzero((timestamps > 0) & (timestamps < killed_at - 1)).max(
            initial=0
        )
        start = int(np.flatnonzero(timestamps).max()) + 2


def start_command(*arguments):
    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(
        [sys.executable, "-m", "subbasal", *map(str, arguments)], stderr=subprocess.PIPE, text=True
    )


def read_deterministic_files(study):
    """Return the files that do not depend on the study's id or on the time."""
    files = read_files(study).items()
    return {
        path: content for path, content in files if path.parts[0].startswith(("stacks", "images"))
    }


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("interruption", ["SIGINT", "SIGKILL"])
def test_segment_resumes_to_same_study_after_interruption(tmp_path, interruption):
    scan, output_directory = (
        save_frames(tmp_path / "scan", [generate_noise(seed) for seed in range(30)]),
        tmp_path / "study",
    )
    with start_command("segment", scan, "--out", output_directory) as process:
        while not list(output_directory.glob("stacks/*/predictions/*/*.png")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(getattr(signal, interruption))
        assert "Traceback" not in process.stderr.read()
    assert len(list(output_directory.glob("stacks/*/predictions/*/*.png"))) < 30
    run_cli("segment", scan, "--out", output_directory)
    run_cli("segment", scan, "--out", tmp_path / "undisturbed")
    assert read_deterministic_files(output_directory) == read_deterministic_files(
        tmp_path / "undisturbed"
    )


def test_concurrent_segment_commands_share_study(tmp_path):
    for seed in range(8):
        save_frames(tmp_path / f"side-{seed % 2}" / f"scan-{seed}", [generate_noise(seed)])
    first, second = (
        start_command("segment", tmp_path / f"side-{side}", "--out", tmp_path / "study")
        for side in (0, 1)
    )
    with first, second:
        assert (first.wait(), second.wait()) == (0, 0)
    run_cli("export", tmp_path / "study", "--all", "--out", tmp_path / "out")
    assert len(read_rows(tmp_path / "out" / "frames.csv")) == 8
