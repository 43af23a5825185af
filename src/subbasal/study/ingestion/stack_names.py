"""Names a stack after its scan's path, so that a sheet can tell it from every other."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from subbasal.io.discovery import disambiguate_names
from subbasal.io.files import NameAllocator, make_printable, normalize_name
from subbasal.io.sheets import EYE_SYNONYMS
from subbasal.study.ingestion.manifests import ScanManifest
from subbasal.study.records import StackRecord

_IDENTIFYING_PART_COUNT = 3
"""A path's last parts, such as patient, visit and eye. The earlier ones only locate a trial."""


def claim_stack_name(
    name: str,
    location: Path | None,
    others: Sequence[StackRecord],
    get_location: Callable[[StackRecord], Path | None],
) -> tuple[str, dict[str, str]]:
    """Return a unique name for a scan, and by id a longer one for ``others`` that it resembles."""
    taken = NameAllocator(record.name for record in others)
    if location is None:
        return taken.allocate(name), {}
    suffix = f"/{normalize_name(name)}"
    homonyms = [
        (record, path)
        for record in others
        if f"/{normalize_name(record.name)}".endswith(suffix)
        and (path := get_location(record))
        and path != location
    ]
    own_name, *names = disambiguate_names([(name, location), *((name, p) for _, p in homonyms)])
    longer_names = {
        record.id: taken.allocate(longer_name)
        for (record, _), longer_name in zip(homonyms, names, strict=True)
        if len(longer_name) > len(record.name)
    }
    return taken.allocate(own_name), longer_names


def is_path_suffix(first: str, second: str) -> bool:
    """Return whether one name ends with the other, as "OD" and "P1/OD"."""
    shorter, longer = sorted((f"/{normalize_name(name)}" for name in (first, second)), key=len)
    return longer.endswith(shorter)


def is_named_after(name: str, scan: ScanManifest) -> bool:
    """Return whether ``name`` is the end of the path of ``scan``."""
    path = make_printable(scan.location.as_posix()) if scan.location else scan.name
    hrt_scan_path = f"{path}/{scan.name.rpartition('/')[2]}"
    return is_path_suffix(name, path) or is_path_suffix(name, hrt_scan_path)


def find_outdated_fields(record: StackRecord, new_path: str) -> list[str]:
    """Return the assigned fields that the stack's old path spells out, and ``new_path`` does not.

    A scan that moves from "P1/OD" to "P1/OS" was filed under the wrong eye.
    """
    old_path = "/".join([*record.source.split("/")[-_IDENTIFYING_PART_COUNT:], record.name])

    def is_spelled_out(field: str, path: str) -> bool:
        value = getattr(record, field)
        spellings = (
            [s for s, eye in EYE_SYNONYMS.items() if eye == value] if field == "eye" else [value]
        )
        return any(
            re.search(
                rf"(?<![^\W_]){re.escape(normalize_name(spelling))}(?![^\W_])", normalize_name(path)
            )
            for spelling in spellings
        )

    return [
        field
        for field in ("patient", "eye", "visit")
        if getattr(record, field)
        and is_spelled_out(field, old_path)
        and not is_spelled_out(field, new_path)
    ]
