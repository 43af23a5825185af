"""Finds the study that holds a scan.

A study holds no absolute path. Hints in the user's data directory record, for this computer
alone, which studies hold a scan and where each stack's scan was.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from subbasal.core.errors import StudyError
from subbasal.io.files import write_atomically
from subbasal.io.user_data import get_data_directory
from subbasal.study.ingestion.manifests import ScanManifest
from subbasal.study.ingestion.matching import SIGNATURE_DIGEST_COUNT, find_matching_stack
from subbasal.study.records import StackRecord
from subbasal.study.store import StudyStore

STUDY_SUFFIX = ".subbasal"
MAX_PATHS_PER_HINT = 8
_IN_MEMORY = Path("<memory>")
"""The location recorded for a scan that has no file."""


@dataclass(frozen=True)
class StudyMatch:
    """A stack with a scan's frames. With ``is_copy``, the scan may not be that stack's source.

    ``study`` is not migrated: open its path again to change it.
    """

    study: StudyStore
    record: StackRecord
    is_copy: bool


def get_sibling_study_path(location: Path) -> Path:
    """Return the default directory for the study of the scan at ``location``."""
    return location.with_name(location.name + STUDY_SUFFIX)


def record_location(study: StudyStore, stack: StackRecord, location: Path | None) -> None:
    """Record on this computer that ``study`` holds ``stack``, whose scan is at ``location``."""
    with suppress(OSError):  # A cluster's home directory may be read-only, and these are hints.
        for key in _get_scan_keys(stack.signature_digests[:2], location):
            _add_hint(key, study.path)
        _add_hint(_get_stack_key(study, stack), location.resolve() if location else _IN_MEMORY)


def find_study(scan: ScanManifest) -> StudyMatch | None:
    """Return the study that holds most of ``scan``: one near it, or one that this computer used.

    A study of the scan itself is preferred to a study of which the scan is a copy.
    """
    keys = _get_scan_keys(sorted(scan.digests)[:SIGNATURE_DIGEST_COUNT], scan.location)
    nearby = list(_list_nearby_studies(scan.location)) if scan.location else []
    matches = []
    for path in dict.fromkeys([*nearby, *(path for key in keys for path in _read_hint(key))]):
        with suppress(StudyError, OSError):
            if record := find_matching_stack(study := StudyStore(path, migrate=False), scan):
                is_copy = _is_copy(scan.location, study, record, is_nearby=path in nearby)
                matches.append(StudyMatch(study, record, is_copy))
    return max(matches, key=lambda m: (not m.is_copy, m.record.frame_count), default=None)


def _is_copy(
    location: Path | None, study: StudyStore, record: StackRecord, *, is_nearby: bool
) -> bool:
    """Return False only if the scan at ``location`` is the stack's source, in place or moved."""
    sources = _read_hint(_get_stack_key(study, record))
    if location is None:
        return _IN_MEMORY not in sources
    if study.path in _read_hint(_hash_path(location)):
        return False
    sources = [source for source in sources if source != _IN_MEMORY]
    if study.path.suffix == STUDY_SUFFIX and (sibling := study.path.with_suffix("")).exists():
        sources.append(sibling.resolve())
    if record.source:
        sources.append((study.path / record.source).resolve())
    resolved = location.resolve()
    if get_sibling_study_path(location) == study.path or any(
        resolved.is_relative_to(source) or source.parent == resolved for source in sources
    ):
        return False
    if sources:
        return any(source.exists() for source in sources)
    # Nothing records the source, so only the stack's name can identify it.
    stack_name = record.name.rpartition("/")[2]
    return not (is_nearby and stack_name in (location.name, location.stem, location.parent.name))


def _list_nearby_studies(location: Path) -> Iterator[Path]:
    if location.name:
        yield get_sibling_study_path(location)
    for directory in (location, *location.parents[:3]):
        yield from sorted(directory.glob(f"*{STUDY_SUFFIX}"))


def _get_scan_keys(digests: Iterable[str], location: Path | None) -> list[str]:
    return [*([_hash_path(location)] if location else []), *digests]


def _get_stack_key(study: StudyStore, record: StackRecord) -> str:
    return f"{_hash_path(study.path.resolve())}-{record.id}"


def _hash_path(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:20]


def _read_hint(key: str) -> list[Path]:
    """Return the paths stored under ``key``, the latest first."""
    with suppress(OSError):
        return [Path(os.fsdecode(path)) for path in _get_hint_path(key).read_bytes().split(b"\0")]
    return []


def _add_hint(key: str, path: Path) -> None:
    paths = list(dict.fromkeys([path, *_read_hint(key)]))[:MAX_PATHS_PER_HINT]
    write_atomically(_get_hint_path(key), b"\0".join(map(bytes, paths)), durable=False)


def _get_hint_path(key: str) -> Path:
    return get_data_directory() / "whereabouts" / key
