import shutil

import pytest
from helpers import generate_noise, save_frames

from subbasal.core.progress import ignore_progress
from subbasal.grading import Grader
from subbasal.grading.loading import CopiedScanError, open_scan, resume_scan
from subbasal.io.scans import StreamedStack, read_stack


def open_study_path(open_function, scan_path, **options):
    session = open_function(
        StreamedStack.from_stack(read_stack(scan_path)), Grader("A"), ignore_progress, **options
    )
    if session is None:
        return None
    session.close()
    return session.study.path


@pytest.fixture
def original(tmp_path):
    """A scan with a study beside it."""
    scan = save_frames(tmp_path / "clinic" / "scan", [generate_noise(0), generate_noise(1)])
    open_study_path(open_scan, scan)
    return scan


@pytest.mark.parametrize("has_hints", [True, False])
@pytest.mark.parametrize("copy_name", ["scan - Copy", "backup/scan"])
def test_open_scan_requires_choice_for_copy(original, user_data_directory, has_hints, copy_name):
    if not has_hints:
        shutil.rmtree(user_data_directory / "whereabouts")
    copy = shutil.copytree(original, original.parent / copy_name)
    assert open_study_path(resume_scan, copy) is None
    with pytest.raises(CopiedScanError, match=r"scan\.subbasal"):
        open_study_path(open_scan, copy)


def test_resume_scan_finds_study_of_moved_scan(original, tmp_path):
    copy = shutil.copytree(original, tmp_path / "copies" / "scan")
    assert open_study_path(open_scan, copy, join_original=False).parent == copy.parent
    moved = shutil.move(original, tmp_path / "moved")
    assert open_study_path(resume_scan, moved) == tmp_path / "clinic" / "scan.subbasal"


def test_resume_scan_prefers_study_that_was_copied_with_scan(original, tmp_path):
    directory = shutil.copytree(original.parent, tmp_path / "backup")
    assert open_study_path(resume_scan, directory / "scan") == directory / "scan.subbasal"


def test_resume_scan_finds_nearby_study_on_another_computer(tmp_path, user_data_directory):
    scan = save_frames(tmp_path / "scans" / "OD", [generate_noise()])
    study_path = open_study_path(open_scan, scan, study_path=tmp_path / "trial.subbasal")
    shutil.rmtree(user_data_directory / "whereabouts")
    assert open_study_path(resume_scan, scan) == study_path
