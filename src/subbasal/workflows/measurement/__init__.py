"""Measures the clinical metrics of a study's frames and eyes."""

from functools import partial

from subbasal.core.cluster import map_tasks
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.study.labelled_frames import check_grader
from subbasal.study.pseudonyms import create_name_formatter
from subbasal.study.store import StudyStore
from subbasal.workflows.measurement.eyes import MeasurementOptions, measure_eye
from subbasal.workflows.measurement.result import MeasurementResult
from subbasal.workflows.selection import group_by_eye

__all__ = ["MeasurementOptions", "MeasurementResult", "measure_eyes"]


def measure_eyes(
    study: StudyStore,
    options: MeasurementOptions,
    *,
    names: bool | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> MeasurementResult:
    """Measure every eye and visit. See `subbasal.Study.measure_eyes`."""
    name_formatter = create_name_formatter(study, names=names)
    stacks = sorted(
        study.list_stacks(), key=lambda stack: name_formatter.get_sort_key(stack.record)
    )
    check_grader(stacks, options.grader)
    groups = group_by_eye(stacks)
    frame_counts = [sum(stack.record.frame_count for stack in group) for group in groups]
    eyes = map_tasks(
        partial(measure_eye, study, options), groups, frame_counts, scheduler, progress
    )
    batch_result = BatchResult()
    for eye in eyes:
        batch_result.merge(eye.batch_result)
    batch_result.require_frames(
        f"There is no {'approved' if options.approved else 'labelled'} frame to measure."
    )
    return MeasurementResult(batch_result, name_formatter, study, options, eyes)
