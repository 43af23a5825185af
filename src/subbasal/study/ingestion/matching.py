"""Decides which of a study's stacks a scan is, by its pixels and its location."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from subbasal.core.errors import StudyError
from subbasal.io.files import make_printable, normalize_name
from subbasal.study.conflicts import list_names
from subbasal.study.ingestion.manifests import ScanManifest
from subbasal.study.ingestion.stack_names import is_named_after
from subbasal.study.records import FrameRecord, StackRecord
from subbasal.study.store import StudyStore

SIGNATURE_DIGEST_COUNT = 6
_MIN_SPECKLE_CORRELATION = 0.5
_MAX_GRADIENT = 16


class StackMatcher:
    """Matches scans against ``records``, reading the frame lists of likely stacks only."""

    def __init__(self, study: StudyStore, records: Mapping[str, StackRecord]) -> None:
        self._study, self._records = study, records
        self._frame_lists: dict[str, tuple[FrameRecord, ...]] = {}
        self._ids_by_key: dict[object, set[str]] = defaultdict(set)
        for record in records.values():
            for key in (
                *record.signature_digests,
                _get_basename(record.name),
                self.get_location(record),
                *self._list_export_keys(record),
            ):
                self._ids_by_key[key].add(record.id)
        self._ids_by_key.pop(None, None)

    def get_location(self, record: StackRecord) -> Path | None:
        """Return where the stack's scan was, if that is known."""
        return Path(os.path.normpath(self._study.path / record.source)) if record.source else None

    def find_reachable_location(self, record: StackRecord) -> Path | None:
        """Return the location, unless its parent is gone too, as when the study has been moved."""
        location = self.get_location(record)
        return location if location and location.parent.is_dir() else None

    def has_source(self, record: StackRecord) -> bool:
        """Return whether files of the stack's scan are still at its location."""
        if (location := self.get_location(record)) is None:
            return False
        names = {frame.name for frame in self.read_frame_list(record)}
        return location.is_file() or not names.isdisjoint(list_frame_names(location))

    def list_active_frames(self, record: StackRecord) -> list[FrameRecord]:
        """Return the stack's frames that are not removed."""
        return [frame for frame in self.read_frame_list(record) if not frame.removed]

    def read_frame_list(self, record: StackRecord) -> tuple[FrameRecord, ...]:
        """Return the stack's stored frames, removed ones included; none if they are unreadable."""
        if record.id not in self._frame_lists:
            self._frame_lists[record.id] = ()
            with suppress(StudyError):
                self._frame_lists[record.id] = (
                    self._study.open_stack(record).read_frame_list().frames
                )
        return self._frame_lists[record.id]

    def match_scans(self, scans: Sequence[ScanManifest]) -> dict[ScanManifest, StackRecord]:
        """Return the stack of each scan that has one. No two scans get the same stack."""
        overlaps = [
            (scan, record, shared_count)
            for scan in scans
            for record, shared_count in self._find_overlaps(scan)
        ]
        parts = {(record.id, frozenset(scan.digests)) for scan, record, _ in overlaps}
        part_counts = Counter(stack_id for stack_id, _ in parts)
        candidates = [
            (scan, record, shared_count)
            for scan, record, shared_count in overlaps
            if self._is_same_scan(scan, record, shared_count, is_split=part_counts[record.id] > 1)
        ]
        candidates.sort(key=lambda candidate: self._rank_candidate(*candidate), reverse=True)
        matches: dict[ScanManifest, StackRecord] = {}
        matched_ids = set()
        for scan, record, _ in candidates:
            if scan not in matches and record.id not in matched_ids:
                matches[scan] = record
                matched_ids.add(record.id)
        return matches

    def find_overwritten_stacks(self, scan: ScanManifest) -> list[StackRecord]:
        """Return the stacks whose files ``scan`` has replaced, or may have if no path is known."""
        return [
            record
            for record in self._find_by_keys([scan.location, _get_basename(scan.name)])
            if not record.removed
            and (
                self._has_same_location(scan, record)
                or (
                    scan.is_complete
                    and record.name == scan.name
                    and not self.find_reachable_location(record)
                )
            )
            and self._pair_by_name(scan, record)
        ]

    def is_same_image(self, first_digest: str, second_digest: str) -> bool:
        """Return whether two stored images have one speckle pattern, as after retouching."""
        try:
            images = [
                self._study.images.read_image(digest) for digest in (first_digest, second_digest)
            ]
        except StudyError:
            return False
        if images[0].shape != images[1].shape:
            return False
        # Clipping keeps the edges of text and black boxes from outweighing the speckle.
        first, second = (
            np.diff(image.astype(np.float32)).clip(-_MAX_GRADIENT, _MAX_GRADIENT)
            for image in images
        )
        norm = np.linalg.norm(first) * np.linalg.norm(second)
        return bool(np.vdot(first, second) > _MIN_SPECKLE_CORRELATION * norm)

    def _find_by_keys(self, keys: Iterable[object]) -> list[StackRecord]:
        ids = set().union(*(self._ids_by_key.get(key, ()) for key in keys))
        return sorted((self._records[stack_id] for stack_id in ids), key=lambda r: r.position)

    def _find_overlaps(self, scan: ScanManifest) -> Iterator[tuple[StackRecord, int]]:
        """Yield the stacks that share half the frames of the smaller, with the shared count."""
        for record in self._find_by_keys(
            [
                *scan.distinctive_digests,
                _get_basename(scan.name),
                scan.location,
                _get_export_key(scan),
            ]
        ):
            has_signature = not scan.distinctive_digests.isdisjoint(record.signature_digests)
            if not (has_signature or self._is_same_source(scan, record)):
                continue
            digests = {frame.digest for frame in self.list_active_frames(record)}
            shared_count = len(scan.digests & digests)
            if 2 * shared_count >= max(min(len(scan.digests), len(digests)), 1):
                yield record, shared_count
            elif not self.read_frame_list(record) and has_signature:
                yield record, record.frame_count
            elif self._is_same_source(scan, record):
                pairs = self._pair_by_name(scan, record)
                if pairs and self.is_same_image(*pairs[len(pairs) // 2]):
                    yield record, len(pairs)

    def _is_same_scan(
        self, scan: ScanManifest, record: StackRecord, shared_count: int, *, is_split: bool
    ) -> bool:
        """Return whether a scan that overlaps a stack is that stack."""
        if self._has_same_location(scan, record) or _get_export_key(scan) in self._list_export_keys(
            record
        ):
            return True
        if (
            scan.exported_stack
            and (origin := record.imported_from)
            and origin.study_id == scan.exported_stack.study_id
        ):
            return False  # The exporting study has them as two stacks.
        if shared_count < len(scan.digests) and not self._can_extend(scan, record, shared_count):
            return False
        if not scan.is_complete or self._is_same_source(scan, record):
            return True
        # A whole directory elsewhere with only part of the frames is a copy of some, or a split.
        frame_count = len({frame.digest for frame in self.list_active_frames(record)})
        return shared_count >= frame_count or (2 * shared_count > frame_count and not is_split)

    def _can_extend(self, scan: ScanManifest, record: StackRecord, shared_count: int) -> bool:
        """Return whether a scan at another path may add frames, which could be another eye's."""
        if scan.location and self.has_source(record):
            return False
        if self._is_same_source(scan, record):
            return True
        own_digests = {frame.digest for frame in self.read_frame_list(record)}
        has_foreign_frames = any(
            frame.was_stored and frame.digest not in own_digests for frame in scan.frames
        )
        return 2 * shared_count > len(scan.digests) and not has_foreign_frames

    def _has_same_location(self, scan: ScanManifest, record: StackRecord) -> bool:
        return scan.location is not None and scan.location == self.get_location(record)

    def _is_same_source(self, scan: ScanManifest, record: StackRecord) -> bool:
        return (
            self._has_same_location(scan, record)
            or _get_export_key(scan) in self._list_export_keys(record)
            or is_named_after(record.name, scan)
        )

    def _list_export_keys(self, record: StackRecord) -> list[tuple[str, str]]:
        """Return the study and stack ids under which an export can hold the stack."""
        origins = [record.imported_from] if record.imported_from else []
        return [
            (self._study.settings.id, record.id),
            *((origin.study_id, origin.stack_id) for origin in origins),
        ]

    def _rank_candidate(
        self, scan: ScanManifest, record: StackRecord, shared_count: int
    ) -> tuple[int, ...]:
        return (
            not record.removed,
            self._has_same_location(scan, record),
            scan.name == record.name,
            shared_count,
        )

    def _pair_by_name(self, scan: ScanManifest, record: StackRecord) -> list[tuple[str, str]]:
        """Return the digests of equally named frames, or none unless half the names are equal."""
        digests = {frame.name: frame.digest for frame in self.list_active_frames(record)}
        pairs = [
            (frame.digest, digests[frame.name]) for frame in scan.frames if frame.name in digests
        ]
        return pairs if 2 * len(pairs) >= min(len(digests), len(scan.frames)) else []


def list_frame_names(directory: Path) -> set[str]:
    """Return the names that frames read from the files of ``directory`` could have."""
    return {
        make_printable(name) for file in list_names(directory) for name in (file, Path(file).stem)
    }


def find_matching_stack(study: StudyStore, scan: ScanManifest) -> StackRecord | None:
    """Return the stack that ``scan`` is, if the study has it."""
    records = {record.id: record for record in study.list_records()}
    return StackMatcher(study, records).match_scans([scan]).get(scan)


def _get_basename(name: str) -> str:
    return normalize_name(name).rpartition("/")[2]


def _get_export_key(scan: ScanManifest) -> tuple[str, str] | None:
    origin = scan.exported_stack
    return (origin.study_id, origin.stack_id) if origin else None
