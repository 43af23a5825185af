"""Studies on shares and in synchronised directories."""

import errno
import shutil
from pathlib import Path

import pytest
from helpers import (
    approve_frames,
    generate_noise,
    open_session,
    read_files,
    read_rows,
    run_cli,
    save_frames,
)

from subbasal.study.record_files import copy_validated
from subbasal.study.records import FrameRecord, Status
from subbasal.study.store import StudyStore

CONFLICT_SUFFIXES = [
    " (conflicted copy 2027-01-07)",
    "-DESKTOP-4F2",
    ".sync-conflict-20270107-101500-ABCDEFG",
    " 2",
]


def copy_with_conflicts(source, target, suffix=CONFLICT_SUFFIXES[0]):
    """Copy new files, and differing ones as conflict copies, as sync tools do."""
    for relative_path, content in read_files(source).items():
        path = target / relative_path
        if path.exists() and path.read_bytes() != content:
            path = path.with_stem(path.stem + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def export_rows(study, directory):
    run_cli("export", study.path, "--all", "--names", "--out", directory)
    return read_rows(directory / "frames.csv")


@pytest.fixture
def replica(study, tmp_path):
    return StudyStore(shutil.copytree(study.path, tmp_path / "replica"))


@pytest.mark.parametrize("suffix", CONFLICT_SUFFIXES)
def test_conflict_copies_merge_in_time_order(study, replica, suffix):
    stack_id = study.list_records()[0].id
    replica.update_stacks({stack_id: {"patient": "older", "visit": "week 4"}})
    study.update_stacks({stack_id: {"patient": "newer", "eye": "OS"}})
    replica.update_settings(masked=True)
    study.update_settings(classes=("nerve",))
    for copy, changes in ((replica, {"whorl": True}), (study, {"microneuroma": True})):
        with open_session(copy) as session:
            session.annotate_frames([0], **changes)
    approve_frames(study, "A", [1], cell_centre=(30, 30))
    approve_frames(replica, "A", [1], cell_centre=(90, 90))
    copy_with_conflicts(replica.path, study.path, suffix)
    merged = StudyStore(study.path)
    (record,) = merged.list_records()
    assert (record.patient, record.eye, record.visit) == ("newer", "OS", "week 4")
    assert (merged.settings.masked, merged.settings.classes) == (True, ("nerve",))
    with open_session(merged) as session:
        marks = session.states[0].annotations
        assert (marks.whorl, marks.microneuroma) == (True, True)
        assert session.structures[1, 90, 90] == 3
        assert session.read_history(1)[0].decode_labels().structures[30, 30] == 3
        session.annotate_frames([0], whorl=False)
        session.revert_to_prediction(1)
    with open_session(StudyStore(study.path)) as session:
        assert not session.states[0].annotations.whorl
        assert session.states[1].status == Status.PREDICTED
        assert len(session.read_history(1)) == 2


def test_stacks_added_on_two_computers_are_all_listed(study, replica, tmp_path):
    for seed, copy in enumerate((study, replica)):
        run_cli(
            "segment",
            save_frames(tmp_path / str(seed) / "OD", [generate_noise(seed)]),
            "--out",
            copy.path,
        )
    copy_with_conflicts(replica.path, study.path)
    assert [record.name for record in StudyStore(study.path).list_records()] == [
        "scan",
        "OD",
        "OD (2)",
    ]
    assert not list(study.path.glob("stacks *.json"))


def test_index_overwritten_by_older_copy_is_corrected(study):
    stale_index = study.index.path.read_bytes()
    study.update_stacks({study.list_records()[0].id: {"patient": "P1"}})
    study.index.path.write_bytes(stale_index)
    assert study.list_stacks()[0].record.patient == "P1"
    assert study.list_records()[0].patient == "P1"


@pytest.mark.parametrize(
    "pattern", ["stacks.*", "study.json", "stacks/*/stack.*", "stacks/*/readings/*/*.png"]
)
def test_lost_files_lose_nothing(study, tmp_path, pattern):
    study.update_stacks({study.list_records()[0].id: {"patient": "P1"}})
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    expected = export_rows(study, tmp_path / "before")
    for path in list(study.path.glob(pattern)):
        path.unlink()
    assert export_rows(study, tmp_path / "after") == expected


def test_damaged_reading_is_read_from_backup_or_named(study, tmp_path):
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    (path := next(study.path.glob("stacks/*/readings/*/*.png"))).write_bytes(b"damaged")
    assert export_rows(study, tmp_path / "out")[0]["status"] == "approved"
    next(study.path.glob("stacks/*/backups/*/*.png")).unlink()
    assert (
        path.name
        in run_cli("export", study.path, "--all", "--out", tmp_path / "out", exit_code=1).stderr
    )


@pytest.mark.parametrize("pattern", ["stacks/*", "stacks/*/readings", "stacks/*/readings/*"])
def test_readings_in_conflict_directory_count(study, replica, tmp_path, pattern):
    approve_frames(study, "A", [0])
    approve_frames(replica, "A", [1])
    directory = next(replica.path.glob(pattern))
    shutil.copytree(directory, f"{study.path / directory.relative_to(replica.path)} (1)")
    statuses = [row["status"] for row in export_rows(study, tmp_path / "out")]
    assert statuses[:3] == ["approved", "approved", "predicted"]


def test_stray_files_and_identical_copies_change_nothing(study, scan, tmp_path):
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    approve_frames(study, "A", [0], cell_centre=(60, 60))
    run_cli("measure", study.path, "--out", tmp_path / "before")
    for path in list(study.path.rglob("[!.]*")):
        if path.is_file():
            shutil.copy(path, path.with_stem(f"{path.stem} - Copy"))
    for directory in [study.path, *filter(Path.is_dir, study.path.rglob("*"))]:
        (directory / "New folder").mkdir()
        for name in ("notes.txt", "frames notes.json", "picture.png", "Icon\r"):
            (directory / name).write_text("unrelated")
    run_cli("segment", scan, "--out", study.path)
    run_cli("measure", study.path, "--out", tmp_path / "after")
    run_cli("screen", study.path, "--out", tmp_path / "screened")
    assert read_files(tmp_path / "after") == read_files(tmp_path / "before")
    with open_session(StudyStore(study.path)) as session:
        assert session.load_result.errors == []
        assert session.read_history(0)


def test_share_without_locks_is_named_with_remedy(scan, tmp_path, monkeypatch):
    def refuse_lock(*arguments, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse_lock)
    message = run_cli("segment", scan, "--out", tmp_path / "share", exit_code=1).stderr
    assert str(tmp_path / "share") in message
    assert "local disk" in message


def test_records_in_conflict_directory_are_merged(study, replica):
    replica.update_stacks({study.list_records()[0].id: {"patient": "P1"}})
    (stack,) = replica.list_stacks()
    stack.update_annotations({stack.frames[0]: {"whorl": True}})
    shutil.copytree(stack.directory, study.path / "stacks" / f"{stack.record.id} (conflicted copy)")
    (merged,) = study.list_stacks()
    assert merged.record.patient == "P1"
    assert merged.read_annotations()[stack.frames[0].id].whorl
    merged.update_annotations({stack.frames[0]: {"whorl": False}})
    assert not merged.read_annotations()[stack.frames[0].id].whorl


def test_conflicting_frame_lists_merge_frame_by_frame(study, replica):
    (stack,), (replica_stack,) = study.list_stacks(), replica.list_stacks()
    frames = stack.frames
    replica_stack.write_frame_list([copy_validated(frames[0], removed=True), *frames[1:]], frames)
    added = FrameRecord(id="0123456789", name="added", digest=frames[0].digest)
    stack.write_frame_list([*frames, added], frames)
    copy_with_conflicts(replica.path, study.path)
    assert study.list_stacks()[0].frames == (*frames[1:], added)


def test_update_stacks_does_not_trust_stale_index(study):
    stack_id, stale_index = study.list_records()[0].id, study.index.path.read_bytes()
    study.update_stacks({stack_id: {"patient": "P1"}})
    study.index.path.write_bytes(stale_index)
    study.update_stacks({stack_id: {"patient": ""}})
    assert study.list_stacks()[0].record.patient == ""
