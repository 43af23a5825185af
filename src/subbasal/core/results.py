"""The result of an operation that continues past bad inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from subbasal.core.errors import InputError, StudyError
from subbasal.core.progress import ProgressCallback


def pluralize(count: int, noun: str) -> str:
    """Return ``count`` with ``noun``, as in "1 frame" or "1,200 frames"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


@dataclass
class BatchResult:
    """What an operation processed, and what it skipped.

    Attributes
    ----------
    frame_count
        The number of frames processed.
    errors
        One message for each input that was skipped, with its cause.
    pixel_sizes
        The pixel sizes of the processed frames, in µm.
    stack_count
        The number of stacks processed, for operations on whole stacks.
    """

    frame_count: int = 0
    errors: list[str] = field(default_factory=list)
    pixel_sizes: set[float] = field(default_factory=set)
    stack_count: int = 0

    def merge(self, other: "BatchResult") -> None:
        """Add the counts and errors of ``other`` to this result."""
        self.frame_count += other.frame_count
        self.errors += other.errors
        self.pixel_sizes |= other.pixel_sizes
        self.stack_count += other.stack_count

    def require_frames(self, message: str) -> None:
        """Raise `StudyError` with the errors and ``message`` if no frame was processed."""
        if not self.frame_count:
            raise StudyError("\n".join([*self.errors, message]))

    def format_summary(self, verb: str) -> str:
        """Return a phrase such as "6 frames at 1.042 µm a pixel", followed by ``verb``."""
        pixel_sizes = ", ".join(f"{um_per_px:.4g}" for um_per_px in sorted(self.pixel_sizes))
        scale = f" at {pixel_sizes} µm a pixel" if pixel_sizes else ""
        return f"{pluralize(self.frame_count, 'frame')}{scale} {verb}"

    @contextmanager
    def collect_errors(self, *context: str) -> Iterator[None]:
        """Record an `InputError` or `StudyError` of the block, prefixed with ``context``."""
        try:
            yield
        except (InputError, StudyError) as error:
            self.errors.append(f"{', '.join(context)}: {error}" if context else str(error))


class ProgressTracker:
    """Counts steps towards ``total``, and reports them to ``progress``."""

    def __init__(self, progress: ProgressCallback, total: int) -> None:
        self._progress, self._total, self._completed = progress, total, 0
        progress(0, total)

    def advance(self, step_count: int = 1) -> None:
        """Report ``step_count`` more steps as completed."""
        self._completed += step_count
        self._progress(min(self._completed, self._total), self._total)

    def create_subtask(self, step_count: int) -> ProgressCallback:
        """Return the callback of a task that stands for the next ``step_count`` steps."""
        offset = self._completed
        self._completed += step_count

        def report_progress(completed: int, total: int) -> None:
            scaled = step_count * completed // total if total else step_count
            self._progress(min(offset + scaled, self._total), self._total)

        return report_progress
