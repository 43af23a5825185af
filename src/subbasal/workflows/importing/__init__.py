"""Imports labelled frames: subbasal exports, external masks, and directories of layers."""

from pathlib import Path

from subbasal.core.errors import InputError
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.io.export import is_export
from subbasal.workflows.importing.exports import plan_export
from subbasal.workflows.importing.external import plan_layer_directories, plan_masks
from subbasal.workflows.importing.importer import store_plans

__all__ = ["import_labels"]


def import_labels(
    images: Path,
    study_directory: Path,
    *,
    masks: Path | None = None,
    grader: str | None = None,
    um_per_px: float | None = None,
    progress: ProgressCallback = ignore_progress,
) -> BatchResult:
    """Import frames with their labels as approved. See `subbasal.Study.import_labels`."""
    if grader is not None and not grader.strip():
        raise InputError("The grader's name is empty.")
    batch_result = BatchResult()
    if masks is not None:
        plans = plan_masks(images, masks, batch_result)
    elif is_export(images):
        plans = plan_export(images, batch_result)
    else:
        plans = plan_layer_directories(images, batch_result)
    if plans:
        store_plans(
            plans,
            study_directory,
            batch_result,
            grader=grader,
            um_per_px=um_per_px,
            progress=progress,
        )
    return batch_result
