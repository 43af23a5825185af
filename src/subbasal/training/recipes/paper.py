"""The recipe of Zemborain et al. (Cornea 2023; 42:1309): ensembles trained from random weights."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch import Tensor

from subbasal.core.errors import InputError, ModelError
from subbasal.core.labels import Layer, sort_classes
from subbasal.models.model import Model, load_weights, save_weights
from subbasal.models.model_card import STAGES, ModelCard, Stage, UNetConfig
from subbasal.models.unet import GaborUNet
from subbasal.training import acgan
from subbasal.training.augmentation import add_artifact_pasting, add_stitching
from subbasal.training.context import TrainingContext
from subbasal.training.datasets import (
    PatchSampler,
    TileDataset,
    compute_class_fractions,
    mix_samplers,
)
from subbasal.training.losses import LossWeights
from subbasal.training.samples import TRAINING_STREAM, Sample, create_dataset, simulate_sample
from subbasal.training.settings import TrainingSettings
from subbasal.training.trainer import Trainer, TrainerConfig

MIN_FRAMES_PER_LAYER = 8
FULL_WIDTH = 32
MIN_BATCH_SIZE = 8
SMALL_BATCH_LEARNING_RATE = 0.002
_COMPACT_STRIDES: dict[Stage, int] = {"layers": 4, "structures": 2}


def create_unet_configs(settings: TrainingSettings) -> dict[Stage, UNetConfig]:
    """Return the architecture of each stage.

    Networks narrower than `FULL_WIDTH` are meant for a CPU, and are strided like the default model.
    """
    is_compact = settings.width < FULL_WIDTH
    return {
        stage: UNetConfig.model_validate(
            {
                "widths": [settings.width * 2**level for level in range(5)],
                "stride": stride if is_compact else 1,
                "smooth": is_compact and stage == "layers",
                "brightness": 0.25 if stage == "layers" else 0,
                "gabor_filters": min(settings.width, 16),
                "gabor_size": 11,
            }
        )
        for stage, stride in _COMPACT_STRIDES.items()
    }


def create_trainer_configs(
    frame_count: int, settings: TrainingSettings
) -> dict[Stage, TrainerConfig]:
    """Return the paper's hyperparameters for each stage, scaled by ``settings.length``.

    An epoch has the patches that cover ``frame_count`` frames once. For the layer stage it has as
    many generated patches again.
    """

    def create_config(
        *,
        epoch_count: int,
        patches_per_frame: int,
        batch_size: int,
        learning_rate: float,
        patch_size: int,
        edge_weight: float,
    ) -> TrainerConfig:
        patch_count = epoch_count * patches_per_frame * frame_count
        step_count, scaled_batch_size = _scale_steps_and_batch(patch_count, batch_size, settings)
        is_full_batch = scaled_batch_size == batch_size
        return TrainerConfig(
            step_count=step_count,
            batch_size=scaled_batch_size,
            patch_size=patch_size,
            learning_rate=learning_rate if is_full_batch else SMALL_BATCH_LEARNING_RATE,
            decay=epoch_count // 20 - 1,
            weight_decay=1e-8,
            loss=LossWeights(edges=edge_weight),
            validation_count=settings.scale_steps(epoch_count - 10) + 10,
            selection_fraction=40 / epoch_count,
            frozen_batch_norm_fraction=0 if is_full_batch else 0.25,
        )

    return {
        "layers": create_config(
            epoch_count=80,
            patches_per_frame=2 * 4,
            batch_size=20,
            learning_rate=0.005,
            patch_size=192,
            edge_weight=1,
        ),
        "structures": create_config(
            epoch_count=100,
            patches_per_frame=16,
            batch_size=80,
            learning_rate=0.0005,
            patch_size=96,
            edge_weight=20,
        ),
    }


def _scale_steps_and_batch(
    patch_count: int, batch_size: int, settings: TrainingSettings
) -> tuple[int, int]:
    """Return the step count and the batch size for ``patch_count`` patches at full length."""
    # A shortened run reduces both by the same factor, which loses the least accuracy.
    batch_size = max(round(batch_size * min(settings.length, 1) ** 0.5), MIN_BATCH_SIZE)
    return settings.scale_steps(patch_count / batch_size), batch_size


def train_paper_model(
    train_samples: Sequence[Sample], validation_samples: Sequence[Sample], context: TrainingContext
) -> Model:
    """Train the AC-GAN, and then an ensemble for each stage.

    Parameters
    ----------
    train_samples
        The frames to train on.
    validation_samples
        The frames that select the weights. If they do not annotate a stage, ``train_samples`` do.
    context
        The settings, progress and checkpoints of the run.

    Raises
    ------
    InputError
        If no training sample has structure labels on the plexus.
    """
    settings = context.settings
    configs = create_trainer_configs(len(train_samples), settings)
    structure_dataset = create_dataset(train_samples, "structures", context.device)
    if structure_dataset is None:
        raise InputError("The paper's recipe needs approved frames with structures on the plexus.")
    single_layer_samples = collect_single_layer_samples(train_samples, settings.seed)
    gan_step_count, gan_batch_size = _scale_steps_and_batch(
        400 * len(single_layer_samples), 20, settings
    )
    context.set_total_steps(
        gan_step_count + settings.members * sum(config.step_count for config in configs.values())
    )
    balanced_dataset = _balance_layers(
        create_dataset(single_layer_samples, "layers", context.device)
    )
    layer_dataset = create_dataset(train_samples, "layers", context.device) or balanced_dataset
    real_sampler = mix_samplers(
        balanced_dataset.sample_warped_patches, layer_dataset.sample_patches, 0.5
    )
    generator = _train_patch_generator(balanced_dataset, gan_step_count, gan_batch_size, context)
    samplers: dict[Stage, PatchSampler] = {
        "layers": add_stitching(mix_samplers(real_sampler, generator.create_sampler(), 0.5)),
        "structures": add_artifact_pasting(structure_dataset.sample_patches, train_samples),
    }
    train_datasets = {"layers": layer_dataset, "structures": structure_dataset}
    networks: dict[Stage, list[GaborUNet]] = {stage: [] for stage in STAGES}
    validation_datasets = {
        stage: create_dataset(validation_samples, stage, context.device) or train_datasets[stage]
        for stage in STAGES
    }
    class_fractions = {
        stage: _estimate_class_fractions(samplers[stage], configs[stage].patch_size, context)
        for stage in STAGES
    }
    for member_index, stage in product(range(settings.members), STAGES):
        seed = settings.seed + member_index
        torch.manual_seed(seed)
        network = GaborUNet(create_unet_configs(settings)[stage])
        trainer = Trainer(
            network,
            samplers[stage],
            class_fractions[stage],
            validation_datasets[stage],
            configs[stage],
            seed=seed,
        )
        best_network = context.run_trainer(f"{stage} {member_index + 1}", trainer)
        # An incomplete member would degrade the ensemble, unless it is the only one.
        if context.is_cancelled and member_index > 0:
            break
        networks[stage].append(best_network)
    member_count = min(map(len, networks.values()))
    card = ModelCard(
        name="",
        designs=create_unet_configs(settings),
        members=member_count,
        classes=sort_classes({"layers"}.union(*(sample.classes for sample in train_samples))),
        recipe="paper",
        seed=settings.seed,
    )
    return Model(card, {stage: members[:member_count] for stage, members in networks.items()})


def _estimate_class_fractions(
    sampler: PatchSampler, patch_size: int, context: TrainingContext
) -> Tensor:
    """Return the class fractions of sampled patches, which are more even than the frames'."""
    rng = torch.Generator(context.device).manual_seed(context.settings.seed)
    batch_count = min(context.settings.scale_steps(500), 30)
    return compute_class_fractions(
        torch.cat([sampler(20, patch_size, rng)[1] for _ in range(batch_count)])
    )


def collect_single_layer_samples(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Return the samples of one layer, adding simulated ones up to `MIN_FRAMES_PER_LAYER` each."""
    single_layer_samples = [
        sample
        for sample in samples
        if sample.is_annotated_for("layers") and not np.ptp(sample.labels.layers)
    ]
    missing_counts = {
        layer: MIN_FRAMES_PER_LAYER
        - sum(sample.labels.layers[0, 0] == layer for sample in single_layer_samples)
        for layer in Layer
    }
    sample_index = 0
    while max(missing_counts.values()) > 0:
        sample = simulate_sample((seed, sample_index, TRAINING_STREAM))
        sample_index += 1
        layer = Layer(sample.labels.layers[0, 0])
        if missing_counts[layer] > 0 and not np.ptp(sample.labels.layers):
            missing_counts[layer] -= 1
            single_layer_samples.append(sample)
    return single_layer_samples


def _balance_layers(single_layer_dataset: TileDataset | None) -> TileDataset:
    """Return the dataset with sampling weights that make all layers equally probable."""
    assert single_layer_dataset is not None
    _, layer_indices, counts = single_layer_dataset.targets[:, 0, 0].unique(
        return_inverse=True, return_counts=True
    )
    return replace(single_layer_dataset, sampling_weights=1 / counts[layer_indices])


def _train_patch_generator(
    single_layer_dataset: TileDataset, step_count: int, batch_size: int, context: TrainingContext
) -> acgan.PatchGenerator:
    """Return the AC-GAN's generator, from its checkpoint if a previous run completed it."""
    torch.manual_seed(context.settings.seed)
    generator = acgan.PatchGenerator(context.settings.width).to(context.device)
    path = context.checkpoint_directory / "ac-gan.safetensors"
    with suppress(ModelError):
        load_weights(generator, path)
        context.advance(step_count)
        return generator
    rng = torch.Generator(context.device).manual_seed(context.settings.seed)
    sampler = single_layer_dataset.sample_patches
    for _ in acgan.train_gan(generator, sampler, step_count, batch_size, rng):
        if not context.advance():
            return generator
    save_weights(generator, path)
    return generator
