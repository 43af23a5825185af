"""Writes planned imports into a study."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from subbasal.core.errors import InputError, StudyError
from subbasal.core.labels import GrayImage, Labels, create_empty_labels, sort_classes
from subbasal.core.pixel_size import resolve_pixel_size
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult, ProgressTracker
from subbasal.editing.merging import replace_classes
from subbasal.study.ingestion.manifests import ScanManifest
from subbasal.study.ingestion.pixel_sizes import ScanScale, resolve_pixel_sizes
from subbasal.study.ingestion.scans import add_manifests, store_images
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.label_resolution import readings_agree
from subbasal.study.records import (
    FrameRecord,
    PredictionRecord,
    Provenance,
    ReadingRecord,
    StackRecord,
    Status,
    get_utc_now,
)
from subbasal.study.stack import StoredStack, get_reader_id
from subbasal.study.store import StudyStore
from subbasal.workflows.importing.metadata import assign_imported_metadata
from subbasal.workflows.importing.plans import ImportedLabels, ImportPlan, LabelLoader
from subbasal.workflows.prediction import Predictor

DEFAULT_GRADER = "imported"


def store_plans(
    plans: Sequence[ImportPlan],
    study_directory: Path,
    batch_result: BatchResult,
    *,
    grader: str | None,
    um_per_px: float | None,
    progress: ProgressCallback,
) -> None:
    """Copy the frames of ``plans``, predict the classes that their labels lack, and store both."""
    study = StudyStore.open_or_create(study_directory)
    tracker = ProgressTracker(progress, 3 * sum(plan.frame_count for plan in plans))
    scales = [ScanScale(plan.shape, plan.um_per_px, None) for plan in plans]
    importers = {}
    for plan, plan_um_per_px in zip(plans, resolve_pixel_sizes(scales, um_per_px), strict=True):
        with batch_result.collect_errors(plan.name):
            importer = _StackImporter(study, plan, batch_result, grader)
            if scan := importer.copy_frames(
                resolve_pixel_size(plan.shape, plan_um_per_px),
                tracker.create_subtask(plan.frame_count),
            ):
                importers[replace(scan, restores_removed=len(plans) == 1)] = importer
    file_pixel_sizes = {scan: importer.plan.um_per_px for scan, importer in importers.items()}
    added = add_manifests(study, file_pixel_sizes, um_per_px, batch_result)
    origins = {
        record.id: scan.exported_stack for scan, (record, _) in added.items() if scan.exported_stack
    }
    assign_imported_metadata(study, origins, batch_result)
    records = study.index.read_records()
    for scan, (added_record, frames) in added.items():
        importer, record = importers[scan], records[added_record.id]
        with batch_result.collect_errors(record.name):
            importer.predict_missing_classes(record, frames, tracker.create_subtask(len(frames)))
            importer.store_readings(
                study.open_stack(record), frames, tracker.create_subtask(len(frames))
            )


class _StackImporter:
    """Imports one stack. Labels are read twice, to check and to store, so that none is held."""

    def __init__(
        self, study: StudyStore, plan: ImportPlan, batch_result: BatchResult, grader: str | None
    ) -> None:
        self._study, self.plan, self._batch_result, self._grader = study, plan, batch_result, grader
        self._label_loaders: list[LabelLoader] = []
        self._needs_prediction: list[bool] = []

    def copy_frames(self, um_per_px: float, progress: ProgressCallback) -> ScanManifest | None:
        """Copy the frames whose labels can be used. Return None if there are none."""
        plan = self.plan
        frame_digests = store_images(
            self._study, self._iter_usable_frames(um_per_px), plan.frame_count, progress
        )
        return (
            ScanManifest(
                plan.name,
                plan.shape,
                frame_digests,
                plan.hrt_prefix,
                has_frame_names=False,
                exported_stack=plan.origin,
            )
            if frame_digests
            else None
        )

    def _iter_usable_frames(self, um_per_px: float) -> Iterator[tuple[str, GrayImage]]:
        originals = self._list_original_frames()
        for name, image, label_loader in self.plan.frames:
            with self._batch_result.collect_errors():
                imported = label_loader(image, um_per_px)
                self._label_loaders.append(label_loader)
                self._needs_prediction.append(
                    imported.structures is None or imported.layers is None
                )
                original = originals.get(name.partition("-")[2])
                yield name, self._study.images.read_image(original.digest) if original else image

    def _list_original_frames(self) -> dict[str, FrameRecord]:
        """Return the frames by id if this study made the export, whose images may be redacted."""
        origin = self.plan.origin
        if origin and origin.study_id == self._study.settings.id:
            with suppress(StudyError):
                return {frame.id: frame for frame in self._study.find_stack(origin.stack_id).frames}
        return {}

    def predict_missing_classes(
        self, record: StackRecord, frames: Sequence[FrameRecord], progress: ProgressCallback
    ) -> None:
        """Predict the classes that the labels do not annotate, with the study's model."""
        if incomplete_frames := list(compress(frames, self._needs_prediction)):
            predictor = Predictor(self._study)
            predictor.complete_predictions(
                self._study.open_stack(record), incomplete_frames, BatchResult(), progress
            )

    def store_readings(
        self, stack: StoredStack, frames: Sequence[FrameRecord], progress: ProgressCallback
    ) -> None:
        """Store each frame's labels under each of its graders."""
        locked_readers = set[str]()
        annotations = {}
        with ExitStack() as locks:
            for completed, (frame, label_loader) in enumerate(
                zip(frames, self._label_loaders, strict=True), start=1
            ):
                imported = label_loader(stack.read_image(frame), stack.record.um_per_px)
                annotations[frame] = imported.annotations
                graders = [self._grader] if self._grader else imported.graders or [DEFAULT_GRADER]
                for reader in set(map(get_reader_id, graders)) - locked_readers:
                    locks.enter_context(stack.lock_reader(reader))
                    locked_readers.add(reader)
                with self._batch_result.collect_errors(stack.record.name, frame.name):
                    self._store_labels(stack, frame, imported, graders)
                    self._batch_result.frame_count += 1
                progress(completed, len(frames))
        stack.update_annotations(
            {frame: changes for frame, changes in annotations.items() if changes},
            keep_existing=True,
        )
        self._batch_result.pixel_sizes.add(stack.record.um_per_px)

    def _store_labels(
        self,
        stack: StoredStack,
        frame: FrameRecord,
        imported: ImportedLabels,
        graders: Sequence[str],
    ) -> None:
        if imported.status == Status.PREDICTED:
            self._store_prediction(stack, frame, imported)
            return
        for grader in graders:
            reading = _create_reading(stack, frame, imported, grader)
            existing = stack.load_reading(frame, get_reader_id(grader))
            if existing is None:
                stack.write_reading(frame, get_reader_id(grader), reading)
            elif not (
                set(imported.classes) <= set(existing.record.classes)
                and readings_agree([existing, reading])
            ):
                raise InputError(
                    f"{grader} already has other labels here, which are kept. "
                    "Import under another name."
                )

    def _store_prediction(
        self, stack: StoredStack, frame: FrameRecord, imported: ImportedLabels
    ) -> None:
        """Store an export's unreviewed frame as a prediction."""
        if imported.model is None or imported.structures is None or imported.layers is None:
            raise InputError("it is listed as predicted, but not by which model.")
        if self._study.settings.model is None:
            self._study.update_settings(model=imported.model)
        record = PredictionRecord(
            model=imported.model,
            classes=imported.predicted_classes,
            um_per_px=stack.record.um_per_px,
            uncertainty=0,
        )
        if stack.read_prediction(frame, imported.model) is None:
            labels = Labels(imported.structures, imported.layers)
            stack.write_prediction(
                frame,
                StoredPrediction.from_labels(record, labels, np.zeros(imported.layers.shape, bool)),
            )


def _create_reading(
    stack: StoredStack, frame: FrameRecord, imported: ImportedLabels, grader: str
) -> Reading:
    model, predicted_classes = imported.model, imported.predicted_classes
    labels = create_empty_labels(stack.record.shape)
    if (imported.structures is None or imported.layers is None) and (
        prediction := stack.read_prediction(frame)
    ):
        labels = prediction.decode_labels()
        model = prediction.record.model
        predicted_classes = sort_classes(set(prediction.record.classes) - set(imported.classes))
    if imported.layers is not None:
        labels = Labels(labels.all_structures, imported.layers)
    if imported.structures is not None:
        labels = replace_classes(
            labels, imported.structures, imported.classes, stack.record.um_per_px
        )
    record = ReadingRecord.model_validate(
        {
            "grader": grader,
            "status": imported.status,
            "classes": imported.classes,
            "predicted_classes": predicted_classes,
            "start": Provenance(kind="import", model=model),
            "at": imported.graded_at or get_utc_now(),
        }
    )
    return Reading.from_labels(record, labels, labels)
