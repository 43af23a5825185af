"""Shows the library's logged warnings, such as a moved or replaced scan, as notifications."""

import logging
from functools import partial
from logging.handlers import QueueHandler
from queue import SimpleQueue

from napari.utils.notifications import show_warning
from qtpy.QtCore import QObject

from subbasal.core.results import pluralize
from subbasal.napari.controllers.session_loader import OPENING_JOB
from subbasal.napari.controllers.viewer import ViewerController

MAX_WARNING_COUNT = 10


class WarningRelay(QObject):
    """Queues warnings from any thread, and shows them when a job starts or ends."""

    def __init__(self, controller: ViewerController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._records = SimpleQueue[logging.LogRecord]()
        self._handler = QueueHandler(self._records)
        self._handler.setLevel(logging.WARNING)
        logging.getLogger("subbasal").addHandler(self._handler)
        self.destroyed.connect(partial(_remove_handler, self._handler))
        controller.jobs.jobs_changed.connect(self._show_warnings)

    def detach(self) -> None:
        """Stop collecting warnings."""
        _remove_handler(self._handler)

    def _show_warnings(self) -> None:
        # Whether a study is masked is known only once it is open.
        if self._records.empty() or self._controller.jobs.is_running(OPENING_JOB):
            return
        records = [self._records.get() for _ in range(self._records.qsize())]
        messages = list(dict.fromkeys(record.getMessage() for record in records))
        if self._controller.messages.masked_study:
            show_warning(
                f"{pluralize(len(messages), 'warning')} about this study's scans or files. "
                "The details contain names, and are not shown in a masked study."
            )
        else:
            omitted_count = len(messages) - MAX_WARNING_COUNT
            footer = [f"… and {omitted_count} more."] if omitted_count > 0 else []
            show_warning("\n".join([*messages[:MAX_WARNING_COUNT], *footer]))


def _remove_handler(handler: logging.Handler, *_: object) -> None:
    logging.getLogger("subbasal").removeHandler(handler)
