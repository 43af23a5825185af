"""Modal dialogs, and opening files in other programs. A cancelled dialog returns None."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QApplication, QFileDialog, QInputDialog, QMessageBox

from subbasal.io.files import list_visible_entries
from subbasal.study.lookup import STUDY_SUFFIX
from subbasal.study.store import is_study

_DIALOG_TITLE = "subbasal"


def ask_directory(prompt: str) -> Path | None:
    """Ask for an existing directory."""
    path = QFileDialog.getExistingDirectory(QApplication.activeWindow(), prompt)
    return Path(path) if path else None


def ask_study_directory(prompt: str) -> Path | None:
    """Ask for a study, or for a directory in which to create one."""
    directory = ask_directory(prompt)
    if directory is None or is_study(directory) or not list_visible_entries(directory):
        return directory
    return directory / f"study{STUDY_SUFFIX}"


def ask_output_directory(prompt: str, subdirectory_name: str) -> Path | None:
    """Ask for an output directory. If it holds unrelated files, return a subdirectory of it."""
    directory = ask_directory(prompt)
    if directory and list_visible_entries(directory) and not (directory / "frames.csv").exists():
        return directory / subdirectory_name
    return directory


def ask_file(prompt: str, name_filter: str) -> Path | None:
    """Ask for an existing file. ``name_filter`` is in Qt's notation, such as "Sheets (*.csv)"."""
    path, _ = QFileDialog.getOpenFileName(QApplication.activeWindow(), prompt, filter=name_filter)
    return Path(path) if path else None


def ask_choice(prompt: str, choices: Sequence[str]) -> int | None:
    """Ask for one of ``choices``, and return its index."""
    items = [f"{number}. {choice}" for number, choice in enumerate(choices, start=1)]
    item, is_accepted = QInputDialog.getItem(
        QApplication.activeWindow(), _DIALOG_TITLE, prompt, items, editable=False
    )
    return items.index(item) if is_accepted else None


def ask_confirmation(prompt: str) -> bool:
    """Ask a question, and return whether the answer is Yes."""
    button = QMessageBox.question(QApplication.activeWindow(), _DIALOG_TITLE, prompt)
    return button == QMessageBox.StandardButton.Yes


def open_file(path: Path) -> None:
    """Open a file with the system's default program."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
