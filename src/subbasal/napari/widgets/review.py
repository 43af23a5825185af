"""The Review tab: the palette, the queue, and the commands on whole frames."""

from functools import partial

from qtpy.QtWidgets import QHBoxLayout, QMenu, QWidget

from subbasal.core.labels import Layer, get_class_name
from subbasal.grading import GradingSession
from subbasal.grading.navigation import format_progress
from subbasal.napari.controllers.artifacts import ArtifactOutliner
from subbasal.napari.controllers.key_bindings import KeyBindings
from subbasal.napari.controllers.overlays import set_fold_overlay, set_uncertainty_overlay
from subbasal.napari.controllers.review import ReviewController
from subbasal.napari.controllers.segmentation import SegmentationController
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.tools import PALETTE, ToolController
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.frame_list import FrameList
from subbasal.napari.widgets.palette import PaletteWidget
from subbasal.napari.widgets.stack_selector import StackSelector
from subbasal.study.records import ReadingStatus, Status

APPROVE_KEY, REJECT_KEY, CARRY_KEY, WHORL_KEY = "G", "N", "C", "K"
_FILL_SHORTCUTS = {
    entry.value: f"Shift+{entry.shortcut}" for entry in PALETTE if isinstance(entry.value, Layer)
}
_BY_FRAME, _BY_UNCERTAINTY = "by frame", "by uncertainty"


class ReviewWidget(QWidget):
    """The controls for correcting and approving the open stack."""

    def __init__(
        self,
        controller: ViewerController,
        session_loader: SessionLoader,
        segmentation: SegmentationController,
        tool_controller: ToolController,
        key_bindings: KeyBindings,
    ) -> None:
        super().__init__()
        self._controller = controller
        self._review = ReviewController(controller)
        self._outliner = ArtifactOutliner(controller)
        self.stack_selector = StackSelector(controller, session_loader)
        self.palette_widget = PaletteWidget(tool_controller, key_bindings)
        self.frame_list = FrameList(controller)
        self._create_layout()
        self._bind_keys(key_bindings)
        self._connect_signals(session_loader, segmentation)
        self._on_session_changed()

    def _create_layout(self) -> None:
        controls.set_column_layout(
            self,
            self.stack_selector.combobox,
            self.palette_widget,
            self._create_button_row(),
            self._create_checkbox_row(),
            self._create_progress_row(),
            self.frame_list,
            stretched_widget=self.frame_list,
        )

    def _create_button_row(self) -> QHBoxLayout:
        self.approve_button = controls.create_primary_button(
            f"Approve  {APPROVE_KEY}",
            "Approve these labels, and go to the next frame.",
            partial(self._on_decision_clicked, Status.APPROVED),
        )
        self.reject_button = controls.create_button(
            f"Reject  {REJECT_KEY}",
            "Exclude this frame from all metrics, and go to the next frame.",
            partial(self._on_decision_clicked, Status.REJECTED),
        )
        self.carry_button = controls.create_button(
            f"Carry  {CARRY_KEY}",
            "Apply your corrections from the last approved frame that overlaps this one.",
            self._review.carry_corrections,
        )
        self.more_button = controls.create_button(
            "More", "Reopen, revert or restore a frame, or label whole frames as one layer."
        )
        self.more_button.setMenu(QMenu(self.more_button))
        self.more_button.menu().aboutToShow.connect(self._populate_menu)
        return controls.create_row(
            self.approve_button, self.reject_button, self.carry_button, self.more_button
        )

    def _create_checkbox_row(self) -> QHBoxLayout:
        self.whorl_checkbox = controls.create_checkbox(
            f"Whorl  {WHORL_KEY}",
            "The frames selected in the list show the whorl, and are reported separately.",
            self._on_whorl_clicked,
        )
        self.selected_checkbox = controls.create_checkbox(
            "★ Counts",
            "This frame is one of those that the eye's metrics are computed from.",
            self._on_selected_clicked,
        )
        self.uncertainty_checkbox = controls.create_checkbox(
            "Show doubt",
            "Show in yellow where the prediction is uncertain.",
            lambda _: self._update_overlays(),
        )
        self.folds_checkbox = controls.create_checkbox(
            "Folds",
            "Show in orange where the model found a compression fold.",
            lambda _: self._update_overlays(),
        )
        return controls.create_row(
            self.whorl_checkbox,
            self.selected_checkbox,
            self.uncertainty_checkbox,
            self.folds_checkbox,
        )

    def _create_progress_row(self) -> QHBoxLayout:
        self.progress_label = controls.create_label()
        self.order_combobox = controls.create_combobox(
            [_BY_FRAME, _BY_UNCERTAINTY], "The order of the queue.", lambda _: self._update_queue()
        )
        layout = controls.create_row(self.progress_label, self.order_combobox)
        layout.setStretchFactor(self.progress_label, 1)
        return layout

    def _bind_keys(self, key_bindings: KeyBindings) -> None:
        key_bindings.bind(APPROVE_KEY, self.approve_button.click)
        key_bindings.bind(REJECT_KEY, self.reject_button.click)
        key_bindings.bind(CARRY_KEY, self.carry_button.click)
        key_bindings.bind(WHORL_KEY, self.whorl_checkbox.click)
        for layer, shortcut in _FILL_SHORTCUTS.items():
            key_bindings.bind(shortcut, partial(self._fill_selected_frames, layer))

    def _connect_signals(
        self, session_loader: SessionLoader, segmentation: SegmentationController
    ) -> None:
        self._controller.session_changed.connect(self._on_session_changed)
        self._controller.selection.changed.connect(self._update_queue)
        self._controller.frames_changed.connect(self._on_frames_changed)
        self._controller.frame_index_changed.connect(self._update_frame_controls)
        session_loader.session_opened.connect(self._on_session_opened)
        segmentation.segmentation_finished.connect(self._update_queue)

    def _populate_menu(self) -> None:
        menu = self.more_button.menu()
        menu.clear()
        if (session := self._controller.session) is None:
            return
        self._add_history_actions(menu, session, self._controller.frame_index)
        menu.addSeparator()
        self._add_fill_actions(menu)
        menu.addSeparator()
        is_outlining = self._outliner.is_active
        title = "Stop outlining artifacts" if is_outlining else "Outline compression artifacts"
        menu.addAction(title, self._outliner.toggle_layer)

    def _add_history_actions(self, menu: QMenu, session: GradingSession, frame_index: int) -> None:
        state = session.states[frame_index]
        for name, reading in session.get_colleague_readings(frame_index).items():
            title = f"Start from {controls.escape_mnemonics(name)} ({reading.record.status})"
            menu.addAction(title, partial(self._review.start_from_colleague, reading))
        menu.addAction("Undo\tCtrl+Z", self._controller.undo)
        menu.addAction("Redo\tCtrl+Shift+Z", self._controller.redo)
        menu.addAction("Reopen", self._review.reopen_frame).setEnabled(state.is_decided)
        revert_action = menu.addAction("Revert to the prediction", self._review.revert_frame)
        revert_action.setEnabled(state.reading is not None)
        menu.addAction("Bring back earlier labels…", self._review.restore_earlier_labels)

    def _add_fill_actions(self, menu: QMenu) -> None:
        frame_count = len(self.frame_list.get_selected_indices())
        target = f"{frame_count} frames" if frame_count > 1 else "the whole frame"
        for layer, shortcut in _FILL_SHORTCUTS.items():
            title = f"Call {target} {get_class_name(layer)}\t{shortcut}"
            menu.addAction(title, partial(self._fill_selected_frames, layer))

    def _fill_selected_frames(self, layer: Layer) -> None:
        self._review.fill_frames(self.frame_list.get_selected_indices(), layer)

    def _on_decision_clicked(self, status: ReadingStatus) -> None:
        self._review.decide_and_advance(status, self.frame_list.frame_order)

    def _on_whorl_clicked(self, is_checked: bool) -> None:
        self._review.set_whorl(self.frame_list.get_selected_indices(), is_checked)
        self._update_frame_controls()  # Resets the checkbox if the command was refused.

    def _on_selected_clicked(self, is_checked: bool) -> None:
        self._controller.selection.set_selected(self._controller.frame_index, is_checked)

    def _on_session_opened(self) -> None:
        # An adjudicator's queue holds only the disputed frames.
        frame_order = self.frame_list.frame_order
        if frame_order and self._controller.frame_index not in frame_order:
            self._controller.go_to_frame(frame_order[0])

    def _on_session_changed(self) -> None:
        controls.update_enabled_state(
            self.stack_selector.combobox,
            self.palette_widget,
            self.approve_button,
            self.reject_button,
            self.carry_button,
            self.more_button,
            self.whorl_checkbox,
            self.selected_checkbox,
            self.uncertainty_checkbox,
            self.folds_checkbox,
            disabled_if={controls.NO_SESSION_MESSAGE: self._controller.session is None},
        )
        self._update_queue()

    def _on_frames_changed(self, frame_indices: list[int]) -> None:
        self._update_progress()
        if self._controller.frame_index in frame_indices:
            self._update_frame_controls()

    def _update_queue(self) -> None:
        by_uncertainty = self.order_combobox.currentText() == _BY_UNCERTAINTY
        self.frame_list.update_order(by_uncertainty=by_uncertainty)
        self._update_progress()
        self._update_frame_controls()

    def _update_progress(self) -> None:
        session, selected_ids = self._controller.session, self._controller.selection.frame_ids
        self.progress_label.setText(
            format_progress(session, self.frame_list.frame_order, selected_ids)
            if session
            else controls.NO_SESSION_MESSAGE
        )

    def _update_frame_controls(self) -> None:
        if session := self._controller.session:
            state = session.states[self._controller.frame_index]
            self.whorl_checkbox.setChecked(state.annotations.whorl)
            self.selected_checkbox.setChecked(
                state.frame.id in self._controller.selection.frame_ids
            )
            self._update_overlays()

    def _update_overlays(self) -> None:
        session, manager = self._controller.session, self._controller.layer_manager
        if session is None or manager is None:
            return
        state = session.states[self._controller.frame_index]
        set_uncertainty_overlay(manager, state if self.uncertainty_checkbox.isChecked() else None)
        set_fold_overlay(manager, state if self.folds_checkbox.isChecked() else None)
