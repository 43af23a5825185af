"""Starts napari with the panel open."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from subbasal.cli.console import run_with_progress
from subbasal.core.errors import SubbasalError


def open_window(paths: Sequence[Path]) -> None:
    """Open ``paths`` in napari, and return when its window is closed."""
    if sys.platform == "win32":
        importlib.import_module("torch")  # Its DLLs fail to load after Qt's.
    with run_with_progress("Opening"):
        try:
            from subbasal.napari import launch
        except ImportError as error:
            raise SubbasalError(
                f"The window cannot open ({error}). Install subbasal with its 'qt' extra."
            ) from error
        launch.open_viewer(paths)
    launch.run()
