"""Fine-tuning on a lab's frames, with simulated replay of the classes that they lack."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from subbasal.core.labels import FRAME_PX
from subbasal.core.progress import CancelledError
from subbasal.models.model import Model
from subbasal.models.model_card import STAGES, Stage
from subbasal.models.unet import CLASS_COUNT, GaborUNet
from subbasal.training.context import TrainingContext
from subbasal.training.datasets import PatchSampler, TileDataset, mix_samplers
from subbasal.training.losses import LossWeights
from subbasal.training.samples import TRAINING_STREAM, Sample, create_dataset, simulate_sample
from subbasal.training.settings import TrainingSettings
from subbasal.training.trainer import Trainer, TrainerConfig, count_predictions

SIMULATED_FRAME_COUNT = 100
REPLAY_FRACTION = 1 / 3
# Batch norm is frozen, since statistics from a few frames would degrade the rare classes.
_create_config = partial(
    TrainerConfig,
    loss=LossWeights(class_weight_exponent=0.1, edges=0, dice=0.5),
    selection_fraction=1,
    frozen_batch_norm_fraction=1,
)
_BASE_CONFIGS: dict[Stage, TrainerConfig] = {
    "layers": _create_config(step_count=300, batch_size=9, patch_size=192, learning_rate=0.001),
    "structures": _create_config(
        step_count=600, batch_size=12, patch_size=128, learning_rate=0.0007, validation_count=12
    ),
}
_MIN_SUPERVISED_AREA_PX = {"layers": 2 * FRAME_PX**2, "structures": 2500}
"""A class with this many labelled pixels is trained without simulated replay."""
_MIN_PREDICTED_FRACTION = {"layers": 0.04, "structures": 0.0005}
_MIN_PRECISION = 0.3


def create_trainer_configs(
    samples: Sequence[Sample], settings: TrainingSettings
) -> dict[Stage, TrainerConfig]:
    """Return the config of each stage that ``samples`` annotate.

    Above 25 frames, the step count grows with the square root of the frame count.
    """
    frame_counts = {
        stage: sum(sample.is_annotated_for(stage) for sample in samples) for stage in STAGES
    }
    return {
        stage: _BASE_CONFIGS[stage].scale_steps(settings, max(frame_count / 25, 1) ** 0.5)
        for stage, frame_count in frame_counts.items()
        if frame_count
    }


def finetune_model(
    initial_model: Model,
    train_samples: Sequence[Sample],
    validation_samples: Sequence[Sample],
    context: TrainingContext,
) -> Model:
    """Fine-tune each annotated stage of a model.

    Parameters
    ----------
    initial_model
        The model, which is not modified.
    train_samples
        The frames to train on.
    validation_samples
        The frames that select the weights. If they do not annotate a stage, ``train_samples`` do.
    context
        The settings, progress and checkpoints of the run.

    Raises
    ------
    CancelledError
        If the run is cancelled before training starts.
    """
    configs = create_trainer_configs(train_samples, context.settings)
    seed = context.settings.seed
    frame_count = min(
        context.settings.scale_steps(SIMULATED_FRAME_COUNT) + 5, 4 * SIMULATED_FRAME_COUNT
    )
    member_count = initial_model.card.members
    steps_per_member = sum(config.step_count for config in configs.values())
    context.set_total_steps(frame_count + member_count * steps_per_member)
    simulated_samples = [
        simulate_sample((seed, index, TRAINING_STREAM))
        for index in range(frame_count)
        if context.advance()
    ]
    if context.is_cancelled:
        raise CancelledError
    networks = dict(initial_model.networks)
    postprocessing = initial_model.card.clean_up
    for stage, config in configs.items():
        if (dataset := create_dataset(train_samples, stage, context.device)) is None:
            continue
        validation_dataset = create_dataset(validation_samples, stage, context.device) or dataset
        sampler: PatchSampler = dataset.sample_patches
        if replay_dataset := _create_replay_dataset(
            simulated_samples, dataset, initial_model.networks[stage][0], stage
        ):
            sampler = mix_samplers(
                dataset.sample_patches, replay_dataset.sample_patches, REPLAY_FRACTION
            )
        networks[stage] = []
        for member_index, network in enumerate(initial_model.networks[stage]):
            trainer = Trainer(
                copy.deepcopy(network),
                sampler,
                dataset.estimate_class_fractions(),
                validation_dataset,
                config,
                seed=seed + member_index,
            )
            trainer.validate_initial_weights()
            name = f"{stage} {member_index + 1}" if member_count > 1 else stage
            networks[stage].append(context.run_trainer(name, trainer))
        if stage == "structures" and trainer.step:
            postprocessing = postprocessing.model_copy(update={"nerve_probability": 0.5})
    return Model(initial_model.card.model_copy(update={"clean_up": postprocessing}), networks)


def _create_replay_dataset(
    simulated_samples: Sequence[Sample], user_dataset: TileDataset, network: GaborUNet, stage: Stage
) -> TileDataset | None:
    """Return simulated tiles that supervise only the classes which ``user_dataset`` does not.

    The user's labels supervise a class if they have enough of it, or if they contradict the
    network's predictions of it. The result is None if that holds for every class.
    """
    device = user_dataset.images.device
    counts = count_predictions(copy.deepcopy(network).to(device), user_dataset)
    labelled_counts, predicted_counts, true_positives = counts.cpu().numpy()
    is_frequent = predicted_counts >= _MIN_PREDICTED_FRACTION[stage] * user_dataset.images.numel()
    is_contradicted = is_frequent & (true_positives < _MIN_PRECISION * predicted_counts)
    is_user_supervised = (labelled_counts >= _MIN_SUPERVISED_AREA_PX[stage]) | is_contradicted
    is_user_supervised[0] |= stage == "structures"
    class_bits = int(np.sum(is_user_supervised << np.arange(CLASS_COUNT)))
    dataset = create_dataset(simulated_samples, stage, device)
    if dataset is None or is_user_supervised.all():
        return None
    targets = torch.where(
        dataset.targets & class_bits > 0, dataset.targets | class_bits, dataset.targets
    )
    has_labelled_pixels = (targets & class_bits == 0).flatten(1).any(dim=1)
    return replace(
        dataset,
        targets=targets,
        sampling_weights=dataset.sampling_weights * (0.2 + has_labelled_pixels),
    )
