"""The export behind File > Save."""

from pathlib import Path

from qtpy.QtCore import QEventLoop, QObject

from subbasal.api import Study
from subbasal.core.errors import SubbasalError
from subbasal.core.results import BatchResult
from subbasal.grading import GradingSession
from subbasal.napari.controllers.messages import MessageController
from subbasal.napari.jobs import Job, JobManager

EXPORTING_JOB = "Saving"


def export_open_stack(
    session: GradingSession, jobs: JobManager, messages: MessageController, output_directory: Path
) -> None:
    """Export the approved frames of the session's stack, with this grader's labels.

    napari expects the files to exist when a writer returns. So the export runs as a job, and this
    function processes the window's events until that has ended.

    Raises
    ------
    SubbasalError
        If the export fails or is cancelled. napari displays the message.
    """
    grader = None if session.grader.adjudicating else session.grader.name
    results: list[BatchResult] = []
    errors: list[Exception] = []

    def export_stack(job: Job) -> BatchResult:
        return Study(session.study.path).export_labels(
            output_directory,
            grader=grader,
            stacks=[session.stack.record.id],
            progress=job.report_progress,
        )

    job = jobs.start(EXPORTING_JOB, export_stack, results.append, on_error=errors.append)
    _wait_for_job(jobs, job)
    if errors:
        raise SubbasalError(messages.format_exception(errors[0])) from None
    if not results:
        raise SubbasalError("Saving was cancelled.")
    if results[0].errors:
        messages.show_error("\n".join(messages.format_errors(results[0])))


def _wait_for_job(jobs: JobManager, job: Job) -> None:
    event_loop = QEventLoop()

    def quit_if_ended() -> None:
        if job not in jobs.running_jobs:
            event_loop.quit()

    connection = jobs.jobs_changed.connect(quit_if_ended)
    jobs.destroyed.connect(event_loop.quit)
    event_loop.exec()
    QObject.disconnect(connection)
