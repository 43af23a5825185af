"""The rows of ``frames.csv`` and ``eyes.csv``."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import fmean

from subbasal._version import __version__
from subbasal.core.labels import MAX_OFF_PLEXUS_FRACTION, Layer, sort_classes
from subbasal.io.export import CLASS_SEPARATOR
from subbasal.io.tables import Row
from subbasal.metrics.record import METRIC_COLUMNS
from subbasal.study.pseudonyms import NameFormatter
from subbasal.study.records import StackRecord, Status
from subbasal.workflows.measurement.eyes import MeasuredEye, MeasuredFrame
from subbasal.workflows.pooling import Region, pool_eye

_PROVENANCE_COLUMNS = (
    "frames_approved",
    "predicted_classes",
    "model",
    "version",
    "um_per_px",
    "grader",
)
FRAME_COLUMNS = (
    *("stack", "frame", "patient", "eye", "visit", "status", "selected", "whorl", "applanation"),
    *METRIC_COLUMNS,
    "plexus_share",
    *_PROVENANCE_COLUMNS,
    "fold_fraction",
)
EYE_COLUMNS = (
    *("patient", "eye", "visit", "stack", "region"),
    *METRIC_COLUMNS,
    *("frames", "frames_measured"),
    *_PROVENANCE_COLUMNS,
    "fold_fraction",
)


def build_frame_row(frame: MeasuredFrame, name_formatter: NameFormatter) -> Row:
    """Return the row of one frame."""
    plexus_fraction = float(frame.layer_fractions[Layer.PLEXUS])
    return {
        **_build_identity_cells([frame.stack], name_formatter),
        "frame": name_formatter.format_frame(frame.frame, frame.frame_number),
        "status": frame.status.value,
        "selected": frame.is_selected,
        "whorl": frame.is_whorl,
        "applanation": 1 - plexus_fraction > MAX_OFF_PLEXUS_FRACTION,
        **asdict(frame.metrics),
        "plexus_share": plexus_fraction,
        "fold_fraction": frame.fold_fraction,
        **_build_provenance_cells([frame], [frame.stack], name_formatter),
    }


def build_eye_rows(eye: MeasuredEye, name_formatter: NameFormatter) -> list[Row]:
    """Return the central cornea's row, and the whorl's if any frame is marked as that."""
    regions: list[Region] = ["central"]
    if any(frame.is_whorl for frame in eye.frames):
        regions.append("whorl")
    return [_build_region_row(eye, region, name_formatter) for region in regions]


def _build_region_row(eye: MeasuredEye, region: Region, name_formatter: NameFormatter) -> Row:
    pooled = pool_eye(eye.frames, region)
    fold_fractions = [
        frame.fold_fraction for frame in pooled.frames if frame.fold_fraction is not None
    ]
    return {
        **_build_identity_cells(eye.stacks, name_formatter),
        "region": region,
        **asdict(pooled.metrics),
        "frames": len(pooled.frames),
        "frames_measured": sum(frame.is_whorl == (region == "whorl") for frame in eye.frames),
        "fold_fraction": fmean(fold_fractions) if fold_fractions else None,
        **_build_provenance_cells(pooled.frames, eye.stacks, name_formatter),
    }


def _build_identity_cells(stacks: Sequence[StackRecord], name_formatter: NameFormatter) -> Row:
    return {
        "stack": _join_distinct(map(name_formatter.format_stack, stacks)),
        "patient": name_formatter.format_patient(stacks[0].patient),
        "eye": stacks[0].eye,
        "visit": name_formatter.format_visit(stacks[0].visit),
    }


def _build_provenance_cells(
    frames: Sequence[MeasuredFrame], stacks: Sequence[StackRecord], name_formatter: NameFormatter
) -> Row:
    predicted_classes = {name for frame in frames for name in frame.predicted_classes}
    graders = sorted({grader for frame in frames for grader in frame.graders})
    pixel_sizes = _join_distinct(f"{stack.um_per_px:.6g}" for stack in stacks)
    return {
        "frames_approved": sum(frame.status == Status.APPROVED for frame in frames),
        "predicted_classes": CLASS_SEPARATOR.join(sort_classes(predicted_classes)),
        "model": _join_distinct(
            name_formatter.format_model(frame.model) for frame in frames if frame.model
        ),
        "version": __version__,
        "um_per_px": pixel_sizes if "&" in pixel_sizes else float(pixel_sizes),
        "grader": name_formatter.format_graders(graders),
    }


def _join_distinct(texts: Iterable[str]) -> str:
    return " & ".join(dict.fromkeys(texts))
