"""Runs a model on a study's frames, and stores its predictions."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from subbasal.core.errors import StudyError
from subbasal.core.labels import GrayImage
from subbasal.core.parallel import map_in_threads
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.imaging.non_tissue import find_non_tissue
from subbasal.models.model_card import STAGES, Stage
from subbasal.models.registry import DEFAULT_MODEL, find_model, read_card
from subbasal.segmentation.api import load_segmenter
from subbasal.segmentation.prediction import Prediction, get_predicted_classes
from subbasal.study.label_files import StoredPrediction
from subbasal.study.records import FrameRecord, ModelRef, PredictionRecord
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore


class Predictor:
    """Segments the frames of one study with one model.

    Parameters
    ----------
    study
        If it has no model yet, the default one becomes its model.
    device
        "cuda", "mps" or "cpu"; by default the fastest that works.
    model
        A model that the study holds; by default the study's own.
    on_device
        Receives the device's name whenever there is something to segment.
    """

    def __init__(
        self,
        study: StudyStore,
        device: str | None = None,
        model: ModelRef | None = None,
        *,
        on_device: Callable[[str], object] = lambda name: None,
    ) -> None:
        self.model = model or study.settings.model or study.set_model(find_model(DEFAULT_MODEL))
        self._model_directory = study.get_model_directory(self.model)
        self._device = device
        self._card = read_card(self._model_directory)
        self._on_device = on_device

    def complete_predictions(
        self,
        stack: StoredStack,
        frames: Sequence[FrameRecord],
        batch_result: BatchResult,
        progress: ProgressCallback,
    ) -> None:
        """Segment those of ``frames`` that have no prediction of all classes yet."""
        for _ in self.iter_predictions(stack, frames, batch_result, progress=progress):
            pass

    def iter_predictions(
        self,
        stack: StoredStack,
        frames: Sequence[FrameRecord],
        batch_result: BatchResult,
        stages: Collection[Stage] = STAGES,
        progress: ProgressCallback = ignore_progress,
    ) -> Iterator[tuple[FrameRecord, StoredPrediction]]:
        """Yield each frame with its prediction: first the stored ones, then new ones.

        A stored prediction never loses a class: if it lacks one of ``stages``, all stages run.
        """
        requested_classes = set(get_predicted_classes(self._card, stages))
        unsegmented, incomplete = [], []
        for frame in frames:
            if (stored := self._read_stored_prediction(stack, frame)) is None:
                unsegmented.append(frame)
            elif requested_classes <= set(stored.record.classes):
                batch_result.frame_count += 1
                yield frame, stored
            else:
                incomplete.append(frame)
        new_predictions = chain(
            self.predict_frames(stack, incomplete, batch_result),
            self.predict_frames(stack, unsegmented, batch_result, stages),
        )
        stored_count = len(frames) - len(unsegmented) - len(incomplete)
        for completed, (frame, prediction) in enumerate(new_predictions, start=stored_count + 1):
            yield frame, prediction
            progress(completed, len(frames))
        progress(len(frames), len(frames))

    def predict_frames(
        self,
        stack: StoredStack,
        frames: Sequence[FrameRecord],
        batch_result: BatchResult,
        stages: Collection[Stage] = STAGES,
    ) -> Iterator[tuple[FrameRecord, StoredPrediction]]:
        """Segment ``frames``, and yield each with its prediction once that is stored."""
        if not frames:
            return
        record = stack.record
        pending_frames = deque[FrameRecord]()

        def read_frame(frame: FrameRecord) -> tuple[FrameRecord, GrayImage] | None:
            with batch_result.collect_errors(record.name, frame.name):
                return frame, stack.read_image(frame)
            return None

        def iter_images() -> Iterator[GrayImage]:
            for frame, image in filter(None, map_in_threads(read_frame, frames)):
                pending_frames.append(frame)
                yield image

        def store_prediction(
            pair: tuple[FrameRecord, Prediction],
        ) -> tuple[FrameRecord, StoredPrediction]:
            frame, prediction = pair
            stored = self._encode_prediction(prediction, record.um_per_px, stages)
            stack.write_prediction(frame, stored)
            return frame, stored

        segmenter = load_segmenter(self._model_directory, self._device)
        self._on_device(segmenter.device_name)
        predictions = segmenter.predict(iter_images(), record.shape, record.um_per_px, stages)
        pairs = ((pending_frames.popleft(), prediction) for prediction in predictions)
        for frame, stored in map_in_threads(store_prediction, pairs):
            batch_result.frame_count += 1
            yield frame, stored

    def _read_stored_prediction(
        self, stack: StoredStack, frame: FrameRecord
    ) -> StoredPrediction | None:
        """Return None for a prediction that is damaged, or may have traced padding or text."""
        with suppress(StudyError):
            stored = stack.read_prediction(frame, self.model)
            if stored is None or stored.record.excludes_non_tissue:
                return stored
            return None if find_non_tissue(stack.read_image(frame)).any() else stored
        return None

    def _encode_prediction(
        self, prediction: Prediction, um_per_px: float, stages: Collection[Stage]
    ) -> StoredPrediction:
        record = PredictionRecord(
            model=self.model,
            classes=get_predicted_classes(self._card, stages),
            um_per_px=um_per_px,
            uncertainty=round(prediction.uncertainty, 4),
            neuroma_odds=prediction.neuroma_logit,
            excludes_non_tissue=True,
        )
        return StoredPrediction.from_labels(
            record, prediction.labels, prediction.uncertain_mask, prediction.fold_mask
        )
