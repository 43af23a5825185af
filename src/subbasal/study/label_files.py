"""Predictions and readings: one PNG each, which holds the record too.

A pixel's bits 0 and 1 are its structure, 2 and 3 its layer. In a prediction bit 4 marks
uncertainty and bit 5 a compression fold; in a reading bits 4 to 7 are the structure and layer
that the grader started from. In memory they stay PNGs, a few kB each, so a whole stack's and
every undo step can be held.
"""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from subbasal.core.errors import StudyError
from subbasal.core.labels import LabelImage, Labels, Mask
from subbasal.io.png import encode_labels
from subbasal.study.record_files import RecordT, copy_validated
from subbasal.study.records import PredictionRecord, ReadingRecord, Record

_RECORD_KEY = "subbasal"
_UNCERTAIN_BIT, _FOLD_BIT = 1 << 4, 1 << 5


@dataclass(frozen=True)
class StoredPrediction:
    """One model's labels for one frame, encoded as on disk."""

    record: PredictionRecord
    png: bytes

    @classmethod
    def from_labels(
        cls,
        record: PredictionRecord,
        labels: Labels,
        uncertain_mask: Mask,
        fold_mask: Mask | None = None,
    ) -> "StoredPrediction":
        """Encode labels and masks of one shape (h, w)."""
        flags = uncertain_mask.view(np.uint8)
        if fold_mask is not None:
            flags = flags | fold_mask.view(np.uint8) << np.uint8(1)
        record = copy_validated(record, has_folds=fold_mask is not None)
        return cls(record, _encode_png(_pack_labels(labels), flags, record))

    @classmethod
    def read(cls, path: Path, shape: tuple[int, int]) -> "StoredPrediction | None":
        """Return None if ``path`` does not exist. Raise `StudyError` if it is damaged."""
        content = _read_label_file(path, PredictionRecord, shape)
        return cls(*content) if content else None

    def decode_labels(self) -> Labels:
        """Return the labels."""
        return _unpack_labels(_decode_png(self.png))

    def decode_uncertain_mask(self) -> Mask:
        """Return the pixels at which the model was uncertain."""
        return (_decode_png(self.png) & _UNCERTAIN_BIT) > 0

    def decode_fold_mask(self) -> Mask | None:
        """Return the compression folds, or None if the model has no such output."""
        return (_decode_png(self.png) & _FOLD_BIT) > 0 if self.record.has_folds else None


@dataclass(frozen=True)
class Reading:
    """One grader's labels for one frame. They are complete, so no prediction changes them."""

    record: ReadingRecord
    png: bytes

    @classmethod
    def from_labels(
        cls, record: ReadingRecord, labels: Labels, initial_labels: Labels
    ) -> "Reading":
        """Encode a grader's labels, with those that they started from."""
        return cls(record, _encode_png(_pack_labels(labels), _pack_labels(initial_labels), record))

    @classmethod
    def read(cls, path: Path, shape: tuple[int, int]) -> "Reading | None":
        """Return None if ``path`` does not exist. Raise `StudyError` if it is damaged."""
        content = _read_label_file(path, ReadingRecord, shape)
        return cls(*content) if content else None

    def decode_labels(self) -> Labels:
        """Return the labels."""
        return _unpack_labels(_decode_png(self.png))

    def decode_initial_labels(self) -> Labels:
        """Return the labels that the grader started from."""
        return _unpack_labels(_decode_png(self.png) >> np.uint8(4))


def _pack_labels(labels: Labels) -> LabelImage:
    return labels.all_structures | labels.layers << np.uint8(2)


def _unpack_labels(packed: LabelImage) -> Labels:
    return Labels(packed & np.uint8(3), packed >> np.uint8(2) & np.uint8(3))


def _encode_png(low_bits: LabelImage, high_bits: LabelImage, record: Record) -> bytes:
    return encode_labels(
        low_bits | high_bits << np.uint8(4), text={_RECORD_KEY: record.model_dump_json()}
    )


def _open_png(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png), formats=["PNG"])


def _decode_png(png: bytes) -> LabelImage:
    return np.asarray(_open_png(png))


def _read_label_file(
    path: Path, record_type: type[RecordT], shape: tuple[int, int]
) -> tuple[RecordT, bytes] | None:
    try:
        png = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        image = _open_png(png)
        if (image.height, image.width) != shape or image.mode != "L":
            raise ValueError("wrong size or mode")
        image.verify()
        return record_type.model_validate_json(image.info[_RECORD_KEY]), png
    except (OSError, SyntaxError, ValueError, KeyError, Image.DecompressionBombError) as error:
        raise StudyError(f"{path} is damaged.") from error
