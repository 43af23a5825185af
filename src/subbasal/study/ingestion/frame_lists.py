"""Merges a scan's frames into a stack's, and transfers graders' work between frames."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from natsort import natsorted

from subbasal.core.errors import StudyError
from subbasal.io.files import NameAllocator
from subbasal.study.ingestion.manifests import FrameDigest, ScanManifest
from subbasal.study.label_files import Reading
from subbasal.study.record_files import copy_validated
from subbasal.study.records import FrameRecord, Status
from subbasal.study.stack import StoredStack


class MergedFrames(NamedTuple):
    """The result of `merge_frames`.

    Attributes
    ----------
    scan_frames
        The frame for each of the scan's, in its order.
    all_frames
        The stack's new frame list.
    replacements
        The new frame for each one whose file now has other pixels.
    """

    scan_frames: list[FrameRecord]
    all_frames: list[FrameRecord]
    replacements: dict[FrameRecord, FrameRecord]


def merge_frames(
    stored: Sequence[FrameRecord], scan: ScanManifest, *, keep_absent: bool
) -> MergedFrames:
    """Add the frames of ``scan`` to ``stored``. Replaced frames are flagged as removed.

    So are those that the scan lacks, unless ``keep_absent``.
    """
    frame_ids = {frame.id for frame in stored}
    stored_digests = {frame.digest for frame in stored if not frame.removed}
    scan_frames = []
    for frame_digest, match in zip(scan.frames, _match_frames(stored, scan.frames), strict=True):
        frame_id = match.id if match else _claim_frame_id(frame_digest.digest, frame_ids)
        name = match.name if match and not scan.has_frame_names else frame_digest.name
        scan_frames.append(FrameRecord(id=frame_id, name=name, digest=frame_digest.digest))
    present_ids = {frame.id for frame in scan_frames}
    new_by_name = {
        frame.name: frame
        for frame in scan_frames
        if scan.has_frame_names and frame.digest not in stored_digests
    }
    absent = [frame for frame in stored if frame.id not in present_ids]
    replacements = {
        frame: new_by_name[frame.name]
        for frame in absent
        if frame.name in new_by_name and not frame.removed
    }
    names = NameAllocator(frame.name for frame in scan_frames)
    kept, removed = [], []
    for frame in absent:
        if keep_absent and not frame.removed and frame not in replacements:
            kept.append(copy_validated(frame, name=names.allocate(frame.name)))
        else:
            removed.append(copy_validated(frame, removed=True))
    active = natsorted(scan_frames + kept, key=lambda f: f.name.lower()) if kept else scan_frames
    return MergedFrames(scan_frames, active + removed, replacements)


def transfer_work(
    source: StoredStack, target: StoredStack, frames: Mapping[FrameRecord, FrameRecord]
) -> None:
    """Copy frames' predictions, readings and annotations from ``source`` to ``target``.

    A newer reading in ``target`` is kept. An approval is not transferred to other pixels: the
    reading becomes corrected.

    Raises
    ------
    StudyError
        If a grader has ``source`` open.
    """
    for reader in source.list_readers():
        with source.lock_reader(reader):
            for old_frame, new_frame in frames.items():
                _transfer_reading(source, target, reader, old_frame, new_frame)
    for old_frame, new_frame in frames.items():
        with suppress(StudyError):  # A damaged prediction is computed again.
            if old_frame.digest == new_frame.digest and (
                prediction := source.read_prediction(old_frame)
            ):
                target.write_prediction(new_frame, prediction)
    annotations = source.read_stored_annotations()
    if changes := {
        new: dict(annotations[old.id]) for old, new in frames.items() if old.id in annotations
    }:
        target.update_annotations(changes)


def _transfer_reading(
    source: StoredStack,
    target: StoredStack,
    reader: str,
    old_frame: FrameRecord,
    new_frame: FrameRecord,
) -> None:
    reading, existing = (
        source.load_reading(old_frame, reader),
        target.load_reading(new_frame, reader),
    )
    if reading is None or (existing and existing.record.at >= reading.record.at):
        return
    if old_frame.digest != new_frame.digest and reading.record.status == Status.APPROVED:
        record = copy_validated(reading.record, status=Status.CORRECTED)
        reading = Reading.from_labels(
            record, reading.decode_labels(), reading.decode_initial_labels()
        )
    target.write_reading(new_frame, reader, reading, archive_previous=True)


def _match_frames(
    stored: Iterable[FrameRecord], frame_digests: Sequence[FrameDigest]
) -> list[FrameRecord | None]:
    """Match by digest; equal frames by name where possible, and otherwise in order."""
    unmatched: dict[str, list[FrameRecord]] = defaultdict(list)
    for frame in stored:
        unmatched[frame.digest].append(frame)
    matches: list[FrameRecord | None] = [None] * len(frame_digests)
    for require_name in (True, False):
        for index, frame_digest in enumerate(frame_digests):
            frames = unmatched[frame_digest.digest] if matches[index] is None else []
            if match := next(
                (frame for frame in frames if frame.name == frame_digest.name or not require_name),
                None,
            ):
                frames.remove(match)
                matches[index] = match
    return matches


def _claim_frame_id(digest: str, taken_ids: set[str]) -> str:
    frame_id, copy_number = digest[:10], 1
    while frame_id in taken_ids:
        copy_number += 1
        frame_id = f"{digest[:10]}-{copy_number}"
    taken_ids.add(frame_id)
    return frame_id
