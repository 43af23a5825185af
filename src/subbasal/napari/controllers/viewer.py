"""The grading session that is open in a viewer, which all tabs share."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer
from napari.utils.notifications import show_warning
from qtpy.QtCore import QObject, QTimer, Signal

from subbasal.api import Study
from subbasal.grading import Grader, GradingSession
from subbasal.grading.navigation import format_stack_title
from subbasal.grading.recovery import close_with_recovery
from subbasal.io.user_data import get_default_grader
from subbasal.napari import masking
from subbasal.napari.controllers.autosave import AutosaveMonitor
from subbasal.napari.controllers.export import export_open_stack
from subbasal.napari.controllers.label_sync import LabelSynchronizer
from subbasal.napari.controllers.layer_manager import LayerManager
from subbasal.napari.controllers.messages import MessageController
from subbasal.napari.controllers.selection import SelectionController
from subbasal.napari.convert import create_image_layer_data
from subbasal.napari.jobs import JobManager, call_later
from subbasal.napari.layer_sources import ScanLayerSource, StackLayerSource, get_layer_source
from subbasal.napari.layer_visibility import is_scan_layer
from subbasal.napari.undo_archive import UndoArchive
from subbasal.napari.writer import EXPORTER_KEY

_DEBOUNCE_MS = 200


class ViewerController(QObject):
    """Opens and closes a session in a viewer, and applies commands to it.

    Attributes
    ----------
    session : GradingSession or None
        The open session.
    layer_manager : LayerManager or None
        The layers of the open session.
    frame_index : int
        The index of the displayed frame.
    grader : Grader
        The grader for whom the next session is opened.
    device : str or None
        The device for segmenting, screening and training. None selects it automatically.
    """

    session_changed = Signal()
    frames_changed = Signal(list)
    """The labels, status or annotations of the frames with these indices have changed."""
    frame_index_changed = Signal()
    models_changed = Signal()
    stacks_changed = Signal()
    """Stacks were added or removed, or their metadata has changed."""
    undo_exhausted = Signal()
    """Undo was requested, and the open session has no step left."""

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        # napari passes a proxy, which wraps the layers that it returns and so breaks `is`.
        self.viewer = inspect.unwrap(viewer)
        self.jobs = JobManager(self)
        self.messages = MessageController(self)
        self.autosave = AutosaveMonitor(self.messages, self)
        self.selection = SelectionController(self.jobs, self)
        self.undo_archive = UndoArchive()
        self.grader = Grader(get_default_grader())
        self.device: str | None = None
        self.session: GradingSession | None = None
        self.layer_manager: LayerManager | None = None
        self.frame_index = 0
        # None once the session is released, which can be before its layers are removed.
        self._synchronizer: LabelSynchronizer | None = None
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._connect_signals()

    def _connect_signals(self) -> None:
        self.jobs.failed.connect(self.messages.show_exception)
        self.autosave.saved.connect(self._debounce_timer.start)
        self.frame_index_changed.connect(self._debounce_timer.start)
        self._debounce_timer.timeout.connect(self._on_debounce_timeout)
        self.stacks_changed.connect(self._on_stacks_changed)
        self.viewer.dims.events.point.connect(self._on_slider_moved)
        self.viewer.layers.events.connect(self._on_layer_event)
        self.viewer.layers.events.removing.connect(self._on_layer_removing)

    @property
    def study(self) -> Study | None:
        """The open session's study, on which the tabs run every study operation."""
        return Study(self.session.study.path) if self.session else None

    def open_session(
        self, session: GradingSession, image_layer: Any = None, *, resume: bool = True
    ) -> None:
        """Close the open session, and display ``session``.

        Parameters
        ----------
        session : GradingSession
            The session to display.
        image_layer : napari.layers.Image, optional
            The layer that already shows the session's frames. By default one is added.
        resume : bool
            Whether to go to the frame that the grader displayed last.
        """
        self.close_session()
        self.messages.masked_study = session.study if session.study.settings.masked else None
        manager = LayerManager(
            self.viewer, self._prepare_image_layer(session, image_layer), session
        )
        self.session, self.layer_manager = session, manager
        self._synchronizer = LabelSynchronizer(session, manager, self.undo, self.redo, self)
        for layer in manager.label_layers:
            layer.metadata[EXPORTER_KEY] = partial(self._export_stack, session)
        session.on_change = self._on_frames_changed
        self.autosave.set_session(session)
        self.selection.set_session(session)
        self.frame_index = manager.frame_index
        manager.clamp_slider()
        if resume and (saved_index := session.find_saved_position()) is not None:
            self.go_to_frame(saved_index)
        self.session_changed.emit()
        if session.load_result.errors:
            self.messages.show_error("\n".join(self.messages.format_errors(session.load_result)))

    def close_session(self, *, keep_image: bool = False) -> None:
        """Save and close the session, and remove the layers that were added for it."""
        if (manager := self.layer_manager) is None:
            return
        self._release_session()
        self.session = self.layer_manager = None
        manager.remove_layers()
        image_layer = manager.image_layer
        if not keep_image and _is_stack_layer(image_layer) and image_layer in self.viewer.layers:
            self.viewer.layers.remove(image_layer)
        self.session_changed.emit()

    def apply_to_session(self, action: Callable[[GradingSession], object]) -> None:
        """Call ``action(session)`` if a session is open, and show any error that it raises."""
        if self.session and self._synchronizer:
            self.messages.clear()
            with self.messages.catch_errors():
                self._synchronizer.commit_painting()
                action(self.session)

    def apply_to_current_frame(self, action: Callable[[GradingSession, int], object]) -> None:
        """Call ``action(session, frame_index)``, or show an error if that frame is not visible."""

        def apply_action(session: GradingSession) -> None:
            if self.layer_manager:
                self.layer_manager.check_frame_displayed()
            action(session, self.frame_index)

        self.apply_to_session(apply_action)

    def go_to_frame(self, frame_index: int) -> None:
        """Display a frame of the open stack."""
        if self.layer_manager:
            self.layer_manager.go_to_frame(frame_index)

    def undo(self) -> None:
        """Undo the last step and display its frame, or emit `undo_exhausted`."""

        def undo_step(session: GradingSession) -> None:
            if frame_indices := session.undo():
                self._reveal_frames(frame_indices)
            else:
                self.undo_exhausted.emit()

        self.apply_to_session(undo_step)

    def redo(self) -> None:
        """Redo the last undone step, and display its frame."""
        self.apply_to_session(lambda session: self._reveal_frames(session.redo()))

    def _prepare_image_layer(self, session: GradingSession, image_layer: Any) -> Any:
        """Return ``image_layer``, or a new layer if it is missing or the study is masked."""
        study, record = session.study, session.stack.record
        title = format_stack_title(study, record)
        if study.settings.masked:
            masking.remove_named_layers(self.viewer, image_layer, title)
        elif image_layer is not None and image_layer in self.viewer.layers:
            return image_layer
        source = StackLayerSource(study.path, record.id)
        data = create_image_layer_data(session.displayed_images, title, session.um_per_px, source)
        return self.viewer.add_layer(Layer.create(*data))

    def _export_stack(self, session: GradingSession, output_directory: Path) -> None:
        if self._synchronizer:
            self._synchronizer.commit_painting()
        export_open_stack(session, self.jobs, self.messages, output_directory)

    def _release_session(self) -> None:
        """Write the session's edits and release its stack. Its layers stay in the viewer."""
        session, synchronizer = self.session, self._synchronizer
        if session is None or synchronizer is None:
            return
        synchronizer.commit_painting()
        session.save_position(self.frame_index)
        recovery_path = close_with_recovery(session)
        self.undo_archive.push(session)
        session.on_change = lambda frame_indices: None
        synchronizer.detach()
        synchronizer.deleteLater()
        self._synchronizer = None
        self.autosave.set_session(None)
        self.selection.set_session(None)
        if recovery_path:
            show_warning(
                f"The study could not be written to. Your edits are saved in {recovery_path}."
            )

    def _close_label_layers(self, layer_manager: LayerManager) -> None:
        if layer_manager is self.layer_manager:
            self.close_session(keep_image=True)
            self.messages.show_info(
                "The labels are closed, and your work is saved. Segment opens them again."
            )

    def _reveal_frames(self, frame_indices: Sequence[int]) -> None:
        if frame_indices and self.frame_index not in frame_indices:
            self.go_to_frame(frame_indices[0])

    def _on_frames_changed(self, frame_indices: Sequence[int]) -> None:
        if self.layer_manager and self.frame_index in frame_indices:
            self.layer_manager.refresh()
        self._debounce_timer.start()
        self.frames_changed.emit(list(frame_indices))

    def _on_debounce_timeout(self) -> None:
        self.selection.update()
        if self.session and self._synchronizer and not self.session.write_queue.error:
            self.session.save_position(self.frame_index)

    def _on_stacks_changed(self) -> None:
        self.selection.invalidate()
        if session := self.session:
            self.jobs.start(
                "Reading the stack's metadata",
                lambda job: session.refresh_record(),
                lambda _: self._update_image_layer_name(),
                quiet=True,
            )

    def _update_image_layer_name(self) -> None:
        session, manager = self.session, self.layer_manager
        if session and manager and _is_stack_layer(manager.image_layer):
            manager.image_layer.name = format_stack_title(session.study, session.stack.record)

    def _on_slider_moved(self) -> None:
        if self.layer_manager and self._synchronizer:
            self.layer_manager.clamp_slider()
            if self.layer_manager.frame_index != self.frame_index:
                self.frame_index = self.layer_manager.frame_index
                self.frame_index_changed.emit()

    def _on_layer_event(self, event: Any) -> None:
        """Close the labels when another image is shown, since they would be drawn over it."""
        if self.layer_manager is None or event.type not in ("inserted", "visible"):
            return
        is_inserted = event.type == "inserted"
        layer = event.value if is_inserted else self.viewer.layers[event.index]
        if is_inserted and isinstance(get_layer_source(layer), ScanLayerSource):
            return  # SessionLoader replaces the session.
        if is_scan_layer(layer) and layer.visible and layer is not self.layer_manager.image_layer:
            call_later(self, partial(self._close_label_layers, self.layer_manager))

    def _on_layer_removing(self, event: Any) -> None:
        manager = self.layer_manager
        removed_layer = self.viewer.layers[event.index]
        if manager and removed_layer in (manager.image_layer, *manager.label_layers):
            # Save now: if the window is closing, no timer fires again.
            self._release_session()
            # napari is still removing this layer, so the others cannot be removed yet.
            call_later(self, partial(self._close_label_layers, manager))


def _is_stack_layer(layer: Any) -> bool:
    """Return whether the plugin added ``layer`` for a study's stack."""
    return isinstance(get_layer_source(layer), StackLayerSource)
