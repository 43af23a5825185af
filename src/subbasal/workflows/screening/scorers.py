"""The sources of a frame's probability: a segmentation model, or a trained classifier."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from subbasal.core.errors import InputError, ModelError, StudyError
from subbasal.core.labels import FIELD_UM, GrayImage
from subbasal.core.parallel import iter_batches
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult
from subbasal.models.classifier_card import (
    compute_classifier_id,
    find_classifier,
    read_classifier_card,
)
from subbasal.models.registry import DEFAULT_MODEL, find_model, read_card
from subbasal.screening.scoring import apply_calibration
from subbasal.study.records import ModelRef
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore
from subbasal.workflows.prediction import Predictor

if TYPE_CHECKING:
    from subbasal.models.classifier import ClassifierEnsemble

CLASSIFIER_BATCH_SIZE = 8
_FIELD_SIZE_TOLERANCE = 0.3


class FrameScorer(Protocol):
    """Gives frames the probability that they hold a microneuroma."""

    @property
    def model(self) -> ModelRef:
        """The model that computes the probabilities."""

    @property
    def description(self) -> str:
        """Where the probabilities come from, for the user."""

    def score_frames(
        self, stack: StoredStack, batch_result: BatchResult, progress: ProgressCallback
    ) -> dict[str, float]:
        """Return the probabilities by frame id. Stored ones are not computed again."""

    def compute_saliency(self, image: GrayImage) -> GrayImage:
        """Return how much each pixel raises the score of ``image``."""


def create_scorer(study: StudyStore, model: str | Path | None, device: str | None) -> FrameScorer:
    """Return the scorer of a classifier or a segmentation model; by default the baseline's."""
    if model is not None and (directory := find_classifier(model)):
        name = read_classifier_card(directory).name
        model_ref = ModelRef(id=compute_classifier_id(directory), name=name)
        return ClassifierScorer(model_ref, directory.absolute(), device)
    directory = find_baseline_model(study) if model is None else find_model(model)
    if "neuroma" not in read_card(directory).classes:
        raise InputError(f"The model '{model}' finds no neuromas, so it cannot screen for them.")
    return SegmentationScorer(study.copy_model(directory), study, device)


def find_baseline_model(study: StudyStore) -> Path:
    """Return the study's model, or the default one if that is absent or finds no neuromas.

    An imported export names its model, but does not hold it.
    """
    if study.settings.model:
        with suppress(ModelError):
            directory = study.get_model_directory(study.settings.model)
            if "neuroma" in read_card(directory).classes:
                return directory
    return find_model(DEFAULT_MODEL)


@dataclass(frozen=True)
class SegmentationScorer:
    """Scores a frame by the calibrated logit of its strongest neuroma."""

    model: ModelRef
    study: StudyStore
    device: str | None

    @property
    def description(self) -> str:
        """Where the probabilities come from, for the user."""
        is_bundled = read_card(self.study.get_model_directory(self.model)).recipe == "shipped"
        validation = (
            "This model was trained and calibrated on simulated neuromas only."
            if is_bundled
            else "It is calibrated on simulated frames at most."
        )
        return (
            "Probabilities come from the segmentation model's strongest neuroma in each frame. "
            f"{validation}"
        )

    def score_frames(
        self, stack: StoredStack, batch_result: BatchResult, progress: ProgressCallback
    ) -> dict[str, float]:
        """Return the probabilities by frame id, segmenting the frames that have no logit yet."""
        calibration = read_card(self.study.get_model_directory(self.model)).neuroma_calibration
        logits = {}
        for frame in stack.frames:
            with suppress(StudyError):  # A damaged prediction is computed again.
                prediction = stack.read_prediction(frame, self.model)
                if prediction and prediction.record.neuroma_logit is not None:
                    logits[frame.id] = prediction.record.neuroma_logit
        unscored = [frame for frame in stack.frames if frame.id not in logits]
        predictor = Predictor(self.study, self.device, self.model)
        for frame, prediction in predictor.predict_frames(stack, unscored, batch_result):
            logits[frame.id] = prediction.record.neuroma_logit or 0.0
            progress(len(logits), len(stack.frames))
        progress(1, 1)
        return {
            frame_id: apply_calibration(logit, calibration) for frame_id, logit in logits.items()
        }

    def compute_saliency(self, image: GrayImage) -> GrayImage:
        """Return how much each pixel raises the score of ``image``."""
        from subbasal.models.devices import select_device
        from subbasal.models.model import Model
        from subbasal.screening.saliency import compute_saliency, create_neuroma_scorer

        network = Model.load(self.study.get_model_directory(self.model)).networks["structures"][0]
        device = select_device(self.device)
        return compute_saliency(create_neuroma_scorer(network.to(device)), image, device)


@dataclass(frozen=True)
class ClassifierScorer:
    """Scores whole frames with a trained classifier, and stores the results in the stack."""

    model: ModelRef
    directory: Path
    device: str | None

    @property
    def description(self) -> str:
        """Where the probabilities come from, for the user."""
        return "Probabilities come from a classifier that was trained on graders' frames."

    def score_frames(
        self, stack: StoredStack, batch_result: BatchResult, progress: ProgressCallback
    ) -> dict[str, float]:
        """Return the probabilities by frame id. Those computed before a cancellation are kept."""
        field_um = max(stack.record.shape) * stack.record.um_per_px
        if abs(field_um / FIELD_UM - 1) > _FIELD_SIZE_TOLERANCE:
            raise InputError("the classifier takes whole single frames, not mosaics or crops.")
        stored = stack.read_probabilities(self.model)
        probabilities = dict(stored)
        unscored = (frame for frame in stack.frames if frame.id not in stored)
        try:
            for frames in iter_batches(unscored, CLASSIFIER_BATCH_SIZE):
                images = {}
                for frame in frames:
                    with batch_result.collect_errors(stack.record.name, frame.name):
                        images[frame.id] = stack.read_image(frame)
                if images:
                    values = _load_ensemble(self).predict_probabilities(list(images.values()))
                    probabilities.update(zip(images, values.tolist(), strict=True))
                progress(len(probabilities), len(stack.frames))
        finally:
            if probabilities != stored:
                stack.write_probabilities(self.model, probabilities)
        return probabilities

    def compute_saliency(self, image: GrayImage) -> GrayImage:
        """Return how much each pixel raises the score of ``image``."""
        from subbasal.screening.saliency import compute_saliency

        ensemble = _load_ensemble(self)
        return compute_saliency(ensemble, image, next(ensemble.parameters()).device)


@lru_cache(maxsize=1)
def _load_ensemble(scorer: ClassifierScorer) -> "ClassifierEnsemble":
    from subbasal.models.classifier import ClassifierEnsemble
    from subbasal.models.devices import select_device

    ensemble = ClassifierEnsemble.load(scorer.directory).requires_grad_(False)
    return ensemble.to(select_device(scorer.device))
