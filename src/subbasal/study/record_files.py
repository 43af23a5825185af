"""JSON records on disk. Each has a backup, so that one damaged file loses nothing."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import reduce
from pathlib import Path
from typing import TypeVar

from subbasal.core.errors import StudyError
from subbasal.io.files import write_atomically
from subbasal.io.locks import acquire_lock
from subbasal.study.conflicts import (
    TIMESTAMPS_KEY,
    Document,
    find_conflict_copies,
    merge_documents,
    update_timestamps,
)
from subbasal.study.records import Record, get_utc_now

RecordT = TypeVar("RecordT", bound=Record)
LOCK_TIMEOUT_S = 30
BACKUP_SUFFIX = ".spare"
logger = logging.getLogger(__name__)


def find_record(
    path: Path, record_type: type[RecordT], conflict_directories: Sequence[Path] = ()
) -> RecordT | None:
    """Return the record merged with its conflict copies, or None if it was never written.

    ``conflict_directories`` are conflict copies of its directory.

    Raises
    ------
    StudyError
        If the file and its backup are both damaged.
    """
    return _read_merged(path, record_type, conflict_directories)[1]


def read_record(path: Path, record_type: type[RecordT]) -> RecordT:
    """Return the record, or one with default values if it was never written."""
    return find_record(path, record_type) or record_type()


def write_record(path: Path, record: Record, previous: Record | None = None) -> None:
    """Write a record and its backup, with a timestamp for each change from ``previous``."""
    document = record.model_dump(mode="json")
    if previous is not None:
        stored, _ = _read_merged(path, type(record))
        document[TIMESTAMPS_KEY] = update_timestamps(
            previous.model_dump(mode="json", exclude_defaults=True),
            record.model_dump(mode="json", exclude_defaults=True),
            (stored or {}).get(TIMESTAMPS_KEY, {}),
            get_utc_now().isoformat(timespec="microseconds"),
        )
    content = json.dumps(document, ensure_ascii=False).encode()
    write_atomically(path, content)
    write_atomically(path.with_suffix(BACKUP_SUFFIX), content, durable=False)


def update_record(
    path: Path,
    record_type: type[RecordT],
    change: Callable[[RecordT], RecordT],
    conflict_directories: Sequence[Path] = (),
) -> RecordT:
    """Read, change and write a record while holding its lock."""
    with lock_record(path):
        before = find_record(path, record_type, conflict_directories) or record_type()
        after = change(before)
        if after != before or not path.exists():
            write_record(path, after, before)
        return after


def lock_record(path: Path, timeout_s: float = LOCK_TIMEOUT_S) -> ExitStack:
    """Become the only writer of the record at ``path`` until the returned context is closed."""
    return acquire_lock(
        path.with_name(f".{path.stem}.lock"),
        timeout_s,
        f"Another program has been writing {path} for over {timeout_s:g} s. Try again.",
    )


def copy_validated(record: RecordT, **changes: object) -> RecordT:
    """Return a copy with ``changes``. Unlike `model_copy`, it validates names and values."""
    if unknown_fields := changes.keys() - type(record).model_fields.keys():
        raise TypeError(f"{type(record).__name__} has no field {min(unknown_fields)!r}.")
    return type(record).model_validate({**dict(record), **changes})


def _read_merged(
    path: Path, record_type: type[RecordT], conflict_directories: Sequence[Path] = ()
) -> tuple[Document, RecordT] | tuple[None, None]:
    versions = []
    if primary := _read_primary_or_backup(path, record_type):
        versions.append(primary)
    copy_paths = [directory / path.name for directory in conflict_directories]
    for copy_path in find_conflict_copies(path) + copy_paths:
        with suppress(OSError, ValueError):  # An unrelated file with a similar name.
            versions.append(_parse_file(copy_path, record_type))
    if len(versions) < 2:
        return versions[0] if versions else (None, None)
    merged = reduce(merge_documents, (document for document, _ in versions))
    return merged, record_type.model_validate(merged)


def _read_primary_or_backup(
    path: Path, record_type: type[RecordT]
) -> tuple[Document, RecordT] | None:
    is_damaged = False
    for candidate_path in (path, path.with_suffix(BACKUP_SUFFIX)):
        try:
            version = _parse_file(candidate_path, record_type)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except ValueError:
            is_damaged = True
            continue
        if is_damaged:
            logger.warning("%s is damaged; its backup is used.", path)
        return version
    if is_damaged:
        raise StudyError(f"{path} and its {BACKUP_SUFFIX} copy are damaged. Restore the file.")
    return None


def _parse_file(path: Path, record_type: type[RecordT]) -> tuple[Document, RecordT]:
    document = json.loads(path.read_bytes())
    record = record_type.model_validate(document)
    if not isinstance(document.get(TIMESTAMPS_KEY, {}), dict):
        raise ValueError(f"{TIMESTAMPS_KEY} must be a mapping.")
    return document, record
