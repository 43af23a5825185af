"""The frames from which the open eye's metrics are computed."""

from qtpy.QtCore import QObject, Signal

from subbasal.grading import GradingSession
from subbasal.napari.jobs import DebouncedJob, Job, JobFunction, JobManager
from subbasal.study.records import FrameKey
from subbasal.workflows.selection import EyeSelection

SELECTING_JOB = "Selecting the eye's frames"


class SelectionController(QObject):
    """Keeps the eye's frame selection current, recomputing it in the background.

    Attributes
    ----------
    frame_keys : set of FrameKey
        The selected frames in all of the eye's stacks.
    frame_ids : set of str
        The ids of the selected frames in the open stack.
    """

    changed = Signal()

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self.frame_keys: set[FrameKey] = set()
        self.frame_ids: set[str] = set()
        self._jobs = jobs
        self._session: GradingSession | None = None
        self._selection_key: object = None
        self._update_job = DebouncedJob(
            jobs, SELECTING_JOB, self._create_update_function, self._on_selection_computed
        )

    def set_session(self, session: GradingSession | None) -> None:
        """Clear the selection, and start to compute that of the eye in ``session``."""
        self._session = session
        self.frame_keys, self.frame_ids = set(), set()
        self.invalidate()

    def invalidate(self) -> None:
        """Recompute the selection, after a change that the session does not know of."""
        self._selection_key = None
        self._update_job.cancel()
        self.update()

    def update(self) -> None:
        """Recompute the selection if the session's edits can have changed it."""
        # The selection is computed from the study on disk, so queued writes must finish first.
        if self._session is None or not self._session.write_queue.is_idle:
            return
        selection_key = self._session.get_selection_key()
        if selection_key is not None and selection_key != self._selection_key:
            self._selection_key = selection_key
            self._update_job.request()

    def set_selected(self, frame_index: int, is_selected: bool) -> None:
        """Add a frame of the open stack to the selection, or remove it."""
        if (session := self._session) is None:
            return
        stack_id = session.stack.record.id
        frame_key = (stack_id, session.states[frame_index].frame.id)

        def write_choice(job: Job) -> None:
            EyeSelection.from_stack_id(session.study, stack_id).set_selected(frame_key, is_selected)

        self._jobs.start(
            SELECTING_JOB, write_choice, lambda _: self._update_job.request(), quiet=True
        )

    def _create_update_function(self) -> JobFunction | None:
        if (session := self._session) is None:
            return None

        def select_frames(job: Job) -> set[FrameKey]:
            selection = EyeSelection.from_stack_id(session.study, session.stack.record.id)
            return selection.select_frames(job.report_progress)

        return select_frames

    def _on_selection_computed(self, frame_keys: set[FrameKey]) -> None:
        open_stack_id = self._session.stack.record.id if self._session else None
        self.frame_keys = frame_keys
        self.frame_ids = {
            frame_id for stack_id, frame_id in frame_keys if stack_id == open_stack_id
        }
        self.changed.emit()
