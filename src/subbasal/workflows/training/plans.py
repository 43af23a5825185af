"""What the training plans of all recipes share, and their result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult, pluralize
from subbasal.models.devices import get_device_name, translate_memory_errors
from subbasal.study.records import StackRecord
from subbasal.training.context import ValidationCallback
from subbasal.training.evaluation import ClassScore
from subbasal.training.settings import Recipe, TrainingSettings
from subbasal.training.splits import SampleGroup
from subbasal.training.timing import format_duration
from subbasal.training.trainer import ValidationResult
from subbasal.workflows.training.directories import check_model_directory


@dataclass(frozen=True)
class TrainingResult:
    """A trained model and its evaluation.

    Attributes
    ----------
    recipe
        The recipe that trained it.
    model_directory
        The model, which holds no image, name or path.
    report_path
        The HTML report.
    conclusion
        The conclusion, in a sentence or two.
    scores
        The held-out Dice of the initial and the new model, by class.
    is_better
        Whether a segmentation model beat the initial one.
    """

    recipe: Recipe
    model_directory: Path
    report_path: Path
    conclusion: str
    scores: Sequence[ClassScore] = ()
    is_better: bool = False

    @property
    def summary(self) -> str:
        """The scores and the conclusion, one to a line."""
        lines = [
            f"{score.name}: Dice {score.old_dice:.3f} before, {score.new_dice:.3f} now"
            for score in self.scores
        ]
        return "\n".join([*lines, self.conclusion])


def ignore_validation(name: str, result: ValidationResult) -> None:
    """Discard a validation result."""


class TrainingPlan(ABC):
    """A training run that is ready to start.

    Attributes
    ----------
    description
        What it will learn from, and about how long that takes.
    batch_result
        The frames that were left out, with their causes.
    """

    description: str

    def __init__(self, settings: TrainingSettings, device: torch.device) -> None:
        self.settings = settings
        self.batch_result = BatchResult()
        self._device = device

    def run(
        self,
        output_directory: str | Path,
        progress: ProgressCallback = ignore_progress,
        on_validation: ValidationCallback = ignore_validation,
    ) -> TrainingResult:
        """Train, evaluate and save the model. A run that was stopped resumes from its checkpoint.

        Parameters
        ----------
        output_directory
            A new or empty directory for the model. The report is written beside it.
        progress
            Receives the steps completed. Cancelling keeps the best weights so far.
        on_validation
            Receives each network's name and losses as it trains.
        """
        check_model_directory(Path(output_directory))
        with translate_memory_errors(self._device):
            return self._train_and_save(Path(output_directory), progress, on_validation)

    @abstractmethod
    def _train_and_save(
        self, output_directory: Path, progress: ProgressCallback, on_validation: ValidationCallback
    ) -> TrainingResult: ...

    def _describe_duration(self, seconds: float) -> str:
        return f"It will take {format_duration(seconds)} on the {get_device_name(self._device)}."


def get_sample_group(stack: StackRecord, frame_number: int) -> SampleGroup:
    """Return what keeps a frame on one side of a split. Equal HRT prefixes may be one patient."""
    return SampleGroup((stack.patient or stack.hrt_prefix).casefold(), stack.id, frame_number)


def describe_patients(groups: Sequence[SampleGroup]) -> str:
    """Return a phrase such as "3 patients and 1 unassigned stack"."""
    counts = {
        "patient": len({group.patient for group in groups} - {""}),
        "unassigned stack": len({group.stack for group in groups if not group.patient}),
    }
    return " and ".join(pluralize(count, noun) for noun, count in counts.items() if count)
