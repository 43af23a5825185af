"""The plugin's keyboard shortcuts, which are active while a stack is open.

An event filter handles them before napari does, whichever layer or widget has the focus. No napari
keymap is changed, so napari's and the user's bindings apply again once the stack is closed.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QDockWidget,
    QLineEdit,
    QMainWindow,
    QPlainTextEdit,
    QTableWidget,
    QTextEdit,
    QWidget,
)

from subbasal.napari.controllers.viewer import ViewerController

HIDE_LABELS_KEY = "H"
_MAX_REPEAT_GAP_MS = 5
_TEXT_INPUT_TYPES = (QLineEdit, QAbstractSpinBox, QTextEdit, QPlainTextEdit, QTableWidget)
_KEY_EVENTS = (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress, QEvent.Type.KeyRelease)
_FOCUS_LOSS_EVENTS = (QEvent.Type.FocusOut, QEvent.Type.WindowDeactivate)


class KeyBindings(QObject):
    """Runs one command for each key press. Auto-repeat runs none."""

    def __init__(self, controller: ViewerController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._commands: dict[str, Callable[[], object]] = {}
        self._hide_labels_context = ExitStack()
        self._held_key: int | None = None
        self._release_timestamps: dict[int, int] = {}
        self.bind(HIDE_LABELS_KEY, self._hide_labels)
        self.bind("Ctrl+Z", controller.undo)
        self.bind("Ctrl+Shift+Z", controller.redo)
        controller.session_changed.connect(self._on_session_changed)
        QApplication.instance().focusChanged.connect(self._on_focus_changed)

    def bind(self, shortcut: str, command: Callable[[], object]) -> None:
        """Bind ``command`` to a ``shortcut`` in Qt's notation, such as "G" or "Ctrl+Shift+Z"."""
        self._commands[shortcut] = command

    def eventFilter(self, receiver: QObject, event: Any) -> bool:
        """Run the command for a key event, and return whether the event was consumed."""
        event_type = event.type()
        if event_type in _FOCUS_LOSS_EVENTS:  # The key's release will go to another window.
            self._restore_labels()
        if event_type not in _KEY_EVENTS:
            return False
        if event_type == QEvent.Type.KeyRelease:
            self._release_timestamps[event.key()] = event.timestamp()
            if event.key() == self._held_key and not event.isAutoRepeat():
                self._restore_labels()
            return False
        command = self._commands.get(_format_shortcut(event))
        if (
            command is None
            or self._controller.session is None
            or isinstance(receiver, _TEXT_INPUT_TYPES)
        ):
            return False
        # Accepting a ShortcutOverride keeps menu shortcuts from consuming the key press.
        event.accept()
        if event_type == QEvent.Type.KeyPress and (
            command == self._hide_labels or not self._is_repeat(event)
        ):
            command()
        return True

    def _is_repeat(self, press_event: Any) -> bool:
        """Return whether ``press_event`` comes from a held key.

        X11 repeats a key as a release and a press with one timestamp. On a busy computer Qt can
        handle the release before the press arrives, and then flags neither as a repeat.
        """
        release_timestamp = self._release_timestamps.get(press_event.key())
        return press_event.isAutoRepeat() or bool(
            release_timestamp
            and 0 <= press_event.timestamp() - release_timestamp <= _MAX_REPEAT_GAP_MS
        )

    def _hide_labels(self) -> None:
        if self._controller.layer_manager and self._held_key is None:
            self._held_key = getattr(Qt.Key, f"Key_{HIDE_LABELS_KEY}")
            self._hide_labels_context.enter_context(self._controller.layer_manager.hide_labels())

    def _restore_labels(self) -> None:
        self._held_key = None
        self._hide_labels_context.close()

    def _on_session_changed(self) -> None:
        self._restore_labels()
        if self._controller.session:
            window = _get_root_widget(self._controller.parent())
            for widget in window.findChildren(QWidget):
                if widget.inherits("QOpenGLWidget"):  # The canvas.
                    widget.installEventFilter(self)
            self._on_focus_changed(None, QApplication.focusWidget())

    def _on_focus_changed(self, _: QWidget | None, focused_widget: QWidget | None) -> None:
        """Filter the events of the focused widget, if it is in this viewer and in no dialog.

        A filter on the whole application would be called for objects under destruction too.
        """
        if (
            focused_widget is not None
            and isinstance(focused_widget.window(), QMainWindow | QDockWidget)
            and _get_root_widget(focused_widget) is _get_root_widget(self._controller.parent())
        ):
            focused_widget.installEventFilter(self)


def _format_shortcut(event: Any) -> str:
    modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
    if Qt.Key.Key_0 <= event.key() <= Qt.Key.Key_9:  # Some layouts need Shift for a digit.
        modifiers &= ~Qt.KeyboardModifier.ShiftModifier
    return QKeySequence(modifiers.value | event.key()).toString()


def _get_root_widget(widget: QWidget) -> QWidget:
    while (parent := widget.parentWidget()) is not None:
        widget = parent
    return widget
