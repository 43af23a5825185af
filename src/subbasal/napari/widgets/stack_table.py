"""The editable table of a study's stacks and their metadata."""

import html
from collections.abc import Sequence

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from subbasal.io.sheets import SHEET_FIELDS
from subbasal.napari.widgets import controls
from subbasal.study.records import StackRecord

_EYE_COLUMN_WIDTH_PX = 40


class StackTable(QTableWidget):
    """One row for each stack: its read-only name, followed by the `SHEET_FIELDS`."""

    fields_edited = Signal(str, object)
    """A stack's id, and a mapping from the edited field to its new text."""

    def __init__(self) -> None:
        super().__init__(0, 1 + len(SHEET_FIELDS))
        self._records: Sequence[StackRecord] = ()
        controls.configure_table(self, "Double-click a cell to fill it in. The eye is OD or OS.")
        self.setHorizontalHeaderLabels(["stack", *SHEET_FIELDS])
        header, eye_column = self.horizontalHeader(), 1 + SHEET_FIELDS.index("eye")
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(eye_column, QHeaderView.ResizeMode.Fixed)
        header.resizeSection(eye_column, _EYE_COLUMN_WIDTH_PX)
        triggers = QAbstractItemView.EditTrigger
        self.setEditTriggers(triggers.DoubleClicked | triggers.AnyKeyPressed)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.itemChanged.connect(self._on_item_changed)

    def set_records(self, records: Sequence[StackRecord]) -> None:
        """Show ``records``. If they are the same stacks, the selection and an open editor stay."""
        rows = [
            [record.name, *(getattr(record, field) for field in SHEET_FIELDS)] for record in records
        ]
        with QSignalBlocker(self):
            if [record.id for record in records] != [record.id for record in self._records]:
                self.setRowCount(0)
            self._records = records
            controls.set_table_rows(self, rows)
            for row_index, record in enumerate(records):
                name_item = self.item(row_index, 0)
                name_item.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
                name_item.setToolTip(f"<p>{html.escape(record.name)}</p>")  # The cell elides it.

    def get_selected_record(self) -> StackRecord | None:
        """Return the stack in the first selected row, if there is one."""
        row_indices = [item.row() for item in self.selectedItems()]
        return self._records[min(row_indices)] if row_indices else None

    def _on_item_changed(self, item: QTableWidgetItem) -> None:
        field = SHEET_FIELDS[item.column() - 1]
        self.fields_edited.emit(self._records[item.row()].id, {field: item.text()})
