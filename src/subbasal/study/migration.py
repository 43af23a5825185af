"""Migrates a study from format 1 to format 2.

Format 2 only adds files and keys, so a study that cannot be written is read as it is.
``study.json`` is written last: until then the study is a valid one of format 1.
"""

import hashlib
import secrets
from pathlib import Path

from subbasal.io.discovery import STUDY_FILE
from subbasal.study.audit import append_audit_events
from subbasal.study.reading_files import ReadingStore
from subbasal.study.record_files import copy_validated, lock_record, read_record, write_record
from subbasal.study.records import STUDY_FORMAT, StackList, StudySettings
from subbasal.study.stack_index import STACK_FILE, StackIndex


def create_settings() -> StudySettings:
    """Return the settings of a new study, with a random id and secret."""
    return StudySettings(id=secrets.token_hex(8), secret=secrets.token_hex(16))


def is_migrated(settings: StudySettings) -> bool:
    """Return whether ``settings`` are of the current format."""
    return settings.format == STUDY_FORMAT and bool(settings.id)


def upgrade_settings(study_directory: Path, settings: StudySettings) -> StudySettings:
    """Return ``settings`` with an id and a secret, and write nothing.

    Both derive from the stacks, so a read-only study keeps its pseudonyms from run to run, and two
    computers that migrate a synchronised study agree.
    """
    records = StackIndex(study_directory).read_cache().values()
    seed = repr([(record.id, record.name, record.signature_digests) for record in records])
    digest = hashlib.sha256(seed.encode()).hexdigest() if records else secrets.token_hex(32)
    return copy_validated(settings, format=STUDY_FORMAT, id=digest[:16], secret=digest[32:])


def migrate_study(study_directory: Path) -> StudySettings:
    """Write each stack's own record, then the settings. Safe to kill, and to run again."""
    settings_path, index = study_directory / STUDY_FILE, StackIndex(study_directory)
    with lock_record(settings_path), lock_record(index.path):
        settings = read_record(settings_path, StudySettings)
        if is_migrated(settings):
            return settings
        records = tuple(
            copy_validated(record, position=position)
            for position, record in enumerate(index.read_cache().values())
        )
        for record in records:
            directory = index.get_directory(record.id)
            write_record(directory / STACK_FILE, record)
            ReadingStore(directory, record.shape).write_backups()
        write_record(index.path, StackList(stacks=records))
        migrated = upgrade_settings(study_directory, settings)
        write_record(settings_path, migrated, settings)
    append_audit_events(study_directory, "migrate", {None: {"format": STUDY_FORMAT}})
    return migrated
