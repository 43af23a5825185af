"""The immutable state of one frame in a grading session, and the creation of new readings."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from subbasal.core.labels import (
    ALL_CLASSES,
    STRUCTURE_CLASSES,
    LabelClass,
    Labels,
    compute_off_plexus_fraction,
    create_empty_labels,
    sort_classes,
)
from subbasal.study.denials import StoredLabels, apply_denial
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.label_resolution import is_decided, readings_agree
from subbasal.study.records import (
    FrameAnnotations,
    FrameRecord,
    Provenance,
    ReadingRecord,
    ReadingStatus,
    Status,
)


@dataclass(frozen=True)
class InitialLabels:
    """The ``labels`` that a reading starts from, their source, and their annotated classes."""

    labels: Labels
    provenance: Provenance
    classes: tuple[LabelClass, ...]

    @classmethod
    def from_colleague(cls, reading: Reading) -> Self:
        """Create the initial labels of an adjudication that starts from a grader's reading."""
        record = reading.record
        provenance = Provenance(kind="colleague", model=record.start.model, grader=record.grader)
        return cls(reading.decode_labels(), provenance, record.classes + record.predicted_classes)


@dataclass(frozen=True)
class FrameState:
    """One frame as one grader sees it. Labels stay PNG-encoded until they are needed.

    Attributes
    ----------
    shape
        The frame's height and width in pixels.
    reading
        This grader's own labels, if there are any.
    colleague_readings
        The other graders' approved or rejected readings. Only an adjudicator gets them.
    starts_blank
        Whether the prediction is hidden, so that grading starts from empty plexus.
    """

    frame: FrameRecord
    shape: tuple[int, int]
    um_per_px: float
    annotations: FrameAnnotations
    prediction: StoredPrediction | None = None
    reading: Reading | None = None
    colleague_readings: tuple[Reading, ...] = ()
    starts_blank: bool = False

    @cached_property
    def status(self) -> Status:
        """The reading's status; without a reading, whether the frame has labels."""
        if self.reading:
            return self.reading.record.status
        return Status.PREDICTED if self.has_labels else Status.UNSEGMENTED

    @property
    def status_text(self) -> str:
        """The status as the frame list shows it."""
        if self.status == Status.PREDICTED and self.colleague_readings:
            return "graders differ"
        if self.status == Status.PREDICTED and self.starts_blank:
            return "blank"
        return self.status.value

    @property
    def has_labels(self) -> bool:
        """Whether there are labels to display and approve."""
        return bool(
            self.prediction
            or self.starts_blank
            or self.colleague_readings
            or self._displayed_reading
        )

    @property
    def is_decided(self) -> bool:
        """Whether this grader has approved or rejected the frame."""
        return self.reading is not None and is_decided(self.reading)

    @cached_property
    def is_disputed(self) -> bool:
        """Whether the colleagues' readings differ."""
        return not readings_agree(self.displayed_colleague_readings)

    @property
    def hides_own_neuromas(self) -> bool:
        """Whether the grader's stored reading has neuromas that a denial hides."""
        return self._displayed_reading is not None and self._displayed_reading is not self.reading

    @cached_property
    def off_plexus_fraction(self) -> float:
        """The fraction of the displayed labels that is not plexus."""
        return compute_off_plexus_fraction(self.decode_labels().layers)

    @cached_property
    def displayed_colleague_readings(self) -> tuple[Reading, ...]:
        """The colleagues' readings, without denied neuromas."""
        return tuple(map(self._apply_denial, self.colleague_readings))

    def decode_labels(self) -> Labels:
        """Return the displayed labels: the grader's own, or else the initial ones."""
        if self._displayed_reading:
            return self._displayed_reading.decode_labels()
        return self.decode_initial_labels().labels

    def decode_initial_labels(self) -> InitialLabels:
        """Return the labels that the reading started from, or that a new one would start from."""
        if reading := self._displayed_reading:
            classes = reading.record.classes + reading.record.predicted_classes
            return InitialLabels(reading.decode_initial_labels(), reading.record.start, classes)
        if self.colleague_readings:
            return InitialLabels.from_colleague(self.displayed_colleague_readings[0])
        if self.starts_blank:
            return InitialLabels(create_empty_labels(self.shape), Provenance(kind="nothing"), ())
        if prediction := self._displayed_prediction:
            provenance = Provenance(kind="prediction", model=prediction.record.model)
            return InitialLabels(prediction.decode_labels(), provenance, prediction.record.classes)
        zero_labels = Labels(np.zeros(self.shape, np.uint8), np.zeros(self.shape, np.uint8))
        return InitialLabels(zero_labels, Provenance(kind="nothing"), ())

    def get_annotated_classes(self) -> tuple[LabelClass, ...]:
        """Return the classes that the displayed labels annotate."""
        if self.starts_blank and not self._displayed_reading:
            return ALL_CLASSES
        return sort_classes(self.decode_initial_labels().classes)

    @cached_property
    def _displayed_prediction(self) -> StoredPrediction | None:
        return None if self.prediction is None else self._apply_denial(self.prediction)

    @cached_property
    def _displayed_reading(self) -> Reading | None:
        """The reading, unless it only rejects a frame that had no labels at the time."""
        if self.reading is None:
            return None
        record = self.reading.record
        is_rejection_only = (
            record.status == Status.REJECTED
            and record.start.kind == "nothing"
            and not self.reading.decode_labels().layers.any()
        )
        return None if is_rejection_only else self._apply_denial(self.reading)

    def _apply_denial(self, stored_labels: StoredLabels) -> StoredLabels:
        return apply_denial(stored_labels, self.annotations, self.um_per_px)


def create_reading(
    grader_name: str,
    status: ReadingStatus,
    labels: Labels,
    initial_labels: InitialLabels,
    graded_classes: Collection[LabelClass],
) -> Reading:
    """Create a reading, and record which classes it annotates.

    It annotates those of the study's ``graded_classes`` that ``initial_labels`` had or that the
    grader drew. A reading that started from no labels annotates all of them.
    """
    provenance = initial_labels.provenance
    present_classes = {*initial_labels.classes, *_find_drawn_classes(labels, initial_labels.labels)}
    if provenance.kind == "nothing":
        present_classes |= set(graded_classes)
    annotated_classes = present_classes & set(graded_classes)
    unchecked_classes = present_classes - annotated_classes
    record = ReadingRecord(
        grader=grader_name,
        status=status,
        classes=sort_classes(annotated_classes),
        predicted_classes=sort_classes(unchecked_classes if provenance.model else ()),
        start=provenance,
    )
    return Reading.from_labels(record, labels, initial_labels.labels)


def _find_drawn_classes(labels: Labels, initial_labels: Labels) -> list[LabelClass]:
    drawn_values = labels.all_structures[labels.all_structures != initial_labels.all_structures]
    classes = [name for name, value in STRUCTURE_CLASSES.items() if value.value in drawn_values]
    return classes if np.array_equal(labels.layers, initial_labels.layers) else [*classes, "layers"]
