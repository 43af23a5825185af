"""Exports a study's frames with their labels."""

from collections.abc import Sequence
from pathlib import Path

from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.imaging.centreline_graph import build_centreline_graph
from subbasal.io.export import CLASS_SEPARATOR, ExportWriter, open_export_writer
from subbasal.io.tables import Row
from subbasal.study.labelled_frames import (
    ANY_STATUS,
    APPROVED,
    LabelledFrame,
    check_grader,
    iter_labelled_frames,
)
from subbasal.study.pseudonyms import NameFormatter, create_name_formatter
from subbasal.study.store import StudyStore


def export_labels(
    study: StudyStore,
    output_directory: Path,
    *,
    include_unapproved: bool = False,
    names: bool = False,
    neuronj: bool = False,
    grader: str | None = None,
    stacks: Sequence[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> BatchResult:
    """Write frames and their labels as PNG files. See `subbasal.Study.export_labels`."""
    batch_result = BatchResult()
    name_formatter = create_name_formatter(study, names=names)
    exported_stacks = sorted(
        study.list_stacks(stacks), key=lambda stack: name_formatter.get_sort_key(stack.record)
    )
    check_grader(exported_stacks, grader)
    replaceable_ids = (
        set(study.index.read_records())
        if stacks is None
        else {stack.record.id for stack in exported_stacks}
    )
    statuses = ANY_STATUS if include_unapproved else APPROVED
    with open_export_writer(output_directory, replaceable_ids) as writer:
        for frame in iter_labelled_frames(
            study, exported_stacks, statuses, batch_result, grader=grader, progress=progress
        ):
            with batch_result.collect_errors(*frame.error_context):
                _write_frame(writer, frame, name_formatter, neuronj)
                batch_result.frame_count += 1
        cause = (
            "No frame has labels yet."
            if include_unapproved
            else "No frame is approved yet; --all exports the others too."
        )
        batch_result.require_frames(f"Nothing was exported. {cause}")
        name_formatter.save_key()
    return batch_result


def _write_frame(
    writer: ExportWriter, frame: LabelledFrame, name_formatter: NameFormatter, neuronj: bool
) -> None:
    image, labels = name_formatter.read_labelled_image(
        frame.stack, frame.frame, frame.resolved.labels
    )
    record, tracings = frame.stack.record, None
    if neuronj:
        graph = build_centreline_graph(labels.structures, record.um_per_px)
        tracings = [segment.points for segment in graph.segments]
    writer.write_frame(
        name_formatter.format_stack(record),
        name_formatter.format_frame(frame.frame, frame.frame_number),
        image,
        labels,
        _build_row(frame, name_formatter),
        tracings,
    )


def _build_row(frame: LabelledFrame, name_formatter: NameFormatter) -> Row:
    record, resolved = frame.stack.record, frame.resolved
    return {
        "status": resolved.status.value,
        "grader": name_formatter.format_graders(resolved.graders),
        "graded_at": resolved.graded_at.isoformat(timespec="seconds")
        if resolved.graded_at
        else None,
        "classes": CLASS_SEPARATOR.join(resolved.classes),
        "predicted_classes": CLASS_SEPARATOR.join(resolved.predicted_classes),
        "model": name_formatter.format_model(resolved.model) if resolved.model else None,
        "um_per_px": repr(record.um_per_px),
        "patient": name_formatter.format_patient(record.patient),
        "eye": record.eye,
        "visit": name_formatter.format_visit(record.visit),
        "diagnosis": name_formatter.format_text("diagnosis", record.diagnosis),
        "whorl": frame.annotations.whorl,
        "microneuroma": frame.annotations.microneuroma,
        "stack_id": record.id,
        "study_id": frame.study.settings.id,
    }
