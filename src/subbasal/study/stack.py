"""One stack of a study: its frames, their predictions, and each reader's readings."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from subbasal.core.errors import StudyError
from subbasal.core.labels import GrayImage
from subbasal.io.files import normalize_name, write_atomically
from subbasal.io.locks import acquire_lock
from subbasal.study.images import ImageStore
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.reading_files import ReadingStore
from subbasal.study.record_files import (
    copy_validated,
    find_record,
    read_record,
    update_record,
    write_record,
)
from subbasal.study.records import (
    FrameAnnotations,
    FrameIndex,
    FrameRecord,
    ModelRef,
    ScreeningProbabilities,
    StackAnnotations,
    StackRecord,
)
from subbasal.study.stack_index import FRAMES_FILE

_ANNOTATIONS_FILE = "marks.json"


def get_reader_id(grader: str) -> str:
    """Return the directory name of a grader's readings, whatever the name's letter case."""
    return hashlib.sha256(normalize_name(grader).encode()).hexdigest()[:12]


class StoredStack:
    """The files of one stack. A ``reader`` is a grader's `get_reader_id`, or `ADJUDICATION`."""

    def __init__(
        self,
        directory: Path,
        record: StackRecord,
        images: ImageStore,
        model: ModelRef | None,
        conflict_directories: Sequence[Path] = (),
    ) -> None:
        self.directory, self.record, self.model = directory, record, model
        self._images, self._conflict_directories = images, conflict_directories
        self._readings = ReadingStore(directory, record.shape, conflict_directories)

    @cached_property
    def frames(self) -> tuple[FrameRecord, ...]:
        """The frames that are not removed, in order."""
        frames = tuple(frame for frame in self.read_frame_list().frames if not frame.removed)
        if not frames:
            raise StudyError(f"{self.directory / FRAMES_FILE} is missing. Segment its scan again.")
        return frames

    def read_frame_list(self) -> FrameIndex:
        """Return all frames, removed ones included."""
        return read_record(self.directory / FRAMES_FILE, FrameIndex)

    def write_frame_list(
        self, frames: Sequence[FrameRecord], previous: Sequence[FrameRecord]
    ) -> None:
        """Replace the frame list ``previous`` with ``frames``."""
        write_record(
            self.directory / FRAMES_FILE,
            FrameIndex(frames=tuple(frames)),
            FrameIndex(frames=tuple(previous)) if previous else None,
        )

    def read_image(self, frame: FrameRecord) -> GrayImage:
        """Return a frame's pixels, or raise `StudyError` if they are missing or damaged."""
        return self._images.read_image(frame.digest)

    def sample_images(self, count: int) -> list[GrayImage]:
        """Return up to ``count`` intact images, evenly spread over the stack."""
        images = []
        for frame in self.frames[:: math.ceil(len(self.frames) / count)]:
            with suppress(StudyError):
                images.append(self.read_image(frame))
        return images

    def read_prediction(
        self, frame: FrameRecord, model: ModelRef | None = None
    ) -> StoredPrediction | None:
        """Return the prediction of ``model``, by default the study's, at the stack's pixel size."""
        if (model := model or self.model) is None:
            return None
        prediction = StoredPrediction.read(
            self._get_prediction_path(frame, model), self.record.shape
        )
        return (
            prediction
            if prediction and prediction.record.um_per_px == self.record.um_per_px
            else None
        )

    def write_prediction(self, frame: FrameRecord, prediction: StoredPrediction) -> None:
        """Store a prediction under its model's id."""
        write_atomically(
            self._get_prediction_path(frame, prediction.record.model), prediction.png, durable=False
        )

    def read_probabilities(self, classifier: ModelRef) -> dict[str, float]:
        """Return the stored probabilities of a screening classifier, by frame id."""
        return read_record(self._get_screening_path(classifier), ScreeningProbabilities).frames

    def write_probabilities(self, classifier: ModelRef, probabilities: dict[str, float]) -> None:
        """Store the probabilities of a screening classifier, by frame id."""
        write_record(
            self._get_screening_path(classifier), ScreeningProbabilities(frames=probabilities)
        )

    def list_readers(self) -> list[str]:
        """Return the ids of the readers who have readings here."""
        return self._readings.list_readers()

    def load_reading(self, frame: FrameRecord, reader: str) -> Reading | None:
        """Return a reader's current reading of a frame, if there is one."""
        return self._readings.load_reading(reader, frame.id)

    def write_reading(
        self,
        frame: FrameRecord,
        reader: str,
        reading: Reading | None,
        *,
        archive_previous: bool = False,
    ) -> None:
        """Replace or remove a reading. An approved or removed one is always kept in the history."""
        self._readings.write_reading(reader, frame.id, reading, archive_previous=archive_previous)

    def read_history(self, frame: FrameRecord, reader: str) -> list[Reading]:
        """Return a reader's earlier readings of a frame that can still be read, newest first."""
        return self._readings.read_history(reader, frame.id)

    def lock_reader(self, reader: str) -> ExitStack:
        """Become the only writer of a reader's readings until the returned context is closed."""
        return acquire_lock(
            self.directory / f".{reader}.lock",
            0,
            "This stack is already open under the same grader's name in another window. "
            "Close it there, or grade under another name.",
        )

    def has_manual_edits(self) -> bool:
        """Return whether anybody has graded, annotated or assigned the stack."""
        record = self.record
        is_assigned = any((record.patient, record.eye, record.visit, record.diagnosis))
        return (
            is_assigned
            or bool(self.list_readers())
            or (self.directory / _ANNOTATIONS_FILE).exists()
        )

    def read_annotations(self) -> dict[str, FrameAnnotations]:
        """Return every frame's annotations, by its id."""
        stored, default = self.read_stored_annotations(), FrameAnnotations()
        return {frame.id: stored.get(frame.id, default) for frame in self.frames}

    def read_stored_annotations(self) -> dict[str, FrameAnnotations]:
        """Return the annotations of the frames that were ever annotated, by frame id."""
        stored = find_record(
            self.directory / _ANNOTATIONS_FILE, StackAnnotations, self._conflict_directories
        )
        return stored.frames if stored else {}

    def update_annotations(
        self, changes: Mapping[FrameRecord, Mapping[str, object]], *, keep_existing: bool = False
    ) -> None:
        """Change frames' annotations; with ``keep_existing``, only of frames that have none."""

        def apply_changes(stored: StackAnnotations) -> StackAnnotations:
            updated = {
                frame.id: copy_validated(stored.frames.get(frame.id, FrameAnnotations()), **values)
                for frame, values in changes.items()
            }
            return StackAnnotations(
                frames=updated | stored.frames if keep_existing else stored.frames | updated
            )

        update_record(
            self.directory / _ANNOTATIONS_FILE,
            StackAnnotations,
            apply_changes,
            self._conflict_directories,
        )

    def _get_screening_path(self, classifier: ModelRef) -> Path:
        return self.directory / "screenings" / f"{classifier.id}.json"

    def _get_prediction_path(self, frame: FrameRecord, model: ModelRef) -> Path:
        return self.directory / "predictions" / model.id / f"{frame.id}.png"
