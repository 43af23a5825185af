import errno
import os

import pytest
from helpers import draw_cell, open_session, run_cli

from subbasal import Structure
from subbasal.grading import Grader, GradingSession
from subbasal.grading.recovery import close_with_recovery
from subbasal.study.records import Status
from subbasal.study.store import StudyStore


def test_close_with_recovery_keeps_session_open_until_edits_are_saved(study, monkeypatch):
    original_replace, failing_prefix = os.replace, study.path.anchor

    def replace_or_fail(source, target):
        if str(target).startswith(failing_prefix):
            raise OSError(errno.ENOSPC, "No space left on device")
        original_replace(source, target)

    monkeypatch.setattr("os.replace", replace_or_fail)
    session = GradingSession(study, study.list_stacks()[0], Grader("A"))
    draw_cell(session, 0)
    with pytest.raises(OSError, match="No space"):
        close_with_recovery(session)
    draw_cell(session, 1)
    failing_prefix = str(study.path)
    with open_session(StudyStore(close_with_recovery(session))) as recovered_session:
        assert (recovered_session.structures[:2, 30, 30] == Structure.IMMUNE_CELL).all()


def test_close_with_recovery_saves_labels_of_unreadable_images(
    study, scan, single_frame_cache, monkeypatch, caplog
):
    def fail_in_study(function):
        def call_or_fail(path, *arguments):
            if str(path).startswith(str(study.path)):
                raise OSError(errno.EHOSTDOWN, "Host is down")
            return function(path, *arguments)

        return call_or_fail

    session = GradingSession(study, study.list_stacks()[0], Grader("A"))
    with monkeypatch.context() as patch:
        patch.setattr("os.replace", fail_in_study(os.replace))
        patch.setattr("pathlib.Path.read_bytes", fail_in_study(type(scan).read_bytes))
        for index in range(6):
            draw_cell(session, index)
        recovery_path = close_with_recovery(session)
    assert "6 images could not be read" in caplog.text
    run_cli("segment", scan, "--out", recovery_path)
    with open_session(StudyStore(recovery_path)) as recovered_session:
        assert recovered_session.load_result.errors == []
        assert recovered_session.count_frames(Status.CORRECTED) == 6
        assert (recovered_session.structures[:, 30, 30] == Structure.IMMUNE_CELL).all()
