"""Background jobs, which report to the GUI thread through queued signals."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from napari.qt.threading import WorkerBaseSignals
from qtpy.QtCore import QObject, QTimer, Signal

from subbasal.core.progress import CancelledError

logger = logging.getLogger(__name__)

_PROGRESS_INTERVAL_S = 0.05
_MIN_ELAPSED_FOR_ESTIMATE_S = 3


class Job(WorkerBaseSignals):
    """A function that runs on its own thread, and ends with ``returned`` or ``errored``.

    The function receives the job. It must not touch a widget, except through
    `call_in_gui_thread`.
    """

    progress_changed = Signal()
    call_requested = Signal(object)

    def __init__(self, title: str, function: "JobFunction", *, is_quiet: bool) -> None:
        super().__init__()
        self.title = title
        self.is_quiet = is_quiet
        self.is_cancelled = False
        self.completed_count = 0
        self.total_count = 0
        self._start_time = time.monotonic()
        self._next_progress_time = 0.0
        # napari's workers share a pool with one thread per core, so opening a stack could wait
        # for a training run. They also enable every warning in the process while they run.
        self.worker_thread = threading.Thread(
            target=self._run, args=(function,), name=f"subbasal: {title}"
        )

    def report_progress(self, completed_count: int, total_count: int) -> None:
        """Record the progress. This is the job's `ProgressCallback`.

        Raises
        ------
        CancelledError
            If the job was cancelled, or the interpreter is exiting.
        """
        if self.is_cancelled or not threading.main_thread().is_alive():
            raise CancelledError
        self.completed_count, self.total_count = completed_count, total_count
        if (now := time.monotonic()) >= self._next_progress_time or completed_count == total_count:
            self._next_progress_time = now + _PROGRESS_INTERVAL_S
            self.progress_changed.emit()

    def estimate_remaining_seconds(self) -> float | None:
        """Return the remaining time at the mean rate so far, or None if it is too early to tell."""
        elapsed_s = time.monotonic() - self._start_time
        if self.completed_count == 0 or elapsed_s < _MIN_ELAPSED_FOR_ESTIMATE_S:
            return None
        return elapsed_s * (self.total_count - self.completed_count) / self.completed_count

    def call_in_gui_thread(self, function: Callable[..., object], *arguments: object) -> None:
        """Queue a call. Queued calls run in order, before the job's result is delivered."""
        self.call_requested.emit(partial(function, *arguments))

    def cancel(self) -> None:
        """Make the next `report_progress` call raise `CancelledError`."""
        self.is_cancelled = True

    def _run(self, function: "JobFunction") -> None:
        try:
            self.returned.emit(function(self))
        except Exception as error:
            self.errored.emit(error)


JobFunction = Callable[[Job], Any]


class JobManager(QObject):
    """Starts jobs and calls their callbacks. Deleting it cancels the jobs and drops the results."""

    jobs_changed = Signal()
    """A job has started, or has ended and its callback has run."""
    failed = Signal(object)
    """A job without ``on_error`` has raised this exception."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.running_jobs: list[Job] = []
        self.destroyed.connect(partial(_discard_jobs, self.running_jobs))

    def start(
        self,
        title: str,
        function: JobFunction,
        on_result: Callable[[Any], object] = lambda result: None,
        *,
        on_error: Callable[[Exception], object] | None = None,
        on_end: Callable[[], object] = lambda: None,
        quiet: bool = False,
    ) -> Job:
        """Run ``function(job)`` on a new thread.

        Parameters
        ----------
        title : str
            The text on the progress bar, and the key for `is_running` and `cancel`.
        function : callable
            Receives the `Job`, and returns the result.
        on_result : callable, optional
            Called on the GUI thread with the result.
        on_error : callable, optional
            Called on the GUI thread with any exception but `CancelledError`. The default is
            `report_error`.
        on_end : callable, optional
            Called on the GUI thread last, whether the job returned, failed or was cancelled.
        quiet : bool
            If true, no progress bar is shown.

        Returns
        -------
        Job
            The running job.
        """
        job = Job(title, function, is_quiet=quiet)
        job.call_requested.connect(partial(self._on_call_requested, job))
        job.returned.connect(partial(self._on_job_ended, job, on_result, on_end))
        job.errored.connect(partial(self._on_job_ended, job, on_error or self.report_error, on_end))
        self.running_jobs.append(job)
        self.jobs_changed.emit()
        job.worker_thread.start()
        return job

    def is_running(self, *titles: str) -> bool:
        """Return whether a job with one of ``titles`` is running."""
        return any(job.title in titles for job in self.running_jobs)

    def cancel(self, *titles: str) -> None:
        """Cancel the jobs with these ``titles``, or all jobs if none is given."""
        for job in self.running_jobs:
            if not titles or job.title in titles:
                job.cancel()

    def report_error(self, error: Exception) -> None:
        """Log the traceback of ``error``, and emit `failed`."""
        logger.debug("A job failed", exc_info=error)
        self.failed.emit(error)

    def _on_call_requested(self, job: Job, function: Callable[[], object]) -> None:
        if job in self.running_jobs:
            function()

    def _on_job_ended(
        self,
        job: Job,
        callback: Callable[[Any], object],
        on_end: Callable[[], object],
        value: object,
    ) -> None:
        if job not in self.running_jobs:
            return
        self.running_jobs.remove(job)
        job.worker_thread.join()  # The job must not be deleted while it is emitting.
        try:
            if not isinstance(value, CancelledError):
                callback(value)
            on_end()
        finally:
            job.deleteLater()
            self.jobs_changed.emit()


class DebouncedJob(QObject):
    """Recomputes a value in the background once requests pause, and drops outdated results.

    At most one job runs at a time.

    Parameters
    ----------
    jobs : JobManager
        The manager that runs the job.
    title : str
        The job's title.
    create_function : callable
        Called on the GUI thread when the job is due. Returns the job's function, or None if there
        is nothing to compute.
    on_result, on_error, quiet
        As in `JobManager.start`.
    delay_ms : int
        The time from the last request to the start of the job.
    """

    interrupted = Signal()
    """The job was cancelled from outside, as by the Cancel button, and has no result."""

    def __init__(
        self,
        jobs: JobManager,
        title: str,
        create_function: Callable[[], JobFunction | None],
        on_result: Callable[[Any], object],
        *,
        on_error: Callable[[Exception], object] | None = None,
        quiet: bool = True,
        delay_ms: int = 0,
    ) -> None:
        super().__init__(jobs)
        self._jobs = jobs
        self._create_function = create_function
        self._start_job = partial(
            jobs.start,
            title,
            on_result=partial(self._deliver_if_current, on_result),
            on_error=partial(self._deliver_if_current, on_error or jobs.report_error),
            quiet=quiet,
        )
        self._job: Job | None = None
        self._is_due = False
        self._is_result_expected = False
        self._timer = QTimer(self, singleShot=True, interval=delay_ms)
        self._timer.timeout.connect(self._on_timeout)
        jobs.jobs_changed.connect(self._on_jobs_changed)

    def request(self) -> None:
        """Cancel the current computation, and schedule a new one."""
        self.cancel()
        self._timer.start()

    def cancel(self) -> None:
        """Cancel the scheduled or running computation."""
        self._timer.stop()
        self._is_due = self._is_result_expected = False
        if self._job is not None:
            self._job.cancel()

    def _on_timeout(self) -> None:
        self._is_due = self._job is not None  # A cancelled job runs until its next progress report.
        if self._job is None and (function := self._create_function()):
            self._is_result_expected = True
            self._job = self._start_job(function)

    def _on_jobs_changed(self) -> None:
        if self._job is None or self._job in self._jobs.running_jobs:
            return
        was_cancelled, self._job = self._job.is_cancelled, None
        if self._is_due:
            self._on_timeout()
        elif was_cancelled and self._is_result_expected:
            self.interrupted.emit()

    def _deliver_if_current(self, callback: Callable[[Any], object], value: object) -> None:
        if self._is_result_expected:
            self._is_result_expected = False
            callback(value)


def call_later(owner: QObject, function: Callable[[], object]) -> None:
    """Call ``function`` after the current event is handled, unless ``owner`` is deleted first."""
    timer = QTimer(owner, singleShot=True)
    timer.timeout.connect(function)
    timer.timeout.connect(timer.deleteLater)
    timer.start(0)


def _discard_jobs(jobs: list[Job], *_: object) -> None:
    while jobs:
        jobs.pop().cancel()
