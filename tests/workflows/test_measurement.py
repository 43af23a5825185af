import shutil
import time

import pytest
from helpers import (
    erase_structures,
    measure_tables,
    open_session,
    read_files,
    run_cli,
    save_frames,
    simulate_plexus_sequence,
)

import subbasal
from subbasal.core.progress import CancelledError, ignore_progress
from subbasal.study.records import Status
from subbasal.study.store import StudyStore


def test_measure_uses_corrections_and_omits_rejections(study, tmp_path):
    with open_session(study) as session:
        predicted = subbasal.measure(session.structures[2], session.layers[2])
        erase_structures(session, 0)
        session.set_status(0, Status.APPROVED)
        session.set_status(1, Status.REJECTED)
        session.annotate_frames([4, 5], whorl=True)
    frames, (central, whorl) = measure_tables(study, tmp_path / "out", "--every-frame")
    assert [row["frame"] for row in frames] == ["OD1", "OD3", "OD4", "OD5", "OD6"]
    assert (frames[0]["cnfl_mm_per_mm2"], frames[0]["tortuosity"], frames[4]["cnfd_per_mm2"]) == (
        "0",
        "",
        "",
    )
    assert float(frames[1]["cnfl_mm_per_mm2"]) == pytest.approx(predicted.cnfl_mm_per_mm2)
    length, area = (
        sum(float(row[name]) for row in frames[:3])
        for name in ("nerve_length_mm", "plexus_area_mm2")
    )
    assert float(central["cnfl_mm_per_mm2"]) == pytest.approx(length / area)
    provenance = [
        central[name]
        for name in ("patient", "frames", "frames_approved", "grader", "version", "um_per_px")
    ]
    assert provenance == ["", "3", "1", "A", subbasal.__version__, "1.04167"]
    assert (central["model"][:7], whorl["region"], whorl["frames"]) == ("default", "whorl", "2")
    assert [row["frame"] for row in measure_tables(study, tmp_path / "out", "--approved")[0]] == [
        "OD1"
    ]


def test_measure_pools_stacks_and_orders_visits(study, tmp_path):
    for index in (0, 1):
        run_cli(
            "segment",
            save_frames(
                tmp_path / f"more-{index}", [simulate_plexus_sequence(2, 9, 0)[index].image]
            ),
            "--out",
            study.path,
        )
    visits = zip(study.list_records(), ("week 2", "week 2", "week 10"), strict=True)
    study.update_stacks(
        {record.id: {"patient": "Secret", "eye": "OD", "visit": visit} for record, visit in visits}
    )
    _, eyes = measure_tables(study, tmp_path / "out")
    assert [(row["stack"], row["frames"]) for row in eyes] == [
        ("scan & more-0", "2"),
        ("more-1", "1"),
    ]
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert report.count("<h2>Secret, OD</h2>") == 1
    assert report.index("week 2, central") < report.index("week 10, central")
    assert "not a diagnosis" in report
    assert report.count('src="') == report.count('src="data:image/') > 3
    measure_tables(study, tmp_path / "out", "--no-names")
    assert not any(
        b"Secret" in content or b"more-" in content
        for content in read_files(tmp_path / "out").values()
    )


def test_measure_leaves_unpredicted_classes_empty(study, tmp_path):
    run_cli("segment", study.path, "--out", study.path, "--model", "tracer")
    frames, (eye,) = measure_tables(study, tmp_path / "out")
    assert {
        row[name] for row in (*frames, eye) for name in ("neuroma_density", "immune_per_mm2")
    } == {""}
    assert float(eye["cnfl_mm_per_mm2"]) > 5


def test_measure_ignores_duplicate_frames(scan, study, tmp_path):
    _, (before,) = measure_tables(study, tmp_path / "out")
    for copy_index in range(50):
        shutil.copy(scan / "OD2.png", scan / f"OD2-{copy_index}.png")
    run_cli("segment", scan, "--out", study.path)
    frames, (after,) = measure_tables(StudyStore(study.path), tmp_path / "out")
    assert after == before | {"frames_measured": "56"}
    assert sum(row["selected"] == "yes" for row in frames) == int(after["frames"]) == 1


def test_measure_in_processes_matches_serial_result(study, tmp_path, monkeypatch):
    serial_tables = measure_tables(study, tmp_path / "alone")
    monkeypatch.setattr("subbasal.core.parallel.MIN_CALLS_FOR_PROCESSES", 1)
    assert measure_tables(study, tmp_path / "together") == serial_tables


def test_measure_cancels_selection(study, tmp_path, monkeypatch):
    finished = []

    def select_slowly(selection, progress=ignore_progress):
        for step in range(500):
            progress(step, 500)
            time.sleep(0.01)
        finished.append(selection)

    def raise_cancelled(completed, total):
        if completed:
            raise CancelledError

    monkeypatch.setattr("subbasal.workflows.selection.EyeSelection.select_frames", select_slowly)
    with pytest.raises(CancelledError):
        subbasal.Study(study.path).measure_eyes(progress=raise_cancelled)
    assert not finished
    assert not (tmp_path / "out" / "eyes.csv").exists()
