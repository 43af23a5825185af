"""The active class and editing tool, and the edit that a click applies."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from subbasal.core.labels import GrayImage, Labels, Layer, Structure, get_class_name
from subbasal.editing.objects import add_object, reclassify_object, remove_object
from subbasal.editing.painting import Point
from subbasal.editing.regions import add_region, reclassify_region
from subbasal.editing.tracing import trace_nerve
from subbasal.grading import GradingSession
from subbasal.napari.controllers.viewer import ViewerController

TRACE_START_OVERLAY = "trace start"
_DRAG_THRESHOLD_PX = 4
_LEFT_BUTTON = 1


@dataclass(frozen=True, eq=False)
class PaletteEntry:
    """A class that can be drawn, with its shortcut and its initial brush diameter."""

    value: Structure | Layer
    shortcut: str
    brush_size_um: float

    @property
    def name(self) -> str:
        """The name on the entry's button."""
        return "erase" if self.value is Structure.BACKGROUND else get_class_name(self.value)


NERVE = PaletteEntry(Structure.NERVE, "Q", 3)
NEUROMA = PaletteEntry(Structure.NEUROMA, "W", 7)
IMMUNE_CELL = PaletteEntry(Structure.IMMUNE_CELL, "R", 4)
ERASER = PaletteEntry(Structure.BACKGROUND, "E", 10)
EPITHELIUM = PaletteEntry(Layer.EPITHELIUM, "Y", 50)
PLEXUS = PaletteEntry(Layer.PLEXUS, "U", 50)
STROMA = PaletteEntry(Layer.STROMA, "I", 50)
OTHER_LAYER = PaletteEntry(Layer.OTHER, "O", 50)
PALETTE = (NERVE, NEUROMA, IMMUNE_CELL, ERASER, EPITHELIUM, PLEXUS, STROMA, OTHER_LAYER)


class Tool(Enum):
    """An editing tool. Each value is the tool's shortcut."""

    BRUSH = "P"
    TRACE = "T"
    ADD = "A"
    REMOVE = "D"
    RECLASSIFY = "S"


class ToolController(QObject):
    """Keeps the active class and tool consistent with napari's layer controls.

    Attributes
    ----------
    entry : PaletteEntry
        The active class.
    tool : Tool or None
        The active tool. With None, the layer's own mode (such as fill or polygon) applies.
    hidden_entries : set of PaletteEntry
        The classes that are not drawn.
    """

    changed = Signal()

    def __init__(self, controller: ViewerController) -> None:
        super().__init__(controller)
        self.entry = NERVE
        self.tool: Tool | None = None
        self.hidden_entries = {PLEXUS}
        self._controller = controller
        self._trace_start: Point | None = None
        self._last_trace_end: Point | None = None
        self._is_configuring_layer = False
        controller.session_changed.connect(self._on_session_changed)
        controller.frame_index_changed.connect(self._reset_trace)
        controller.viewer.mouse_drag_callbacks.append(self._on_mouse_pressed)

    def select_class(self, entry: PaletteEntry) -> None:
        """Activate a class, and switch to a tool that can draw it if the active one cannot."""
        if entry is not PLEXUS:
            self.set_visible(entry, True)
        layer_mode = self._get_active_layer_mode()
        if entry is not ERASER and self.tool is None and layer_mode in ("fill", "polygon"):
            self._activate(entry, None, layer_mode)
        elif entry is ERASER or self.tool in (None, Tool.REMOVE):
            self._activate(entry, Tool.BRUSH)
        elif self.tool in (Tool.TRACE, Tool.ADD):
            self._activate(entry, Tool.TRACE if entry is NERVE else Tool.ADD)
        else:
            self._activate(entry, self.tool)

    def select_tool(self, tool: Tool) -> None:
        """Activate a tool, and switch to a class that it can draw if it cannot draw this one."""
        unsupported_entries = {Tool.ADD: (NERVE, ERASER), Tool.RECLASSIFY: (ERASER,)}.get(tool, ())
        entry = IMMUNE_CELL if self.entry in unsupported_entries else self.entry
        self._activate(NERVE if tool is Tool.TRACE else entry, tool)
        if tool is not Tool.BRUSH:
            self._check_frame_displayed()

    def set_visible(self, entry: PaletteEntry, is_visible: bool) -> None:
        """Show or hide a class in the label layers."""
        if is_visible == (entry in self.hidden_entries):
            self.hidden_entries ^= {entry}
            self._update_colormaps()
            self.changed.emit()

    def apply_tool(self, point: Point, *, continue_trace: bool = False) -> None:
        """Apply the active tool at a (row, column) ``point`` of the displayed frame.

        The trace tool needs two points. With ``continue_trace``, the first is the end of the
        previous trace.
        """
        start_point = point
        if self.tool is Tool.TRACE:
            trace_start = self._trace_start or (self._last_trace_end if continue_trace else None)
            if trace_start is None:
                self._set_trace_points(start=point, last_end=None)
                return
            self._set_trace_points(start=None, last_end=point)
            start_point = trace_start

        def edit_frame(session: GradingSession, frame_index: int) -> None:
            image, um_per_px = session.images[frame_index], session.um_per_px
            if not session.edit_labels(
                [frame_index],
                lambda labels, _: self._edit_labels(labels, image, start_point, point, um_per_px),
            ):
                self._controller.messages.show_info(
                    "There is nothing here for this tool to change."
                )

        self._controller.apply_to_current_frame(edit_frame)

    def detach(self) -> None:
        """Stop handling the viewer's mouse events."""
        self._controller.viewer.mouse_drag_callbacks.remove(self._on_mouse_pressed)

    def _edit_labels(
        self, labels: Labels, image: GrayImage, start_point: Point, point: Point, um_per_px: float
    ) -> Labels:
        match self.tool, self.entry.value:
            case Tool.TRACE, _:
                return trace_nerve(labels, image, start_point, point, um_per_px)
            case Tool.REMOVE, _:
                return remove_object(labels, image, point, um_per_px)
            case Tool.ADD, Structure() as structure:
                return add_object(labels, image, point, structure, um_per_px)
            case Tool.ADD, Layer() as layer:
                return add_region(labels, point, layer)
            case Tool.RECLASSIFY, Structure() as structure:
                return reclassify_object(labels, point, structure, um_per_px)
            case Tool.RECLASSIFY, Layer() as layer:
                return reclassify_region(labels, point, layer)
        return labels

    def _check_frame_displayed(self) -> None:
        if manager := self._controller.layer_manager:
            self._controller.apply_to_session(lambda _: manager.check_frame_displayed())

    def _get_active_layer_mode(self) -> str | None:
        manager = self._controller.layer_manager
        active_layer = self._controller.viewer.layers.selection.active
        return str(active_layer.mode) if manager and active_layer in manager.label_layers else None

    def _activate(
        self, entry: PaletteEntry, tool: Tool | None, layer_mode: str = "pan_zoom"
    ) -> None:
        self.entry, self.tool = entry, tool
        if tool is Tool.BRUSH:
            layer_mode = "erase" if entry is ERASER else "paint"
        self._is_configuring_layer = True
        try:
            self._reset_trace()
            self._configure_layer(layer_mode)
        finally:
            self._is_configuring_layer = False
        self.changed.emit()

    def _configure_layer(self, layer_mode: str) -> None:
        """Select the label layer of the active class, and set its brush, label and mode."""
        session, manager = self._controller.session, self._controller.layer_manager
        if session is None or manager is None:
            return
        is_structure = isinstance(self.entry.value, Structure)
        layer = manager.structures_layer if is_structure else manager.corneal_layer
        self._controller.viewer.layers.selection.active = layer
        layer.visible = True
        layer.brush_size = max(round(self.entry.brush_size_um / session.um_per_px), 1)
        if self.entry is not ERASER:
            layer.selected_label = int(self.entry.value)
        layer.mode = layer_mode

    def _set_trace_points(self, start: Point | None, last_end: Point | None) -> None:
        self._trace_start, self._last_trace_end = start, last_end
        if (manager := self._controller.layer_manager) is None:
            return
        if self.tool is Tool.TRACE:
            manager.show_overlay(
                TRACE_START_OVERLAY,
                "points",
                np.reshape([start] if start else [], (-1, 2)),
                size=7,
                face_color="transparent",
                border_color="yellow",
                border_width=0.15,
            )
        else:
            manager.remove_overlay(TRACE_START_OVERLAY)

    def _reset_trace(self) -> None:
        self._set_trace_points(start=None, last_end=None)

    def _update_colormaps(self) -> None:
        if manager := self._controller.layer_manager:
            hidden_values = [entry.value for entry in self.hidden_entries]
            manager.hide_classes(
                [value for value in hidden_values if isinstance(value, Structure)],
                [value for value in hidden_values if isinstance(value, Layer)],
            )

    def _on_session_changed(self) -> None:
        if manager := self._controller.layer_manager:
            self._update_colormaps()
            for layer in manager.label_layers:
                layer.events.mode.connect(self._on_layer_controls_changed)
                layer.events.selected_label.connect(self._on_layer_controls_changed)
            self._activate(self.entry, self.tool)

    def _on_layer_controls_changed(self, event: Any) -> None:
        """Adopt a mode or label chosen with napari's controls, and refuse labels of no class."""
        layer, manager = event.source, self._controller.layer_manager
        is_active = layer is self._controller.viewer.layers.selection.active
        if self._is_configuring_layer or manager is None or not is_active:
            return
        if not 0 <= layer.selected_label <= max(Structure):
            layer.selected_label = int(self.entry.value) or 1
            return
        class_type = Structure if layer is manager.structures_layer else Layer
        value = class_type(0 if layer.mode == "erase" else layer.selected_label)
        self.entry = next(entry for entry in PALETTE if entry.value is value)
        if event.type == "mode":
            self.tool = Tool.BRUSH if layer.mode in ("paint", "erase") else None
            self._reset_trace()
        self.changed.emit()

    def _on_mouse_pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        """Apply the tool on a left click, and reset the trace on any other. A drag only pans."""
        # napari resumes this generator for each move and for the release, and updates `event`.
        screen_position, world_position = np.array(event.pos), event.position
        button, is_shift_held = event.button, "Shift" in event.modifiers
        is_drag = False
        yield
        while event.type == "mouse_move":
            is_drag |= bool(np.abs(event.pos - screen_position).max() > _DRAG_THRESHOLD_PX)
            yield
        manager = self._controller.layer_manager
        if is_drag or self.tool in (None, Tool.BRUSH) or manager is None:
            return
        if button != _LEFT_BUTTON:
            self._reset_trace()
        elif not manager.shows_one_frame:
            self._check_frame_displayed()
        elif point := manager.find_pixel_coordinates(world_position):
            self.apply_tool(point, continue_trace=is_shift_held)
