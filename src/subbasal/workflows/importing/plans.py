"""Describes an import before anything is written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from subbasal.core.labels import GrayImage, LabelClass, LabelImage
from subbasal.study.records import ExportOrigin, ModelRef, Status


@dataclass(frozen=True)
class ImportedLabels:
    """The labels that came with a frame.

    A person annotated ``classes``; ``predicted_classes`` are present but unchecked.
    """

    classes: tuple[LabelClass, ...]
    structures: LabelImage | None = None
    layers: LabelImage | None = None
    predicted_classes: tuple[LabelClass, ...] = ()
    model: ModelRef | None = None
    status: Status = Status.APPROVED
    graders: Sequence[str] = ()
    graded_at: datetime | None = None
    annotations: Mapping[str, object] = field(default_factory=dict)


LabelLoader = Callable[[GrayImage, float], ImportedLabels]
"""Takes a frame and its pixel size. It raises `InputError` for labels that cannot be used."""


@dataclass(frozen=True)
class ImportPlan:
    """One stack to import. ``frames`` lazily yields each name, image and label loader."""

    name: str
    shape: tuple[int, ...]
    frame_count: int
    frames: Iterable[tuple[str, GrayImage, LabelLoader]]
    um_per_px: float | None
    hrt_prefix: str = ""
    origin: ExportOrigin | None = None
