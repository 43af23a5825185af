"""Messages for the status area, with a masked study's names removed."""

from collections.abc import Iterator
from contextlib import contextmanager

from qtpy.QtCore import QObject, Signal

from subbasal.core.errors import SubbasalError, format_error
from subbasal.core.results import BatchResult
from subbasal.napari import masking
from subbasal.study.store import StudyStore


class MessageController(QObject):
    """Formats results and errors for the grader.

    Attributes
    ----------
    masked_study : StudyStore or None
        The study that was opened last, if it is masked. It stays set after its session closes,
        because a job can still fail with one of its names.
    """

    message_changed = Signal(str, bool)
    """The text, and whether it reports an error."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.masked_study: StudyStore | None = None

    def clear(self) -> None:
        """Remove the current message."""
        self.show_info("")

    def show_info(self, text: str) -> None:
        """Show ``text`` as it is."""
        self.message_changed.emit(text, False)

    def show_error(self, text: str) -> None:
        """Show ``text`` as it is, in the error style."""
        self.message_changed.emit(text, True)

    def show_exception(self, error: Exception) -> None:
        """Show the message of ``error``, masked if the study is."""
        self.show_error(self.format_exception(error))

    def show_result(self, batch_result: BatchResult, summary: str) -> None:
        """Show ``summary``, followed by the errors of ``batch_result``."""
        text = "\n".join([summary, *self.format_errors(batch_result)])
        self.message_changed.emit(text, bool(batch_result.errors))

    def format_errors(self, batch_result: BatchResult) -> list[str]:
        """Return the errors of ``batch_result``, or only their count if the study is masked."""
        errors = batch_result.errors
        return masking.summarize_errors(errors) if self.masked_study else errors

    def format_exception(self, error: Exception) -> str:
        """Return the message of ``error``, without names if the study is masked."""
        message = format_error(error)
        return masking.redact_error(self.masked_study, message) if self.masked_study else message

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Show a `SubbasalError` or `OSError` from the block instead of raising it."""
        try:
            yield
        except (SubbasalError, OSError) as error:
            self.show_exception(error)
