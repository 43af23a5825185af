"""Trains a model on the approved frames of some studies, and evaluates it on held-out ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from subbasal.core.errors import InputError
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.models.devices import select_device
from subbasal.study.store import StudyStore
from subbasal.training.settings import TrainingSettings
from subbasal.workflows.training.classifier import ClassifierPlan
from subbasal.workflows.training.directories import check_model_directory, create_model_path
from subbasal.workflows.training.plans import TrainingPlan, TrainingResult
from subbasal.workflows.training.segmentation import SegmentationPlan

__all__ = [
    "TrainingPlan",
    "TrainingResult",
    "check_model_directory",
    "create_model_path",
    "parse_settings",
    "plan_training",
]


def parse_settings(values: Mapping[str, object]) -> TrainingSettings:
    """Return ``values`` as settings, or raise `InputError` that names the invalid one."""
    if unknown_names := values.keys() - TrainingSettings.model_fields.keys():
        raise InputError(f"'{min(unknown_names)}' is not a training setting.")
    try:
        return TrainingSettings.model_validate(values)
    except ValidationError as error:
        details = error.errors()[0]
        raise InputError(
            f"{details['loc'][0]}: {details['msg']}, got {details['input']!r}."
        ) from error


def plan_training(
    studies: Sequence[StudyStore],
    settings: TrainingSettings,
    *,
    initial_model: str | Path | None = None,
    grader: str | None = None,
    device: str | None = None,
    positive_diagnoses: Sequence[str] = (),
    progress: ProgressCallback = ignore_progress,
) -> TrainingPlan:
    """Collect the training frames and estimate the duration. See `subbasal.Study.plan_training`."""
    if settings.recipe == "screening":
        return ClassifierPlan(
            studies, settings, grader, select_device(device), positive_diagnoses, progress
        )
    if positive_diagnoses:
        raise InputError("Positive diagnoses apply only to the recipe 'screening'.")
    return SegmentationPlan(
        studies, settings, initial_model, grader, select_device(device), progress
    )
