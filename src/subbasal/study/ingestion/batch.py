"""Adds scans to a study, and follows those that were moved, split, merged or replaced."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from subbasal.io.files import make_printable
from subbasal.study.ingestion.frame_lists import MergedFrames, merge_frames, transfer_work
from subbasal.study.ingestion.manifests import ScanManifest
from subbasal.study.ingestion.matching import SIGNATURE_DIGEST_COUNT, StackMatcher
from subbasal.study.ingestion.moves import MoveDetector
from subbasal.study.ingestion.stack_names import (
    claim_stack_name,
    find_outdated_fields,
    is_named_after,
)
from subbasal.study.record_files import copy_validated
from subbasal.study.records import FrameRecord, StackRecord
from subbasal.study.selections import transfer_selection_choices
from subbasal.study.store import StudyStore

logger = logging.getLogger(__name__)


@contextmanager
def begin_ingestion(study: StudyStore, scans: Sequence[ScanManifest]) -> Iterator["Ingestion"]:
    """Match ``scans``, whose images are stored, and hold the stack index while they are added."""
    if scans and not study.index.read_records():
        study.renew_identity()
    with study.index.edit_records() as records:
        ingestion = Ingestion(study, records, scans)
        yield ingestion
        ingestion.write_frame_lists()


class Ingestion:
    """One batch of scans being added. ``conflicts`` describes what a user has yet to resolve."""

    def __init__(
        self, study: StudyStore, records: dict[str, StackRecord], scans: Sequence[ScanManifest]
    ) -> None:
        self.conflicts: list[str] = []
        self._study, self._records = study, records
        self._matcher = StackMatcher(study, dict(records))
        self._matches = self._matcher.match_scans(scans)
        self._moves = MoveDetector(self._matcher, list(records.values()), scans, self._matches)
        self._frame_lists: dict[str, Sequence[FrameRecord]] = {}
        self._source_ids: set[str] = set()
        self._ids_to_rename = {
            record.id
            for scan, record in self._matches.items()
            if self._moves.has_moved(record, scan) and not is_named_after(record.name, scan)
        }

    def get_match(self, scan: ScanManifest) -> StackRecord | None:
        """Return the stack, removed or not, that ``scan`` was recognised as."""
        return self._matches.get(scan)

    def find_pixel_size(self, scan: ScanManifest) -> float | None:
        """Return the pixel size that the study has for the frames of ``scan``."""
        record = self.get_match(scan) or next(iter(self._moves.find_source_stacks(scan)), None)
        return record.um_per_px if record else None

    def add_scan(self, scan: ScanManifest, um_per_px: float) -> tuple[str, list[FrameRecord]]:
        """Add or update the stack of ``scan``. Return its id and the frame for each of the scan's.

        A recognised stack keeps the frames that the scan lacks, unless they are in another scan.
        """
        match = self.get_match(scan)
        record = self._records[match.id] if match else self._create_record(scan, um_per_px)
        merged = merge_frames(self._get_frames(record), scan, keep_absent=not record.removed)
        frames_by_source = self._moves.find_source_stacks(scan)
        self._transfer_work(record, merged, frames_by_source)
        for source, frames in frames_by_source.items():
            record = self._take_frames(source, frames, record)
        if match is None:
            self._supersede_overwritten_stacks(scan)
        record = self._update_name_and_source(record, scan, is_new=match is None)
        self._store(copy_validated(record, um_per_px=um_per_px, removed=""), merged.all_frames)
        return record.id, merged.scan_frames

    def write_frame_lists(self) -> None:
        """Write source stacks first, so that their frames are found again after an interruption."""
        for stack_id in sorted(self._frame_lists, key=lambda id_: id_ not in self._source_ids):
            record, frames = self._records[stack_id], self._frame_lists[stack_id]
            if tuple(frames) != (previous := self._matcher.read_frame_list(record)):
                self._study.open_stack(record).write_frame_list(frames, previous)

    def _get_frames(self, record: StackRecord) -> Sequence[FrameRecord]:
        return self._frame_lists.get(record.id) or self._matcher.read_frame_list(record)

    def _store(self, record: StackRecord, frames: Sequence[FrameRecord]) -> None:
        active = [frame for frame in frames if not frame.removed]
        self._frame_lists[record.id] = frames
        self._records[record.id] = copy_validated(
            record,
            frame_count=len(active),
            signature_digests=sorted({frame.digest for frame in active})[:SIGNATURE_DIGEST_COUNT],
            removed=record.removed or ("" if active else "superseded"),
        )

    def _create_record(self, scan: ScanManifest, um_per_px: float) -> StackRecord:
        """Return a new record, whose id derives from the pixels and so reveals no name."""
        stack_id = _hash_stack_id("".join(frame.digest for frame in scan.frames))
        while stack_id in self._records:
            stack_id = _hash_stack_id(stack_id)
        return StackRecord(
            id=stack_id,
            name=scan.name,
            shape=(scan.shape[0], scan.shape[1]),
            frame_count=0,
            um_per_px=um_per_px,
            hrt_prefix=scan.hrt_prefix,
            position=len(self._records),
        )

    def _transfer_work(
        self,
        record: StackRecord,
        merged: MergedFrames,
        frames_by_source: dict[StackRecord, list[FrameRecord]],
    ) -> None:
        stack = self._study.open_stack(record)
        frames_by_digest = {frame.digest: frame for frame in merged.scan_frames}
        for source, frames in frames_by_source.items():
            pairs = {frame: frames_by_digest[frame.digest] for frame in frames}
            transfer_work(self._study.open_stack(source), stack, pairs)
            transfer_selection_choices(self._study.path, source, record, pairs)
        if replacements := merged.replacements:
            modified_frames = {
                old: new
                for old, new in replacements.items()
                if self._matcher.is_same_image(old.digest, new.digest)
            }
            transfer_work(stack, stack, modified_frames)
            logger.warning(
                "%s: the files of %d frames have changed, first %s. The new pixels replace the "
                "old, and any approval must be given again.",
                record.name,
                len(replacements),
                next(iter(replacements)).name,
            )

    def _take_frames(
        self, source: StackRecord, frames: list[FrameRecord], target: StackRecord
    ) -> StackRecord:
        """Flag ``frames`` as removed from ``source``, and return the updated ``target``."""
        source = self._records[source.id]
        if source.removed == "manually":
            return target
        moved_ids = {frame.id for frame in frames}
        self._source_ids.add(source.id)
        self._store(
            source,
            [
                copy_validated(frame, removed=frame.removed or frame.id in moved_ids)
                for frame in self._get_frames(source)
            ],
        )
        logger.warning(
            "%s: %d frames have moved here from '%s', with their labels.",
            target.name,
            len(frames),
            source.name,
        )
        is_absorbed = bool(self._records[source.id].removed)
        if is_absorbed and source.patient and target.patient and source.eye_key != target.eye_key:
            self.conflicts.append(
                f"{target.name}: it now holds all of '{source.name}', which was assigned to "
                "another patient, eye or visit. Assign it again."
            )
            return copy_validated(target, patient="", eye="", visit="", diagnosis="", metadata={})
        return target

    def _supersede_overwritten_stacks(self, scan: ScanManifest) -> None:
        for original in self._matcher.find_overwritten_stacks(scan):
            record = self._records[original.id]
            if record.removed or self._moves.is_redistributed(original):
                continue
            is_certain = scan.location == self._matcher.get_location(record)
            if not is_certain or self._study.open_stack(record).has_manual_edits():
                self.conflicts.append(
                    f"{scan.location}: its files have the names of those in stack '{record.name}' "
                    f"({record.id}), but other frames. Both are kept as separate stacks. If the "
                    "new files replace it, remove that stack."
                )
            else:
                self._records[record.id] = copy_validated(record, removed="superseded")
                logger.warning(
                    "%s: its files now hold other frames. They replace stack %s, which "
                    "'subbasal remove --restore' brings back.",
                    scan.location,
                    record.id,
                )

    def _update_name_and_source(
        self, record: StackRecord, scan: ScanManifest, *, is_new: bool
    ) -> StackRecord:
        has_moved = not is_new and self._moves.has_moved(record, scan)
        if has_moved:
            record = self._clear_outdated_fields(record, scan)
        if is_new:
            record = copy_validated(record, name=self._claim_name(scan.name, scan))
        elif record.id in self._ids_to_rename:
            logger.warning("%s has moved, and is now called '%s'.", record.name, scan.name)
            record = copy_validated(record, name=self._claim_name(scan.name, scan))
            self._ids_to_rename.remove(record.id)
        elif record.removed:
            record = copy_validated(record, name=self._claim_name(record.name, scan))
        if scan.location and (is_new or has_moved):
            with suppress(ValueError):  # Windows has no relative path to another drive.
                source = Path(os.path.relpath(scan.location, self._study.path)).as_posix()
                record = copy_validated(record, source=make_printable(source))
        return record

    def _claim_name(self, name: str, scan: ScanManifest) -> str:
        others = [
            record
            for record in self._records.values()
            if not (record.removed or record.id in self._ids_to_rename)
        ]
        name, longer_names = claim_stack_name(
            name, scan.location, others, self._matcher.find_reachable_location
        )
        for stack_id, longer_name in longer_names.items():
            self._records[stack_id] = copy_validated(self._records[stack_id], name=longer_name)
        return name

    def _clear_outdated_fields(self, record: StackRecord, scan: ScanManifest) -> StackRecord:
        fields = find_outdated_fields(record, f"{scan.location}/{scan.name}")
        if fields:
            self.conflicts.append(
                f"{scan.name}: it has moved from '{record.source or record.name}', so its "
                f"{' and '.join(fields)} "
                "no longer applies and is cleared. Assign it again."
            )
            fields += ["diagnosis"] if "patient" in fields else []
            fields += ["eye"] if "visit" in fields else []
        return copy_validated(record, **dict.fromkeys(fields, ""))


def _hash_stack_id(text: str) -> str:
    return f"s{hashlib.sha256(text.encode()).hexdigest()[:7]}"
