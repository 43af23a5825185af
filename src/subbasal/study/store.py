"""A study's directory: its settings, its stacks and its models."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from subbasal.core.errors import ModelError, StudyError
from subbasal.io.discovery import STUDY_FILE
from subbasal.io.files import list_visible_entries, write_atomically
from subbasal.models.registry import compute_model_id, list_model_files, list_models, read_card
from subbasal.study.audit import append_audit_events
from subbasal.study.images import ImageStore
from subbasal.study.migration import create_settings, is_migrated, migrate_study, upgrade_settings
from subbasal.study.record_files import (
    BACKUP_SUFFIX,
    copy_validated,
    lock_record,
    read_record,
    update_record,
    write_record,
)
from subbasal.study.records import STUDY_FORMAT, ModelRef, StackRecord, StudySettings
from subbasal.study.stack import StoredStack
from subbasal.study.stack_index import StackIndex, select_records


def is_study(path: Path) -> bool:
    """Return whether ``path`` is a study's directory."""
    settings_path = path / STUDY_FILE
    return settings_path.is_file() or settings_path.with_suffix(BACKUP_SUFFIX).is_file()


class StudyStore:
    """A study directory. Opening one reads a single file, however large the study is.

    A study of an earlier format is migrated, unless it is read-only or ``migrate`` is off.
    """

    def __init__(self, path: str | Path, *, migrate: bool = True) -> None:
        self.path = Path(path).absolute()
        if not is_study(self.path):
            raise StudyError(f"{path} is not a study: it has no {STUDY_FILE}.")
        _check_format(self.path)
        self.settings = read_record(self.path / STUDY_FILE, StudySettings)
        if migrate and not is_migrated(self.settings):
            with suppress(OSError):
                self.settings = migrate_study(self.path)
        if not is_migrated(self.settings):
            self.settings = upgrade_settings(self.path, self.settings)
        self.images = ImageStore(self.path / "images")
        self.index = StackIndex(self.path)

    @classmethod
    def open_or_create(cls, path: Path) -> "StudyStore":
        """Open the study in ``path``, or create one if the directory is new or empty."""
        # The contents are listed first: a concurrent creator writes study.json before all else.
        if (path.is_file() or list_visible_entries(path)) and not is_study(path):
            raise StudyError(
                f"{path} already holds something else. Choose a new or empty directory."
            )
        if not is_study(path):
            with lock_record(path / STUDY_FILE):
                if not is_study(path):
                    write_record(path / STUDY_FILE, create_settings())
        return cls(path)

    def update_settings(self, **changes: object) -> None:
        """Change fields of `StudySettings`, and log the change."""
        before = migrate_study(self.path)
        self.settings = update_record(
            self.path / STUDY_FILE, StudySettings, lambda old: copy_validated(old, **changes)
        )
        old_values, new_values = (
            settings.model_dump(mode="json", exclude={"secret"})
            for settings in (before, self.settings)
        )
        if differences := {
            name: [old_values[name], value]
            for name, value in new_values.items()
            if value != old_values[name]
        }:
            append_audit_events(self.path, "change settings", {None: {**differences}})

    def renew_identity(self) -> None:
        """Draw a new id and secret, so that copies of an empty study become distinct studies."""
        self.update_settings(**create_settings().model_dump(include={"id", "secret"}))

    def list_records(self, *, verify: bool = False) -> tuple[StackRecord, ...]:
        """Return the stacks that are not removed. See `StackIndex.read_records` for ``verify``."""
        records = self.index.read_records(verify=verify).values()
        return tuple(record for record in records if not record.removed)

    def list_stacks(self, stacks: Sequence[str] | None = None) -> list[StoredStack]:
        """Return ``stacks``, by name or id; by default all, read from their directories."""
        records = self.list_records(verify=stacks is None)
        selected = records if stacks is None else select_records(records, stacks)
        return [self.open_stack(record) for record in selected]

    def open_stack(self, record: StackRecord) -> StoredStack:
        """Return the stack of ``record``. No file is read yet."""
        return StoredStack(
            self.index.get_directory(record.id),
            record,
            self.images,
            self.settings.model,
            self.index.get_conflict_directories(record.id),
        )

    def find_stack(self, stack_id: str) -> StoredStack:
        """Return the stack ``stack_id``, or raise `StudyError` if it is unknown or removed."""
        record = self.index.read_records().get(stack_id)
        if record is None or record.removed:
            raise StudyError(f"{self.path} has no stack {stack_id}.")
        return self.open_stack(record)

    def update_stacks(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Change attributes such as ``patient`` or ``um_per_px``, by stack id."""
        with self.index.edit_records(verified_ids=changes) as records:
            for stack_id, values in changes.items():
                records[stack_id] = copy_validated(records[stack_id], **values)

    def get_model_directory(self, model: ModelRef) -> Path:
        """Return the study's copy of ``model``, repaired from this computer's if it is damaged."""
        copy_directory = self.path / "models" / model.id
        for directory in (copy_directory, *list_models().values()):
            with suppress(ModelError):
                if compute_model_id(directory) == model.id:
                    self.copy_model(directory)
                    return copy_directory
        raise ModelError(
            f"The study's model '{model.name}' is missing or damaged in {copy_directory}. "
            "Copy it there again, or choose another model."
        )

    def copy_model(self, directory: Path) -> ModelRef:
        """Store a copy of the model in ``directory``, so that no update or move can change it."""
        model = ModelRef(id=compute_model_id(directory), name=read_card(directory).name)
        copy_directory = self.path / "models" / model.id
        if directory != copy_directory:
            # The card is written last, so that a directory with a card holds a whole model.
            for path in reversed(list_model_files(directory)):
                write_atomically(copy_directory / path.name, path.read_bytes())
        return model

    def set_model(self, directory: Path) -> ModelRef:
        """Copy the model in ``directory``, and make it the study's model."""
        model = self.copy_model(directory)
        self.update_settings(model=model)
        return model


def _check_format(path: Path) -> None:
    try:
        version = int(json.loads((path / STUDY_FILE).read_bytes())["format"])
    except (KeyError, TypeError) as error:
        raise StudyError(
            f"{path} is not a study: its {STUDY_FILE} is another program's."
        ) from error
    except (ValueError, FileNotFoundError):
        version = read_record(path / STUDY_FILE, StudySettings).format
    if version > STUDY_FORMAT:
        raise StudyError(f"{path} was saved by a newer subbasal. Update subbasal to open it.")
