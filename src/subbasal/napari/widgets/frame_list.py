"""The review queue: the open stack's frames, with their status and flags."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from subbasal.core.labels import MAX_OFF_PLEXUS_FRACTION
from subbasal.grading import GradingSession
from subbasal.grading.navigation import format_frame_title, order_frames
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.widgets import controls
from subbasal.study.records import Status

_COLUMNS = _TITLE_COLUMN, _STATUS_COLUMN, _FLAGS_COLUMN = range(3)
_STATUS_COLOURS = {
    Status.APPROVED: "#2e9e4f",
    Status.CORRECTED: "#d98200",
    Status.REJECTED: "#e0524a",
}


class _FrameTableModel(QAbstractTableModel):
    def __init__(self, controller: ViewerController) -> None:
        super().__init__()
        self._controller = controller
        self.frame_order: list[int] = []

    def set_frame_order(self, frame_order: list[int]) -> None:
        self.beginResetModel()
        self.frame_order = frame_order
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.frame_order)

    def columnCount(self, parent: Any = None) -> int:
        return len(_COLUMNS)

    def data(self, model_index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        session, frame_index = self._controller.session, self.frame_order[model_index.row()]
        if session is None or frame_index >= len(session):  # The order is of the last session.
            return None
        if role == Qt.ItemDataRole.DisplayRole:
            return self._format_cell(session, frame_index, model_index.column())
        if role == Qt.ItemDataRole.ForegroundRole and model_index.column() == _STATUS_COLUMN:
            colour = _STATUS_COLOURS.get(session.states[frame_index].status)
            return QColor(colour) if colour else None
        return None

    def _format_cell(self, session: GradingSession, frame_index: int, column: int) -> str:
        state = session.states[frame_index]
        if column == _TITLE_COLUMN:
            prefix = "★ " if state.frame.id in self._controller.selection.frame_ids else ""
            return prefix + format_frame_title(session, frame_index)
        if column == _STATUS_COLUMN:
            return state.status_text
        flags = []
        if state.status != Status.UNSEGMENTED:
            fraction = state.off_plexus_fraction
            if fraction > MAX_OFF_PLEXUS_FRACTION:
                flags.append(f"{fraction:.0%} off plexus")
        if state.annotations.whorl:
            flags.append("whorl")
        return ", ".join(flags)


class FrameList(QTableView):
    """A table of frames whose current row follows the displayed frame."""

    def __init__(self, controller: ViewerController) -> None:
        super().__init__()
        self._controller = controller
        self._model = _FrameTableModel(controller)
        self.setModel(self._model)
        self._configure_view()
        self.clicked.connect(self._on_clicked)
        controller.frame_index_changed.connect(self._select_displayed_frame)
        controller.frames_changed.connect(self.viewport().update)

    def _configure_view(self) -> None:
        controls.configure_table(
            self,
            "Click a frame to go to it, or Shift-click for a range. "
            "★ marks the frames that the eye's metrics are computed from.",
        )
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setShowGrid(False)
        self.setMinimumHeight(90)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)

    @property
    def frame_order(self) -> list[int]:
        """The frame index of each row."""
        return self._model.frame_order

    def get_selected_indices(self) -> list[int]:
        """Return the frame indices of the selected rows, or else that of the displayed frame."""
        frame_indices = [
            frame_index
            for row_range in self.selectionModel().selection()
            for frame_index in self.frame_order[row_range.top() : row_range.bottom() + 1]
        ]
        return frame_indices if len(frame_indices) > 1 else [self._controller.frame_index]

    def update_order(self, *, by_uncertainty: bool) -> None:
        """List the open session's frames, those in the eye's selection first."""
        frame_order = []
        if session := self._controller.session:
            selected_ids = self._controller.selection.frame_ids
            frame_order = order_frames(
                session, by_uncertainty=by_uncertainty, priority_ids=selected_ids
            )
        self._model.set_frame_order(frame_order)
        self._select_displayed_frame()

    def _on_clicked(self, model_index: QModelIndex) -> None:
        self._controller.go_to_frame(self.frame_order[model_index.row()])

    def _select_displayed_frame(self) -> None:
        if self._controller.frame_index not in self.frame_order:
            self.clearSelection()
            return
        row = self.frame_order.index(self._controller.frame_index)
        if not self.selectionModel().isRowSelected(row):
            flags = QItemSelectionModel.SelectionFlag
            self.selectionModel().setCurrentIndex(
                self._model.index(row, 0), flags.ClearAndSelect | flags.Rows
            )
