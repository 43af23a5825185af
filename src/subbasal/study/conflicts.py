"""Finds and merges the conflict copies that sync tools leave.

Each JSON document stores when each of its values last changed. Merging takes the newest value of
each, which gives the result that the same edits would have had on one shared disk.
"""

import os
from pathlib import Path
from typing import Any

TIMESTAMPS_KEY = "changed_at"
Document = dict[str, Any]


def list_names(directory: Path) -> list[str]:
    """Return the sorted entries of ``directory``, or none if it is not a directory."""
    try:
        return sorted(os.listdir(directory))
    except (FileNotFoundError, NotADirectoryError):
        return []


def find_conflict_copies(path: Path) -> list[Path]:
    """Return the siblings whose stem extends that of ``path``, as in every sync tool's naming."""
    stem, suffix = path.stem, path.suffix
    return [
        path.with_name(name)
        for name in list_names(path.parent)
        if name.startswith(stem) and name.endswith(suffix) and name != path.name
    ]


def update_timestamps(
    before: Document, after: Document, timestamps: Document, timestamp: str
) -> Document:
    """Return ``timestamps`` with ``timestamp`` at each value that differs in ``after``."""
    updated = dict(timestamps)
    for key in sorted(before.keys() | after.keys()):
        old, new = _index_by_id(before.get(key)), _index_by_id(after.get(key))
        if old == new:
            continue
        if _is_mapping(old) or _is_mapping(new):
            updated[key] = update_timestamps(old or {}, new or {}, updated.get(key, {}), timestamp)
        else:
            updated[key] = timestamp
    return updated


def merge_documents(primary: Document, copy: Document) -> Document:
    """Return the newer of each value, with its timestamp. A tie goes to ``primary``."""
    if primary.get("id") and copy.get("id") and primary["id"] != copy["id"]:
        return primary
    values, timestamps = _merge_values(
        primary, copy, primary.get(TIMESTAMPS_KEY, {}), copy.get(TIMESTAMPS_KEY, {})
    )
    return values | {TIMESTAMPS_KEY: timestamps}


def _merge_values(
    primary: Document, copy: Document, primary_times: Document, copy_times: Document
) -> tuple[Document, Document]:
    values: Document = {}
    timestamps: Document = {}
    for key in primary | copy:
        times = primary_times.get(key), copy_times.get(key)
        if key == TIMESTAMPS_KEY and times == (None, None):
            continue
        first, second = _index_by_id(primary.get(key)), _index_by_id(copy.get(key))
        if _is_mapping(first) or _is_mapping(second):
            merged, timestamps[key] = _merge_values(
                first or {}, second or {}, times[0] or {}, times[1] or {}
            )
            is_list = isinstance(primary.get(key) or copy.get(key), list)
            values[key] = list(merged.values()) if is_list else merged
            continue
        primary_time, copy_time = (time or "" for time in times)
        is_copy_newer = (copy_time, key not in primary) > (primary_time, False)
        newer_values = copy if is_copy_newer else primary
        if key in newer_values:
            values[key] = newer_values[key]
        if primary_time or copy_time:
            timestamps[key] = max(primary_time, copy_time)
    return values, timestamps


def _is_mapping(value: object) -> bool:
    """Return whether ``value`` merges key by key. A nested record with an id is one value."""
    return isinstance(value, dict) and "id" not in value


def _index_by_id(value: Any) -> Any:
    """Return a list of records with ids as a mapping, so that each merges on its own."""
    is_record_list = isinstance(value, list) and value and isinstance(value[0], dict)
    return {item["id"]: item for item in value} if is_record_list else value
