"""The readings of one stack on disk, with their backups, history and conflict copies."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from subbasal.core.errors import StudyError
from subbasal.io.files import write_atomically
from subbasal.study.conflicts import list_names
from subbasal.study.label_files import Reading
from subbasal.study.records import ADJUDICATION, Status, get_utc_now

_READINGS, _BACKUPS = "readings", "backups"
_READER_PATTERN = re.compile(rf"{ADJUDICATION}|[0-9a-f]{{12}}")
_FRAME_FILE_PATTERN = re.compile(r"([0-9a-f]{10}(?:-\d+\b)?).*\.png", re.DOTALL)
logger = logging.getLogger(__name__)


class ReadingStore:
    """Reads and writes readings by reader id and frame id.

    A reading whose file is lost or damaged is read from its backup. Among conflict copies the
    newest counts, as it would on one shared disk, and the others are part of the history.
    """

    def __init__(
        self, directory: Path, shape: tuple[int, int], conflict_directories: Sequence[Path] = ()
    ) -> None:
        self._directory, self._shape = directory, shape
        self._conflict_directories = conflict_directories

    def list_readers(self) -> list[str]:
        """Return the sorted ids of the readers who have a directory of readings."""
        return sorted({reader for reader, _ in self._list_reader_directories()})

    def load_reading(self, reader: str, frame_id: str) -> Reading | None:
        """Return the current reading. Raise `StudyError` if every copy of it is damaged."""
        return next(iter(self._read_versions(reader, frame_id)), None)

    def write_reading(
        self, reader: str, frame_id: str, reading: Reading | None, *, archive_previous: bool = False
    ) -> None:
        """Replace or remove a reading. An approved or removed one always goes to the history."""
        path, backup_path = self._get_paths(reader, frame_id)
        try:
            versions = self._read_versions(reader, frame_id)
            is_draft = len(versions) == 1 and versions[0].record.status != Status.APPROVED
            is_disposable = is_draft and reading is not None and not archive_previous
            archived = [] if is_disposable else [version.png for version in reversed(versions)]
        except StudyError:
            archived = [file.read_bytes() for file in (path, backup_path) if file.exists()]
        for png in archived:
            name = f"{get_utc_now():%Y%m%dT%H%M%S%f}-{hashlib.sha256(png).hexdigest()[:4]}.png"
            write_atomically(self._get_history_directory(reader, frame_id) / name, png)
        if reading is None:
            backup_path.unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, reading.png)
            write_atomically(backup_path, reading.png, durable=False)
        for copy_path in self._conflict_copies.pop((reader, frame_id), []):
            copy_path.unlink(missing_ok=True)

    def read_history(self, reader: str, frame_id: str) -> list[Reading]:
        """Return the earlier readings that are not damaged, newest first."""
        directory = self._get_history_directory(reader, frame_id)
        readings = self._read_intact([directory / name for name in list_names(directory)[::-1]])
        with suppress(StudyError):
            return self._read_versions(reader, frame_id)[1:] + readings
        return readings

    def write_backups(self) -> None:
        """Back up every reading, as when a study is migrated."""
        for reader, directory in self._list_reader_directories():
            if directory != self._directory / _READINGS / reader:
                continue
            for name in filter(_FRAME_FILE_PATTERN.fullmatch, list_names(directory)):
                backup_path = self._directory / _BACKUPS / reader / name
                write_atomically(backup_path, (directory / name).read_bytes(), durable=False)

    def _get_history_directory(self, reader: str, frame_id: str) -> Path:
        return self._directory / "history" / reader / frame_id

    def _get_paths(self, reader: str, frame_id: str) -> tuple[Path, Path]:
        """Return the paths of a reading and of its backup."""
        relative_path = Path(reader, f"{frame_id}.png")
        return (
            self._directory / _READINGS / relative_path,
            self._directory / _BACKUPS / relative_path,
        )

    def _read_versions(self, reader: str, frame_id: str) -> list[Reading]:
        """Return the distinct versions of a reading, newest first."""
        primary = self._read_primary_or_backup(reader, frame_id)
        copies = self._read_intact(self._conflict_copies.get((reader, frame_id), []))
        versions = {reading.png: reading for reading in (primary, *copies) if reading}
        return sorted(versions.values(), key=lambda reading: reading.record.at, reverse=True)

    def _read_primary_or_backup(self, reader: str, frame_id: str) -> Reading | None:
        path, backup_path = self._get_paths(reader, frame_id)
        try:
            reading = Reading.read(path, self._shape) or Reading.read(backup_path, self._shape)
        except StudyError:
            if not (backups := self._read_intact([backup_path])):
                raise
            logger.warning("%s is damaged; its backup is used.", path)
            return backups[0]
        if reading and not path.exists():
            logger.warning("%s is missing; its backup is used.", path)
        return reading

    def _read_intact(self, paths: Sequence[Path]) -> list[Reading]:
        readings = []
        for path in paths:
            with suppress(StudyError, IsADirectoryError, PermissionError):
                readings.append(Reading.read(path, self._shape))
        return [reading for reading in readings if reading]

    def _list_reader_directories(self) -> Iterator[tuple[str, Path]]:
        """Yield each reader id with each directory of its readings, backups or conflict copies."""
        for root in (self._directory, *self._conflict_directories):
            for parent in (
                name for name in list_names(root) if name.startswith((_READINGS, _BACKUPS))
            ):
                for name in list_names(root / parent):
                    if match := _READER_PATTERN.match(name):
                        yield match[0], root / parent / name

    @cached_property
    def _conflict_copies(self) -> dict[tuple[str, str], list[Path]]:
        copies = defaultdict(list)
        for reader, directory in self._list_reader_directories():
            if not directory.parent.name.startswith(_READINGS):
                continue
            is_primary = directory == self._directory / _READINGS / reader
            for name in list_names(directory):
                match = _FRAME_FILE_PATTERN.fullmatch(name)
                if match and not (is_primary and name == f"{match[1]}.png"):
                    copies[reader, match[1]].append(directory / name)
        return dict(copies)
