"""The files of a screening classifier: ``classifier.json``, and the weights of each fold.

This module does not import torch.
"""

import hashlib
import importlib
from pathlib import Path
from types import ModuleType
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from subbasal.core.errors import ModelError
from subbasal.models.registry import get_user_models_directory

CLASSIFIER_CARD_FILE = "classifier.json"
Variant = Literal["published", "close-up"]


class ClassifierCard(BaseModel):
    """The schema of ``classifier.json``. ``members`` is the number of weights files."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    name: str
    architecture: Literal["efficientnet_b3.ra2_in1k"] = "efficientnet_b3.ra2_in1k"
    variant: Variant = "published"
    members: int = Field(ge=1, le=1000)
    seed: int
    scores: dict[str, float] = {}


def get_classifier_weights_path(directory: Path, member_index: int) -> Path:
    """Return the path of one ensemble member's weights."""
    return directory / f"classifier-{member_index}.safetensors"


def list_classifiers() -> dict[str, Path]:
    """Return the directory of each user-trained classifier, by name."""
    return {
        card_path.parent.name: card_path.parent
        for card_path in sorted(get_user_models_directory().glob(f"*/{CLASSIFIER_CARD_FILE}"))
    }


def find_classifier(model: str | Path) -> Path | None:
    """Return the directory of the classifier with the name or path ``model``, or None."""
    directory = list_classifiers().get(str(model), Path(model))
    return directory if (directory / CLASSIFIER_CARD_FILE).is_file() else None


def read_classifier_card(directory: Path) -> ClassifierCard:
    """Read and validate the card of the classifier in ``directory``.

    Raises
    ------
    ModelError
        If the card is missing, invalid, or in a later format.
    """
    try:
        return ClassifierCard.model_validate_json((directory / CLASSIFIER_CARD_FILE).read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(
            f"{directory / CLASSIFIER_CARD_FILE} is damaged, or from a newer subbasal. "
            "Copy it again, or update subbasal."
        ) from error


def compute_classifier_id(directory: Path) -> str:
    """Return a 12-digit hexadecimal hash of the weights in ``directory``."""
    digest = hashlib.sha256()
    member_count = read_classifier_card(directory).members
    for path in sorted(
        get_classifier_weights_path(directory, member_index) for member_index in range(member_count)
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def import_optional(module_name: str) -> ModuleType:
    """Import a module of the ``screening`` extra.

    Raises
    ------
    ModelError
        If the import fails. The message has the installation command.
    """
    try:
        return importlib.import_module(module_name)
    # torchvision raises RuntimeError if it was built for another version of torch.
    except (ImportError, RuntimeError) as error:
        raise ModelError(
            f"The package {module_name.partition('.')[0]} cannot be imported ({error}). "
            'Install subbasal with its screening extra: pip install ".[screening]"'
        ) from error
