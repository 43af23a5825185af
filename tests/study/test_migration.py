import errno
import json
import multiprocessing
import os
import shutil
from pathlib import Path

import pytest
from helpers import read_files, read_rows, run_cli

from subbasal.study.store import StudyStore

STORED = Path(__file__).parents[1] / "data" / "format-1-full"
KILLED_EXIT_CODE = 9


@pytest.fixture
def study_path(tmp_path):
    return shutil.copytree(STORED / "study", tmp_path / "study")


def read_format(path):
    return json.loads((path / "study.json").read_bytes())["format"]


def open_and_die(path, replace_count):
    """Exit without clean-up just before the file replacement number ``replace_count``."""
    replace, calls = os.replace, []

    def replace_or_die(source, target):
        calls.append(target)
        if len(calls) == replace_count:
            os._exit(KILLED_EXIT_CODE)
        replace(source, target)

    os.replace = replace_or_die
    StudyStore(path)


def test_migration_only_adds_files(study_path):
    before = read_files(study_path)
    StudyStore(study_path)
    after = read_files(study_path)
    assert read_format(study_path) == 2
    assert {path.stem for path in before if after[path] != before[path]} == {"study", "stacks"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no fork server")
def test_migration_killed_at_every_write_completes_whole(study_path, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["subbasal.grading", "subbasal.simulation", "pytest"])
    expected = StudyStore(shutil.copytree(study_path, tmp_path / "expected"))
    for replace_count in range(1, 100):
        path = shutil.copytree(study_path, tmp_path / str(replace_count))
        process = context.Process(target=open_and_die, args=(path, replace_count))
        process.start()
        process.join()
        study = StudyStore(path)
        assert (study.settings, study.list_records(verify=True)) == (
            expected.settings,
            expected.list_records(),
        )
        assert read_files(path / "stacks") == read_files(expected.path / "stacks")
        if process.exitcode == 0:
            break
        assert process.exitcode == KILLED_EXIT_CODE
    assert 10 < replace_count < 99


def test_migration_recovers_stack_from_conflict_copy_of_index(study_path):
    index = json.loads((study_path / "stacks.json").read_bytes())
    shutil.copy(study_path / "stacks.json", study_path / "stacks (conflicted copy).json")
    (study_path / "stacks.json").write_text(json.dumps({"stacks": index["stacks"][:1]}))
    assert [record.name for record in StudyStore(study_path).list_records()] == [
        "first",
        "second",
        "third",
    ]


def test_read_only_study_exports_with_permanent_codes(
    study_path, tmp_path, monkeypatch, user_data_directory
):
    for path in study_path.glob("codes.*"):
        path.unlink()
    before, open_file = read_files(study_path), os.open

    def open_read_only(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR) and Path(path).is_relative_to(study_path):
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return open_file(path, flags, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_read_only)
        run_cli("export", study_path, "--all", "--out", tmp_path / "read-only")
        run_cli("measure", study_path, "--no-names", "--out", tmp_path / "tables")
    assert read_files(study_path) == before
    code = read_rows(tmp_path / "read-only/frames.csv")[0]["patient"]
    assert {"code": code, "kind": "patient", "name": "008"} in read_rows(
        next(user_data_directory.glob("keys/*.csv"))
    )
    run_cli("export", study_path, "--all", "--out", tmp_path / "migrated")
    assert read_files(tmp_path / "migrated") == read_files(tmp_path / "read-only")
