"""Opens scans, studies and tracings in the viewer, on worker threads."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from subbasal.api import Study
from subbasal.grading import GradingSession
from subbasal.grading.loading import (
    CopiedScanError,
    StackPreview,
    StudyLocationRequiredError,
    open_scan,
    preview_stack,
    reopen_session,
    resolve_stack,
    resume_scan,
)
from subbasal.grading.session import LabelEdit
from subbasal.grading.tracings import FrameGeometry, load_tracings
from subbasal.napari import dialogs
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.convert import (
    convert_to_stack,
    create_image_layer_data,
    get_frame_region,
    get_frames_shape,
)
from subbasal.napari.jobs import Job, call_later
from subbasal.napari.layer_sources import (
    ScanLayerSource,
    StackLayerSource,
    StudyLayerSource,
    TracingsLayerSource,
    get_layer_source,
)
from subbasal.napari.reader import MAX_EAGER_FRAME_COUNT, read_layers
from subbasal.study.store import StudyStore

OPENING_JOB = "Opening"
_IMPORTING_TRACINGS_JOB = "Importing tracings"
_PREVIEW_TIMEOUT_S = 2
Callback = Callable[[], object]


def _do_nothing() -> None:
    pass


class SessionLoader(QObject):
    """Loads grading sessions for a `ViewerController`, and reacts to the layers of the reader.

    A new request supersedes one that is still loading. Each ``on_opened`` callback runs on the GUI
    thread once the session is displayed, and not at all if loading fails or is superseded.
    """

    session_opened = Signal()

    def __init__(self, controller: ViewerController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._current_job: Job | None = None
        self._preview_layer: Any = None
        self._fallback_study_path: Path | None = None
        layers = controller.viewer.layers
        self._inserted_layer = next(filter(get_layer_source, reversed(list(layers))), None)
        call_later(self, self._process_inserted_layer)
        layers.events.inserted.connect(self._on_layer_inserted)
        controller.undo_exhausted.connect(self._on_undo_exhausted)

    def detach(self) -> None:
        """Stop reacting to the viewer, and discard a session that is still loading."""
        self._controller.viewer.layers.events.inserted.disconnect(self._on_layer_inserted)
        self._current_job = None

    def open_path(self, path: Path) -> None:
        """Open a scan, a study or a NeuronJ file as if it were dropped on the window."""
        for layer_data in read_layers(str(path)):
            self._controller.viewer.add_layer(Layer.create(*layer_data))

    def open_stack(
        self,
        study: Study | StudyStore,
        stack_id: str | None = None,
        on_opened: Callback = _do_nothing,
    ) -> None:
        """Open a stack of ``study``, by default the one that the grader had open last."""
        self._open_stored_stack(study.path, stack_id, on_opened)

    def open_layer(self, image_layer: Any, um_per_px: float | None, on_opened: Callback) -> None:
        """Open an image layer in its study, asking the grader if that is ambiguous.

        ``um_per_px`` is a pixel size in µm that the grader entered for a layer from a scan.
        """
        layer_source = get_layer_source(image_layer)
        if not isinstance(layer_source, StackLayerSource):
            self._open_scan_layer(image_layer, on_opened, um_per_px=um_per_px)
            return

        # The stack may have gained frames since the layer was created, so it gets a new layer.
        def replace_layer() -> None:
            layer_manager = self._controller.layer_manager
            if layer_manager and image_layer in self._controller.viewer.layers:
                self._remove_layer(image_layer)
                layer_manager.image_layer.name = image_layer.name  # napari had added a suffix.
            on_opened()

        self._open_stored_stack(
            layer_source.study_path, layer_source.stack_id, replace_layer, resume=False
        )

    def show_frame(self, study: StudyStore, stack_id: str, frame_id: str) -> None:
        """Go to any frame of ``study``, opening its stack if necessary."""
        if not self._go_to_loaded_frame(stack_id, frame_id):
            self.open_stack(study, stack_id, partial(self._go_to_loaded_frame, stack_id, frame_id))

    def reload_session(
        self, on_opened: Callback = _do_nothing, *, um_per_px: float | None = None
    ) -> None:
        """Load the open frames again, after a change of grader, model or pixel size in µm."""
        controller = self._controller
        session, layer_manager = controller.session, controller.layer_manager
        if session is None or layer_manager is None:
            return
        frame_index, grader = controller.frame_index, controller.grader
        controller.close_session(keep_image=True)

        def restore_position() -> None:
            controller.go_to_frame(frame_index)
            on_opened()

        self._start_loading(
            lambda job: reopen_session(session, grader, job.report_progress, um_per_px=um_per_px),
            layer_manager.image_layer,
            restore_position,
        )

    def _open_stored_stack(
        self, study_path: Path, stack_id: str | None, on_opened: Callback, *, resume: bool = True
    ) -> None:
        self._controller.close_session()
        grader = self._controller.grader

        def load_session(job: Job) -> GradingSession:
            study = StudyStore(study_path)
            stack = resolve_stack(study, stack_id, grader)
            if resume and stack.record.frame_count > MAX_EAGER_FRAME_COUNT:
                preview = preview_stack(study, stack, grader)
                job.call_in_gui_thread(self._show_preview, job, preview)
                # Loading would compete for the GIL, and so delay the first frame.
                preview_shown = threading.Event()
                job.call_in_gui_thread(preview_shown.set)
                preview_shown.wait(_PREVIEW_TIMEOUT_S)
            return GradingSession(study, stack, grader, progress=job.report_progress)

        self._start_loading(load_session, None, on_opened, resume=resume)

    def _open_scan_layer(self, image_layer: Any, on_opened: Callback, **options: Any) -> None:
        """Open a layer with `open_scan`, which takes ``options``."""
        controller = self._controller
        controller.close_session()
        grader = controller.grader
        retry = partial(self._open_scan_layer, image_layer, on_opened, **options)

        def load_session(job: Job) -> GradingSession:
            scan = convert_to_stack(image_layer, job.report_progress)
            return open_scan(scan, grader, job.report_progress, **options)

        def ask_and_retry(error: Exception) -> None:
            if isinstance(error, CopiedScanError):
                choices = ["Start a separate study for it", "Continue in that study"]
                if (choice_index := dialogs.ask_choice(str(error), choices)) is not None:
                    retry(join_original=choice_index == 1)
            elif isinstance(error, StudyLocationRequiredError):
                if self._fallback_study_path is None:
                    question = f"{error} Where shall the study go?"
                    self._fallback_study_path = dialogs.ask_study_directory(question)
                if self._fallback_study_path is not None:
                    retry(study_path=self._fallback_study_path)
            else:
                controller.jobs.report_error(error)

        self._start_loading(load_session, image_layer, on_opened, ask_and_retry, resume=False)

    def _resume_scan_layer(self, image_layer: Any) -> None:
        self._controller.close_session()
        grader = self._controller.grader

        def load_session(job: Job) -> GradingSession | None:
            scan = convert_to_stack(image_layer, job.report_progress)
            return resume_scan(scan, grader, job.report_progress)

        self._start_loading(load_session, image_layer)

    def _start_loading(
        self,
        load_session: Callable[[Job], GradingSession | None],
        image_layer: Any,
        on_opened: Callback = _do_nothing,
        on_error: Callable[[Exception], object] | None = None,
        *,
        resume: bool = True,
    ) -> None:
        """Run ``load_session`` in a job, and display its result on ``image_layer`` or a new one."""
        controller = self._controller

        def show_session(session: GradingSession | None) -> None:
            if session is None:
                return
            if job is not self._current_job:
                session.close()
                return
            preview_layer, self._preview_layer = self._preview_layer, None
            if preview_layer is not None and not session.study.settings.masked:
                # The grader may have scrolled through the preview meanwhile.
                controller.open_session(session, preview_layer, resume=False)
            else:
                controller.open_session(session, image_layer, resume=resume)
            on_opened()
            self.session_opened.emit()

        controller.jobs.cancel(OPENING_JOB)
        self._remove_layer(self._preview_layer)
        self._preview_layer = self._inserted_layer = None
        self._current_job = job = controller.jobs.start(
            OPENING_JOB, load_session, show_session, on_error=on_error
        )

    def _show_preview(self, job: Job, preview: StackPreview) -> None:
        """Display a long stack's images while its labels load."""
        if job is not self._current_job:
            return
        viewer = self._controller.viewer
        layer_source = StackLayerSource(preview.study_path, preview.record.id)
        layer_data = create_image_layer_data(
            preview.images, preview.title, preview.record.um_per_px, layer_source
        )
        self._preview_layer = viewer.add_layer(Layer.create(*layer_data))
        viewer.dims.set_point(viewer.dims.ndim - 3, preview.frame_index)

    def _go_to_loaded_frame(self, stack_id: str, frame_id: str) -> bool:
        """Go to a frame if the open session has it, and return whether it has."""
        session = self._controller.session
        if not session or session.stack.record.id != stack_id:
            return False
        if (index := session.frame_indices.get(frame_id)) is not None:
            self._controller.go_to_frame(index)
        return index is not None

    def _import_tracings(self, path: Path, session: GradingSession, default_index: int) -> None:
        controller = self._controller
        if controller.layer_manager is None:
            return
        image_layer = controller.layer_manager.image_layer
        geometry = FrameGeometry(get_frames_shape(image_layer)[-2:], get_frame_region(image_layer))

        def apply_tracings(result: tuple[int, LabelEdit]) -> None:
            index, edit = result
            if session is controller.session:
                controller.go_to_frame(index)
                controller.apply_to_session(lambda _: session.edit_labels([index], edit))

        controller.jobs.start(
            _IMPORTING_TRACINGS_JOB,
            lambda _: load_tracings(session, path, default_index, geometry),
            apply_tracings,
        )

    def _remove_layer(self, layer: Any) -> None:
        layers = self._controller.viewer.layers
        if layer is not None and layer in layers:
            layers.remove(layer)

    def _on_undo_exhausted(self) -> None:
        """Undo the last step of the previous session, opening its stack if necessary."""
        controller, session = self._controller, self._controller.session
        if session is None or (history := controller.undo_archive.pop(session)) is None:
            return

        def adopt_and_undo(open_session: GradingSession) -> None:
            open_session.adopt_undo_history(history)
            controller.undo()

        continue_undo = partial(controller.apply_to_session, adopt_and_undo)
        if history.stack_id == session.stack.record.id:
            continue_undo()
        else:
            self.open_stack(session.study, history.stack_id, continue_undo)

    def _on_layer_inserted(self, event: Any) -> None:
        layer_source = get_layer_source(event.value)
        if isinstance(layer_source, ScanLayerSource | StudyLayerSource | TracingsLayerSource):
            self._inserted_layer = event.value
            call_later(self, self._process_inserted_layer)

    def _process_inserted_layer(self) -> None:
        """Act on the topmost of the layers that the reader has just added."""
        controller, layer = self._controller, self._inserted_layer
        self._inserted_layer = None
        if layer is None or layer not in controller.viewer.layers:
            return
        layer_source = get_layer_source(layer)
        with controller.messages.catch_errors():
            if isinstance(layer_source, StudyLayerSource):
                self._remove_layer(layer)
                self._open_stored_stack(layer_source.path, None, _do_nothing)
            elif isinstance(layer_source, TracingsLayerSource) and controller.session:
                self._remove_layer(layer)
                controller.apply_to_current_frame(partial(self._import_tracings, layer_source.path))
            elif isinstance(layer_source, ScanLayerSource):
                self._resume_scan_layer(layer)
