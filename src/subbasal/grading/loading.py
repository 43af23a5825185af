"""Opens a scan or a study as a grading session."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from subbasal.core.errors import InputError, StudyError
from subbasal.core.frame_store import LazyFrameStore
from subbasal.core.parallel import map_in_threads
from subbasal.core.pixel_size import resolve_pixel_size
from subbasal.core.progress import ProgressCallback
from subbasal.grading.grader import Grader
from subbasal.grading.navigation import format_stack_title, order_stacks
from subbasal.grading.session import GradingSession
from subbasal.grading.stack_loading import create_displayed_images, open_images
from subbasal.io.scans import StreamedStack
from subbasal.study.grader_state import read_grader_state
from subbasal.study.ingestion.manifests import FrameDigest, ScanManifest
from subbasal.study.ingestion.scans import add_stack, store_images
from subbasal.study.lookup import StudyMatch, find_study, get_sibling_study_path
from subbasal.study.records import StackRecord
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

logger = logging.getLogger(__name__)


class StudyLocationRequiredError(StudyError):
    """The study cannot be created beside the scan, so the grader must choose a directory."""


class CopiedScanError(StudyError):
    """A study holds the scan's frames from another location, so the grader must choose."""

    def __init__(self, match: StudyMatch) -> None:
        original = (
            "a stack of a masked study"
            if match.study.settings.masked
            else f"'{match.record.name}' in the study {match.study.path}"
        )
        super().__init__(f"This scan has the same frames as {original}.")


class StackPreview(NamedTuple):
    """What a viewer can display of a stored stack while its labels load."""

    study_path: Path
    record: StackRecord
    title: str
    images: LazyFrameStore
    frame_index: int


def resume_scan(
    scan: StreamedStack, grader: Grader, progress: ProgressCallback
) -> GradingSession | None:
    """Open a scan in the study that already holds it.

    Return None if there is no such study, or if the scan is only a copy of one in a study.
    """
    frame_digests = _compute_digests(scan, progress)
    match = find_study(_create_manifest(scan, frame_digests))
    if match is None or match.is_copy:
        return None
    study = StudyStore(match.study.path)
    if _has_intact_images(study, frame_digests, progress):
        frame_digests = [digest._replace(was_stored=True) for digest in frame_digests]
    else:
        frame_digests = store_images(study, scan.iter_named_images(), scan.shape[0], progress)
    return _add_and_open(study, scan, frame_digests, grader, progress, match.record.um_per_px)


def open_scan(
    scan: StreamedStack,
    grader: Grader,
    progress: ProgressCallback,
    *,
    um_per_px: float | None = None,
    study_path: Path | None = None,
    join_original: bool | None = None,
) -> GradingSession:
    """Open a scan in its study, and create that study if there is none.

    Parameters
    ----------
    scan
        The frames, which are copied into the study.
    grader
        Whose readings are loaded and written.
    progress
        Called with the finished and the total frames of each pass over the scan.
    um_per_px
        A pixel size in µm that the grader entered. It replaces a stored one.
    study_path
        The study to use. By default it is the one that holds the scan, or a new one beside it.
    join_original
        Whether a copy of a scan opens in the original's study, or gets a study of its own.

    Raises
    ------
    CopiedScanError
        If the scan is a copy and ``join_original`` is None.
    StudyLocationRequiredError
        If a new study cannot be created beside the scan and ``study_path`` is None.
    """
    match = None
    if study_path is None:
        match = find_study(_create_manifest(scan, _compute_digests(scan, progress)))
    if match and match.is_copy and join_original is None:
        raise CopiedScanError(match)
    if match and (join_original or not match.is_copy):
        resolved_um_per_px = um_per_px or match.record.um_per_px
        study = StudyStore(match.study.path)
    else:
        resolved_um_per_px = resolve_pixel_size(scan.shape, um_per_px or scan.um_per_px)
        study = StudyStore.open_or_create(study_path) if study_path else _open_sibling_study(scan)
    frame_digests = store_images(study, scan.iter_named_images(), scan.shape[0], progress)
    return _add_and_open(
        study,
        scan,
        frame_digests,
        grader,
        progress,
        resolved_um_per_px,
        overwrite_pixel_size=bool(um_per_px),
    )


def resolve_stack(study: StudyStore, stack_id: str | None, grader: Grader) -> StoredStack:
    """Return the stack ``stack_id``; if that is None, the grader's latest; otherwise the first.

    Raises
    ------
    StudyError
        If the study has no stack.
    """
    records = order_stacks(study)
    if not records:
        raise StudyError(f"{study.path} has no scans yet.")
    requested_id = stack_id or read_grader_state(study, grader.reader_id).stack
    return study.open_stack(
        next((record for record in records if record.id == requested_id), records[0])
    )


def preview_stack(study: StudyStore, stack: StoredStack, grader: Grader) -> StackPreview:
    """Return a stack's images and the grader's saved position, without reading any labels."""
    images = open_images(stack, stack.frames)
    saved_id = read_grader_state(study, grader.reader_id).frames.get(stack.record.id)
    return StackPreview(
        study.path,
        stack.record,
        format_stack_title(study, stack.record),
        create_displayed_images(stack, images, masked=study.settings.masked),
        next((index for index, frame in enumerate(stack.frames) if frame.id == saved_id), 0),
    )


def reopen_session(
    session: GradingSession,
    grader: Grader,
    progress: ProgressCallback,
    *,
    um_per_px: float | None = None,
) -> GradingSession:
    """Load the frames of a closed ``session`` again, optionally at a new pixel size in µm."""
    study, stack_id = StudyStore(session.study.path), session.stack.record.id
    if um_per_px is not None:
        um_per_px = resolve_pixel_size(session.images.shape, um_per_px)
        study.update_stacks({stack_id: {"um_per_px": um_per_px}})
    frames = [state.frame for state in session.states]
    stack = study.find_stack(stack_id)
    return GradingSession(study, stack, grader, frames=frames, progress=progress)


def _open_sibling_study(scan: StreamedStack) -> StudyStore:
    if scan.location is None or not scan.location.name:
        raise StudyLocationRequiredError("This image has no directory of its own.")
    try:
        return StudyStore.open_or_create(get_sibling_study_path(scan.location))
    except OSError as error:
        raise StudyLocationRequiredError(
            f"The scan's parent directory cannot be written to ({error.strerror})."
        ) from error


def _compute_digests(scan: StreamedStack, progress: ProgressCallback) -> list[FrameDigest]:
    frame_digests = []
    for name, image in scan.iter_named_images():
        frame_digests.append(FrameDigest.from_image(name, image))
        progress(len(frame_digests), scan.shape[0])
    return frame_digests


def _has_intact_images(
    study: StudyStore, frame_digests: Sequence[FrameDigest], progress: ProgressCallback
) -> bool:
    images = map_in_threads(study.images.read_image, (frame.digest for frame in frame_digests))
    try:
        for read_count, _ in enumerate(images, start=1):
            progress(read_count, len(frame_digests))
    except StudyError:
        return False
    return True


def _create_manifest(scan: StreamedStack, frame_digests: Sequence[FrameDigest]) -> ScanManifest:
    if not frame_digests:
        raise InputError("\n".join(dict.fromkeys(scan.errors)))
    return ScanManifest(
        scan.name,
        scan.shape[1:],
        frame_digests,
        scan.hrt_prefix,
        has_frame_names=scan.named,
        location=scan.location,
    )


def _add_and_open(
    study: StudyStore,
    scan: StreamedStack,
    frame_digests: Sequence[FrameDigest],
    grader: Grader,
    progress: ProgressCallback,
    um_per_px: float,
    *,
    overwrite_pixel_size: bool = False,
) -> GradingSession:
    """Add a scan whose images are stored, and open exactly its frames."""
    manifest = _create_manifest(scan, frame_digests)
    stack, frames = add_stack(study, manifest, um_per_px, overwrite_pixel_size=overwrite_pixel_size)
    for error in dict.fromkeys(scan.errors):
        logger.warning("A file was left out: %s", error)
    return GradingSession(study, stack, grader, frames=frames, progress=progress)
