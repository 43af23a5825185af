"""The training loop for one segmentation network."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor
from torch.nn import functional

from subbasal.models.devices import enable_mixed_precision
from subbasal.models.unet import CLASS_COUNT, FOLD_CHANNEL, GaborUNet
from subbasal.training.datasets import PatchSampler, TileDataset, augment_exposure
from subbasal.training.losses import (
    LossWeights,
    compute_class_weights,
    compute_segmentation_loss,
    count_argmax_overlap,
)
from subbasal.training.settings import TrainingSettings


class TrainerConfig(BaseModel, frozen=True):
    """The hyperparameters of one network's training.

    Attributes
    ----------
    decay
        "cosine" for warm-up and cosine decay, or the number of evenly spaced halvings of the
        learning rate.
    validation_count
        The number of evenly spaced validations.
    selection_fraction
        The best weights are selected among the validations in this final fraction of the steps.
    frozen_batch_norm_fraction
        In this final fraction of the steps, batch norm uses its running statistics, as in
        inference.
    """

    step_count: int = Field(ge=1)
    batch_size: int = Field(ge=2)
    patch_size: int = Field(multiple_of=32)
    learning_rate: float = Field(gt=0)
    decay: int | Literal["cosine"] = "cosine"
    weight_decay: float = 1e-2
    loss: LossWeights = LossWeights()
    validation_count: int = 10
    selection_fraction: float = 0.4
    frozen_batch_norm_fraction: float = 0.0

    def scale_steps(self, settings: TrainingSettings, factor: float = 1) -> "TrainerConfig":
        """Return a copy whose step count is multiplied by ``settings.length`` and ``factor``."""
        return self.model_copy(
            update={"step_count": settings.scale_steps(self.step_count * factor)}
        )

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate for ``step``, counted from 0."""
        progress_fraction = step / self.step_count
        if self.decay == "cosine":
            warmup_factor = min(1, (step + 1) / (0.03 * self.step_count))
            return (
                self.learning_rate * warmup_factor * (1 + math.cos(math.pi * progress_fraction)) / 2
            )
        return self.learning_rate / 2 ** int(progress_fraction * (self.decay + 1))


@dataclass(frozen=True)
class ValidationResult:
    """The validation Dice at ``step``, and the mean training loss since the previous validation."""

    step: int
    loss: float
    dice: float


class Trainer:
    """Trains a network in place, and keeps the weights with the best validation Dice.

    Labels have no folds, so a fold output is trained to match that of the initial weights.

    Parameters
    ----------
    network
        The network, which is moved to the device of ``validation_dataset``.
    sampler
        Provides the training patches.
    class_fractions
        The frequency of each class in the patches, shape (4,), which sets the class weights.
    validation_dataset
        The tiles on which the weights are selected.
    config
        The hyperparameters.
    seed
        Each step is seeded from this and its index, so a resumed run gives the same weights.
    """

    def __init__(
        self,
        network: GaborUNet,
        sampler: PatchSampler,
        class_fractions: Tensor,
        validation_dataset: TileDataset,
        config: TrainerConfig,
        *,
        seed: int,
    ) -> None:
        self.device = validation_dataset.images.device
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._fold_teacher = (
            network.optimize_for_inference() if network.config.fold_output else None
        )
        self.config = config
        self.step = 0
        self.history: list[ValidationResult] = []
        self.best_dice = -1.0
        self.best_weights = copy.deepcopy(network.state_dict())
        self._optimizer = torch.optim.AdamW(
            network.parameters(),
            weight_decay=config.weight_decay,
            fused=self.device.type == "cuda",
        )
        self._sampler, self._validation_dataset, self._seed = sampler, validation_dataset, seed
        self._class_weights = compute_class_weights(
            class_fractions, config.loss.class_weight_exponent
        )
        self._rng = torch.Generator(self.device)

    def validate_initial_weights(self) -> None:
        """Make the initial weights a candidate, so that the validation Dice cannot decrease."""
        self.best_dice = compute_mean_dice(self.network, self._validation_dataset)

    def get_state(self) -> dict[str, Tensor]:
        """Return a checkpoint of the weights, the optimizer and the history, as CPU tensors."""
        tensors = {
            **{f"now/{name}": value for name, value in self.network.state_dict().items()},
            **{f"best/{name}": value for name, value in self.best_weights.items()},
            **{
                f"moments of {name}/{key}": value
                for name, parameter in self.network.named_parameters()
                for key, value in self._optimizer.state[parameter].items()
            },
            "checks": torch.tensor(list(map(astuple, self.history)), dtype=torch.float64),
            "best_dice": torch.tensor(self.best_dice, dtype=torch.float64),
        }
        return {name: value.cpu().contiguous() for name, value in tensors.items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        """Restore a checkpoint from `get_state`."""

        def select_prefix(prefix: str) -> dict[str, Tensor]:
            return {
                name.partition("/")[2]: value
                for name, value in state.items()
                if name.startswith(f"{prefix}/")
            }

        self.network.load_state_dict(select_prefix("now"))
        self.best_weights = select_prefix("best")
        self.best_dice = state["best_dice"].item()
        self.history = [
            ValidationResult(int(step), loss, dice) for step, loss, dice in state["checks"].tolist()
        ]
        self.step = self.history[-1].step
        for name, parameter in self.network.named_parameters():
            # Moments need their parameter's memory layout. Step counts are on the CPU or CUDA.
            self._optimizer.state[parameter] = {
                key: torch.empty_like(parameter).copy_(value)
                if value.ndim
                else value.to(self.device if parameter.is_cuda else "cpu")
                for key, value in select_prefix(f"moments of {name}").items()
            }

    def iter_steps(self) -> Iterator[ValidationResult | None]:
        """Run the remaining steps. After each, yield its `ValidationResult` if any, or None."""
        losses = []
        validation_interval = max(self.config.step_count // self.config.validation_count, 1)
        while self.step < self.config.step_count:
            losses.append(self._train_step())
            self.step += 1
            if self.step % validation_interval and self.step < self.config.step_count:
                yield None
            else:
                yield self._validate(torch.stack(losses).mean().item())
                losses.clear()

    def build_best_network(self) -> GaborUNet:
        """Return a new network on the CPU with the best weights so far."""
        network = GaborUNet(self.network.config)
        network.load_state_dict(self.best_weights)
        return network.eval()

    def _train_step(self) -> Tensor:
        self._rng.manual_seed(self._seed * 1_000_003 + self.step)
        images, targets = self._sampler(self.config.batch_size, self.config.patch_size, self._rng)
        freeze_batch_norm = (
            self.step >= (1 - self.config.frozen_batch_norm_fraction) * self.config.step_count
        )
        images = augment_exposure(images, self._rng)
        with enable_mixed_precision(self.device):
            logits = self.network.train(not freeze_batch_norm)(images)
        loss = compute_segmentation_loss(
            logits[:, :CLASS_COUNT], targets, self._class_weights, self.config.loss
        )
        if self._fold_teacher is not None:
            fold_targets = self._fold_teacher(images)[:, FOLD_CHANNEL].sigmoid()
            loss += functional.binary_cross_entropy_with_logits(
                logits[:, FOLD_CHANNEL], fold_targets
            )
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        self._optimizer.param_groups[0]["lr"] = self.config.get_learning_rate(self.step)
        self._optimizer.step()
        return loss.detach()

    def _validate(self, loss: float) -> ValidationResult:
        dice = compute_mean_dice(self.network, self._validation_dataset)
        is_before_selection = (
            self.step <= (1 - self.config.selection_fraction) * self.config.step_count
        )
        if is_before_selection or dice > self.best_dice:
            self.best_dice = -1.0 if is_before_selection else dice
            self.best_weights = copy.deepcopy(self.network.state_dict())
        self.history.append(ValidationResult(self.step, loss, dice))
        return self.history[-1]


def compute_mean_dice(network: GaborUNet, dataset: TileDataset) -> float:
    """Return the pooled Dice, averaged over the classes that occur in ``dataset``."""
    labelled_counts, predicted_counts, true_positives = count_predictions(network, dataset)
    dice = 2 * true_positives / (labelled_counts + predicted_counts)
    return dice[labelled_counts > 0].mean().nan_to_num().item()


@torch.inference_mode()
def count_predictions(network: GaborUNet, dataset: TileDataset) -> Tensor:
    """Return `count_argmax_overlap` of the network's predictions, summed over ``dataset``."""
    network.eval()
    batches = zip(dataset.images.split(4), dataset.targets.split(4), strict=True)
    counts = [
        count_argmax_overlap(network(images[:, None].float())[:, :CLASS_COUNT], targets)
        for images, targets in batches
    ]
    return torch.stack(counts).sum(dim=0)
