"""The status of the open session's background writes."""

from qtpy.QtCore import QObject, Qt, Signal

from subbasal.core.errors import format_error
from subbasal.grading import GradingSession
from subbasal.napari.controllers.messages import MessageController


class AutosaveMonitor(QObject):
    """Reports the status of a session's write queue on the GUI thread."""

    saved = Signal()
    """Every queued write is on disk."""
    error_changed = Signal(str)
    """The reason why edits are not on disk, or an empty string once they are."""
    _status_changed = Signal()

    def __init__(self, messages: MessageController, parent: QObject) -> None:
        super().__init__(parent)
        self._messages = messages
        self._session: GradingSession | None = None
        self._unmasked_error_text = ""
        self._status_changed.connect(self._on_status_changed, Qt.ConnectionType.QueuedConnection)

    def set_session(self, session: GradingSession | None) -> None:
        """Monitor ``session`` instead of the previous one."""
        if self._session is not None:
            self._session.write_queue.on_status_changed = lambda: None
        self._session = session
        if session is not None:
            session.write_queue.on_status_changed = self._status_changed.emit
        self._on_status_changed()

    def _on_status_changed(self) -> None:
        error = self._session.write_queue.error if self._session else None
        # Masking a message reads the study, so it is not repeated for each retry.
        if (text := format_error(error) if error else "") != self._unmasked_error_text:
            self._unmasked_error_text = text
            self.error_changed.emit(self._messages.format_exception(error) if error else "")
        if self._session and self._session.write_queue.is_idle:
            self.saved.emit()
