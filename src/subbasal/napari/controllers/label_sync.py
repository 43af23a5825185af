"""Commits edits made with napari's own tools to the grading session."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject

from subbasal.core.frame_store import EditableFrameStore
from subbasal.grading import GradingSession
from subbasal.napari.controllers.layer_manager import LayerManager
from subbasal.napari.jobs import call_later


class LabelSynchronizer(QObject):
    """Watches one session's Labels layers until `detach` is called.

    ``undo`` and ``redo`` replace the layers' own methods: napari keeps a history for each layer,
    whereas the session's history spans both.
    """

    def __init__(
        self,
        session: GradingSession,
        layer_manager: LayerManager,
        undo: Callable[[], None],
        redo: Callable[[], None],
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._session = session
        self._layer_manager = layer_manager
        self._is_attached = True
        for layer in layer_manager.label_layers:
            layer.undo, layer.redo = undo, redo
            layer.events.paint.connect(self._on_painted)
            layer.events.data.connect(partial(self._on_data_replaced, layer, layer.data))

    def commit_painting(self) -> None:
        """Commit the painted frames as one undo step, and display what the session accepted."""
        if self._is_attached and self._session.commit_painting():
            self._layer_manager.refresh()

    def detach(self) -> None:
        """Ignore all further edits of the layers."""
        self._is_attached = False

    def _on_painted(self) -> None:
        call_later(self, self.commit_painting)  # napari emits some events before it edits.

    def _on_data_replaced(self, layer: Any, frames: EditableFrameStore, event: Any) -> None:
        """Copy an array that a script or plugin has assigned into ``frames``, and restore those."""
        if self._is_attached and layer.data is not frames:
            if layer.data.shape == frames.shape:
                frames[...] = np.clip(layer.data, 0, 255)
            layer.data = frames
            self.commit_painting()
