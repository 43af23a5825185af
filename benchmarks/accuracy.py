"""Measure a model's accuracy on simulated frames of an unseen seed.

python benchmarks/accuracy.py [MODEL]
"""

from functools import partial
from itertools import tee

import numpy as np
import typer

from subbasal import Structure
from subbasal.core.labels import ALL_CLASSES, FRAME_PX, NATIVE_UM_PER_PX
from subbasal.core.parallel import call_in_processes
from subbasal.metrics.agreement import compute_confusion_counts, compute_weighted_scores
from subbasal.models.registry import find_model
from subbasal.screening.evaluation import bootstrap_metrics
from subbasal.segmentation.api import load_segmenter
from subbasal.simulation import simulate_frame

SEED = 2027
FRAME_COUNT = 1000


def print_dice(confusion_counts):
    for name in confusion_counts[0]:
        dice = compute_weighted_scores([counts[name] for counts in confusion_counts]).dice
        print(f"Dice, {name}: {dice:.3f}")


def print_auroc(is_positive, logits):
    auroc, low, high = bootstrap_metrics(is_positive, logits, range(FRAME_COUNT))["AUROC"]
    print(f"AUROC: {auroc:.3f} ({low:.3f} to {high:.3f}), {is_positive.sum()} positives")


def main(model: str = typer.Argument("default")):
    calls = (partial(simulate_frame, (SEED, index)) for index in range(FRAME_COUNT))
    reference_frames, input_frames = tee(call_in_processes(calls, FRAME_COUNT))
    predictions = load_segmenter(find_model(model)).predict(
        (frame.image for frame in input_frames), (FRAME_PX, FRAME_PX), NATIVE_UM_PER_PX
    )
    confusion_counts, logits, is_positive = [], [], []
    for prediction, frame in zip(predictions, reference_frames, strict=True):
        confusion_counts.append(
            compute_confusion_counts(prediction.labels, frame.labels, ALL_CLASSES)
        )
        logits.append(prediction.neuroma_logit)
        is_positive.append((frame.labels.structures == Structure.NEUROMA).any())
    print_dice(confusion_counts)
    print_auroc(np.array(is_positive), np.array(logits, float))


if __name__ == "__main__":
    typer.run(main)
