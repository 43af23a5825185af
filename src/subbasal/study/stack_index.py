"""The list of a study's stacks.

Each stack directory describes itself in ``stack.json``. ``stacks.json`` caches those records, so
that opening a study reads one file, and is rebuilt when it is lost, stale or in conflict.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from subbasal.core.errors import InputError, StudyError
from subbasal.io.files import NameAllocator, normalize_name
from subbasal.study.audit import AuditDetails, append_audit_events
from subbasal.study.conflicts import find_conflict_copies, list_names
from subbasal.study.record_files import copy_validated, find_record, lock_record, write_record
from subbasal.study.records import StackList, StackRecord, get_utc_now

INDEX_FILE, STACK_FILE, FRAMES_FILE = "stacks.json", "stack.json", "frames.json"
_STACK_ID_PATTERN = re.compile(r"s[0-9a-f]{7}")
_UNAUDITED_FIELDS = {"id", "signature_digests", "position"}
logger = logging.getLogger(__name__)


class StackIndex:
    """Reads and changes the records of all stacks, removed ones included, by stack id."""

    def __init__(self, study_directory: Path) -> None:
        self.path = study_directory / INDEX_FILE
        self._study_directory = study_directory
        self._stacks_directory = study_directory / "stacks"
        # It exists while an edit is under way, so that one that is killed leaves no stale cache.
        self._dirty_marker = study_directory / "stacks.dirty"
        self._conflict_directories: dict[str, list[Path]] = {}

    def get_directory(self, stack_id: str) -> Path:
        """Return the directory of a stack."""
        return self._stacks_directory / stack_id

    def get_conflict_directories(self, stack_id: str) -> list[Path]:
        """Return the conflict copies of a stack's directory, as of the last read."""
        return self._conflict_directories.get(stack_id, [])

    def read_records(self, *, verify: bool = False) -> dict[str, StackRecord]:
        """Return the records in order. With ``verify``, read every stack's own file."""
        records, is_cache_current = self._load_records(verify)
        if not is_cache_current:
            # A read-only or busy study is still read correctly, only more slowly.
            with suppress(OSError, StudyError), lock_record(self.path, timeout_s=0):
                records, _ = self._load_records(verify=True)
                self._write_cache(records)
        return records

    @contextmanager
    def edit_records(self, verified_ids: Iterable[str] = ()) -> Iterator[dict[str, StackRecord]]:
        """Yield the records under the lock, then store and log those that were changed or added.

        Those of ``verified_ids`` are read from their own files, in case the cache is stale.
        """
        with lock_record(self.path):
            before, _ = self._load_records(verify=False)
            for stack_id in verified_ids:
                if stored := self._read_stack_file(stack_id):
                    before[stack_id] = copy_validated(stored, name=before[stack_id].name)
            records = dict(before)
            yield records
            modified = [record for record in records.values() if record != before.get(record.id)]
            if not modified:
                return
            self._dirty_marker.touch()
            for record in modified:
                records[record.id] = self._write_changes(before.get(record.id), record)
            self._write_cache(records)
            self._log_changes(before, modified)

    def read_cache(self) -> dict[str, StackRecord]:
        """Return the records in ``stacks.json`` and its conflict copies."""
        cache = find_record(self.path, StackList)
        return {record.id: record for record in cache.stacks} if cache else {}

    def _load_records(self, verify: bool) -> tuple[dict[str, StackRecord], bool]:
        """Return the records, and whether the cache is current."""
        stack_ids = self._list_stack_ids()
        cached: dict[str, StackRecord] = {}
        with suppress(StudyError):
            cached = self.read_cache()
        is_suspect = (
            self._dirty_marker.exists()
            or bool(find_conflict_copies(self.path))
            or any(map(self._read_stack_file, stack_ids - cached.keys()))
        )
        if not (verify or is_suspect):
            return cached, True
        records = dict(cached)
        for stack_id in sorted(stack_ids):
            if record := self._read_stack_file(stack_id):
                records[stack_id] = record
            elif stack_id not in cached and (self.get_directory(stack_id) / FRAMES_FILE).exists():
                logger.warning(
                    "%s has no readable %s and is left out. Segment its scan again to restore it.",
                    self.get_directory(stack_id),
                    STACK_FILE,
                )
        records = _sort_with_unique_names(records)
        return records, not is_suspect and records == cached

    def _list_stack_ids(self) -> set[str]:
        stack_ids, conflict_directories = set(), defaultdict(list)
        for name in list_names(self._stacks_directory):
            if match := _STACK_ID_PATTERN.match(name):
                stack_ids.add(match[0])
                if match[0] != name:
                    conflict_directories[match[0]].append(self._stacks_directory / name)
        self._conflict_directories = dict(conflict_directories)
        return stack_ids

    def _read_stack_file(self, stack_id: str) -> StackRecord | None:
        with suppress(StudyError):
            record = find_record(
                self.get_directory(stack_id) / STACK_FILE,
                StackRecord,
                self.get_conflict_directories(stack_id),
            )
            return record if record and record.id == stack_id else None
        return None

    def _write_changes(self, before: StackRecord | None, after: StackRecord) -> StackRecord:
        """Apply only the changed fields, since the stack's file may be newer than the cache."""
        stored = self._read_stack_file(after.id)
        if stored and before:
            changes = {name: value for name, value in after if value != getattr(before, name)}
            after = copy_validated(stored, **changes)
        write_record(self.get_directory(after.id) / STACK_FILE, after, stored)
        return after

    def _write_cache(self, records: dict[str, StackRecord]) -> None:
        for record in records.values() if find_conflict_copies(self.path) else ():
            if not self._read_stack_file(record.id):
                write_record(self.get_directory(record.id) / STACK_FILE, record)
        write_record(self.path, StackList(stacks=tuple(records.values())))
        for copy_path in find_conflict_copies(self.path):
            archive_directory = self._study_directory / "conflicts"
            archive_directory.mkdir(exist_ok=True)
            copy_path.replace(archive_directory / f"{get_utc_now():%Y%m%dT%H%M%S} {copy_path.name}")
        self._dirty_marker.unlink(missing_ok=True)

    def _log_changes(self, before: dict[str, StackRecord], modified: list[StackRecord]) -> None:
        added: AuditDetails = {}
        updated: AuditDetails = {}
        for record in modified:
            values = record.model_dump(mode="json", exclude=_UNAUDITED_FIELDS)
            if record.id not in before:
                added[record.id] = {name: value for name, value in values.items() if value}
                continue
            old_values = before[record.id].model_dump(mode="json")
            updated[record.id] = {
                name: [old_values[name], value]
                for name, value in values.items()
                if value != old_values[name]
            }
        append_audit_events(self._study_directory, "add stack", added)
        append_audit_events(self._study_directory, "change stack", updated)


def normalize_stack_name(name: str) -> str:
    """Return a stack's name as it is compared with one that a user typed."""
    return normalize_name(name).replace("\\", "/").strip("/")


def select_records(
    records: Sequence[StackRecord], stacks: Sequence[str], description: str = "stack"
) -> list[StackRecord]:
    """Return the record of each name or id in ``stacks``.

    Raises
    ------
    InputError
        If one matches no record, or several. ``description`` is what the message calls a record.
    """
    records_by_key = defaultdict(list)
    for record in records:
        for key in {record.id, normalize_stack_name(record.name)}:
            records_by_key[key].append(record)
    selected = {}
    for name in [stacks] if isinstance(stacks, str) else stacks:
        matches = records_by_key[normalize_stack_name(name)]
        if len(matches) != 1:
            amount = f"{len(matches)} {description}s" if matches else f"no {description}"
            examples = ", ".join(
                f"{record.name} ({record.id})" for record in (matches or records)[:10]
            )
            raise InputError(
                f"The study has {amount} called '{name}'. "
                f"Give a name or an id, such as: {examples or 'none'}."
            )
        selected[matches[0].id] = matches[0]
    return list(selected.values())


def _sort_with_unique_names(records: dict[str, StackRecord]) -> dict[str, StackRecord]:
    """Return the records by position. Two computers can give one name to different stacks."""
    names = NameAllocator()
    return {
        record.id: record
        if record.removed
        else copy_validated(record, name=names.allocate(record.name))
        for record in sorted(records.values(), key=lambda record: record.position)
    }
