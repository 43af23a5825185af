"""Measure the published recipes on simulated frames, in runs short enough for a CPU.

python benchmarks/recipes.py paper [--patches FILE.png]
python benchmarks/recipes.py screening
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from scipy import ndimage

from subbasal import Layer, Structure, Study
from subbasal.core.labels import get_class_name
from subbasal.core.parallel import iter_batches
from subbasal.models.classifier import CLASSIFIER_TYPES, ClassifierEnsemble
from subbasal.models.devices import select_device
from subbasal.models.model import Model, load_weights
from subbasal.models.registry import DEFAULT_MODEL, find_model
from subbasal.screening.evaluation import bootstrap_metrics
from subbasal.screening.saliency import compute_saliency
from subbasal.simulation import simulate_frame
from subbasal.training import acgan
from subbasal.training.copy_paste import compute_neuroma_centroids
from subbasal.training.recipes.screening import StepCounts, train_classifier
from subbasal.training.settings import TrainingSettings
from subbasal.workflows.simulation import simulate_export

SEED = 2028
GENERATED_PATCH_COUNT = 400
SALIENCY_FRAME_COUNT = 12
SALIENCY_TOLERANCE_PX = 8

app = typer.Typer(add_completion=False)


@app.command("paper")
def benchmark_paper_recipe(
    frames: int = 450, length: float = 0.09, width: int = 16, patches: Path | None = None
):
    """Train one ensemble member, and classify the AC-GAN's patches with the default model."""
    generator = acgan.PatchGenerator(width)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SUBBASAL_HOME"] = directory

        def on_validation(network_name, result):
            print(network_name, result, flush=True)
            # The checkpoints are deleted when training ends.
            load_weights(generator, next(Path(directory).rglob("ac-gan.safetensors")))

        simulate_export(Path(directory, "labelled"), frame_count=frames, seed=SEED)
        study = Study.create(Path(directory, "study"))
        study.import_labels(Path(directory, "labelled"))
        plan = study.plan_training(recipe="paper", length=length, width=width, members=1)
        print(plan.description, flush=True)
        for score in plan.run(Path(directory, "model"), on_validation=on_validation).scores:
            print(f"Held-out Dice, {score.name}: {score.new_dice:.3f}")
    evaluate_generator(generator, patches)


@torch.inference_mode()
def evaluate_generator(generator, image_path):
    """Print how often generated patches are classified as their layer, and save examples."""
    network = Model.load(find_model(DEFAULT_MODEL)).networks["layers"][0]
    rng = torch.Generator().manual_seed(0)
    images, targets = generator.create_sampler()(GENERATED_PATCH_COUNT, acgan.PATCH_SIZE_PX, rng)
    expected = targets[:, 0, 0].float().log2().long()
    layers = torch.cat([network(batch)[:, : len(Layer)].argmax(1) for batch in images.split(20)])
    is_correct = (layers.flatten(1).mode().values == expected).float()
    layer_accuracies = ", ".join(
        f"{get_class_name(layer)} {is_correct[expected == layer].mean():.0%}" for layer in Layer
    )
    print(f"Generated patches of the requested layer: {is_correct.mean():.0%} ({layer_accuracies})")
    if image_path:
        rows = [list(images[expected == layer][:8, 0].byte().numpy()) for layer in Layer]
        Image.fromarray(np.block(rows)).save(image_path)


@app.command("screening")
def benchmark_screening_recipe(
    frames: int = 1400,
    held_out: int = 1000,
    outlined: bool = True,
    weights: Path | None = None,
    seed: int = 0,
):
    """Train one fold's classifier. Each frame is of a different eye, whatever --seed is."""
    device = select_device()
    torch.manual_seed(seed)
    simulated = [simulate_frame((SEED, index)) for index in range(frames + held_out)]
    images = [frame.image for frame in simulated]
    neuroma_masks = [frame.labels.structures == Structure.NEUROMA for frame in simulated]
    is_positive = np.array([mask.any() for mask in neuroma_masks])
    neuroma_points = {
        index: compute_neuroma_centroids(neuroma_masks[index])
        for index in np.flatnonzero(is_positive[:frames]).tolist()
    }
    variant = "close-up" if outlined else "published"
    network = CLASSIFIER_TYPES[variant](pretrained=True, weights=weights).to(device)
    step_counts = StepCounts.from_settings(frames, variant, TrainingSettings(), device)
    losses = train_classifier(
        network, images.__getitem__, is_positive[:frames], neuroma_points, step_counts, seed
    )
    for recent_losses in iter_batches(losses, 50):
        print(f"Loss: {np.mean(recent_losses):.3f}", flush=True)
    ensemble = ClassifierEnsemble([network]).requires_grad_(False)
    evaluate_classifier(ensemble, images[frames:], neuroma_masks[frames:], device)


def evaluate_classifier(ensemble, images, neuroma_masks, device):
    """Print the AUROC, and how often the saliency of a true positive peaks at a neuroma."""
    is_positive = np.array([mask.any() for mask in neuroma_masks])
    probabilities = np.concatenate(
        [ensemble.predict_probabilities(batch) for batch in iter_batches(images, 4)]
    )
    auroc = bootstrap_metrics(is_positive, probabilities, range(len(images)))["AUROC"]
    print(f"AUROC on {is_positive.sum()} positives of {len(images)}: {np.round(auroc, 3)}")
    indices = np.flatnonzero(is_positive & (probabilities > 0.5))[:SALIENCY_FRAME_COUNT]
    match_count = 0
    for index in indices:
        peak_index = compute_saliency(ensemble, images[index], device).argmax()
        distances = ndimage.distance_transform_edt(~neuroma_masks[index])
        match_count += distances.flat[peak_index] <= SALIENCY_TOLERANCE_PX
    print(
        f"Saliency peaks within {SALIENCY_TOLERANCE_PX} px of a neuroma "
        f"in {match_count} of {len(indices)} frames"
    )


if __name__ == "__main__":
    app()
