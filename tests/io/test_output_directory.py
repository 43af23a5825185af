import multiprocessing
import os
from pathlib import Path

import pytest
from helpers import read_files

from subbasal.core.errors import InputError
from subbasal.io.locks import LockTimeoutError
from subbasal.io.output_directory import replace_output

RENAME_COUNT = 7


def write_output(directory, version, entry_names=None):
    with replace_output(directory, "export", entry_names) as staging_directory:
        (staging_directory / version).mkdir()
        (staging_directory / version / "mask.png").write_text(version)
        (staging_directory / "frames.csv").write_text(version)


def create_failing_rename(call_number, on_failure):
    rename, calls = Path.rename, []

    def rename_or_fail(source, target):
        calls.append(source)
        return on_failure() if len(calls) == call_number else rename(source, target)

    return rename_or_fail


def write_output_and_crash(directory, call_number):
    Path.rename = create_failing_rename(call_number, lambda: os._exit(9))
    write_output(directory, "new")


def test_replace_output_removes_files_of_earlier_output(tmp_path):
    write_output(tmp_path, "old")
    write_output(tmp_path, "new")
    assert read_files(tmp_path) == {Path("new/mask.png"): b"new", Path("frames.csv"): b"new"}


@pytest.mark.parametrize("name", ["frames.csv", "old/mask.png", "old/notes.txt"])
def test_replace_output_rejects_edited_or_added_file(tmp_path, name):
    write_output(tmp_path, "old")
    (tmp_path / name).write_text("edited")
    expected = read_files(tmp_path)
    with pytest.raises(InputError, match=Path(name).name):
        write_output(tmp_path, "new")
    assert read_files(tmp_path) == expected


def test_replace_output_keeps_file_edited_while_it_runs(tmp_path):
    write_output(tmp_path, "old")
    with pytest.raises(InputError, match="was changed"), replace_output(tmp_path, "export", None):
        (tmp_path / "frames.csv").write_text("edited")
    assert (tmp_path / "frames.csv").read_text() == "edited"


def test_replace_output_preserves_unlisted_entries(tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    for _ in range(2):
        write_output(tmp_path, "new", ("new", "frames.csv"))
    assert (tmp_path / "notes.txt").read_text() == "notes"


def test_replace_output_rejects_concurrent_writer(tmp_path):
    with replace_output(tmp_path, "export", None) as staging_directory:
        (staging_directory / "frames.csv").write_text("first")
        with pytest.raises(LockTimeoutError, match="Another program"):
            write_output(tmp_path, "second")
    assert read_files(tmp_path) == {Path("frames.csv"): b"first"}


@pytest.mark.parametrize("call_number", range(1, RENAME_COUNT + 1))
def test_replace_output_rolls_back_failed_rename(tmp_path, monkeypatch, call_number):
    def raise_permission_error():
        raise PermissionError("The file is open in Excel")

    write_output(tmp_path, "old")
    expected = read_files(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", create_failing_rename(call_number, raise_permission_error))
        with pytest.raises(PermissionError):
            write_output(tmp_path, "new")
    assert read_files(tmp_path) == expected
    write_output(tmp_path, "new")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no fork server")
@pytest.mark.parametrize("call_number", range(1, RENAME_COUNT + 1))
def test_replace_output_recovers_from_kill(tmp_path, call_number):
    write_output(tmp_path, "old")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["subbasal.grading", "subbasal.simulation", "pytest"])
    process = context.Process(target=write_output_and_crash, args=(tmp_path, call_number))
    process.start()
    process.join()
    assert process.exitcode == 9
    write_output(tmp_path, "third")
    assert set(read_files(tmp_path).values()) == {b"third"}
