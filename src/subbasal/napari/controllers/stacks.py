"""Commands that change a study's stacks. Each runs a method of `Study` in a job."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from subbasal.api import Study
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult, pluralize
from subbasal.grading.navigation import format_stack_title
from subbasal.napari import dialogs
from subbasal.napari.controllers.segmentation import SEGMENTING_JOB
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import Job, JobFunction
from subbasal.study.records import StackRecord

_ASSIGNING_JOB = "Assigning metadata"


class StackController:
    """Adds, imports, assigns and removes stacks, and then emits ``stacks_changed``."""

    def __init__(self, controller: ViewerController, session_loader: SessionLoader) -> None:
        self._controller = controller
        self._session_loader = session_loader

    def add_scans(self, directory: Path) -> None:
        """Segment the scans in ``directory`` into the open study, or else into a new one."""
        device = self._controller.device
        self._add_to_study(
            SEGMENTING_JOB,
            "segmented",
            lambda study, progress: study.segment_scans(
                directory, device=device, progress=progress
            ),
        )

    def import_labels(self, image_directory: Path, mask_directory: Path | None) -> None:
        """Import labelled frames into the open study, or else into a new one."""
        self._add_to_study(
            "Importing",
            "imported",
            lambda study, progress: study.import_labels(
                image_directory, masks=mask_directory, progress=progress
            ),
        )

    def assign_fields(self, stack_id: str, fields: Mapping[str, str]) -> None:
        """Set metadata ``fields`` of one stack, such as ``{"eye": "OD"}``."""
        if study := self._controller.study:
            self._controller.messages.clear()
            self._start_job(
                _ASSIGNING_JOB, lambda job: study.assign_metadata({stack_id: fields}), quiet=True
            )

    def assign_from_sheet(self, sheet_path: Path) -> None:
        """Set the metadata of the stacks that a CSV or Excel sheet lists."""

        def show_result(batch_result: BatchResult) -> None:
            summary = f"{pluralize(batch_result.stack_count, 'stack')} assigned."
            self._controller.messages.show_result(batch_result, summary)

        if study := self._controller.study:
            self._start_job(
                _ASSIGNING_JOB, lambda job: study.assign_metadata(sheet_path), show_result
            )

    def remove_stack(self, record: StackRecord) -> None:
        """Ask for confirmation, and remove a stack. If it is open, open another one."""
        controller = self._controller
        session, study = controller.session, controller.study
        if session is None or study is None:
            return
        title = format_stack_title(session.study, record)
        restore_hint = f"'subbasal remove STUDY {record.id} --restore' restores it."
        if not dialogs.ask_confirmation(
            f"Remove '{title}' from this study, for every grader? It is excluded from all "
            f"metrics and exports. Its labels stay on disk: {restore_hint}"
        ):
            return

        def remove_and_count(job: Job) -> int:
            study.remove_stacks([record.id])
            return len(session.study.list_records())

        def close_removed_stack(remaining_count: int) -> None:
            if controller.session and controller.session.stack.record.id == record.id:
                controller.close_session()
                if remaining_count:
                    self._session_loader.open_stack(study)
            controller.messages.show_info(f"Removed '{title}'. {restore_hint}")

        self._start_job("Removing the stack", remove_and_count, close_removed_stack)

    def _add_to_study(
        self,
        title: str,
        summary_verb: str,
        add_stacks: Callable[[Study, ProgressCallback], BatchResult],
    ) -> None:
        controller = self._controller
        if (study := controller.study) is None:
            if (study_path := dialogs.ask_study_directory("Choose a folder for the study")) is None:
                return
            study = Study(study_path)

        def show_result(batch_result: BatchResult) -> None:
            summary = f"{batch_result.format_summary(summary_verb)}."
            controller.messages.show_result(batch_result, summary)
            if controller.session is None and batch_result.frame_count:
                self._session_loader.open_stack(study)

        self._start_job(title, lambda job: add_stacks(study, job.report_progress), show_result)

    def _start_job(
        self,
        title: str,
        function: JobFunction,
        on_result: Callable[[Any], object] = lambda result: None,
        *,
        quiet: bool = False,
    ) -> None:
        controller = self._controller
        controller.jobs.start(
            title, function, on_result, on_end=controller.stacks_changed.emit, quiet=quiet
        )
