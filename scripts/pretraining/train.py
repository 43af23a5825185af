"""Trains the default model on simulated frames alone, starting from that of version 0.6.1.

python scripts/pretraining/train.py INITIAL_DIRECTORY src/subbasal/models/weights/default
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import typer

from calibration import calibrate_class_bias, fit_screening_calibration
from dataset import PairDataset, simulate_pair
from optimization import StageConfig, train_layer_network, train_structure_network
from subbasal.core.parallel import call_in_processes
from subbasal.models.devices import select_device
from subbasal.models.model import Model
from subbasal.models.model_card import STAGES, ModelCard, PostprocessingConfig
from subbasal.models.registry import DEFAULT_MODEL
from subbasal.models.unet import GaborUNet
from subbasal.training.samples import VALIDATION_STREAM, simulate_sample

PAIR_COUNT = 1000
VALIDATION_FRAME_COUNT = 300
LAYER_ROUNDS = (
    StageConfig(
        step_count=1850,
        pairs_per_batch=6,
        patch_size=256,
        learning_rate=0.003,
        weight_decay=0.04,
        freeze_batch_norm=False,
    ),
    StageConfig(step_count=2000, pairs_per_batch=8, patch_size=256, learning_rate=0.0015),
)
STRUCTURE_ROUNDS = (
    StageConfig(
        step_count=730,
        pairs_per_batch=3,
        patch_size=160,
        learning_rate=0.0008,
        consistency_weight=2,
    ),
    StageConfig(
        step_count=700,
        pairs_per_batch=3,
        patch_size=160,
        learning_rate=0.0006,
        consistency_weight=6,
    ),
)
POSTPROCESSING = PostprocessingConfig(
    nerve_probability=0.32, clear_nerve=40, max_gap_length=25, min_fragment_length=35
)
"""``nerve_probability`` and ``min_fragment_length`` were chosen on 13 human tracings."""


def train_default_model(initial_directory: Path, output_directory: Path, seed: int = 0) -> None:
    """Train both stages of the model in INITIAL_DIRECTORY, and write it to OUTPUT_DIRECTORY."""
    initial_networks = Model.load(initial_directory).networks
    calls = (partial(simulate_pair, seed, index) for index in range(PAIR_COUNT))
    dataset = PairDataset(list(call_in_processes(calls, PAIR_COUNT)), select_device())
    (layer_network,), (structure_network,) = (initial_networks[stage] for stage in STAGES)
    first_round = train_layer_network(layer_network, dataset, LAYER_ROUNDS[0], seed)
    layer_network = train_layer_network(first_round, dataset, LAYER_ROUNDS[1], seed + 1)
    # The mean of both rounds recognises real epithelium better than the second round alone.
    for parameter, earlier in zip(
        layer_network.parameters(), first_round.parameters(), strict=True
    ):
        parameter.data.lerp_(earlier.data, 0.5)
    for index, config in enumerate(STRUCTURE_ROUNDS):
        structure_network = train_structure_network(
            structure_network, dataset, config, seed + index
        )
    save_model(layer_network, structure_network, output_directory, seed)


def save_model(
    layer_network: GaborUNet, structure_network: GaborUNet, output_directory: Path, seed: int
) -> None:
    """Calibrate the networks on simulated validation frames, and write the model."""
    card = ModelCard(
        name=DEFAULT_MODEL,
        designs={"layers": layer_network.config, "structures": structure_network.config},
        clean_up=POSTPROCESSING,
        recipe="shipped",
        seed=seed,
    )
    model = Model(card, {"layers": [layer_network], "structures": [structure_network]})
    samples = [
        simulate_sample((seed, index, VALIDATION_STREAM)) for index in range(VALIDATION_FRAME_COUNT)
    ]
    calibrate_class_bias(structure_network, POSTPROCESSING, samples)
    calibration = fit_screening_calibration(model, samples)
    # 16-bit kernels keep the bundled models under 10 MB. Loading converts them to float32.
    for parameter in structure_network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.half()
    card = card.model_copy(update={"neuroma_calibration": calibration})
    replace(model, card=card).save(output_directory)


if __name__ == "__main__":
    typer.run(train_default_model)
