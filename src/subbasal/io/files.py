"""Atomic file writes, and file names that are valid on every operating system."""

import os
import re
import time
import unicodedata
import uuid
from collections.abc import Iterable
from pathlib import Path

_RETRY_DELAYS_S = (0.02, 0.05, 0.1, 0.2, 0.4)
_MAX_NAME_BYTES = 150
_WINDOWS_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Write a file so that it holds either its previous or its new content at all times.

    Parameters
    ----------
    path
        The file. Missing parent directories are created.
    content
        Its new content.
    durable
        Whether to flush the content to the disk before replacing the file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        _replace_with_retries(temporary_path, path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def _replace_with_retries(source: Path, destination: Path) -> None:
    # Windows cannot replace a file while another process has it open.
    for delay_s in _RETRY_DELAYS_S:
        try:
            os.replace(source, destination)
        except PermissionError:
            time.sleep(delay_s)
        else:
            return
    os.replace(source, destination)


def is_hidden_file(name: str) -> bool:
    """Return whether ``name`` is that of a hidden file, or of a file manager's metadata."""
    return name.startswith(".") or name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def list_visible_entries(directory: Path) -> list[Path]:
    """Return the entries of ``directory`` that are not hidden, or none if it does not exist."""
    if not directory.is_dir():
        return []
    return [path for path in directory.iterdir() if not is_hidden_file(path.name)]


def sanitize_file_name(name: str) -> str:
    """Return ``name`` as one visible path component that is valid on Windows, macOS and Linux."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^[. ]', "_", name)
    name = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    name = re.sub(r"[. ]$", "_", name)
    return f"_{name}" if not name or _WINDOWS_RESERVED_NAME.fullmatch(name) else name


def make_printable(file_name: str) -> str:
    """Return ``file_name`` with its undecodable bytes as backslash escapes."""
    return file_name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores case, Unicode composition and outer whitespace."""
    # Studies store hashes of this key, so its definition must not change.
    return unicodedata.normalize("NFC", name).strip().casefold()


class NameAllocator:
    """Allocates names that differ under `normalize_name`, also from ``existing_names``."""

    def __init__(self, existing_names: Iterable[str] = ()) -> None:
        self._allocated_keys = {normalize_name(name) for name in existing_names}

    def allocate(self, name: str) -> str:
        """Reserve and return ``name``, with the suffix " (2)", " (3)" and so on if it is in use."""
        candidate, suffix_number = name, 1
        while normalize_name(candidate) in self._allocated_keys:
            suffix_number += 1
            candidate = f"{name} ({suffix_number})"
        self._allocated_keys.add(normalize_name(candidate))
        return candidate
