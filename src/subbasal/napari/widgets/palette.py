"""The buttons and shortcuts for the classes and the editing tools."""

from functools import partial

from qtpy.QtWidgets import QCheckBox, QGridLayout, QHBoxLayout, QPushButton, QWidget

from subbasal.core.labels import get_class_colour
from subbasal.napari.controllers.key_bindings import HIDE_LABELS_KEY, KeyBindings
from subbasal.napari.controllers.tools import ERASER, PALETTE, PaletteEntry, Tool, ToolController
from subbasal.napari.widgets import controls

_GRID_ROW_COUNT = 4
_BUTTON_STYLE = f"QPushButton {{ padding: 3px; }} QPushButton:checked {{ {controls.ACCENT_STYLE} }}"
_DEFAULT_HINT = f"Hold {HIDE_LABELS_KEY} for the bare image. Ctrl-Z undoes."
_TOOL_HINTS = {
    Tool.BRUSH: "Paint with the class. [ and ] change the size.",
    Tool.TRACE: "Click both ends of a nerve. Shift-click continues.",
    Tool.ADD: "Click a cell or neuroma, or where a layer begins.",
    Tool.REMOVE: "Click a cell, neuroma or nerve segment.",
    Tool.RECLASSIFY: "Click an object to give it the class.",
}


class PaletteWidget(QWidget):
    """A view of a `ToolController`."""

    def __init__(self, tool_controller: ToolController, key_bindings: KeyBindings) -> None:
        super().__init__()
        self._tool_controller = tool_controller
        self.class_buttons: dict[PaletteEntry, QPushButton] = {}
        self.visibility_checkboxes: dict[PaletteEntry, QCheckBox] = {}
        self.tool_buttons: dict[Tool, QPushButton] = {}
        self.hint_label = controls.create_label()
        controls.set_column_layout(
            self,
            self._create_class_grid(key_bindings),
            self._create_tool_row(key_bindings),
            self.hint_label,
            margin_px=0,
        )
        tool_controller.changed.connect(self._update_controls)
        self._update_controls()

    def _create_class_grid(self, key_bindings: KeyBindings) -> QGridLayout:
        grid = QGridLayout()
        grid.setSpacing(2)
        for index, entry in enumerate(PALETTE):
            group_index, row = divmod(index, _GRID_ROW_COUNT)
            checkbox_column, button_column = 2 * group_index, 2 * group_index + 1
            self.class_buttons[entry] = self._create_class_button(entry)
            grid.addWidget(self.class_buttons[entry], row, button_column)
            grid.setColumnStretch(button_column, 1)
            if entry.value != 0:  # Label 0 is never drawn.
                self.visibility_checkboxes[entry] = controls.create_checkbox(
                    "", f"Show {entry.name}.", partial(self._tool_controller.set_visible, entry)
                )
                grid.addWidget(self.visibility_checkboxes[entry], row, checkbox_column)
            key_bindings.bind(entry.shortcut, partial(self._tool_controller.select_class, entry))
        return grid

    def _create_class_button(self, entry: PaletteEntry) -> QPushButton:
        button = controls.create_button(
            f"{entry.name}  {entry.shortcut}",
            "Erase structures." if entry is ERASER else f"Draw {entry.name}.",
            partial(self._tool_controller.select_class, entry),
        )
        button.setCheckable(True)
        button.setStyleSheet(_BUTTON_STYLE + "QPushButton { text-align: left; }")
        button.setIcon(controls.create_swatch(get_class_colour(entry.value)))
        return button

    def _create_tool_row(self, key_bindings: KeyBindings) -> QHBoxLayout:
        for tool in Tool:
            select_tool = partial(self._tool_controller.select_tool, tool)
            button = controls.create_button(
                f"{tool.name.capitalize()} {tool.value}", _TOOL_HINTS[tool], select_tool
            )
            button.setCheckable(True)
            button.setStyleSheet(_BUTTON_STYLE)
            self.tool_buttons[tool] = button
            key_bindings.bind(tool.value, select_tool)
        return controls.create_row(*self.tool_buttons.values())

    def _update_controls(self) -> None:
        tools = self._tool_controller
        for entry, button in self.class_buttons.items():
            button.setChecked(entry is tools.entry)
        for entry, checkbox in self.visibility_checkboxes.items():
            checkbox.setChecked(entry not in tools.hidden_entries)
        for tool, button in self.tool_buttons.items():
            button.setChecked(tool is tools.tool)
        self.hint_label.setText(_TOOL_HINTS[tools.tool] if tools.tool else _DEFAULT_HINT)
