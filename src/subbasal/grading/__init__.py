"""The headless grading session: edits, undo, approval and automatic saving for one stack."""

from subbasal.grading.grader import Grader
from subbasal.grading.session import GradingSession
from subbasal.grading.write_queue import UnsavedEditsError, flush_open_sessions

__all__ = ["Grader", "GradingSession", "UnsavedEditsError", "flush_open_sessions"]
