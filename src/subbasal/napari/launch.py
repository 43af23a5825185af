"""A viewer with the plugin's dock widget open, for ``subbasal view``."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import napari
from napari import run
from napari.layers import Layer
from qtpy.QtCore import Qt  # noqa: F401  Raises ImportError early if no Qt binding is installed.

from subbasal.core.errors import SubbasalError
from subbasal.napari.reader import read_layers, read_sample

__all__ = ["open_viewer", "run"]

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def open_viewer(paths: Sequence[Path]) -> napari.Viewer:
    """Open a viewer with the dock widget, without starting the event loop.

    Parameters
    ----------
    paths : sequence of Path
        Scans or a study. If empty, the simulated sample is opened.

    Returns
    -------
    napari.Viewer
        The new viewer.

    Raises
    ------
    SubbasalError
        If there is no display, or ``paths`` cannot be read.
    """
    if sys.platform == "linux" and not any(name in os.environ for name in _DISPLAY_VARIABLES):
        raise SubbasalError(
            "There is no screen to open a window on: DISPLAY and WAYLAND_DISPLAY are not set. "
            "The other commands need no screen."
        )
    layers = read_layers([str(path) for path in paths]) if paths else read_sample()
    viewer = napari.Viewer(title="subbasal")
    for layer_data in layers:
        viewer.add_layer(Layer.create(*layer_data))
    viewer.window.add_plugin_dock_widget("subbasal")
    return viewer
