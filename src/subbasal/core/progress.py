"""The callback through which long operations report progress and are cancelled."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], object]
"""Called with the completed and the total step count. It cancels by raising `CancelledError`."""


class CancelledError(Exception):
    """Raised by a progress callback to stop an operation. Completed results are kept."""


def ignore_progress(completed_count: int, total_count: int) -> None:
    """Discard a progress report. This is the default `ProgressCallback`."""
