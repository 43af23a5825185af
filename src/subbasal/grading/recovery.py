"""Saves an open stack to another study, when its own study can no longer be written to."""

import logging
from contextlib import suppress
from pathlib import Path

from subbasal.core.errors import ModelError, StudyError
from subbasal.core.parallel import map_in_threads
from subbasal.core.results import pluralize
from subbasal.grading.session import GradingSession
from subbasal.grading.write_queue import UnsavedEditsError
from subbasal.io.user_data import get_data_directory
from subbasal.study.ingestion.manifests import FrameDigest, ScanManifest
from subbasal.study.ingestion.scans import add_stack
from subbasal.study.records import get_utc_now
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

_COPIED_STACK_FIELDS = {"patient", "eye", "visit", "diagnosis", "metadata"}
logger = logging.getLogger(__name__)


def save_to_study(session: GradingSession, study_path: Path) -> tuple[StudyStore, StoredStack]:
    """Copy a session's frames, predictions, annotations and readings into a study.

    Labels and annotations come from memory. An image that is neither cached nor readable is left
    out with a logged warning; its labels are saved, and adding the scan again restores it.

    Parameters
    ----------
    session
        The open session, which is not changed.
    study_path
        The target study, which is created if it does not exist.

    Returns
    -------
    study : StudyStore
        The target study.
    stack : StoredStack
        The stack in it.
    """
    study = StudyStore.open_or_create(study_path)
    with suppress(OSError, StudyError):  # If the source is unreachable, the last record is used.
        session.refresh_record()
    if study.settings.model is None:
        _copy_settings(session.study, study)
    record, states = session.stack.record, list(session.states)
    manifest = ScanManifest(
        record.name, record.shape, _copy_images(session, study), record.hrt_prefix
    )
    stack, frames = add_stack(study, manifest, record.um_per_px, overwrite_pixel_size=True)
    study.update_stacks({stack.record.id: record.model_dump(include=_COPIED_STACK_FIELDS)})
    reader_id, annotations = session.grader.reader_id, {}
    with stack.lock_reader(reader_id):
        for frame, state in zip(frames, states, strict=True):
            if state.reading:
                stack.write_reading(frame, reader_id, state.reading, archive_previous=True)
            if state.prediction:
                stack.write_prediction(frame, state.prediction)
            annotations[frame] = state.annotations.model_dump(exclude_defaults=True)
    stack.update_annotations(annotations)
    return study, study.find_stack(stack.record.id)


def close_with_recovery(session: GradingSession) -> Path | None:
    """Close a session, saving it to the user's data directory if its study cannot be written to.

    Returns
    -------
    Path or None
        The recovery study, if one was needed.

    Raises
    ------
    OSError
        If the recovery study cannot be written either. The session then stays open.
    """
    recovery_path = None
    session.commit_painting()
    try:
        session.write_queue.flush()
    except UnsavedEditsError:
        name = f"{get_utc_now():%Y-%m-%d-%H%M%S}.subbasal"
        recovery_path = get_data_directory() / "rescued" / name
        save_to_study(session, recovery_path)
        session.write_queue.discard_pending()
    session.close()
    return recovery_path


def _copy_settings(source: StudyStore, target: StudyStore) -> None:
    target.update_settings(**dict(source.settings))
    with suppress(OSError, ModelError):  # The source may be unreachable.
        if model := target.settings.model:
            target.copy_model(source.get_model_directory(model))


def _copy_images(session: GradingSession, target: StudyStore) -> list[FrameDigest]:
    unreadable_indices = []

    def copy_image(index: int) -> FrameDigest:
        frame = session.states[index].frame
        try:
            image = session.images[index]
        except (OSError, StudyError):
            unreadable_indices.append(index)
            return FrameDigest(frame.name, frame.digest, is_distinctive=True)
        return FrameDigest.from_image(frame.name, image, *target.images.write_image(image))

    frame_digests = list(map_in_threads(copy_image, range(len(session))))
    if unreadable_indices:
        logger.warning(
            "The labels are saved, but %s could not be read. Add the scan to %s to restore them.",
            pluralize(len(unreadable_indices), "image"),
            target.path,
        )
    return frame_digests
