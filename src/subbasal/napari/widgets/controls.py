"""Factories for controls and layouts.

Every control has a tooltip, and none takes the keyboard focus from the canvas. Callbacks are
called for the user's input only, not for changes made by the program.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QTableView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

NO_SESSION_MESSAGE = "Open a scan and press Segment first."
ACCENT_STYLE = "background: #1a6fd4; color: white;"
ROW_HEIGHT_PX = 19
SWATCH_SIZE_PX = 12
_SPACING_PX = 4
_TOOLTIP_PROPERTY = "enabledToolTip"

WidgetT = TypeVar("WidgetT", bound=QWidget)


def set_tooltip(widget: QWidget, tooltip: str) -> None:
    """Set the tooltip that ``widget`` shows while it is enabled."""
    widget.setToolTip(tooltip)
    widget.setProperty(_TOOLTIP_PROPERTY, tooltip)


def update_enabled_state(*widgets: QWidget, disabled_if: Mapping[str, bool]) -> None:
    """Enable ``widgets``, unless a condition in ``disabled_if`` holds.

    ``disabled_if`` maps reasons to conditions. The first reason that holds becomes the tooltip.
    """
    reason = next((reason for reason, condition in disabled_if.items() if condition), "")
    for widget in widgets:
        widget.setEnabled(not reason)
        widget.setToolTip(reason or widget.property(_TOOLTIP_PROPERTY) or "")


def escape_mnemonics(text: str) -> str:
    """Return a user's ``text`` so that a button or menu shows each "&" literally."""
    return text.replace("&", "&&")


def create_button(
    text: str, tooltip: str, on_click: Callable[[], object] | None = None
) -> QPushButton:
    """Return a push button."""
    button = _configure_control(QPushButton(text), tooltip)
    if on_click is not None:
        button.clicked.connect(lambda: on_click())
    return button


def create_primary_button(text: str, tooltip: str, on_click: Callable[[], object]) -> QPushButton:
    """Return the highlighted button for a tab's main command."""
    button = create_button(text, tooltip, on_click)
    button.setStyleSheet(
        f"QPushButton:enabled {{ {ACCENT_STYLE} }} "
        "QPushButton { font-weight: bold; padding: 6px; }"
    )
    return button


def create_checkbox(
    text: str, tooltip: str, on_click: Callable[[bool], object] | None = None
) -> QCheckBox:
    """Return a checkbox. ``on_click`` receives the new state."""
    checkbox = _configure_control(QCheckBox(text), tooltip)
    if on_click is not None:
        checkbox.clicked.connect(lambda is_checked: on_click(is_checked))
    return checkbox


def create_combobox(
    items: Sequence[str], tooltip: str, on_select: Callable[[int], object] | None = None
) -> QComboBox:
    """Return a combo box that long items do not widen. ``on_select`` receives the item's index."""
    combobox = _configure_control(QComboBox(), tooltip)
    combobox.addItems(items)
    combobox.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combobox.setMinimumContentsLength(8)
    if on_select is not None:
        combobox.activated.connect(lambda index: on_select(index))
    return combobox


def create_label(text: str = "") -> QLabel:
    """Return a word-wrapped, selectable label that never interprets its text as markup."""
    label = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return label


def create_heading(text: str) -> QLabel:
    """Return a bold label."""
    label = create_label(text)
    label.setStyleSheet("font-weight: bold; margin-top: 4px;")
    return label


def create_swatch(colour: tuple[int, int, int]) -> QIcon:
    """Return a square icon in an RGB ``colour``."""
    pixmap = QPixmap(SWATCH_SIZE_PX, SWATCH_SIZE_PX)
    pixmap.fill(QColor(*colour))
    return QIcon(pixmap)


def configure_table(table: QTableView, tooltip: str) -> None:
    """Give ``table`` compact rows without a row header."""
    _configure_control(table, tooltip)
    table.setWordWrap(False)
    table.verticalHeader().hide()
    table.verticalHeader().setMinimumSectionSize(16)
    table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT_PX)


def create_table(column_titles: Sequence[str], tooltip: str) -> QTableWidget:
    """Return a read-only table whose first column takes the spare width."""
    table = QTableWidget(0, len(column_titles))
    configure_table(table, tooltip)
    table.setHorizontalHeaderLabels(column_titles)
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table


def set_table_rows(table: QTableWidget, rows: Sequence[Sequence[str]]) -> None:
    """Set the contents of ``table``. Cells whose text is unchanged are not touched."""
    table.setRowCount(len(rows))
    for row_index, row in enumerate(rows):
        for column_index, text in enumerate(row):
            if (item := table.item(row_index, column_index)) is None:
                table.setItem(row_index, column_index, QTableWidgetItem(text))
            elif item.text() != text:
                item.setText(text)


def create_row(*items: QWidget | QLayout) -> QHBoxLayout:
    """Return a horizontal layout of ``items``."""
    layout = QHBoxLayout()
    _add_items(layout, items)
    return layout


def create_form(*rows: tuple[str, QWidget | QLayout]) -> QFormLayout:
    """Return a form layout of (label, field) ``rows``."""
    layout = QFormLayout()
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    layout.setSpacing(_SPACING_PX)
    for label, field in rows:
        layout.addRow(label, field)
    return layout


def set_column_layout(
    parent: QWidget,
    *items: QWidget | QLayout,
    stretched_widget: QWidget | None = None,
    margin_px: int = _SPACING_PX,
) -> None:
    """Stack ``items`` in ``parent``. Spare height goes to ``stretched_widget``, or the bottom."""
    layout = QVBoxLayout(parent)
    _add_items(layout, items)
    layout.setContentsMargins(margin_px, margin_px, margin_px, margin_px)
    if stretched_widget is None:
        layout.addStretch()
    else:
        layout.setStretchFactor(stretched_widget, 1)


def _configure_control(widget: WidgetT, tooltip: str) -> WidgetT:
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    set_tooltip(widget, tooltip)
    return widget


def _add_items(layout: QBoxLayout, items: Sequence[QWidget | QLayout]) -> None:
    layout.setSpacing(_SPACING_PX)
    for item in items:
        if isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
