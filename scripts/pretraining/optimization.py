"""Continues the training of one stage on simulated frame pairs."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from dataset import Batch, PairDataset, align_pairs
from equivariance import EquivarianceConstraint
from muon import Muon
from subbasal.core.labels import Layer, Structure
from subbasal.models.devices import enable_mixed_precision
from subbasal.models.unet import CLASS_COUNT, FOLD_CHANNEL, GaborUNet

_INITIAL_FOLD_LOGIT = -2.5
_STRUCTURE_LOSS_WEIGHTS = (1.0, 1.3, 2.0, 1.6)
_OFF_PLEXUS_LOSS_WEIGHT = 0.3
"""Structures are also trained off the plexus, so that missed stroma yields no false objects."""
_BATCH_NORM_MOMENTUM = 0.02
_WARMUP_FRACTION = 0.02
_DECAY_FRACTION = 0.8


@dataclass(frozen=True)
class StageConfig:
    """``consistency_weight`` scales the squared difference of a pair's nerve probabilities."""

    step_count: int
    pairs_per_batch: int
    patch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    consistency_weight: float = 0.0
    freeze_batch_norm: bool = True


def train_layer_network(
    initial_network: GaborUNet, dataset: PairDataset, config: StageConfig, seed: int
) -> GaborUNet:
    """Return a trained copy of ``initial_network`` that has a fold output."""
    network = _add_fold_output(initial_network)
    optimizer = _StageOptimizer(network, config, dataset.device, constraint=None)
    generator = torch.Generator(dataset.device).manual_seed(seed)
    for step in range(config.step_count):
        pairs = dataset.sample_batch("layers", config.pairs_per_batch, config.patch_size, generator)
        batch = Batch(*(_select_variant(tensor, step) for tensor in pairs))
        with enable_mixed_precision(dataset.device):
            logits = network(batch.images)
        loss = functional.cross_entropy(logits[:, :CLASS_COUNT], batch.layers)
        loss += functional.binary_cross_entropy_with_logits(logits[:, FOLD_CHANNEL], batch.folds)
        optimizer.apply_loss(loss, step)
    return network.cpu().eval()


def train_structure_network(
    initial_network: GaborUNet, dataset: PairDataset, config: StageConfig, seed: int
) -> GaborUNet:
    """Return a trained copy of the equivariant ``initial_network``."""
    network = copy.deepcopy(initial_network).to(dataset.device)
    optimizer = _StageOptimizer(network, config, dataset.device, EquivarianceConstraint(network))
    generator = torch.Generator(dataset.device).manual_seed(seed)
    for step in range(config.step_count):
        batch = dataset.sample_batch(
            "structures", config.pairs_per_batch, config.patch_size, generator
        )
        with enable_mixed_precision(dataset.device):
            logits = network(batch.images)
        loss = _compute_structure_loss(logits, batch, config.consistency_weight)
        optimizer.apply_loss(loss, step)
    return network.cpu().eval()


def _add_fold_output(network: GaborUNet) -> GaborUNet:
    weights = network.state_dict()
    if not network.config.fold_output:
        kernel, bias = weights["head.weight"], weights["head.bias"]
        weights["head.weight"] = torch.cat([kernel, torch.zeros_like(kernel[:1])])
        weights["head.bias"] = torch.cat([bias, bias.new_tensor([_INITIAL_FOLD_LOGIT])])
    extended = GaborUNet(network.config.model_copy(update={"fold_output": True}))
    extended.load_state_dict(weights)
    return extended


def _select_variant(patches: Tensor, step: int) -> Tensor:
    """Return one patch of each pair. Steps cycle through both members and the 8 orientations."""
    rotated = patches.chunk(2)[step // 8 % 2].rot90(step % 4, (-2, -1))
    return (rotated.flip(-1) if step // 4 % 2 else rotated).contiguous()


def _compute_structure_loss(logits: Tensor, batch: Batch, consistency_weight: float) -> Tensor:
    log_probabilities = logits.log_softmax(dim=1)
    class_weights = logits.new_tensor(_STRUCTURE_LOSS_WEIGHTS)
    losses = functional.nll_loss(
        log_probabilities, batch.structures, class_weights, reduction="none"
    )
    pixel_weights = torch.where(batch.layers == Layer.PLEXUS.value, 1, _OFF_PLEXUS_LOSS_WEIGHT)
    first, second = align_pairs(log_probabilities[:, Structure.NERVE.value].exp())
    return (losses * pixel_weights).mean() + consistency_weight * (first - second).square().mean()


class _StageOptimizer:
    """Muon for the hidden kernels and Adam for the rest, with linear warm-up and decay."""

    def __init__(
        self,
        network: GaborUNet,
        config: StageConfig,
        device: torch.device,
        constraint: EquivarianceConstraint | None,
    ) -> None:
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        network.train(not config.freeze_batch_norm)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = _BATCH_NORM_MOMENTUM
        self._network, self._config, self._constraint = network, config, constraint
        kernels, others = list[Tensor](), list[Tensor]()
        for parameter in network.parameters():
            is_kernel = parameter.ndim == 4 and parameter is not network.head.weight
            (kernels if is_kernel else others).append(parameter)
        self._optimizers = Muon(kernels, config.weight_decay), torch.optim.Adam(others)

    def apply_loss(self, loss: Tensor, step: int) -> None:
        progress = (step + 0.5) / self._config.step_count
        rate_factor = min(progress / _WARMUP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION)
        self._network.zero_grad()
        loss.backward()
        if self._constraint:
            self._constraint.project_gradients()
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = self._config.learning_rate * rate_factor
            optimizer.step()
        if self._constraint:
            self._constraint.project_weights()
        if step % 100 == 0:
            print(f"step {step} of {self._config.step_count}: loss {loss.item():.4f}", flush=True)
