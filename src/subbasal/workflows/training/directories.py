"""The directories of a trained model, its report and its checkpoints."""

import hashlib
from collections.abc import Iterable
from datetime import date
from pathlib import Path

from subbasal.core.errors import InputError
from subbasal.io.files import NameAllocator, list_visible_entries, sanitize_file_name
from subbasal.io.user_data import get_data_directory
from subbasal.models.registry import BUNDLED_MODELS_DIRECTORY, get_user_models_directory


def check_model_directory(output_directory: Path) -> None:
    """Raise `InputError` unless ``output_directory`` is new or empty."""
    if output_directory.is_file() or list_visible_entries(output_directory):
        raise InputError(
            f"{output_directory} already holds something. Choose a new directory for the model."
        )


def create_model_path(name: str, recipe: str) -> Path:
    """Return an unused path among this user's models. An empty ``name`` gets the date."""
    allocator = NameAllocator(
        path.name
        for directory in (BUNDLED_MODELS_DIRECTORY, get_user_models_directory())
        for path in list_visible_entries(directory)
    )
    file_name = sanitize_file_name(name.strip() or f"{recipe} {date.today()}")
    return get_user_models_directory() / allocator.allocate(file_name)


def get_report_directory(model_directory: Path) -> Path:
    """Return an unused sibling of the model's directory, which is shared and so holds no frame."""
    model_directory = model_directory.absolute()
    allocator = NameAllocator(path.name for path in list_visible_entries(model_directory.parent))
    return model_directory.with_name(allocator.allocate(f"{model_directory.name}-report"))


def get_checkpoint_directory(identity: Iterable[bytes]) -> Path:
    """Return the directory for a run's ``identity``: its frames, labels and settings."""
    digest = hashlib.sha256()
    for chunk in identity:
        digest.update(chunk)
    return get_data_directory() / "unfinished" / digest.hexdigest()[:16]
