"""Ordered, lazy parallel maps whose memory use is bounded."""

import multiprocessing
import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from subbasal.core.errors import SubbasalError

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
MAX_WORKER_COUNT = 8
_PARENT_POLL_INTERVAL_S = 0.5
MIN_CALLS_FOR_PROCESSES = 60
"""Below this call count, measuring frames takes less time than starting worker processes."""


def iter_batches(items: Iterable[ItemT], batch_size: int) -> Iterator[list[ItemT]]:
    """Yield lists of ``batch_size`` consecutive items. The last list can be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, batch_size)):
        yield batch


def map_in_threads(
    function: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    thread_count: int | None = None,
    initializer: Callable[[], object] | None = None,
) -> Iterator[ResultT]:
    """Yield ``function(item)`` for each item, in order, computed in a thread pool.

    Unlike `Executor.map`, this consumes ``items`` only a bounded distance ahead of the results.

    Parameters
    ----------
    function
        A thread-safe function.
    items
        Its arguments, which are iterated on the calling thread.
    thread_count
        The CPU count by default, and at most `MAX_WORKER_COUNT`.
    initializer
        Called once in each thread.
    """
    thread_count = min(thread_count or os.cpu_count() or 1, MAX_WORKER_COUNT)
    with ThreadPoolExecutor(thread_count, initializer=initializer) as executor:
        yield from _map_in_order(executor, function, items, max_pending_count=thread_count**2)


def call_in_processes(calls: Iterable[Callable[[], ResultT]], call_count: int) -> Iterator[ResultT]:
    """Yield the result of each call, in order, computed in worker processes if that is faster.

    Parameters
    ----------
    calls
        Picklable callables without arguments, such as CPU-bound code that holds the GIL.
    call_count
        An estimate of their number. Below `MIN_CALLS_FOR_PROCESSES` they run in this process.

    Raises
    ------
    SubbasalError
        If a worker process dies.
    """
    # loky reuses its workers between calls, and needs no __main__ guard in a user's script.
    import loky

    worker_count = min(loky.cpu_count(), MAX_WORKER_COUNT)
    # Cluster workers are daemon processes, which cannot have child processes.
    if (
        call_count < MIN_CALLS_FOR_PROCESSES
        or worker_count < 2
        or multiprocessing.current_process().daemon
    ):
        return map(operator.call, calls)
    return _call_in_workers(calls, worker_count)


def _call_in_workers(
    calls: Iterable[Callable[[], ResultT]], worker_count: int
) -> Iterator[ResultT]:
    import loky

    executor = loky.get_reusable_executor(
        worker_count, initializer=_exit_with_parent, initargs=(os.getpid(),)
    )
    try:
        yield from _map_in_order(executor, operator.call, calls, max_pending_count=4 * worker_count)
    except BrokenExecutor as error:
        raise SubbasalError(
            "A worker process died, most likely for lack of memory. "
            "Close other programs and try again."
        ) from error


def _exit_with_parent(parent_pid: int) -> None:
    """Terminate this worker when its parent process exits or is killed."""
    import psutil

    def wait_and_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_INTERVAL_S)
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def _map_in_order(
    executor: Executor,
    function: Callable[[ItemT], ResultT],
    items: Iterable[ItemT],
    max_pending_count: int,
) -> Iterator[ResultT]:
    pending_futures: deque[Future[ResultT]] = deque()
    for item in items:
        pending_futures.append(executor.submit(function, item))
        while pending_futures and (
            pending_futures[0].done() or len(pending_futures) > max_pending_count
        ):
            yield pending_futures.popleft().result()
    while pending_futures:
        yield pending_futures.popleft().result()
