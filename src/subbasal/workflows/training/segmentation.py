"""The plan of the recipes that produce a segmentation model: finetune, paper and tracer."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from subbasal.core.errors import InputError, ModelError
from subbasal.core.labels import GrayImage, Labels
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.models.devices import translate_memory_errors
from subbasal.models.model import Model
from subbasal.models.registry import DEFAULT_MODEL, compute_model_id, find_model
from subbasal.models.unet import GaborUNet
from subbasal.reports.images import draw_overlay, encode_image_url
from subbasal.reports.pages import REPORT_FILE, write_report
from subbasal.segmentation.inference import Segmenter
from subbasal.study.label_resolution import ResolvedLabels
from subbasal.study.labelled_frames import LabelledFrame
from subbasal.study.pseudonyms import NameFormatter
from subbasal.study.records import Status
from subbasal.study.store import StudyStore
from subbasal.training.context import TrainingContext, ValidationCallback
from subbasal.training.evaluation import MIN_CLASS_AREA_PX, ModelComparison, compare_models
from subbasal.training.recipes import finetune, paper, tracer
from subbasal.training.samples import Sample
from subbasal.training.settings import TrainingSettings
from subbasal.training.splits import Split, create_folds, split_samples
from subbasal.training.timing import estimate_training_seconds
from subbasal.workflows.comparison.frames import ComparedFrame, compare_frame
from subbasal.workflows.comparison.result import ComparisonResult
from subbasal.workflows.training.directories import get_checkpoint_directory, get_report_directory
from subbasal.workflows.training.plans import (
    TrainingPlan,
    TrainingResult,
    describe_patients,
    get_sample_group,
    ignore_validation,
)
from subbasal.workflows.training.study_samples import collect_study_samples, describe_objects

EXAMPLE_COUNT = 4
_OVERHEAD_S = 25
"""The time for simulating frames, validating and evaluating, on two cores."""


class SegmentationPlan(TrainingPlan):
    """Trains a segmentation model, and compares it with the initial one on held-out frames."""

    def __init__(
        self,
        studies: Sequence[StudyStore],
        settings: TrainingSettings,
        initial_model: str | Path | None,
        grader: str | None,
        device: torch.device,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        super().__init__(settings, device)
        model_directory = _find_initial_model(studies[0], initial_model)
        self._initial_model = Model.load(model_directory)
        self._initial_model_id = compute_model_id(model_directory)
        if settings.recipe == "finetune" and self._initial_model.tracer:
            raise ModelError(
                "The tracer has no network to fine-tune. Choose the recipe 'tracer', "
                "or start from 'default'."
            )
        um_per_px = self._initial_model.card.um_per_px
        study_samples = collect_study_samples(
            studies, grader, um_per_px, self.batch_result, progress
        )
        self._samples = [study_sample.sample for study_sample in study_samples]
        self._frames = [study_sample.labelled_frame for study_sample in study_samples]
        self._groups = [
            get_sample_group(frame.stack.record, frame.frame_number) for frame in self._frames
        ]
        try:
            self._split = split_samples(self._groups, settings.seed)
        except InputError as error:
            raise InputError("\n".join([*self.batch_result.errors, str(error)])) from error
        self._folds = (
            create_folds(self._groups, settings.folds, settings.seed) if settings.folds else []
        )
        self._data_description = self._describe_data()
        duration = self._describe_duration(self._estimate_seconds(progress))
        self.description = f"{self._data_description} {duration}"

    def _describe_data(self) -> str:
        split = self._split
        return (
            f"{len(self._samples)} approved frames of {describe_patients(self._groups)}, "
            f"with {', '.join(describe_objects(self._samples))}. "
            f"The split is {len(split.train)} for training, {len(split.validation)} for validation "
            f"and {len(split.test)} held out for testing."
        )

    def _estimate_seconds(self, progress: ProgressCallback) -> float:
        train, settings = self._get_samples(self._split.train), self.settings
        workload = {}
        if settings.recipe != "tracer":
            if settings.recipe == "finetune":
                trainer_configs = finetune.create_trainer_configs(train, settings)
                card = self._initial_model.card
                unet_configs, member_count = card.designs, card.members
            else:
                trainer_configs = paper.create_trainer_configs(len(train), settings)
                unet_configs, member_count = paper.create_unet_configs(settings), settings.members
            workload = {
                GaborUNet(unet_configs[stage]): (
                    member_count * config.step_count,
                    config.batch_size,
                    config.patch_size,
                )
                for stage, config in trainer_configs.items()
            }
        with translate_memory_errors(self._device):
            seconds = estimate_training_seconds(workload, self._device, progress)
        return (seconds + _OVERHEAD_S) * (1 + len(self._folds))

    def _train_and_save(
        self, output_directory: Path, progress: ProgressCallback, on_validation: ValidationCallback
    ) -> TrainingResult:
        checkpoint_directory = get_checkpoint_directory(self._iter_identity())
        run_count = 1 + len(self._folds)
        main_progress, *fold_progresses = (
            partial(_report_run_progress, progress, index, run_count) for index in range(run_count)
        )
        context = TrainingContext(
            self.settings, self._device, checkpoint_directory, main_progress, on_validation
        )
        report_directory = get_report_directory(output_directory)
        model = self._train_model(self._split, context)
        result = self._evaluate_and_save(
            model, output_directory, report_directory, context.is_cancelled
        )
        if not context.is_cancelled and self._cross_validate(
            fold_progresses, checkpoint_directory, report_directory / "folds"
        ):
            shutil.rmtree(checkpoint_directory, ignore_errors=True)
        return result

    def _train_model(self, split: Split, context: TrainingContext) -> Model:
        train, validation = self._get_samples(split.train), self._get_samples(split.validation)
        if self.settings.recipe == "finetune":
            return finetune.finetune_model(self._initial_model, train, validation, context)
        if self.settings.recipe == "paper":
            return paper.train_paper_model(train, validation, context)
        context.set_total_steps(tracer.MAX_STEP_COUNT)
        return self._initial_model.with_tracer(
            tracer.fit_tracer([*train, *validation], self.settings.seed, context.advance)
        )

    def _evaluate_and_save(
        self, model: Model, output_directory: Path, report_directory: Path, is_cancelled: bool
    ) -> TrainingResult:
        test, um_per_px = self._get_samples(self._split.test), self._initial_model.card.um_per_px
        old_labels, new_labels = (
            [_predict_labels(segmenter, sample.image, um_per_px) for sample in test]
            for segmenter in map(self._create_segmenter, (self._initial_model, model))
        )
        comparison = compare_models(test, old_labels, new_labels, model.card.classes)
        name = output_directory.absolute().name
        card_changes = {
            "name": name,
            "parent": self._initial_model_id,
            "recipe": self.settings.recipe,
            "seed": self.settings.seed,
            "scores": {
                f"held-out Dice, {score.name}": round(score.new_dice, 4)
                for score in comparison.scores
            },
        }
        replace(model, card=model.card.model_copy(update=card_changes)).save(output_directory)
        conclusion = _format_conclusion(comparison, is_cancelled)
        write_report(
            report_directory,
            "training",
            name=name,
            conclusion=conclusion,
            description=self._data_description,
            caveat=self._split.caveat,
            scores=comparison.scores,
            min_class_area_px=MIN_CLASS_AREA_PX,
            errors=self.batch_result.errors,
            examples=list(map(_render_example, test[:EXAMPLE_COUNT], old_labels, new_labels)),
        )
        return TrainingResult(
            self.settings.recipe,
            output_directory,
            report_directory / REPORT_FILE,
            f"{conclusion} {self._split.caveat}".strip(),
            comparison.scores,
            comparison.is_better,
        )

    def _cross_validate(
        self,
        progresses: Sequence[ProgressCallback],
        checkpoint_directory: Path,
        output_directory: Path,
    ) -> bool:
        """Compare each fold's model with the graders on its test set. Return False if cancelled."""
        frames = []
        for index, (fold, progress) in enumerate(zip(self._folds, progresses, strict=True)):
            fold_directory = checkpoint_directory / f"fold-{index}"
            context = TrainingContext(
                self.settings, self._device, fold_directory, progress, ignore_validation
            )
            model = self._train_model(fold, context)
            if context.is_cancelled:
                return False
            segmenters = list(map(self._create_segmenter, (model, self._initial_model)))
            frames += [
                _compare_with_graders(self._frames[index], segmenters) for index in fold.test
            ]
        if frames:
            readers = ["graders", "new model", "old model"]
            notes = [self._folds[0].caveat] if self._folds[0].caveat else []
            ComparisonResult(self.batch_result, NameFormatter(), readers, frames, notes).write(
                output_directory
            )
        return True

    def _create_segmenter(self, model: Model) -> Segmenter:
        return Segmenter(model, str(self._device))

    def _get_samples(self, indices: Sequence[int]) -> list[Sample]:
        return [self._samples[index] for index in indices]

    def _iter_identity(self) -> Iterator[bytes]:
        """Yield everything that the trained weights depend on."""
        settings = self.settings.model_dump_json()
        yield f"{settings} {self._initial_model_id} {self._split} {self._folds}".encode()
        for sample in self._samples:
            for array in (sample.image, sample.labels.structures, sample.labels.layers):
                yield array.tobytes()
            yield repr(
                (sample.classes, [outline.tolist() for outline in sample.artifacts])
            ).encode()


def _find_initial_model(study: StudyStore, model: str | Path | None) -> Path:
    if model is None and study.settings.model:
        return study.get_model_directory(study.settings.model)
    return find_model(model or DEFAULT_MODEL)


def _report_run_progress(
    progress: ProgressCallback, run_index: int, run_count: int, completed: int, total: int
) -> None:
    progress(run_index * total + completed, run_count * total)


def _predict_labels(segmenter: Segmenter, image: GrayImage, um_per_px: float) -> Labels:
    (prediction,) = segmenter.predict([image], (image.shape[0], image.shape[1]), um_per_px)
    return prediction.labels


def _compare_with_graders(frame: LabelledFrame, segmenters: Sequence[Segmenter]) -> ComparedFrame:
    image, um_per_px = frame.read_image(), frame.stack.record.um_per_px
    predictions = [
        ResolvedLabels(
            _predict_labels(segmenter, image, um_per_px),
            Status.PREDICTED,
            (),
            segmenter.card.classes,
            None,
        )
        for segmenter in segmenters
    ]
    return compare_frame(frame, [replace(frame.resolved, predicted_classes=()), *predictions])


def _format_conclusion(comparison: ModelComparison, is_cancelled: bool) -> str:
    conclusion = (
        "The new model is better on the held-out frames."
        if comparison.is_better
        else "The new model is no better than the old one."
    )
    if comparison.regressed_classes:
        conclusion += f" It is clearly worse at: {', '.join(comparison.regressed_classes)}."
    return (
        f"Stopped early, with the best weights so far. {conclusion}" if is_cancelled else conclusion
    )


def _render_example(
    sample: Sample, old_labels: Labels, new_labels: Labels
) -> list[tuple[str, str]]:
    """Return the caption and the data URL of a frame, and of its three overlays."""
    overlays = {"approved": sample.labels, "old model": old_labels, "new model": new_labels}
    images = {caption: draw_overlay(sample.image, labels) for caption, labels in overlays.items()}
    return [
        (caption, encode_image_url(image))
        for caption, image in {"frame": sample.image, **images}.items()
    ]
