"""Model lookup by name or path, model cards and model ids. This module does not import torch."""

import hashlib
import json
import re
from pathlib import Path

from subbasal.core.errors import ModelError
from subbasal.io.files import write_atomically
from subbasal.io.user_data import get_data_directory
from subbasal.models.model_card import MODEL_FORMAT, ModelCard

CARD_FILE = "card.json"
DEFAULT_MODEL = "default"
_WEIGHTS_STEM_PATTERN = re.compile(r"[a-z]+(-\d+)?")
BUNDLED_MODELS_DIRECTORY = Path(__file__).parent / "weights"


def get_user_models_directory() -> Path:
    """Return the directory of the models that this user trained."""
    return get_data_directory() / "models"


def list_models() -> dict[str, Path]:
    """Return the directory of each bundled or user-trained model, by name."""
    models: dict[str, Path] = {}
    for directory in (BUNDLED_MODELS_DIRECTORY, get_user_models_directory()):
        for card_path in sorted(directory.glob(f"*/{CARD_FILE}")):
            models.setdefault(card_path.parent.name, card_path.parent)
    return models


def find_model(model: str | Path) -> Path:
    """Return the directory of a segmentation model.

    Parameters
    ----------
    model
        A name from `list_models`, or the path of a model directory. A name takes precedence.

    Raises
    ------
    ModelError
        If ``model`` is neither.
    """
    models = list_models()
    if isinstance(model, str) and model in models:
        return models[model]
    if (Path(model) / CARD_FILE).is_file():
        return Path(model)
    raise ModelError(
        f"There is no model '{model}'. Give a directory that contains {CARD_FILE}, "
        f"or one of these names: {', '.join(models)}."
    )


def read_card(directory: Path) -> ModelCard:
    """Read and validate the card of the model in ``directory``.

    Raises
    ------
    ModelError
        If the card is missing, invalid, or in a format later than `MODEL_FORMAT`.
    """
    path = directory / CARD_FILE
    try:
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict) and fields.get("format", 0) > MODEL_FORMAT:
            raise ModelError(
                f"{directory} was made by a newer subbasal. Update subbasal to use it."
            )
        return ModelCard.model_validate(fields)
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is damaged or is not a subbasal model's card. "
            "Copy the whole model directory again."
        ) from error


def write_card(directory: Path, card: ModelCard) -> None:
    """Write ``card`` to ``directory`` in the current format, whatever its ``format`` field is."""
    text = card.model_copy(update={"format": MODEL_FORMAT}).model_dump_json(indent=2)
    write_atomically(directory / CARD_FILE, text.encode() + b"\n")


def list_model_files(directory: Path) -> list[Path]:
    """Return the paths of the card and then the weights, excluding sync conflict copies."""
    weights = (
        path
        for path in directory.glob("*.safetensors")
        if _WEIGHTS_STEM_PATTERN.fullmatch(path.stem)
    )
    return [directory / CARD_FILE, *sorted(weights)]


def _read_card_fields(directory: Path) -> object:
    """Return the card's JSON content, after validating it."""
    # The id hashes this and not the parsed card, so that new default values cannot change it.
    read_card(directory)
    return json.loads((directory / CARD_FILE).read_bytes())


def compute_model_id(directory: Path) -> str:
    """Return a 12-digit hexadecimal hash of the card and the weights in ``directory``."""
    digest = hashlib.sha256(json.dumps(_read_card_fields(directory), sort_keys=True).encode())
    for path in list_model_files(directory)[1:]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
