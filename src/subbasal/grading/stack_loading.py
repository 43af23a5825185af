"""Reads what a grading session needs from a stored stack: frame states, and images on demand."""

import logging
import math
from collections.abc import Sequence
from functools import lru_cache

from subbasal.core.frame_store import LazyFrameStore, blank_unreadable_frames, get_cache_capacity
from subbasal.core.labels import GrayImage
from subbasal.core.parallel import iter_batches, map_in_threads
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult
from subbasal.grading.frame_state import FrameState
from subbasal.grading.grader import Grader
from subbasal.imaging.text import find_static_text, redact_text
from subbasal.study.label_resolution import is_decided
from subbasal.study.records import ADJUDICATION, FrameRecord
from subbasal.study.stack import StoredStack

STATIC_TEXT_FRAME_COUNT = 12
_MAX_BATCH_COUNT = 500
logger = logging.getLogger(__name__)


def open_images(stack: StoredStack, frames: Sequence[FrameRecord]) -> LazyFrameStore:
    """Return the stored images of ``frames`` (n, h, w), of which the latest read stay cached."""
    shape = (len(frames), *stack.record.shape)

    @lru_cache(get_cache_capacity(shape))
    def read_image(index: int) -> GrayImage:
        return stack.read_image(frames[index])

    return LazyFrameStore(read_image, shape)


def create_displayed_images(
    stack: StoredStack, images: LazyFrameStore, *, masked: bool
) -> LazyFrameStore:
    """Return a view of ``images`` that never raises and, if ``masked``, has no burnt-in text."""
    if not masked:
        return blank_unreadable_frames(images, logger.warning)
    sample_images = stack.sample_images(STATIC_TEXT_FRAME_COUNT)
    static_text = find_static_text(sample_images) if sample_images else None
    redacted = LazyFrameStore(lambda index: redact_text(images[index], static_text), images.shape)
    return blank_unreadable_frames(redacted, logger.warning)


def load_frame_states(
    stack: StoredStack,
    frames: Sequence[FrameRecord],
    images: LazyFrameStore,
    grader: Grader,
    *,
    starts_blank: bool,
    batch_result: BatchResult,
    progress: ProgressCallback,
) -> list[FrameState]:
    """Read the annotations, prediction and readings of each of ``frames``, without decoding them.

    A damaged file is skipped and named in ``batch_result``. If all ``images`` fit in their cache
    they are read too, so that grading does not wait for, or depend on, a network share.
    """
    annotations = stack.read_annotations()
    reader_ids = stack.list_readers()
    colleague_ids = (
        [reader_id for reader_id in reader_ids if reader_id != ADJUDICATION]
        if grader.adjudicating
        else []
    )
    prefetches_images = len(frames) <= get_cache_capacity(images.shape)

    def load_state(index: int) -> FrameState:
        frame, context = frames[index], f"Frame {index + 1}"
        prediction, reading, colleague_readings = None, None, []
        if prefetches_images:
            with batch_result.collect_errors(context):
                images[index]  # Reading fills the cache.
        with batch_result.collect_errors(context):
            prediction = stack.read_prediction(frame)
        if colleague_ids:
            with batch_result.collect_errors(context):
                readings = (stack.load_reading(frame, reader_id) for reader_id in colleague_ids)
                colleague_readings = [
                    candidate
                    for candidate in readings
                    if candidate is not None and is_decided(candidate)
                ]
        with batch_result.collect_errors(context):
            reading = stack.load_reading(frame, grader.reader_id)
        return FrameState(
            frame,
            stack.record.shape,
            stack.record.um_per_px,
            annotations[frame.id],
            prediction,
            reading,
            tuple(colleague_readings),
            starts_blank,
        )

    # Scheduling a task costs as much as reading a prediction from a local disk.
    batches = iter_batches(range(len(frames)), math.ceil(len(frames) / _MAX_BATCH_COUNT))
    states: list[FrameState] = []
    for batch_states in map_in_threads(lambda batch: list(map(load_state, batch)), batches):
        states += batch_states
        progress(len(states), len(frames))
    return states
