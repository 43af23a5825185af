import json
import os
import shutil
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from helpers import (
    approve_frames,
    generate_noise,
    open_session,
    read_files,
    read_png,
    read_rows,
    run_cli,
    save_frames,
    simulate_plexus_sequence,
)
from hypothesis import given
from hypothesis import strategies as st

from subbasal import read_stack
from subbasal.core.labels import Labels
from subbasal.core.progress import ignore_progress
from subbasal.grading import Grader
from subbasal.grading.loading import open_scan, resume_scan
from subbasal.io.scans import StreamedStack
from subbasal.study.label_files import Reading
from subbasal.study.record_files import read_record, write_record
from subbasal.study.records import Provenance, ReadingRecord, StackList, StackRecord, Status
from subbasal.study.store import StudyStore


def get_statuses(study):
    with open_session(StudyStore(study.path)) as session:
        return {state.frame.name: state.status for state in session.states}


def test_segment_leaves_scan_unchanged_and_stores_no_absolute_path(scan, tmp_path):
    before = read_files(scan)
    run_cli("segment", scan, "--out", tmp_path / "new")
    assert read_files(scan) == before
    assert not any(
        str(tmp_path).encode() in content for content in read_files(tmp_path / "new").values()
    )


def test_segment_follows_renamed_directory_and_files(scan, study):
    approve_frames(study, "A", [1], cell_centre=(30, 30))
    renamed = scan.rename(scan.with_name("renamed"))
    (renamed / "OD2.png").rename(renamed / "OD20.png")
    save_frames(renamed, [generate_noise()], ["OD7.png"])
    run_cli("segment", renamed, "--out", study.path)
    assert len(study.list_records()) == 1
    assert [name for name, status in get_statuses(study).items() if status == Status.APPROVED] == [
        "OD20"
    ]
    assert len(get_statuses(study)) == 7


def test_segment_separates_equal_frames_and_directory_names(tmp_path):
    for patient in ("first", "second"):
        save_frames(tmp_path / patient / "OD", [generate_noise()] * 2)
    for _ in range(2):
        run_cli(
            "segment",
            tmp_path / "first" / "OD",
            tmp_path / "second" / "OD",
            "--out",
            tmp_path / "study",
        )
    study = StudyStore(tmp_path / "study")
    approve_frames(study, "A", [0])
    assert [record.name for record in study.list_records()] == ["first/OD", "second/OD"]
    assert list(get_statuses(study).values()) == [Status.APPROVED, Status.PREDICTED]


def test_resume_scan_finds_distant_study(scan, tmp_path):
    run_cli("segment", scan, "--out", tmp_path / "far" / "away")
    session = resume_scan(StreamedStack.from_stack(read_stack(scan)), Grader("A"), ignore_progress)
    session.close()
    assert session.study.path == tmp_path / "far" / "away"


def test_segment_with_new_model_keeps_graded_frames(scan, study):
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    with open_session(study) as session:
        before = session.structures.copy()
    run_cli("segment", scan, "--out", study.path, "--model", "tracer", "--um-per-px", 300 / 384)
    with open_session(StudyStore(study.path)) as session:
        assert session.um_per_px == 300 / 384
        assert np.array_equal(session.structures[0], before[0])
        assert not np.array_equal(session.structures[1], before[1])
    run_cli("segment", scan, "--out", study.path)
    assert StudyStore(study.path).settings.model.name == "tracer", "the model never changes unasked"


def test_study_opens_after_zip_and_move(study, tmp_path):
    approve_frames(study, "A", [2], cell_centre=(30, 30))
    shutil.unpack_archive(
        shutil.make_archive(tmp_path / "zipped", "zip", study.path), tmp_path / "élan 角膜"
    )
    shutil.rmtree(study.path)
    run_cli("export", tmp_path / "élan 角膜", "--names", "--out", tmp_path / "out")
    assert np.array_equal(
        read_png(tmp_path / "out/scan/images/OD3.png"), simulate_plexus_sequence()[2].image
    )
    assert read_png(tmp_path / "out/scan/structures/OD3.png")[30, 30] == 3


@pytest.mark.parametrize("pattern", ["images/*/*.png", "stacks/*/predictions/*/*.png"])
def test_damaged_image_skips_one_named_frame(study, tmp_path, pattern):
    file = next(study.path.glob(pattern))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 255
    file.write_bytes(content)
    assert (
        file.name
        in run_cli("export", study.path, "--all", "--out", tmp_path / "out", exit_code=1).stderr
    )
    assert len(read_rows(tmp_path / "out" / "frames.csv")) == 5
    with open_session(study) as session:
        assert len(session.load_result.errors) == 1


@pytest.mark.parametrize("pattern", ["study.json", "stacks.json", "stacks/*/frames.json"])
def test_damaged_record_is_read_from_backup(study, tmp_path, pattern, caplog):
    (file := next(study.path.glob(pattern))).write_bytes(b"\0\0{")
    run_cli("export", study.path, "--all", "--out", tmp_path / "out")
    assert len(read_rows(tmp_path / "out" / "frames.csv")) == 6
    assert f"{file} is damaged" in caplog.text


def test_segment_repairs_damaged_files(scan, study):
    expected_files = read_files(study.path)
    for pattern in (
        "images/*/*.png",
        "stacks/*/predictions/*/*.png",
        "models/*/layers-0.safetensors",
    ):
        next(study.path.glob(pattern)).write_bytes(b"")
    run_cli("segment", scan, "--out", study.path)
    assert read_files(study.path) == expected_files


def test_study_of_newer_format_is_refused_unchanged(scan, study):
    (study.path / "study.json").write_text(json.dumps({"format": 3, "model": "something new"}))
    before = read_files(study.path)
    assert "newer subbasal" in run_cli("segment", scan, "--out", study.path, exit_code=1).stderr
    assert read_files(study.path) == before


def test_index_with_invalid_id_is_rebuilt(study):
    (expected,) = study.list_records()
    for file in study.path.glob("stacks.*"):
        file.write_text(file.read_text().replace(expected.id, "../../x"))
    assert study.list_records() == (expected,)


def test_session_reads_only_its_own_stack(study, tmp_path):
    run_cli("segment", save_frames(tmp_path / "other", [generate_noise()]), "--out", study.path)
    shutil.rmtree(study.list_stacks()[1].directory)
    approve_frames(StudyStore(study.path), "A", [0], cell_centre=(30, 30))
    assert get_statuses(study)["OD1"] == Status.APPROVED


@given(name=st.text(), patient=st.text(), um_per_px=st.floats(0.05, 10), seed=st.integers(0, 99))
def test_records_and_labels_round_trip(tmp_path_factory, name, patient, um_per_px, seed):
    directory = tmp_path_factory.mktemp("records")
    stack = StackRecord(
        id="s1",
        name=name,
        shape=(9, 7),
        frame_count=1,
        um_per_px=um_per_px,
        patient=patient,
    )
    write_record(directory / "stacks.json", StackList(stacks=(stack,)))
    assert read_record(directory / "stacks.json", StackList).stacks == (stack,)
    labels, start = (
        Labels(*pair)
        for pair in np.random.default_rng(seed).integers(4, size=(2, 2, 9, 7), dtype=np.uint8)
    )
    record = ReadingRecord(
        grader=name,
        status=Status.APPROVED,
        classes=(),
        start=Provenance(kind="nothing"),
        at=datetime.now(UTC),
    )
    (directory / "reading.png").write_bytes(Reading.from_labels(record, labels, start).png)
    loaded = Reading.read(directory / "reading.png", (9, 7))
    assert (
        loaded.record,
        loaded.decode_labels().equals(labels),
        loaded.decode_initial_labels().equals(start),
    ) == (
        record,
        True,
        True,
    )


def test_resume_scan_finds_study_from_single_frame(tmp_path):
    scan = save_frames(
        tmp_path / "scans" / "P1" / "OD", [generate_noise(seed) for seed in range(9)]
    )
    run_cli("segment", tmp_path / "scans", "--out", tmp_path / "trial")
    for file in scan.iterdir():
        session = resume_scan(
            StreamedStack.from_stack(read_stack(file)), Grader("A"), ignore_progress
        )
        session.close()
        assert (session.study.path.name, session.stack.record.frame_count) == ("trial", 9)


def test_open_scan_keeps_stored_pixel_size(scan, study):
    study.update_stacks({study.list_records()[0].id: {"um_per_px": 0.78125}})
    session = open_scan(
        StreamedStack.from_stack(read_stack(scan)),
        Grader("A"),
        ignore_progress,
        study_path=study.path,
    )
    session.close()
    assert session.um_per_px == 0.78125


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_segment_accepts_undecodable_names(tmp_path):
    name = os.fsdecode(b"M\xfcller")
    run_cli(
        "segment",
        save_frames(tmp_path / name, [generate_noise()], [f"{name}.png"]),
        "--out",
        tmp_path / "s",
    )
    assert list(get_statuses(StudyStore(tmp_path / "s"))) == ["M\\xfcller"]
