import os
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from subbasal.core.errors import SubbasalError
from subbasal.core.parallel import call_in_processes

PARENT_PROGRAM = """
import os, time, loky
from subbasal.core.parallel import call_in_processes
loky.cpu_count = lambda: 2
list(call_in_processes([os.getpid] * 100, 100))
print(flush=True)
time.sleep(600)
"""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_call_in_processes_reports_dead_worker_and_recovers(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    with pytest.raises(SubbasalError, match="worker process died"):
        list(call_in_processes([partial(os._exit, 1)], 100))
    assert list(call_in_processes([partial(abs, -1)], 100)) == [1]


def test_call_in_processes_terminates_workers_when_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT_PROGRAM], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    deadline = time.monotonic() + 60
    while any(map(is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(children) >= 2
    assert not any(map(is_alive, children))
