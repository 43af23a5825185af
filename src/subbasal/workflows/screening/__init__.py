"""Screens a study's frames for presumed microneuromas."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from subbasal.core.cluster import map_tasks
from subbasal.core.errors import InputError
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.screening.scoring import DEFAULT_MIN_CONFIDENCE
from subbasal.study.label_resolution import LabelResolver
from subbasal.study.labelled_frames import iter_frame_refs
from subbasal.study.patients import infer_patients
from subbasal.study.pseudonyms import create_name_formatter
from subbasal.study.records import StackRecord
from subbasal.study.store import StudyStore
from subbasal.workflows.screening.result import ScreeningResult
from subbasal.workflows.screening.scorers import FrameScorer, create_scorer
from subbasal.workflows.screening.visits import ScreenedFrame

__all__ = ["ScreenedFrame", "ScreeningResult", "screen_frames"]


def screen_frames(
    study: StudyStore,
    model: str | Path | None = None,
    *,
    confidence: float = DEFAULT_MIN_CONFIDENCE,
    names: bool | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ScreeningResult:
    """Score each frame that is not rejected. See `subbasal.Study.screen_frames`."""
    if not 0.5 <= confidence <= 1:
        raise InputError(f"confidence must be between 0.5 and 1, got {confidence}.")
    scorer = create_scorer(study, model, device)
    records = study.list_records(verify=True)
    screen_stack = partial(_screen_stack, study, scorer, infer_patients(records))
    frame_counts = [record.frame_count for record in records]
    frames, batch_result = [], BatchResult()
    for stack_frames, errors in map_tasks(screen_stack, records, frame_counts, scheduler, progress):
        frames += stack_frames
        batch_result.merge(BatchResult(len(stack_frames), errors))
    batch_result.require_frames("There is no frame to screen.")
    name_formatter = create_name_formatter(study, names=names)
    return ScreeningResult(batch_result, name_formatter, study, scorer, frames, confidence)


def _screen_stack(
    study: StudyStore,
    scorer: FrameScorer,
    patients: Mapping[str, str],
    record: StackRecord,
    progress: ProgressCallback,
) -> tuple[list[ScreenedFrame], list[str]]:
    stack, batch_result, frames = study.open_stack(record), BatchResult(), []
    with batch_result.collect_errors(record.name):
        probabilities = scorer.score_frames(stack, batch_result, progress)
        resolver = LabelResolver(stack)
        frames = [
            ScreenedFrame(
                record,
                ref.frame,
                ref.frame_number,
                probabilities[ref.frame.id],
                ref.annotations.microneuroma,
                patients[record.id],
            )
            for ref in iter_frame_refs(study, [stack], batch_result)
            if ref.frame.id in probabilities and not resolver.is_rejected(ref.frame)
        ]
    return frames, batch_result.errors
