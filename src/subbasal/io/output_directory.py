"""Replaces a command's earlier output as a whole, and never a file that a user has modified.

A manifest in the directory records the digest of each file that was written. New files are
staged in a hidden directory and swapped in; a swap that fails or is killed is rolled back.
"""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from subbasal.core.errors import InputError
from subbasal.io.files import is_hidden_file, list_visible_entries, write_atomically
from subbasal.io.locks import acquire_lock

_MANIFEST_FILE = ".subbasal.json"
_LOCK_FILE = ".subbasal.lock"
_STAGING_DIRECTORY = ".unfinished"
_PARTIAL_BACKUP_DIRECTORY = ".replacing"
_BACKUP_DIRECTORY = ".replaced"


class _Manifest(BaseModel):
    kind: str = ""
    digests: dict[str, str] = {}


def check_output_directory(directory: Path, kind: str, entry_names: Collection[str] | None) -> None:
    """Check that writing would replace nothing but unmodified output of the same kind.

    Parameters
    ----------
    directory
        The output directory, which need not exist.
    kind
        The command that writes it, such as "export".
    entry_names
        The top-level entries to be written, or None for the whole directory.

    Raises
    ------
    InputError
        If one of those entries has a file that was modified, or not written by that command.
    """
    if directory.is_file():
        raise InputError(f"{directory} already holds something else. Choose a new directory.")
    if (directory / _PARTIAL_BACKUP_DIRECTORY).exists() or (directory / _BACKUP_DIRECTORY).exists():
        return  # It is checked once the interrupted swap is rolled back.
    manifest = _read_manifest(directory)
    for path in _list_files(_list_entries(directory, entry_names)):
        digest = manifest.digests.get(path.relative_to(directory).as_posix())
        if manifest.kind != kind or digest is None:
            raise InputError(
                f"{directory} already holds something else ({path.relative_to(directory)}). "
                "Choose a new or empty directory."
            )
        if digest != _hash_file(path):
            raise InputError(
                f"{path} was changed after it was written, and would be lost. "
                "Move it, or choose a new directory."
            )


@contextmanager
def replace_output(
    directory: Path, kind: str, entry_names: Collection[str] | None
) -> Iterator[Path]:
    """Yield a staging directory, whose contents then replace the earlier output in ``directory``.

    Parameters
    ----------
    directory, kind, entry_names
        See `check_output_directory`.

    Raises
    ------
    InputError
        If `check_output_directory` fails, before or after the staging.
    LockTimeoutError
        If another process is writing to ``directory``.
    """
    if not (directory / _LOCK_FILE).exists():
        check_output_directory(directory, kind, entry_names)
    message = f"Another program is writing to {directory}. Wait, or choose another directory."
    with acquire_lock(directory / _LOCK_FILE, 0, message):
        _recover_interrupted_replacement(directory)
        check_output_directory(directory, kind, entry_names)
        staging_directory = directory / _STAGING_DIRECTORY
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        try:
            yield staging_directory
            digests = {
                path.relative_to(staging_directory).as_posix(): _hash_file(path)
                for path in _list_files(list_visible_entries(staging_directory))
            }
            manifest = _Manifest(kind=kind, digests=digests)
            write_atomically(
                staging_directory / _MANIFEST_FILE, manifest.model_dump_json().encode()
            )
            check_output_directory(directory, kind, entry_names)
            _swap_entries(directory, staging_directory, _list_entries(directory, entry_names))
        finally:
            _recover_interrupted_replacement(directory)
            shutil.rmtree(staging_directory, ignore_errors=True)


def _swap_entries(directory: Path, staging_directory: Path, old_entries: list[Path]) -> None:
    """Move the old entries out and the new ones in. Moving the new manifest in commits."""
    partial_backup = directory / _PARTIAL_BACKUP_DIRECTORY
    partial_backup.mkdir()
    for entry in (*old_entries, *directory.glob(_MANIFEST_FILE)):
        entry.rename(partial_backup / entry.name)
    partial_backup.rename(directory / _BACKUP_DIRECTORY)
    for entry in (*list_visible_entries(staging_directory), staging_directory / _MANIFEST_FILE):
        entry.rename(directory / entry.name)


def _recover_interrupted_replacement(directory: Path) -> None:
    """Discard the previous output of a committed swap, or restore that of any other."""
    partial_backup, backup = directory / _PARTIAL_BACKUP_DIRECTORY, directory / _BACKUP_DIRECTORY
    if backup.exists():
        if (directory / _MANIFEST_FILE).exists():
            shutil.rmtree(backup)
            return
        staging_directory = directory / _STAGING_DIRECTORY
        for name in {path.partition("/")[0] for path in _read_manifest(staging_directory).digests}:
            if (directory / name).exists():
                (directory / name).rename(staging_directory / name)
        backup.rename(partial_backup)
    if partial_backup.exists():
        for entry in list(partial_backup.iterdir()):
            entry.rename(directory / entry.name)
        partial_backup.rmdir()


def _read_manifest(directory: Path) -> _Manifest:
    try:
        return _Manifest.model_validate_json((directory / _MANIFEST_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return _Manifest()


def _list_entries(directory: Path, entry_names: Collection[str] | None) -> list[Path]:
    return [
        entry
        for entry in list_visible_entries(directory)
        if entry_names is None or entry.name in entry_names
    ]


def _list_files(entries: list[Path]) -> list[Path]:
    paths = (path for entry in entries for path in (entry, *entry.rglob("*")))
    return sorted(path for path in paths if path.is_file() and not is_hidden_file(path.name))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]
