"""Tells scans and frames that were moved from those that were copied."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from subbasal.study.ingestion.manifests import ScanManifest
from subbasal.study.ingestion.matching import StackMatcher, list_frame_names
from subbasal.study.ingestion.stack_names import is_path_suffix
from subbasal.study.records import FrameRecord, StackRecord


class MoveDetector:
    """Compares a batch of ``scans``, and their ``matches``, with ``records`` as they were."""

    def __init__(
        self,
        matcher: StackMatcher,
        records: Sequence[StackRecord],
        scans: Sequence[ScanManifest],
        matches: Mapping[ScanManifest, StackRecord],
    ) -> None:
        self._matcher, self._records, self._scans, self._matches = matcher, records, scans, matches
        self._scans_by_stack_id = {record.id: scan for scan, record in matches.items()}
        self._batch_locations = {scan.location for scan in scans if scan.is_complete}

    def has_moved(self, record: StackRecord, scan: ScanManifest) -> bool:
        """Return whether ``scan`` is the stack's source at a new path, and not a copy of it."""
        location = self._matcher.get_location(record)
        if not scan.is_complete or scan.location == location:
            return False
        return location in self._batch_locations or not self._matcher.has_source(record)

    def is_redistributed(self, record: StackRecord) -> bool:
        """Return whether the batch has a scan of the stack, or else all of its frames."""
        digests = {frame.digest for frame in self._matcher.list_active_frames(record)}
        return record.id in self._scans_by_stack_id or digests <= self._batch_digests

    def find_source_stacks(self, scan: ScanManifest) -> dict[StackRecord, list[FrameRecord]]:
        """Return the frames that have moved into ``scan``, by the stack that they have left."""
        if not (scan.is_complete or scan.exported_stack):
            return {}
        match = self._matches.get(scan)
        own_digests = (
            {frame.digest for frame in self._matcher.list_active_frames(match)} if match else set()
        )
        stored_digests = [
            frame.digest for frame in scan.frames if frame.was_stored and frame.is_distinctive
        ]
        frames_by_source = defaultdict(list)
        for digest in (digest for digest in stored_digests if digest not in own_digests):
            owners = [(r, frame) for r, frame in self._owners.get(digest, []) if r != match]
            active = [(r, frame) for r, frame in owners if not (r.removed or frame.removed)]
            for record, frame in active or owners:
                frames_by_source[record].append(frame)
        moved = {
            record: self._filter_moved(record, frames, scan)
            for record, frames in frames_by_source.items()
        }
        return {record: frames for record, frames in moved.items() if frames}

    @cached_property
    def _owners(self) -> dict[str, list[tuple[StackRecord, FrameRecord]]]:
        owners = defaultdict(list)
        for record in self._records:
            for frame in self._matcher.read_frame_list(record):
                owners[frame.digest].append((record, frame))
        return owners

    @cached_property
    def _batch_digests(self) -> set[str]:
        return {frame.digest for scan in self._scans for frame in scan.frames}

    def _filter_moved(
        self, record: StackRecord, frames: list[FrameRecord], target: ScanManifest
    ) -> list[FrameRecord]:
        """Return those of a stack's ``frames`` that have left its scan. The others were copied."""
        own_scan = self._scans_by_stack_id.get(record.id)
        if target.exported_stack:
            origin = record.imported_from
            if origin is None or origin.study_id != target.exported_stack.study_id:
                return []
            return [
                frame
                for frame in frames
                if own_scan is None or frame.digest not in own_scan.digests
            ]
        if record.removed:
            return frames
        if own_scan and own_scan.is_complete:
            return [frame for frame in frames if frame.digest not in own_scan.digests]
        location = self._matcher.find_reachable_location(record) or _infer_location(record, target)
        if location is None:
            is_moved = own_scan is None and self.is_redistributed(record)
            return [frame for frame in frames if is_moved or frame.removed]
        if location in self._batch_locations:
            return frames
        names = list_frame_names(location)
        return [
            frame
            for frame in frames
            if frame.removed or not (location.is_file() or frame.name in names)
        ]


def _infer_location(record: StackRecord, scan: ScanManifest) -> Path | None:
    """Return the parent directory of ``scan`` if the stack is named after it, as after a split."""
    parent = scan.location.parent if scan.location else None
    return (
        parent
        if parent and parent.name and is_path_suffix(record.name, parent.as_posix())
        else None
    )
