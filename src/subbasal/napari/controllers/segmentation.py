"""Segments the open stack in the background, and displays each prediction as it arrives."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from subbasal.api import Study
from subbasal.core.results import BatchResult
from subbasal.grading import GradingSession
from subbasal.models.model_card import STAGES, Stage
from subbasal.models.registry import find_model
from subbasal.napari import dialogs
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import Job
from subbasal.study.label_files import StoredPrediction
from subbasal.study.records import FrameRecord
from subbasal.study.stack import StoredStack
from subbasal.workflows.prediction import Predictor

SEGMENTING_JOB = "Segmenting"


@dataclass(frozen=True)
class SegmentationRequest:
    """The settings of one run of the Segment tab.

    Attributes
    ----------
    current_frame_only
        Whether to segment only the displayed frame.
    stages
        The stages of the model to run.
    um_per_px
        A pixel size in µm that the grader entered, or None to keep the stack's.
    model
        The name of a model that the grader chose, or None to keep the study's.
    """

    current_frame_only: bool = False
    stages: Collection[Stage] = STAGES
    um_per_px: float | None = None
    model: str | None = None


class SegmentationController(QObject):
    """Runs segmentation jobs. ``device_resolved`` carries the name of the device in use."""

    device_resolved = Signal(str)
    segmentation_finished = Signal()

    def __init__(self, controller: ViewerController, session_loader: SessionLoader) -> None:
        super().__init__(controller)
        self._controller, self._session_loader = controller, session_loader

    def segment_layer(self, image_layer: Any, request: SegmentationRequest) -> None:
        """Segment an image layer, opening it in its study first if necessary."""
        layer_manager = self._controller.layer_manager
        if layer_manager and layer_manager.image_layer is image_layer:
            self._segment_open_stack(request)
        else:
            on_opened = partial(self._segment_open_stack, request)
            self._session_loader.open_layer(image_layer, request.um_per_px, on_opened)

    def switch_model(self, model: str | Path) -> None:
        """Make ``model`` the study's, and segment all its stacks again. Readings do not change."""
        controller = self._controller
        if controller.session is None:
            return
        study, device = Study(controller.session.study.path), controller.device

        def segment_study(job: Job) -> BatchResult:
            return study.segment_stacks(model=model, device=device, progress=job.report_progress)

        def reload_session(batch_result: BatchResult) -> None:
            self._session_loader.reload_session(partial(self._show_result, batch_result))

        controller.jobs.start(SEGMENTING_JOB, segment_study, reload_session)

    def _segment_open_stack(self, request: SegmentationRequest) -> None:
        """Apply the request's pixel size and model, each of which reloads the session; then run."""
        session, reload_session = self._controller.session, self._session_loader.reload_session
        if session is None:
            return
        if request.um_per_px not in (None, session.um_per_px):
            on_opened = partial(self._segment_open_stack, replace(request, um_per_px=None))
            reload_session(on_opened, um_per_px=request.um_per_px)
        elif request.model is None:
            self._start_prediction(session, request)
        elif current_model := session.study.settings.model:
            if dialogs.ask_confirmation(
                f"Change this study's model from '{current_model.name}' to '{request.model}'? "
                "The numbers of frames that are not graded will change."
            ):
                self.switch_model(request.model)
        else:
            with self._controller.messages.catch_errors():
                session.study.set_model(find_model(request.model))
                reload_session(partial(self._segment_open_stack, replace(request, model=None)))

    def _start_prediction(self, session: GradingSession, request: SegmentationRequest) -> None:
        """Segment from the displayed frame onwards, wrapping around."""
        index, device = self._controller.frame_index, self._controller.device
        states = session.states[index:] + session.states[:index]
        frames = [state.frame for state in (states[:1] if request.current_frame_only else states)]

        def predict_frames(job: Job) -> BatchResult:
            on_device = partial(job.call_in_gui_thread, self.device_resolved.emit)
            predictor = Predictor(session.study, device, on_device=on_device)
            batch_result = BatchResult()
            for frame, prediction in predictor.iter_predictions(
                session.stack, frames, batch_result, request.stages, job.report_progress
            ):
                job.call_in_gui_thread(self._show_prediction, session.stack, frame, prediction)
            return batch_result

        self._controller.jobs.start(SEGMENTING_JOB, predict_frames, self._show_result)

    def _show_prediction(
        self, stack: StoredStack, frame: FrameRecord, prediction: StoredPrediction
    ) -> None:
        # The stack may have been closed meanwhile, or loaded again for another grader.
        session = self._controller.session
        is_open = session and session.stack.directory == stack.directory
        if session and is_open and frame.id in session.frame_indices:
            session.set_prediction(session.frame_indices[frame.id], prediction)

    def _show_result(self, batch_result: BatchResult) -> None:
        summary = batch_result.format_summary("segmented")
        self._controller.messages.show_result(
            batch_result, f"{summary}. Correct and approve them under Review."
        )
        self.segmentation_finished.emit()
