"""Per-user data that is stored outside any study."""

import getpass
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from subbasal.io.files import write_atomically

_GRADER_FILE = "grader.txt"


def get_data_directory() -> Path:
    """Return ``SUBBASAL_HOME`` if it is set, and otherwise the platform's user data directory."""
    return Path(
        os.environ.get("SUBBASAL_HOME") or platformdirs.user_data_path("subbasal", appauthor=False)
    )


def get_default_grader() -> str:
    """Return the most recently used grader name, or else the login name."""
    with suppress(OSError, UnicodeDecodeError):
        if name := (get_data_directory() / _GRADER_FILE).read_text(encoding="utf-8").strip():
            return name
    return getpass.getuser()


def save_default_grader(name: str) -> None:
    """Store ``name`` for `get_default_grader`. A failure to write it is ignored."""
    with suppress(OSError):
        write_atomically(get_data_directory() / _GRADER_FILE, name.encode())
