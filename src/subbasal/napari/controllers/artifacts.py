"""Outlines of compression artifacts, which the paper's recipe pastes into its training patches."""

from typing import Any

import numpy as np
from napari.layers import Shapes

from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.convert import get_transform_options

_MIN_VERTEX_COUNT = 3


class ArtifactOutliner:
    """Shows the displayed frame's outlines in a Shapes layer, and saves each change."""

    def __init__(self, controller: ViewerController) -> None:
        self._controller = controller
        self._layer: Any = None
        self._displayed_outlines: object = None
        controller.frame_index_changed.connect(self._update_layer)
        controller.frames_changed.connect(self._update_layer)
        controller.session_changed.connect(self._remove_layer)

    @property
    def is_active(self) -> bool:
        """Whether the Shapes layer is in the viewer."""
        return self._layer is not None and self._layer in self._controller.viewer.layers

    def toggle_layer(self) -> None:
        """Add the Shapes layer, or remove it if it is present."""
        if self.is_active:
            self._remove_layer()
        elif manager := self._controller.layer_manager:
            self._add_layer(manager.image_layer)

    def _add_layer(self, image_layer: Any) -> None:
        options = get_transform_options(image_layer, flat=True)
        self._layer = Shapes(ndim=2, name="compression artifacts", **options)
        self._layer.current_edge_color = "orange"
        self._layer.current_face_color = "transparent"
        self._controller.viewer.add_layer(self._layer)
        self._displayed_outlines = None
        self._update_layer()
        self._layer.events.data.connect(self._on_shapes_changed)
        self._layer.mode = "add_polygon_lasso"
        self._controller.messages.show_info(
            "Draw around each fold. To delete an outline, select it in napari."
        )

    def _remove_layer(self) -> None:
        if self.is_active:
            self._controller.viewer.layers.remove(self._layer)
        self._layer = None

    def _update_layer(self, *_: object) -> None:
        session = self._controller.session
        if session is None or not self.is_active:
            return
        outlines = session.states[self._controller.frame_index].annotations.artifacts
        if outlines != self._displayed_outlines:
            self._displayed_outlines = outlines
            with self._layer.events.data.blocker():
                self._layer.data = []
                if outlines:
                    self._layer.add_polygons([np.array(outline) for outline in outlines])

    def _on_shapes_changed(self, event: Any) -> None:
        if str(event.action) not in ("added", "changed", "removed"):
            return
        outlines = tuple(
            tuple(map(tuple, vertices.round(1).tolist()))
            for vertices in self._layer.data
            if len(vertices) >= _MIN_VERTEX_COUNT
        )
        self._displayed_outlines = outlines
        self._controller.apply_to_current_frame(
            lambda session, frame_index: session.annotate_frames([frame_index], artifacts=outlines)
        )
