"""Resolves which labels count for a frame: its prediction, or graders' readings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import combinations

import numpy as np

from subbasal.core.errors import StudyError
from subbasal.core.labels import STRUCTURE_CLASSES, LabelClass, Labels, sort_classes
from subbasal.study.denials import StoredLabels, apply_denial
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.records import (
    ADJUDICATION,
    FrameAnnotations,
    FrameRecord,
    ModelRef,
    Provenance,
    Status,
)
from subbasal.study.stack import StoredStack, get_reader_id


class GraderConflictError(StudyError):
    """Graders differ on a frame, and it has not been adjudicated."""


@dataclass(frozen=True, eq=False)
class ResolvedLabels:
    """The labels that count. A grader annotated ``classes``, but not ``predicted_classes``."""

    labels: Labels
    status: Status
    classes: tuple[LabelClass, ...]
    predicted_classes: tuple[LabelClass, ...]
    model: ModelRef | None
    graders: tuple[str, ...] = ()
    graded_at: datetime | None = None
    provenance: Provenance | None = None

    @property
    def all_classes(self) -> tuple[LabelClass, ...]:
        """The classes that the labels hold, annotated or predicted."""
        return sort_classes(self.classes + self.predicted_classes)

    @classmethod
    def from_prediction(cls, prediction: StoredPrediction) -> "ResolvedLabels":
        """Return the labels of a frame that no grader has edited."""
        return cls(
            prediction.decode_labels(),
            Status.PREDICTED,
            (),
            prediction.record.classes,
            prediction.record.model,
        )

    @classmethod
    def from_readings(cls, readings: Sequence[Reading]) -> "ResolvedLabels":
        """Return the labels of the most complete of ``readings``, which agree."""
        most_complete = max(readings, key=lambda reading: len(reading.record.classes))
        record = most_complete.record
        graders = tuple(sorted(reading.record.grader for reading in readings))
        return cls(
            most_complete.decode_labels(),
            record.status,
            record.classes,
            record.predicted_classes,
            record.start.model,
            graders,
            record.at,
            record.start,
        )


class LabelResolver:
    """Resolves the frames of one stack from all readings, or from those of ``grader`` alone."""

    def __init__(self, stack: StoredStack, grader: str | None = None) -> None:
        self._stack, self._grader = stack, grader
        self.readers = [
            reader
            for reader in stack.list_readers()
            if grader is None or reader in (get_reader_id(grader), ADJUDICATION)
        ]

    def resolve_frame(
        self, frame: FrameRecord, *, include_undecided: bool = True
    ) -> ResolvedLabels | None:
        """Return the labels that count for ``frame``, or None if it has none.

        Without ``include_undecided``, only approved and rejected readings count.

        Raises
        ------
        GraderConflictError
            If its readings differ.
        StudyError
            If its files are damaged.
        """
        readings = [
            reading
            for reading in self._load_deciding_readings(frame)
            if include_undecided or is_decided(reading)
        ]
        if not readings:
            if include_undecided and (prediction := self._stack.read_prediction(frame)):
                return ResolvedLabels.from_prediction(self._apply_denial(prediction, frame))
            return None
        readings = [self._apply_denial(reading, frame) for reading in readings]
        if not readings_agree(readings):
            names = " and ".join(sorted(reading.record.grader for reading in readings))
            raise GraderConflictError(
                f"{names} differ. Adjudicate it, or say with --grader whose labels to take."
            )
        return ResolvedLabels.from_readings(readings)

    def is_rejected(self, frame: FrameRecord) -> bool:
        """Return whether any grader rejected ``frame``, and no adjudicator approved it."""
        with suppress(StudyError):
            return any(
                reading.record.status == Status.REJECTED
                for reading in self._load_deciding_readings(frame)
            )
        return False

    @cached_property
    def _annotations(self) -> dict[str, FrameAnnotations]:
        return self._stack.read_annotations()

    def _apply_denial(self, stored: StoredLabels, frame: FrameRecord) -> StoredLabels:
        return apply_denial(stored, self._annotations[frame.id], self._stack.record.um_per_px)

    def _load_deciding_readings(self, frame: FrameRecord) -> list[Reading]:
        readings = {
            reader: reading
            for reader in self.readers
            if (reading := self._stack.load_reading(frame, reader))
        }
        adjudication = readings.pop(ADJUDICATION, None)
        if self._grader is not None:
            is_own = adjudication and get_reader_id(adjudication.record.grader) == get_reader_id(
                self._grader
            )
            return list(readings.values()) or ([adjudication] if adjudication and is_own else [])
        if adjudication and is_decided(adjudication):
            return [adjudication]
        return list(filter(is_decided, readings.values())) or list(readings.values())


def is_decided(reading: Reading) -> bool:
    """Return whether ``reading`` is approved or rejected."""
    return reading.record.status != Status.CORRECTED


def readings_agree(readings: Sequence[Reading]) -> bool:
    """Return whether one of ``readings`` can represent them all."""
    return all(_are_equivalent(first, second) for first, second in combinations(readings, 2))


def _are_equivalent(first: Reading, second: Reading) -> bool:
    """Return whether one has all the other's classes, and both are equal in those."""
    if first.record.status != second.record.status:
        return False
    if first.record.status == Status.REJECTED:
        return True
    shared_classes = set(first.record.classes) & set(second.record.classes)
    if len(shared_classes) < min(len(first.record.classes), len(second.record.classes)):
        return False
    values = [
        structure.value for name, structure in STRUCTURE_CLASSES.items() if name in shared_classes
    ]
    first_labels, second_labels = first.decode_labels(), second.decode_labels()
    return all(
        np.array_equal(first_labels.structures == value, second_labels.structures == value)
        for value in values
    ) and (
        "layers" not in shared_classes or np.array_equal(first_labels.layers, second_labels.layers)
    )
