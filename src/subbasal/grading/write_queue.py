"""Writes a session's edits in order on a background thread, so that slow storage never blocks."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from weakref import WeakSet

from subbasal.core.errors import StudyError, format_error

RETRY_INTERVAL_S = 0.5

_open_queues: "WeakSet[WriteQueue]" = WeakSet()
_open_queues_lock = threading.Lock()


class UnsavedEditsError(StudyError):
    """The study on disk lacks edits that are in memory, so results from it would be stale."""


class WriteQueue:
    """A first-in, first-out queue of writes to one study.

    A write that fails stays at the head, blocks those after it, and is retried every
    `RETRY_INTERVAL_S` until it succeeds. All methods are thread-safe.

    Parameters
    ----------
    study_path
        The study that is written to, by which `flush_open_sessions` finds this queue.

    Attributes
    ----------
    error
        The exception of the latest attempt, or None if that wrote everything.
    on_status_changed
        Called on the writer thread after each attempt, whether it succeeded or failed.
    """

    def __init__(self, study_path: Path) -> None:
        self.study_path = study_path.resolve()
        self.error: Exception | None = None
        self.on_status_changed: Callable[[], object] = lambda: None
        self._pending_writes: deque[Callable[[], None]] = deque()
        # Python joins an executor's thread at exit, so no queued write is dropped.
        self._executor = ThreadPoolExecutor(1, "subbasal-writer")
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._retry_timer: threading.Timer | None = None
        with _open_queues_lock:
            _open_queues.add(self)

    @property
    def is_idle(self) -> bool:
        """Whether every submitted write is done."""
        return not self._pending_writes

    def submit(self, write: Callable[[], None]) -> None:
        """Append ``write`` to the queue, and return at once."""
        self._pending_writes.append(write)
        self._executor.submit(self._attempt_writes)

    def flush(self) -> None:
        """Wait until the queued writes are on disk, attempting a failed one once more.

        Raises
        ------
        UnsavedEditsError
            If a write fails. It stays in the queue.
        """
        if self.is_idle:
            return
        with self._lock:
            attempt = None if self._is_shut_down else self._executor.submit(self._attempt_writes)
        if error := (attempt.result() if attempt else self.error):
            raise UnsavedEditsError(
                f"This needs your latest edits, and they are not saved. {format_error(error)}"
            ) from error

    def discard_pending(self) -> None:
        """Drop the queued writes. Call this only once their edits are saved elsewhere."""
        self._executor.submit(self._pending_writes.clear).result()

    def shutdown(self) -> None:
        """Wait for the current attempt, and make no further one."""
        with _open_queues_lock:
            _open_queues.discard(self)
        with self._lock:
            self._is_shut_down = True
        self._executor.shutdown()

    def _attempt_writes(self) -> Exception | None:
        try:
            while self._pending_writes:
                self._pending_writes[0]()
                self._pending_writes.popleft()
        except Exception as error:  # Any failure means unsaved work, which must be reported.
            self.error = error
            self._schedule_retry()
        else:
            self.error = None
        self.on_status_changed()
        return self.error

    def _schedule_retry(self) -> None:
        if self._retry_timer:
            self._retry_timer.cancel()
        self._retry_timer = threading.Timer(RETRY_INTERVAL_S, self._retry_writes)
        self._retry_timer.daemon = True
        self._retry_timer.start()

    def _retry_writes(self) -> None:
        with self._lock:
            if not self._is_shut_down:
                self._executor.submit(self._attempt_writes)


def flush_open_sessions(study_path: str | Path) -> None:
    """Wait until every grading session that this process has open on a study has saved its edits.

    It can be called from any thread, and returns at once if no session is open.

    Parameters
    ----------
    study_path
        The study's directory.

    Raises
    ------
    UnsavedEditsError
        If an edit cannot be saved. Its session keeps it, and keeps retrying.
    """
    resolved_path = Path(study_path).resolve()
    with _open_queues_lock:
        queues = [queue for queue in _open_queues if queue.study_path == resolved_path]
    for queue in queues:
        queue.flush()
