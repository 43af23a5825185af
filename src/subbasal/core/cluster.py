"""Maps a function over stacks, locally or on a Dask cluster that shares the file system."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from subbasal.core.errors import SubbasalError
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import ProgressTracker

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 30
_POLL_INTERVAL_S = 1
logger = logging.getLogger(__name__)


def map_tasks(
    function: Callable[[ItemT, ProgressCallback], ResultT],
    items: Sequence[ItemT],
    sizes: Sequence[int],
    scheduler: str | None,
    progress: ProgressCallback,
) -> list[ResultT]:
    """Return the result of ``function`` for each item, in order.

    Parameters
    ----------
    function
        Takes an item and a progress callback. It must be idempotent, since a task is run again
        if its worker dies.
    items
        The tasks' inputs.
    sizes
        Each task's weight in ``progress``.
    scheduler
        The address of a Dask scheduler, or None to run in this process.
    progress
        Receives the completed and the total size.

    Raises
    ------
    SubbasalError
        If the scheduler is unreachable or has no workers, or workers keep dying on one task.
    """
    tracker = ProgressTracker(progress, sum(sizes))
    if scheduler is None:
        return [
            function(item, tracker.create_subtask(size))
            for item, size in zip(items, sizes, strict=True)
        ]
    with _connect_client(scheduler) as client:
        from distributed import KilledWorker

        futures = client.map(partial(_call_without_progress, function), items, pure=False)
        _wait_for_tasks(client, dict(zip(futures, sizes, strict=True)), tracker)
        try:
            return client.gather(futures)
        except KilledWorker as error:
            raise SubbasalError(
                "Dask workers keep dying on one stack. Give them more memory, and run this again."
            ) from error


def _connect_client(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise SubbasalError(
            'A scheduler needs the cluster extra: pip install ".[cluster]"'
        ) from error
    try:
        return Client(scheduler, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise SubbasalError(f"There is no Dask scheduler at {scheduler}: {error}") from error


def _wait_for_tasks(client: Any, sizes_by_future: dict[Any, int], tracker: ProgressTracker) -> None:
    """Return when all tasks are done. Raise if the cluster has had no worker for too long."""
    from distributed import wait

    pending, deadline = set(sizes_by_future), None
    while pending:
        with suppress(TimeoutError):
            wait(pending, timeout=_POLL_INTERVAL_S)
        completed = {future for future in pending if future.done()}
        pending -= completed
        tracker.advance(sum(sizes_by_future[future] for future in completed))
        if not pending or client.nthreads():
            deadline = None
        elif deadline is None:
            deadline = time.monotonic() + WORKER_TIMEOUT_S
            logger.warning("The Dask scheduler has no workers. Waiting %g s.", WORKER_TIMEOUT_S)
        elif time.monotonic() > deadline:
            raise SubbasalError(
                f"The Dask scheduler at {client.scheduler.address} has had no workers for "
                f"{WORKER_TIMEOUT_S:g} s. Start some, then run this again."
            )


def _call_without_progress(
    function: Callable[[ItemT, ProgressCallback], ResultT], item: ItemT
) -> ResultT:
    return function(item, ignore_progress)
