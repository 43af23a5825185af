"""The tables and the report of a screening."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from subbasal._version import __version__
from subbasal.core.errors import StudyError
from subbasal.io.tables import Row
from subbasal.reports.images import encode_image_url
from subbasal.screening.scoring import TOP_FRAME_COUNT, needs_review
from subbasal.study.store import StudyStore
from subbasal.workflows.results import TabularResult
from subbasal.workflows.screening.scorers import FrameScorer
from subbasal.workflows.screening.visits import PatientVisitResult, ScreenedFrame, group_by_visit

if TYPE_CHECKING:
    import pandas as pd

MAX_ILLUSTRATED_VISITS = 40
MAX_IMAGES_PER_VISIT = 8
_DECISION_CAPTIONS = {True: ", confirmed", False: ", denied", None: ""}


@dataclass(frozen=True, eq=False, repr=False)
class ScreeningResult(TabularResult):
    """The probability of a microneuroma in each frame, and patients' scores. `write` saves it."""

    KIND = "screen"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "frames": (
            *("stack", "frame", "patient", "eye", "visit"),
            *("probability", "set_aside", "microneuroma", "model", "version", "um_per_px"),
        ),
        "patients": (
            *("patient", "visit", "stack", "score", "frames", "fewer_than_nine"),
            *("set_aside", "confirmed", "model", "version"),
        ),
    }

    study: StudyStore
    scorer: FrameScorer
    screened_frames: Sequence[ScreenedFrame]
    confidence: float

    @cached_property
    def frames(self) -> "pd.DataFrame":
        """One row for each frame that is not rejected."""
        return self._create_dataframe("frames")

    @cached_property
    def patients(self) -> "pd.DataFrame":
        """One row for each patient and visit, by descending score."""
        return self._create_dataframe("patients")

    def group_visits(self) -> list[PatientVisitResult]:
        """Return the frames of each patient and visit, by descending score."""
        return group_by_visit(self.screened_frames)

    def _build_rows(self) -> dict[str, list[Row]]:
        formatter = self.name_formatter
        provenance = {"model": formatter.format_model(self.scorer.model), "version": __version__}
        frames = sorted(self.screened_frames, key=lambda frame: formatter.get_sort_key(frame.stack))
        return {
            "frames": [{**self._build_frame_row(frame), **provenance} for frame in frames],
            "patients": [
                {**self._build_visit_row(visit), **provenance} for visit in self.group_visits()
            ],
        }

    def _build_report_context(self) -> dict[str, object]:
        images = [
            list(self._iter_images(visit)) if index < MAX_ILLUSTRATED_VISITS else []
            for index, visit in enumerate(self.group_visits())
        ]
        return {
            "description": self.scorer.description,
            "confidence": self.confidence,
            "patients": list(zip(self._rows["patients"], images, strict=True)),
        }

    def _build_frame_row(self, frame: ScreenedFrame) -> Row:
        formatter = self.name_formatter
        return {
            "stack": formatter.format_stack(frame.stack),
            "frame": formatter.format_frame(frame.frame, frame.frame_number),
            "patient": formatter.format_patient(frame.patient),
            "eye": frame.stack.eye,
            "visit": formatter.format_visit(frame.stack.visit),
            "probability": frame.probability,
            "set_aside": needs_review(frame.probability, self.confidence),
            "microneuroma": frame.is_confirmed,
            "um_per_px": frame.stack.um_per_px,
        }

    def _build_visit_row(self, visit: PatientVisitResult) -> Row:
        formatter, frames = self.name_formatter, visit.frames
        return {
            "patient": formatter.format_patient(frames[0].patient),
            "visit": formatter.format_visit(frames[0].stack.visit),
            "stack": " & ".join(sorted({formatter.format_stack(frame.stack) for frame in frames})),
            "score": visit.score,
            "frames": len(frames),
            "fewer_than_nine": len(frames) < TOP_FRAME_COUNT,
            "set_aside": sum(needs_review(frame.probability, self.confidence) for frame in frames),
            "confirmed": sum(frame.is_confirmed is True for frame in frames),
        }

    def _iter_images(self, visit: PatientVisitResult) -> Iterator[tuple[str, str]]:
        """Yield the caption and the data URL of the visit's most probable frames."""
        formatter = self.name_formatter
        for frame in visit.frames[:MAX_IMAGES_PER_VISIT]:
            caption = (
                f"{frame.probability:.2f}{_DECISION_CAPTIONS[frame.is_confirmed]}: "
                f"{formatter.format_stack(frame.stack)}, "
                f"{formatter.format_frame(frame.frame, frame.frame_number)}"
            )
            with suppress(StudyError):
                image = formatter.read_image(self.study.open_stack(frame.stack), frame.frame)
                yield caption, encode_image_url(image)
