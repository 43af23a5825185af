import errno
import threading

import pytest

from subbasal.grading import UnsavedEditsError, flush_open_sessions
from subbasal.grading.write_queue import WriteQueue

TIMEOUT_S = 10


@pytest.fixture
def queue(tmp_path):
    queue = WriteQueue(tmp_path / "study")
    yield queue
    queue.shutdown()


def raise_disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def test_submit_retries_failed_write_before_later_ones(queue):
    disk_available, drained, failed = (threading.Event() for _ in range(3))
    completed_writes = []

    def write_first():
        if not disk_available.is_set():
            raise_disk_full()
        completed_writes.append("first")

    queue.on_status_changed = lambda: (failed if queue.error else drained).set()
    queue.submit(write_first)
    queue.submit(lambda: completed_writes.append("second"))
    assert failed.wait(TIMEOUT_S)
    with pytest.raises(UnsavedEditsError, match="No space left"):
        queue.flush()
    assert (completed_writes, queue.is_idle) == ([], False)
    disk_available.set()
    assert drained.wait(TIMEOUT_S)
    assert (completed_writes, queue.is_idle) == (["first", "second"], True)


def test_flush_open_sessions_waits_for_pending_write(queue, tmp_path):
    released = threading.Event()
    queue.submit(lambda: released.wait(TIMEOUT_S))
    threading.Timer(0.1, released.set).start()
    flush_open_sessions(tmp_path / "other" / ".." / "study")
    assert released.is_set()
    assert queue.is_idle


def test_flush_open_sessions_raises_only_for_open_queue_of_same_study(queue, tmp_path):
    queue.submit(raise_disk_full)
    flush_open_sessions(tmp_path / "other")
    with pytest.raises(UnsavedEditsError, match="No space left"):
        flush_open_sessions(tmp_path / "study")
    queue.shutdown()
    flush_open_sessions(tmp_path / "study")
