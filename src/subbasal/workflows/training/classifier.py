"""The plan of the screening recipe: one classifier for each fold of patients."""

import copy
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from subbasal.core.errors import InputError, ModelError
from subbasal.core.labels import FRAME_PX, FloatArray
from subbasal.core.parallel import iter_batches
from subbasal.core.progress import CancelledError, ProgressCallback, ignore_progress
from subbasal.imaging.resampling import resize_to_native
from subbasal.io.files import write_atomically
from subbasal.models.classifier import CLASSIFIER_TYPES, Classifier, ClassifierEnsemble
from subbasal.models.classifier_card import (
    CLASSIFIER_CARD_FILE,
    ClassifierCard,
    Variant,
    get_classifier_weights_path,
)
from subbasal.models.devices import translate_memory_errors
from subbasal.models.model import load_weights, save_weights
from subbasal.reports.pages import REPORT_FILE, write_report
from subbasal.reports.plots import plot_classifier_curves
from subbasal.screening import evaluation
from subbasal.segmentation.api import load_segmenter
from subbasal.study.store import StudyStore
from subbasal.training.context import TrainingContext, ValidationCallback
from subbasal.training.copy_paste import FRAMES_PER_STEP
from subbasal.training.recipes import screening as recipe
from subbasal.training.settings import TrainingSettings
from subbasal.training.splits import split_by_patient
from subbasal.training.timing import estimate_training_seconds
from subbasal.training.trainer import ValidationResult
from subbasal.workflows.screening.scorers import CLASSIFIER_BATCH_SIZE, find_baseline_model
from subbasal.workflows.training.classifier_report import (
    check_diagnoses,
    format_auroc_comparison,
    score_patients,
)
from subbasal.workflows.training.directories import get_checkpoint_directory, get_report_directory
from subbasal.workflows.training.plans import (
    TrainingPlan,
    TrainingResult,
    describe_patients,
    get_sample_group,
)
from subbasal.workflows.training.screening_samples import collect_screening_samples

DEFAULT_FOLD_COUNT = 3
_LOSS_REPORT_INTERVAL = 10
_VARIANT_DESCRIPTIONS: dict[Variant, str] = {
    "close-up": "It begins with close-ups of the outlined ones.",
    "published": "Too few are outlined in approved frames, so it needs thousands of frames.",
}


class ClassifierPlan(TrainingPlan):
    """Trains a screening classifier. Cancelling keeps the folds that are finished."""

    def __init__(
        self,
        studies: Sequence[StudyStore],
        settings: TrainingSettings,
        grader: str | None,
        device: torch.device,
        positive_diagnoses: Sequence[str] = (),
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        super().__init__(settings, device)
        check_diagnoses(positive_diagnoses, studies)
        self._positive_diagnoses = positive_diagnoses
        self._samples = collect_screening_samples(studies, grader, self.batch_result, progress)
        self._is_positive = np.array([sample.is_positive for sample in self._samples], bool)
        frame_refs = (sample.frame_ref for sample in self._samples)
        self._groups = [get_sample_group(ref.stack.record, ref.frame_number) for ref in frame_refs]
        self._folds = self._split_folds()
        outlined_count = min(len(self._get_neuroma_points(train)) for train, _ in self._folds)
        self._variant: Variant = (
            "close-up" if outlined_count >= recipe.MIN_OUTLINED_FRAMES else "published"
        )
        self._step_counts = [
            recipe.StepCounts.from_settings(len(train), self._variant, settings, device)
            for train, _ in self._folds
        ]
        self._initial_network = CLASSIFIER_TYPES[self._variant](
            pretrained=True, weights=settings.weights
        )
        self._baseline_model = find_baseline_model(studies[0])
        duration = self._describe_duration(self._estimate_seconds(progress))
        self.description = f"{self._describe_data()} {duration}"

    def _split_folds(self) -> list[tuple[list[int], list[int]]]:
        patient_count = len({group.group for group in self._groups})
        fold_count = self.settings.folds or max(min(patient_count, DEFAULT_FOLD_COUNT), 2)
        folds = split_by_patient(self._groups, fold_count)
        if any(len(set(self._is_positive[train].tolist())) < 2 for train, _ in folds):
            raise InputError(
                "Screening needs frames with and without a microneuroma, "
                "each from several patients. Confirm and deny some more."
            )
        return folds

    def _describe_data(self) -> str:
        return (
            f"{len(self._samples)} frames of {describe_patients(self._groups)}, "
            f"{self._is_positive.sum()} of them with a microneuroma, in {len(self._folds)} folds. "
            f"{_VARIANT_DESCRIPTIONS[self._variant]}"
        )

    def _estimate_seconds(self, progress: ProgressCallback) -> float:
        batch_size = recipe.get_batch_size(self._device)
        step_count = sum(
            counts.whole_frame + FRAMES_PER_STEP * counts.copy_paste // batch_size
            for counts in self._step_counts
        )
        workload = {CLASSIFIER_TYPES[self._variant](): (step_count, batch_size, FRAME_PX)}
        with translate_memory_errors(self._device):
            return estimate_training_seconds(workload, self._device, progress)

    def _get_neuroma_points(self, indices: Sequence[int]) -> dict[int, FloatArray]:
        """Return the outlined neuromas of the samples ``indices``, by position in that list."""
        all_points = (self._samples[index].neuroma_points for index in indices)
        return {position: points for position, points in enumerate(all_points) if len(points)}

    def _train_and_save(
        self, output_directory: Path, progress: ProgressCallback, on_validation: ValidationCallback
    ) -> TrainingResult:
        identity = repr((self.settings, self._folds, [sample.identity for sample in self._samples]))
        checkpoint_directory = get_checkpoint_directory([identity.encode()])
        context = TrainingContext(
            self.settings, self._device, checkpoint_directory, progress, on_validation
        )
        context.set_total_steps(sum(map(sum, self._step_counts)))
        probabilities: dict[int, float] = {}
        member_count = 0
        for fold_index, (_, test) in enumerate(self._folds):
            if (network := self._train_fold(fold_index, context, on_validation)) is None:
                break
            probabilities |= self._predict_samples(network, test)
            member_count += 1
        if not member_count:
            raise CancelledError
        for member in range(member_count):
            weights = get_classifier_weights_path(checkpoint_directory, member).read_bytes()
            write_atomically(get_classifier_weights_path(output_directory, member), weights)
        result = self._evaluate_and_report(output_directory, member_count, probabilities)
        if not context.is_cancelled:
            shutil.rmtree(checkpoint_directory, ignore_errors=True)
        return result

    def _train_fold(
        self, fold_index: int, context: TrainingContext, on_validation: ValidationCallback
    ) -> Classifier | None:
        """Return the fold's network, from its checkpoint if there is one; None if cancelled."""
        network = copy.deepcopy(self._initial_network).to(self._device)
        checkpoint_path = get_classifier_weights_path(context.checkpoint_directory, fold_index)
        with suppress(ModelError):
            load_weights(network, checkpoint_path)
            context.advance(sum(self._step_counts[fold_index]))
            return network
        train, losses = self._folds[fold_index][0], []
        for loss in recipe.train_classifier(
            network,
            lambda position: self._samples[train[position]].read_image(),
            self._is_positive[train],
            self._get_neuroma_points(train),
            self._step_counts[fold_index],
            self.settings.seed + fold_index,
        ):
            losses.append(loss)
            if len(losses) % _LOSS_REPORT_INTERVAL == 0:
                mean_loss = float(np.mean(losses[-_LOSS_REPORT_INTERVAL:]))
                on_validation(
                    f"fold {fold_index + 1}", ValidationResult(len(losses), mean_loss, np.nan)
                )
            if not context.advance():
                return None
        save_weights(network, checkpoint_path)
        return network

    def _predict_samples(self, network: Classifier, indices: Sequence[int]) -> dict[int, float]:
        ensemble, probabilities = ClassifierEnsemble([network]), []
        for batch in iter_batches(indices, CLASSIFIER_BATCH_SIZE):
            images = [self._samples[index].read_image() for index in batch]
            probabilities += ensemble.predict_probabilities(images).tolist()
        return dict(zip(indices, probabilities, strict=True))

    def _compute_baseline_auroc(self, indices: list[int]) -> float:
        segmenter = load_segmenter(self._baseline_model, str(self._device))
        images = (resize_to_native(self._samples[index].read_image()) for index in indices)
        logits = segmenter.predict_neuroma_logits(images)
        return evaluation.compute_classification_metrics(self._is_positive[indices], logits)[
            "AUROC"
        ]

    def _evaluate_and_report(
        self, output_directory: Path, member_count: int, probabilities_by_index: dict[int, float]
    ) -> TrainingResult:
        indices = list(probabilities_by_index)
        is_positive = self._is_positive[indices]
        probabilities = np.array(list(probabilities_by_index.values()))
        patients = [self._groups[index].group for index in indices]
        metrics = evaluation.bootstrap_metrics(is_positive, probabilities, patients)
        card = ClassifierCard(
            name=output_directory.absolute().name,
            variant=self._variant,
            members=member_count,
            seed=self.settings.seed,
            scores={
                name: round(m.value, 4) for name, m in metrics.items() if not np.isnan(m.value)
            },
        )
        write_atomically(
            output_directory / CLASSIFIER_CARD_FILE, card.model_dump_json(indent=2).encode()
        )
        frames = [self._samples[i].to_screened_frame(p) for i, p in probabilities_by_index.items()]
        is_assigned = all(group.patient for group in self._groups)
        caveat = (
            "" if is_assigned else "Some stacks have no patient, so the scores may be optimistic."
        )
        conclusion = format_auroc_comparison(
            metrics["AUROC"], self._compute_baseline_auroc(indices)
        )
        curves = (
            evaluation.compute_curves(is_positive, probabilities)
            if "AUROC" in card.scores
            else None
        )
        report_directory = get_report_directory(output_directory)
        write_report(
            report_directory,
            "classifier",
            name=card.name,
            conclusion=conclusion,
            description=self._describe_data(),
            caveat=caveat,
            frame_metrics=metrics,
            bins=evaluation.evaluate_confidence_bins(is_positive, probabilities),
            patient_metrics=score_patients(frames, self._positive_diagnoses),
            plot=plot_classifier_curves(*curves) if curves else None,
            positive_diagnoses=self._positive_diagnoses,
            errors=self.batch_result.errors,
        )
        qualified_conclusion = f"{conclusion} {caveat}".strip()
        return TrainingResult(
            "screening", output_directory, report_directory / REPORT_FILE, qualified_conclusion
        )
