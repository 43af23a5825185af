"""A segmentation model in memory, and its serialization to a model directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from subbasal.core.errors import ModelError
from subbasal.io.files import write_atomically
from subbasal.models.model_card import ModelCard, Stage
from subbasal.models.registry import read_card, write_card
from subbasal.models.tracer import Tracer
from subbasal.models.unet import GaborUNet

NetworkT = TypeVar("NetworkT", bound=nn.Module)
_TRACER_FILE = "tracer.safetensors"


@dataclass(frozen=True)
class Model:
    """A model card with its trained weights.

    Attributes
    ----------
    card
        The architecture and metadata.
    networks
        The ensemble members of each stage.
    tracer
        The nerve tracer, if the model has one in place of a structure stage.
    """

    card: ModelCard
    networks: dict[Stage, list[GaborUNet]]
    tracer: Tracer | None = None

    @classmethod
    def load(cls, directory: Path) -> "Model":
        """Load the model in ``directory`` onto the CPU.

        Raises
        ------
        ModelError
            If a file is missing, is damaged, or does not match the card.
        """
        card = read_card(directory)
        tracer = None
        networks = {
            stage: [
                load_weights(GaborUNet(config), _get_weights_path(directory, stage, member_index))
                for member_index in range(card.members)
            ]
            for stage, config in card.designs.items()
        }
        if card.tracer:
            with _read_weights_file(directory / _TRACER_FILE) as content:
                tracer = Tracer.from_arrays(card.tracer, safetensors.numpy.load(content))
        return cls(card, networks, tracer)

    def with_tracer(self, tracer: Tracer) -> "Model":
        """Return a model that has this model's layer stage, and ``tracer`` for the nerves."""
        card = ModelCard(
            name=self.card.name,
            designs={"layers": self.card.designs["layers"]},
            members=self.card.members,
            tracer=tracer.settings,
            classes=("nerve", "layers"),
            recipe="tracer",
            seed=self.card.seed,
        )
        return Model(card, {"layers": self.networks["layers"]}, tracer)

    def save(self, directory: Path) -> None:
        """Write the weights and the card to ``directory``."""
        # The card is written last, so a directory with a card always holds a complete model.
        for stage, members in self.networks.items():
            for member_index, network in enumerate(members):
                save_weights(network, _get_weights_path(directory, stage, member_index))
        if self.tracer:
            write_atomically(
                directory / _TRACER_FILE, safetensors.numpy.save(self.tracer.to_arrays())
            )
        write_card(directory, self.card)


def _get_weights_path(directory: Path, stage: Stage, member_index: int) -> Path:
    return directory / f"{stage}-{member_index}.safetensors"


def save_weights(network: nn.Module, path: Path) -> None:
    """Write the state dict of ``network`` to ``path`` atomically, as safetensors."""
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    write_atomically(path, safetensors.torch.save(weights))


def load_weights(network: NetworkT, path: Path) -> NetworkT:
    """Load the safetensors file at ``path`` into ``network``, and return it in evaluation mode.

    Raises
    ------
    ModelError
        If the file is missing or damaged, has non-finite values, or does not fit ``network``.
    """
    with _read_weights_file(path) as content:
        weights = safetensors.torch.load(content)
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("weights must be finite")
        network.load_state_dict(weights)
    return network.eval()


@contextmanager
def _read_weights_file(path: Path) -> Iterator[bytes]:
    try:
        yield path.read_bytes()
    except (OSError, SafetensorError, RuntimeError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is missing, damaged or from another model. "
            "Copy the whole model directory again."
        ) from error
