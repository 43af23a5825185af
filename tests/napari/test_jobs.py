import os
import threading
import time

import pytest
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QApplication

from subbasal.napari.jobs import DebouncedJob, JobManager


@pytest.fixture
def jobs(qtbot):
    parent = QObject()
    manager = JobManager(parent)
    yield manager
    manager.cancel()
    wait_until_idle(qtbot, manager)


def wait_until_idle(qtbot, jobs):
    qtbot.waitUntil(lambda: not jobs.running_jobs)


def run_until_cancelled(job):
    while True:
        job.report_progress(0, 1)
        time.sleep(0.005)


def test_start_delivers_calls_then_result_on_gui_thread(qtbot, jobs):
    calls = []

    def record_call(name):
        calls.append((name, threading.current_thread() is threading.main_thread()))

    def compute_result(job):
        record_call("function")
        job.call_in_gui_thread(record_call, "queued call")
        return "result"

    jobs.start("Test", compute_result, record_call, on_end=lambda: record_call("end"))
    wait_until_idle(qtbot, jobs)
    assert calls == [("function", False), ("queued call", True), ("result", True), ("end", True)]


def test_start_reports_runtime_error(qtbot, jobs):
    error = RuntimeError("CUDA out of memory")

    def raise_error(job):
        raise error

    with qtbot.waitSignal(jobs.failed) as blocker:
        jobs.start("Test", raise_error)
    assert (blocker.args, jobs.running_jobs) == ([error], [])


def test_start_does_not_queue_behind_long_jobs(qtbot, jobs):
    for _ in range(os.cpu_count() + 1):
        jobs.start("Long", run_until_cancelled)
    results = []
    jobs.start("Short", lambda job: 1, results.append)
    qtbot.waitUntil(lambda: results == [1])


def test_cancel_calls_only_on_end(qtbot, jobs):
    calls = []
    jobs.start(
        "Test",
        run_until_cancelled,
        calls.append,
        on_error=calls.append,
        on_end=lambda: calls.append("end"),
    )
    jobs.cancel("Test")
    wait_until_idle(qtbot, jobs)
    assert calls == ["end"]


def test_deleted_manager_drops_result(qtbot):
    parent, results, finish_event = QObject(), [], threading.Event()
    manager = JobManager(parent)
    job = manager.start("Test", lambda job: finish_event.wait(10), results.append)
    manager.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    finish_event.set()
    job.worker_thread.join()
    QApplication.processEvents()
    assert (job.is_cancelled, results) == (True, [])


def test_debounced_job_runs_one_job_and_drops_outdated_result(qtbot, jobs):
    started_values, results, finish_event = [], [], threading.Event()

    def create_function():
        value = len(started_values)
        started_values.append(value)
        return lambda job: finish_event.wait(10) and value

    debounced_job = DebouncedJob(jobs, "Test", create_function, results.append)
    debounced_job.request()
    qtbot.waitUntil(lambda: started_values == [0])
    for _ in range(3):
        debounced_job.request()
        qtbot.wait(10)
    assert started_values == [0]
    finish_event.set()
    qtbot.waitUntil(lambda: bool(results))
    assert (started_values, results) == ([0, 1], [1])
