"""Computes a study's tables and report in the background, writes them, and opens the report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from subbasal.api import Study
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult
from subbasal.napari import dialogs
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import Job
from subbasal.workflows.results import TabularResult


@dataclass(frozen=True)
class OutputKind:
    """A kind of result that a tab can save.

    Attributes
    ----------
    name : str
        The word in the dialog, and the name of the default subdirectory.
    job_title : str
        The text on the progress bar.
    summary_verb : str
        The verb in the final message, such as "measured".
    result_type : type
        The class of the result.
    """

    name: str
    job_title: str
    summary_verb: str
    result_type: type[TabularResult]


def save_output(
    controller: ViewerController,
    kind: OutputKind,
    compute_result: Callable[[Study, ProgressCallback], TabularResult],
) -> None:
    """Ask for a directory, and start a job that writes the result for the open study there."""
    if (study := controller.study) is None:
        return
    directory = dialogs.ask_output_directory(f"Choose a folder for the {kind.name}", kind.name)
    if directory is None:
        return

    def write_result(job: Job) -> tuple[BatchResult, Path]:
        kind.result_type.check_output_directory(directory)
        result = compute_result(study, job.report_progress)
        return result.batch_result, result.write(directory)

    def show_result(output: tuple[BatchResult, Path]) -> None:
        batch_result, report_path = output
        summary = f"{batch_result.format_summary(kind.summary_verb)} in {directory}"
        controller.messages.show_result(batch_result, summary)
        dialogs.open_file(report_path)

    controller.jobs.start(kind.job_title, write_result, show_result)
