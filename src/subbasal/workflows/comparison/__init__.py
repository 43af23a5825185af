"""Compares graders, models or studies on the frames that they share."""

from collections.abc import Sequence

from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.io.files import normalize_name
from subbasal.study.pseudonyms import create_name_formatter
from subbasal.study.store import StudyStore
from subbasal.workflows.comparison.frames import compare_frame
from subbasal.workflows.comparison.label_sources import find_label_sources, iter_shared_frames
from subbasal.workflows.comparison.result import ComparisonResult

__all__ = ["ComparisonResult", "compare_readers"]


def compare_readers(
    studies: Sequence[StudyStore],
    *,
    readers: Sequence[str] = (),
    reference: str = "",
    names: bool | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ComparisonResult:
    """Compare each reader with the first. See `subbasal.Study.compare_readers`."""
    is_masked = any(study.settings.masked for study in studies)
    name_formatter = create_name_formatter(
        studies[0], names=not is_masked if names is None else names
    )
    sources = sorted(
        find_label_sources(studies, readers),
        key=lambda source: normalize_name(source.name) != normalize_name(reference),
    )
    reader_names = [source.format_name(name_formatter) for source in sources]
    batch_result = BatchResult()
    frames = [
        compare_frame(frame_ref, resolved_labels)
        for frame_ref, resolved_labels in iter_shared_frames(
            studies, sources, batch_result, progress
        )
    ]
    batch_result.frame_count = len(frames)
    if is_masked:
        batch_result.errors = name_formatter.format_errors(batch_result.errors)
    batch_result.require_frames(
        f"No frame has labels by all of: {', '.join(reader_names)}. "
        "A grader's labels count once they are approved."
    )
    return ComparisonResult(batch_result, name_formatter, reader_names, frames)
