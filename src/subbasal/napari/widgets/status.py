"""The area below the tabs: progress bars, the last message, and a notice while saving fails."""

from pathlib import Path

from qtpy.QtWidgets import QProgressBar, QVBoxLayout, QWidget

from subbasal.grading import GradingSession
from subbasal.grading.recovery import save_to_study
from subbasal.napari import dialogs
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import Job
from subbasal.napari.widgets import controls
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

SAVING_ELSEWHERE_JOB = "Saving elsewhere"
_ERROR_STYLE = "background: #b3261e; color: white; padding: 4px;"
_MAX_MESSAGE_LINES = 6
_MAX_TOOLTIP_LINES = 60


class JobBar(QWidget):
    """The progress bar and Cancel button of one job."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self.progress_bar = QProgressBar()
        self.cancel_button = controls.create_button(
            "Cancel", "Stop this job. What is finished is kept.", self._on_cancel_clicked
        )
        self.setLayout(controls.create_row(self.progress_bar, self.cancel_button))
        self.layout().setContentsMargins(0, 0, 0, 0)
        job.progress_changed.connect(self._update_progress)
        self._update_progress()

    def _on_cancel_clicked(self) -> None:
        self._job.cancel()
        self.cancel_button.setEnabled(False)

    def _update_progress(self) -> None:
        remaining_text = _format_remaining_time(self._job.estimate_remaining_seconds())
        self.progress_bar.setRange(0, max(self._job.total_count, 1))
        self.progress_bar.setFormat(f"{self._job.title}: %p%{remaining_text}")
        self.progress_bar.setValue(self._job.completed_count)


class StatusArea(QWidget):
    """Shows the controller's jobs, messages and save errors."""

    def __init__(self, controller: ViewerController, session_loader: SessionLoader) -> None:
        super().__init__()
        self._controller = controller
        self._session_loader = session_loader
        self._change_count = 0
        self.job_bars: dict[Job, JobBar] = {}
        self._job_layout = QVBoxLayout()
        self.message_label = controls.create_label()
        self._create_save_error_widgets()
        controls.set_column_layout(
            self,
            self.save_error_label,
            self.save_elsewhere_button,
            self._job_layout,
            self.message_label,
            margin_px=0,
        )
        controller.messages.message_changed.connect(self._on_message_changed)
        controller.autosave.error_changed.connect(self._on_save_error_changed)
        controller.jobs.jobs_changed.connect(self._on_jobs_changed)
        controller.frames_changed.connect(self._on_frames_changed)
        self._on_message_changed("", is_error=False)
        self._on_save_error_changed("")

    def _create_save_error_widgets(self) -> None:
        self.save_error_label = controls.create_label()
        self.save_error_label.setStyleSheet(_ERROR_STYLE)
        self.save_elsewhere_button = controls.create_button(
            "Save elsewhere…",
            "Save this stack and your edits in another folder.",
            self._on_save_elsewhere_clicked,
        )

    def _on_message_changed(self, message: str, is_error: bool) -> None:
        lines = message.splitlines()
        tooltip = ""
        if (omitted_count := len(lines) - _MAX_MESSAGE_LINES) > 0:
            # A tooltip with "<" could be interpreted as markup.
            tooltip = "\n".join(lines[:_MAX_TOOLTIP_LINES]).replace("<", "‹")
            lines[_MAX_MESSAGE_LINES:] = [f"… and {omitted_count} more (point here to see them)."]
        self.message_label.setText("\n".join(lines))
        self.message_label.setToolTip(tooltip)
        self.message_label.setStyleSheet(_ERROR_STYLE if is_error else "padding: 2px;")
        self.message_label.setVisible(bool(message))

    def _on_save_error_changed(self, reason: str) -> None:
        self.save_error_label.setText(
            f"NOT SAVED. {reason} Your edits are still here, and saving is retried automatically."
        )
        self.save_error_label.setVisible(bool(reason))
        self.save_elsewhere_button.setVisible(bool(reason))

    def _on_jobs_changed(self) -> None:
        jobs = self._controller.jobs
        for job in self.job_bars.keys() - set(jobs.running_jobs):
            job_bar = self.job_bars.pop(job)
            job_bar.hide()
            job_bar.deleteLater()
        for job in jobs.running_jobs:
            if not job.is_quiet and job not in self.job_bars:
                self.job_bars[job] = JobBar(job)
                self._job_layout.addWidget(self.job_bars[job])
        controls.update_enabled_state(
            self.save_elsewhere_button,
            disabled_if={"Saving is in progress.": jobs.is_running(SAVING_ELSEWHERE_JOB)},
        )

    def _on_frames_changed(self) -> None:
        self._change_count += 1

    def _on_save_elsewhere_clicked(self) -> None:
        if study_path := dialogs.ask_study_directory("Choose a folder for the study"):
            self._controller.apply_to_session(lambda session: self._save_copy(session, study_path))

    def _save_copy(self, session: GradingSession, study_path: Path) -> None:
        """Copy the session to another study in a job, and then continue in that study."""
        controller, initial_change_count = self._controller, self._change_count

        def open_copy(result: tuple[StudyStore, StoredStack]) -> None:
            study, stack = result
            if session is not controller.session:
                return  # Closing the session has saved its edits, or written them to rescued/.
            if self._change_count != initial_change_count:
                self._save_copy(session, study_path)  # The copy lacks the latest edits.
                return
            session.write_queue.discard_pending()
            self._session_loader.open_stack(
                study,
                stack.record.id,
                lambda: controller.messages.show_info(f"Saved in {study.path}."),
            )

        controller.jobs.start(
            SAVING_ELSEWHERE_JOB,
            lambda job: save_to_study(session, study_path),
            lambda result: controller.apply_to_session(lambda _: open_copy(result)),
        )


def _format_remaining_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f", {seconds:.0f} s left" if seconds < 90 else f", {seconds / 60:.0f} min left"
