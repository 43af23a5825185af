"""The training settings. The command line and the Train tab take their limits from this model."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

Recipe = Literal["finetune", "paper", "tracer", "screening"]


# Checkpoint directories are named by a hash of these fields: keep their names and their order.
class TrainingSettings(BaseModel, frozen=True):
    """The settings of one training run. Every field has a default, limits and a description."""

    recipe: Recipe = Field(
        default="finetune",
        description="Fine-tuning suits tens of frames; the paper's needs hundreds and a GPU.",
    )
    length: float = Field(
        default=1.0, ge=0.0001, le=100, description="A multiplier of the recipe's number of steps."
    )
    seed: int = Field(
        default=0, ge=0, le=2**31 - 1, description="The same seed gives the same model on a CPU."
    )
    members: int = Field(
        default=5, ge=1, le=32, description="The paper's recipe: networks for each stage."
    )
    width: int = Field(
        default=32, ge=4, le=128, description="The paper's recipe: channels of the first block."
    )
    folds: int | None = Field(
        default=None, ge=2, description="Cross-validate by patient with this number of folds."
    )
    weights: Path | None = Field(
        default=None, description="The screening recipe: a local file of ImageNet weights."
    )

    def scale_steps(self, default_count: float) -> int:
        """Return ``default_count`` multiplied by ``length`` and rounded, and at least 1."""
        return max(round(self.length * default_count), 1)
