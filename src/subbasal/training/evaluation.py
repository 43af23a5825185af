"""Comparison of the old and the new model on test frames, unused in training and validation."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from subbasal.core.labels import LabelClass, Labels
from subbasal.metrics.agreement import (
    ConfusionCounts,
    compute_confusion_counts,
    compute_weighted_scores,
)
from subbasal.training.samples import Sample

MIN_MEAN_GAIN = 0.005
REGRESSION_THRESHOLD = 0.1
MIN_CLASS_AREA_PX = 200
"""A class with less area, about two cells, is reported but does not affect the decision."""
SMALL_OBJECT_CLASSES = ("neuroma", "immune cell")
INTER_READER_DICE = 0.7
"""The Dice between two readers on these classes, in Zemborain et al. (2023)."""


class ClassScore(NamedTuple):
    """The weighted Dice of both models for one class, and the class's labelled area."""

    name: str
    old_dice: float
    new_dice: float
    pixel_count: int

    @property
    def gain(self) -> float:
        """The change in Dice from the old model to the new one.

        Small objects that graders approved unchanged give the old model a Dice of 1, which no other
        model can reach. For these classes, only a fall below `INTER_READER_DICE` is a loss.
        """
        baseline_dice = min(self.old_dice, max(self.new_dice, INTER_READER_DICE))
        return self.new_dice - (
            baseline_dice if self.name in SMALL_OBJECT_CLASSES else self.old_dice
        )


@dataclass(frozen=True)
class ModelComparison:
    """The scores of each class, and the decision that follows from them."""

    scores: Sequence[ClassScore]

    @property
    def is_better(self) -> bool:
        """Whether the mean gain is at least `MIN_MEAN_GAIN`, and no class has regressed."""
        gains = [score.gain for score in self._eligible_scores]
        return (
            bool(gains) and sum(gains) / len(gains) >= MIN_MEAN_GAIN and not self.regressed_classes
        )

    @property
    def regressed_classes(self) -> list[str]:
        """The classes whose Dice fell by `REGRESSION_THRESHOLD` or more."""
        return [
            score.name for score in self._eligible_scores if score.gain <= -REGRESSION_THRESHOLD
        ]

    @property
    def _eligible_scores(self) -> list[ClassScore]:
        return [score for score in self.scores if score.pixel_count >= MIN_CLASS_AREA_PX]


def compare_models(
    samples: Sequence[Sample],
    old_labels: Sequence[Labels],
    new_labels: Sequence[Labels],
    classes: Collection[LabelClass],
) -> ModelComparison:
    """Score two models' predictions against the labels of ``samples``.

    Parameters
    ----------
    samples
        The test frames.
    old_labels, new_labels
        Each model's prediction for each sample.
    classes
        The classes that the new model predicts. Only those that a sample annotates are scored.

    Returns
    -------
    ModelComparison
        A score for each class that occurs in the labels.
    """
    counts: dict[str, list[tuple[ConfusionCounts, ConfusionCounts]]] = defaultdict(list)
    for sample, *predictions in zip(samples, old_labels, new_labels, strict=True):
        old_counts, new_counts = (
            compute_confusion_counts(labels, sample.labels, set(sample.classes) & set(classes))
            for labels in predictions
        )
        for name in old_counts.keys() - {"background"}:
            counts[name].append((old_counts[name], new_counts[name]))
    scores = []
    for name, pairs in sorted(counts.items()):
        if pixel_count := sum(
            old_counts.true_positives + old_counts.false_negatives for old_counts, _ in pairs
        ):
            old_dice, new_dice = (
                compute_weighted_scores(model_counts).dice or 0.0
                for model_counts in zip(*pairs, strict=True)
            )
            scores.append(ClassScore(name, old_dice, new_dice, pixel_count))
    return ModelComparison(scores)
