"""Copies scans into a study."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from subbasal.core.labels import GrayImage
from subbasal.core.parallel import map_in_threads
from subbasal.core.pixel_size import resolve_pixel_size
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult, ProgressTracker
from subbasal.io.discovery import StackSource
from subbasal.io.scans import StackReader
from subbasal.study.ingestion.batch import begin_ingestion
from subbasal.study.ingestion.manifests import FrameDigest, ScanManifest
from subbasal.study.ingestion.pixel_sizes import ScanScale, resolve_pixel_sizes
from subbasal.study.lookup import record_location
from subbasal.study.records import FrameRecord, StackRecord
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

logger = logging.getLogger(__name__)


def store_images(
    study: StudyStore,
    frames: Iterable[tuple[str, GrayImage]],
    frame_count: int,
    progress: ProgressCallback = ignore_progress,
) -> list[FrameDigest]:
    """Store the images of named ``frames`` in the study, and return their digests."""
    frame_digests = []
    for frame_digest in map_in_threads(
        lambda frame: FrameDigest.from_image(*frame, *study.images.write_image(frame[1])), frames
    ):
        frame_digests.append(frame_digest)
        progress(len(frame_digests), frame_count)
    return frame_digests


def add_stack(
    study: StudyStore, scan: ScanManifest, um_per_px: float, *, overwrite_pixel_size: bool
) -> tuple[StoredStack, list[FrameRecord]]:
    """Add one scan whose images are stored. Return its stack, and the frame for each of its own.

    A recognised stack keeps its pixel size, unless ``overwrite_pixel_size``.
    """
    with begin_ingestion(study, [scan]) as ingestion:
        stored_um_per_px = None if overwrite_pixel_size else ingestion.find_pixel_size(scan)
        stack_id, frames = ingestion.add_scan(scan, stored_um_per_px or um_per_px)
    for conflict in ingestion.conflicts:
        logger.warning(conflict)
    stack = study.find_stack(stack_id)
    record_location(study, stack.record, scan.location)
    return stack, frames


def add_manifests(
    study: StudyStore,
    file_pixel_sizes: Mapping[ScanManifest, float | None],
    um_per_px: float | None,
    batch_result: BatchResult,
) -> dict[ScanManifest, tuple[StackRecord, list[FrameRecord]]]:
    """Add scans whose images are stored, each given with the pixel size that its files state.

    Return the stack and the frames of each scan that could be added. Two scans never become one
    stack, even if one is a copy of the other.
    """
    added = {}
    with begin_ingestion(study, list(file_pixel_sizes)) as ingestion:
        scales = [
            ScanScale(scan.shape, file_um_per_px, ingestion.find_pixel_size(scan))
            for scan, file_um_per_px in file_pixel_sizes.items()
        ]
        for scan, scan_um_per_px in zip(
            file_pixel_sizes, resolve_pixel_sizes(scales, um_per_px), strict=True
        ):
            match = ingestion.get_match(scan)
            if match and match.removed == "manually" and not scan.restores_removed:
                logger.warning(
                    "%s was removed from the study and is skipped. "
                    "'subbasal remove --restore' brings it back.",
                    scan.name,
                )
                continue
            with batch_result.collect_errors(scan.name):
                added[scan] = ingestion.add_scan(
                    scan, resolve_pixel_size(scan.shape, scan_um_per_px)
                )
    batch_result.errors += ingestion.conflicts
    records = study.index.read_records()
    for scan, (stack_id, _) in added.items():
        record_location(study, records[stack_id], scan.location)
    return {scan: (records[stack_id], frames) for scan, (stack_id, frames) in added.items()}


def add_scans(
    study: StudyStore,
    sources: Sequence[StackSource],
    um_per_px: float | None,
    batch_result: BatchResult,
    progress: ProgressCallback,
    requested_paths: Iterable[Path] = (),
) -> list[StackRecord]:
    """Copy the readable frames of ``sources`` into a study, and return their stacks.

    A removed stack is restored only if ``requested_paths`` are just its scan, so that running a
    command again does not undo a removal.
    """
    requested = {Path(os.path.abspath(path)) for path in requested_paths}
    tracker = ProgressTracker(progress, sum(source.frame_count for source in sources))
    file_pixel_sizes = {}
    for source in sources:
        with batch_result.collect_errors(source.name):
            scan = StackReader(source, batch_result.errors)
            count = source.frame_count
            if frame_digests := store_images(
                study, scan.iter_named_images(), count, tracker.create_subtask(count)
            ):
                manifest = ScanManifest(
                    source.name,
                    scan.shape,
                    frame_digests,
                    source.hrt_prefix,
                    location=source.location,
                    is_complete=source.is_complete,
                    restores_removed=len(sources) == 1
                    and (source.location in requested or not source.is_complete),
                )
                file_pixel_sizes[manifest] = scan.um_per_px
    added = add_manifests(study, file_pixel_sizes, um_per_px, batch_result)
    return [record for record, _ in added.values()]
