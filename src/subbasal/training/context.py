"""The settings, progress reporting, cancellation and checkpoints of one training run."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from subbasal.core.progress import CancelledError, ProgressCallback
from subbasal.io.files import write_atomically
from subbasal.models.unet import GaborUNet
from subbasal.training.settings import TrainingSettings
from subbasal.training.trainer import Trainer, ValidationResult

ValidationCallback = Callable[[str, ValidationResult], None]
"""Called after each validation with the network's name and the result."""


class TrainingContext:
    """The state that a recipe shares between its networks.

    Parameters
    ----------
    settings
        The user's settings.
    device
        The training device.
    checkpoint_directory
        Holds one checkpoint for each network, from which an interrupted run resumes.
    progress
        Called after each step. Once it raises `CancelledError`, ``is_cancelled`` is true and each
        network keeps its best weights so far.
    on_validation
        Called with each validation result, including those restored from a checkpoint.
    """

    def __init__(
        self,
        settings: TrainingSettings,
        device: torch.device,
        checkpoint_directory: Path,
        progress: ProgressCallback,
        on_validation: ValidationCallback,
    ) -> None:
        self.settings = settings
        self.device = device
        self.checkpoint_directory = checkpoint_directory
        self.is_cancelled = False
        self._progress, self._on_validation = progress, on_validation
        self._completed_steps, self._total_steps = 0, 1

    def set_total_steps(self, step_count: int) -> None:
        """Restart the progress at 0 of ``step_count``."""
        self._completed_steps = 0
        self._total_steps = max(step_count, 1)

    def advance(self, step_count: int = 1) -> bool:
        """Report ``step_count`` more completed steps, and return whether to continue."""
        self._completed_steps += step_count
        try:
            self._progress(min(self._completed_steps, self._total_steps), self._total_steps)
        except CancelledError:
            self.is_cancelled = True
        return not self.is_cancelled

    def run_trainer(self, name: str, trainer: Trainer) -> GaborUNet:
        """Run ``trainer`` from the checkpoint called ``name``, and return its best network."""
        path = self.checkpoint_directory / f"{name}.safetensors"
        # If the checkpoint is missing or damaged, training starts at step 0.
        with suppress(OSError, SafetensorError):
            trainer.load_state(safetensors.torch.load(path.read_bytes()))
        for restored_result in trainer.history:
            self._on_validation(name, restored_result)
        if self.advance(trainer.step):
            for result in trainer.iter_steps():
                if result is not None:
                    write_atomically(
                        path, safetensors.torch.save(trainer.get_state()), durable=False
                    )
                    self._on_validation(name, result)
                if not self.advance():
                    break
        return trainer.build_best_network()
