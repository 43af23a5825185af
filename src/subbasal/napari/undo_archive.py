"""Lets undo continue into the stacks that were open before the current one."""

from collections import deque

from subbasal.grading import GradingSession
from subbasal.grading.undo import UndoHistory

MAX_ARCHIVED_SESSIONS = 50


class UndoArchive:
    """A stack of the undo histories of closed sessions.

    Confirming or denying a microneuroma can open another stack, and must still be undoable.
    """

    def __init__(self) -> None:
        self._histories = deque[UndoHistory](maxlen=MAX_ARCHIVED_SESSIONS)

    def push(self, session: GradingSession) -> None:
        """Archive the history of ``session``, unless it is empty."""
        if (history := session.get_undo_history()).steps:
            self._histories.append(history)

    def pop(self, session: GradingSession) -> UndoHistory | None:
        """Remove and return the latest history, if it has the study and grader of ``session``."""
        latest = self._histories[-1] if self._histories else None
        if latest and (latest.study_path, latest.grader) == (session.study.path, session.grader):
            return self._histories.pop()
        return None
