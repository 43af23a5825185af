"""The output of a model for one frame."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from subbasal.core.labels import LabelClass, Labels, Layer, Mask
from subbasal.models.model_card import ModelCard, Stage


@dataclass(frozen=True)
class Prediction:
    """The predicted labels of one frame, with their uncertainty.

    Attributes
    ----------
    labels
        The structures and layers, shape (h, w).
    uncertain_mask
        The pixels of low confidence, shape (h, w).
    neuroma_logit
        The logit of the strongest neuroma on the plexus, or None if no structure network ran.
    fold_mask
        The compression folds, shape (h, w), or None if the model has no fold output.
    """

    labels: Labels
    uncertain_mask: Mask
    neuroma_logit: float | None = None
    fold_mask: Mask | None = None

    @property
    def uncertainty(self) -> float:
        """The uncertain fraction of the plexus area that is uncertain or labelled."""
        uncertain_mask = self.uncertain_mask & (self.labels.layers == Layer.PLEXUS.value)
        union_area = np.count_nonzero(uncertain_mask | (self.labels.structures > 0))
        return np.count_nonzero(uncertain_mask) / (union_area + 0.002 * uncertain_mask.size)


def get_predicted_classes(card: ModelCard, stages: Collection[Stage]) -> tuple[LabelClass, ...]:
    """Return the classes of ``card`` that are predicted when only ``stages`` run."""
    return tuple(
        name for name in card.classes if ("layers" if name == "layers" else "structures") in stages
    )
