"""Each grader's position and preferences in a study."""

from collections.abc import Callable
from pathlib import Path

from subbasal.core.errors import StudyError
from subbasal.study.record_files import lock_record, read_record, write_record
from subbasal.study.records import GraderState
from subbasal.study.store import StudyStore


def _get_path(study: StudyStore, reader: str) -> Path:
    return study.path / "graders" / f"{reader}.json"


def read_grader_state(study: StudyStore, reader: str) -> GraderState:
    """Return a grader's state. It holds no work, so a damaged one is reset."""
    try:
        return read_record(_get_path(study, reader), GraderState)
    except StudyError:
        return GraderState()


def update_grader_state(
    study: StudyStore, reader: str, change: Callable[[GraderState], GraderState]
) -> None:
    """Apply ``change`` to a grader's state while holding its lock."""
    with lock_record(_get_path(study, reader)):
        write_record(_get_path(study, reader), change(read_grader_state(study, reader)))
