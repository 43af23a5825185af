"""Adds scans to a study and segments them. Only predictions are written, never readings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from subbasal.core.cluster import map_tasks
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult, ProgressTracker
from subbasal.io.discovery import find_stacks
from subbasal.models.registry import DEFAULT_MODEL, find_model
from subbasal.segmentation.api import load_segmenter
from subbasal.study.ingestion.scans import add_scans
from subbasal.study.records import StackRecord
from subbasal.study.store import StudyStore
from subbasal.workflows.prediction import Predictor

_COPY_STEP_COUNT, _SEGMENT_STEP_COUNT = 60, 940
"""The relative durations of copying and segmenting, for the progress bar."""


def copy_scans(
    paths: Sequence[Path],
    study_directory: Path,
    um_per_px: float | None,
    progress: ProgressCallback,
) -> BatchResult:
    """Add the scans in ``paths`` to a study. See `subbasal.Study.add_scans`."""
    discovery = find_stacks(paths)
    batch_result = BatchResult(errors=discovery.errors)
    if discovery.sources:
        study = StudyStore.open_or_create(study_directory)
        for record in add_scans(study, discovery.sources, um_per_px, batch_result, progress, paths):
            batch_result.merge(
                BatchResult(record.frame_count, [], {record.um_per_px}, stack_count=1)
            )
    return batch_result


def segment_stacks(
    study: StudyStore,
    stacks: Sequence[str] | None,
    *,
    model: str | Path | None,
    device: str | None,
    scheduler: str | None,
    progress: ProgressCallback,
) -> BatchResult:
    """Segment ``stacks``, or all. See `subbasal.Study.segment_stacks`."""
    records = [stack.record for stack in study.list_stacks(stacks)]
    _set_model(study, _check_model(model, device, scheduler))
    return _segment_records(
        study, records if model is None else study.list_records(), device, scheduler, progress
    )


def segment_scans(
    paths: Sequence[Path],
    study_directory: Path,
    *,
    model: str | Path | None = None,
    um_per_px: float | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> BatchResult:
    """Add the scans in ``paths`` and segment them. See `subbasal.Study.segment_scans`."""
    scan_paths = [path for path in paths if path.resolve() != study_directory.resolve()]
    includes_study = len(scan_paths) < len(paths)
    discovery = find_stacks(scan_paths)
    batch_result = BatchResult(errors=discovery.errors)
    model_directory = _check_model(model, device, scheduler)
    if not (discovery.sources or includes_study):
        return batch_result
    study = (
        StudyStore.open_or_create(study_directory)
        if discovery.sources
        else StudyStore(study_directory)
    )
    _set_model(study, model_directory)
    tracker = ProgressTracker(progress, _COPY_STEP_COUNT + _SEGMENT_STEP_COUNT)
    copy_progress = tracker.create_subtask(_COPY_STEP_COUNT)
    added = add_scans(study, discovery.sources, um_per_px, batch_result, copy_progress, scan_paths)
    records = study.list_records() if model_directory or includes_study else added
    segment_progress = tracker.create_subtask(_SEGMENT_STEP_COUNT)
    batch_result.merge(_segment_records(study, records, device, scheduler, segment_progress))
    return batch_result


def _check_model(
    model: str | Path | None, device: str | None, scheduler: str | None
) -> Path | None:
    """Return the directory of ``model``, loaded so that a bad model or device fails early."""
    model_directory = None if model is None else find_model(model)
    local_device = None if scheduler else device
    if model_directory or local_device:
        load_segmenter(model_directory or find_model(DEFAULT_MODEL), local_device)
    return model_directory


def _set_model(study: StudyStore, model_directory: Path | None) -> None:
    if model_directory or not study.settings.model:
        study.set_model(model_directory or find_model(DEFAULT_MODEL))


def _segment_records(
    study: StudyStore,
    records: Sequence[StackRecord],
    device: str | None,
    scheduler: str | None,
    progress: ProgressCallback,
) -> BatchResult:
    batch_result = BatchResult()
    frame_counts = [record.frame_count for record in records]
    segment_stack = partial(_segment_stack, study, device)
    for stack_result in map_tasks(segment_stack, records, frame_counts, scheduler, progress):
        batch_result.merge(stack_result)
    return batch_result


def _segment_stack(
    study: StudyStore, device: str | None, record: StackRecord, progress: ProgressCallback
) -> BatchResult:
    batch_result = BatchResult(pixel_sizes={record.um_per_px}, stack_count=1)
    stack = study.open_stack(record)
    with batch_result.collect_errors(record.name):
        Predictor(study, device).complete_predictions(stack, stack.frames, batch_result, progress)
    return batch_result
