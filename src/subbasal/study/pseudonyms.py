"""Pseudonyms for everything that leaves the lab. Their key stays in the study."""

import hashlib
import hmac
import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from subbasal.core.labels import GrayImage, Labels, Mask
from subbasal.imaging.text import find_static_text, find_text, redact_text
from subbasal.io.files import normalize_name
from subbasal.io.tables import Row, write_table
from subbasal.io.user_data import get_data_directory
from subbasal.study.record_files import read_record, update_record
from subbasal.study.records import FrameRecord, ModelRef, PseudonymTable, StackRecord
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

KEY_FILE = "key.csv"
GRADER_SEPARATOR = " & "
_STATIC_TEXT_FRAME_COUNT = 12
logger = logging.getLogger(__name__)


class NameFormatter:
    """Formats the identities in an output as they are."""

    def get_sort_key(self, stack: StackRecord) -> tuple[int, str]:
        """Return the key by which an output orders its stacks."""
        return stack.position, ""

    def format_stack(self, stack: StackRecord) -> str:
        """Return a stack's name."""
        return stack.name

    def format_frame(self, frame: FrameRecord, frame_number: int) -> str:
        """Return a frame's name."""
        return frame.name

    def format_patient(self, name: str) -> str:
        """Return a patient's name."""
        return self.format_text("patient", name)

    def format_visit(self, name: str) -> str:
        """Return a visit's name."""
        return self.format_text("visit", name)

    def format_grader(self, name: str) -> str:
        """Return a grader's name."""
        return self.format_text("grader", name)

    def format_text(self, kind: str, text: str) -> str:
        """Format free text, such as a ``kind`` "diagnosis"."""
        return text

    def format_model(self, model: ModelRef) -> str:
        """Return a model's name and id."""
        return f"{model.name} ({model.id})"

    def format_graders(self, names: Iterable[str]) -> str:
        """Return several graders' names as one cell."""
        return GRADER_SEPARATOR.join(map(self.format_grader, names))

    def format_errors(self, errors: list[str]) -> list[str]:
        """Return the error messages that an output may show."""
        return errors

    def read_image(self, stack: StoredStack, frame: FrameRecord) -> GrayImage:
        """Return a frame's pixels."""
        return stack.read_image(frame)

    def read_labelled_image(
        self, stack: StoredStack, frame: FrameRecord, labels: Labels
    ) -> tuple[GrayImage, Labels]:
        """Return a frame's pixels, and ``labels`` as an output may show them."""
        return stack.read_image(frame), labels

    def save_key(self) -> None:
        """Do nothing: names need no key."""


class PseudonymFormatter(NameFormatter):
    """Formats identities and free text as pseudonyms, and redacts text in images.

    A pseudonym is a keyed hash of the name. It is therefore permanent without being stored, and
    no other study, nor another computer that shares this one, gives it to anything else.
    """

    def __init__(self, study: StudyStore) -> None:
        self._study = study
        self._codes_path = study.path / "codes.json"
        self._codes = defaultdict(dict, read_record(self._codes_path, PseudonymTable).codes)
        self._static_text: tuple[Path, Mask] | None = None

    def get_sort_key(self, stack: StackRecord) -> tuple[int, str]:
        """Return a key that shuffles the stacks, since their order could reveal their names."""
        return 0, stack.id

    def format_stack(self, stack: StackRecord) -> str:
        """Return the stack's id, which derives from its pixels."""
        return stack.id

    def format_frame(self, frame: FrameRecord, frame_number: int) -> str:
        """Return the frame's number and id."""
        return f"{frame_number:04d}-{frame.id}"

    def format_text(self, kind: str, text: str) -> str:
        """Return the pseudonym of ``text``. Empty text stays empty."""
        if text and text not in self._codes[kind]:
            message = f"{kind}\0{normalize_name(text)}".encode()
            digest = hmac.new(self._study.settings.secret.encode(), message, hashlib.sha256)
            self._codes[kind][text] = f"{kind[0].upper()}-{digest.hexdigest()[:10]}"
        return self._codes[kind][text] if text else ""

    def format_model(self, model: ModelRef) -> str:
        """Return the model's id."""
        return model.id

    def format_errors(self, errors: list[str]) -> list[str]:
        """Return only a count, since the messages hold names."""
        summary = f"{len(errors)} frames or stacks were disputed, damaged or not segmented."
        return [summary] if errors else []

    def read_image(self, stack: StoredStack, frame: FrameRecord) -> GrayImage:
        """Return a frame's pixels, with any burnt-in text redacted."""
        return redact_text(stack.read_image(frame), self._find_static_text(stack))

    def read_labelled_image(
        self, stack: StoredStack, frame: FrameRecord, labels: Labels
    ) -> tuple[GrayImage, Labels]:
        """Return the pixels and ``labels`` without burnt-in text, which labels can trace."""
        image = stack.read_image(frame)
        text_mask = find_text(image) | self._find_static_text(stack)
        if not text_mask.any():
            return image, labels
        redacted_labels = Labels(labels.all_structures * ~text_mask, labels.layers * ~text_mask)
        return redact_text(image, text_mask), redacted_labels

    def save_key(self) -> None:
        """Write ``key.csv`` into the study or, if that is read-only, into the user's data."""

        def add_codes(stored: PseudonymTable) -> PseudonymTable:
            added = {
                kind: codes | stored.codes.get(kind, {}) for kind, codes in self._codes.items()
            }
            return PseudonymTable(codes=stored.codes | added)

        try:
            self._write_key(
                self._study.path / KEY_FILE,
                update_record(self._codes_path, PseudonymTable, add_codes),
            )
        except OSError as error:
            path = get_data_directory() / "keys" / f"{self._study.settings.id}.csv"
            self._write_key(
                path, update_record(path.with_suffix(".json"), PseudonymTable, add_codes)
            )
            logger.warning(
                "The key is in %s: the study's copy cannot be written (%s).", path, error
            )

    def _find_static_text(self, stack: StoredStack) -> Mask:
        cached = self._static_text
        if cached is None or cached[0] != stack.directory:
            images = stack.sample_images(_STATIC_TEXT_FRAME_COUNT)
            cached = self._static_text = stack.directory, find_static_text(images)
        return cached[1]

    def _write_key(self, path: Path, codes: PseudonymTable) -> None:
        records = self._study.index.read_records().values()
        rows: list[Row] = [
            {"code": record.id, "kind": "stack", "name": record.name} for record in records
        ]
        for kind, codes_by_name in codes.codes.items():
            rows += [
                {"code": code, "kind": kind, "name": name} for name, code in codes_by_name.items()
            ]
        write_table(path, ("code", "kind", "name"), rows)


def create_name_formatter(study: StudyStore, *, names: bool | None = None) -> NameFormatter:
    """Return the formatter of names or of pseudonyms; by default pseudonyms in a masked study."""
    shows_names = not study.settings.masked if names is None else names
    return NameFormatter() if shows_names else PseudonymFormatter(study)
