"""Selects the frames that an eye's metrics are pooled from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from subbasal.core.errors import StudyError
from subbasal.core.labels import (
    FIELD_UM,
    MAX_OFF_PLEXUS_FRACTION,
    GrayImage,
    LabelImage,
    compute_off_plexus_fraction,
)
from subbasal.core.parallel import map_in_threads
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.imaging.non_tissue import find_non_tissue
from subbasal.registration.focus import refine_focus
from subbasal.registration.frame_selection import (
    DEFAULT_FRAMES_PER_EYE,
    compute_sharpness,
    select_frames,
)
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.label_resolution import LabelResolver
from subbasal.study.record_files import copy_validated
from subbasal.study.records import FrameKey, FrameRecord, Selection
from subbasal.study.selections import SelectionStore
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

MIN_RELATIVE_SHARPNESS = 0.75
"""A frame below this fraction of its eye's median sharpness is not selected."""
MAX_FOLD_FRACTION = 0.05
"""A frame with more compression fold is selected only if there are too few others."""
MIN_TISSUE_FRACTION = 0.8
"""The fraction of a field that padding and burnt-in text must leave."""


def compute_fold_fraction(prediction: StoredPrediction | None) -> float | None:
    """Return the fraction of a frame under compression folds, or None if it was not predicted."""
    fold_mask = prediction.decode_fold_mask() if prediction else None
    return None if fold_mask is None else float(fold_mask.mean())


def group_by_eye(stacks: Iterable[StoredStack]) -> list[list[StoredStack]]:
    """Return the stacks of each eye and visit. An unassigned stack is a group of its own."""
    groups = defaultdict(list)
    for stack in stacks:
        groups[stack.record.eye_key].append(stack)
    return list(groups.values())


class _Candidate(NamedTuple):
    """Candidates sort by flatness and then by digest, which is independent of their nerves."""

    percent_off_plexus: int
    digest: str
    key: FrameKey
    sharpness: float
    is_folded: bool


class EyeSelection:
    """The selection of the eye that ``stacks`` show.

    Until grading begins it follows the predictions. From then on it is stored.
    """

    def __init__(self, study: StudyStore, stacks: Sequence[StoredStack]) -> None:
        self._frames = {
            (stack.record.id, frame.id): (stack, frame)
            for stack in stacks
            for frame in stack.frames
        }
        self._resolvers = {stack.record.id: LabelResolver(stack) for stack in stacks}
        self._annotations = {stack.record.id: stack.read_annotations() for stack in stacks}
        self._store = SelectionStore(study.path, [stack.record for stack in stacks], self._frames)
        self._is_fully_labelled = True

    @classmethod
    def from_stack_id(cls, study: StudyStore, stack_id: str) -> "EyeSelection":
        """Return the selection of the eye that one stack belongs to."""
        eye_key = study.find_stack(stack_id).record.eye_key
        return cls(
            study,
            [
                study.open_stack(record)
                for record in study.list_records()
                if record.eye_key == eye_key
            ],
        )

    def select_frames(self, progress: ProgressCallback = ignore_progress) -> set[FrameKey]:
        """Return the selected frames, after drawing others for any that no longer count."""
        stored = self._store.read_selection()
        selection = self._fill_slots(stored, progress)
        is_graded = any(resolver.readers for resolver in self._resolvers.values())
        if (stored is not None or is_graded) and self._is_fully_labelled and selection.slots:
            with suppress(OSError):  # A read-only study can still be measured.
                selection = self._store.write_selection(selection, expected=stored)
        return {key for slot in selection.slots if (key := self._find_active_frame(slot))}

    def set_selected(self, key: FrameKey, selected: bool) -> None:
        """Add a frame, or take it out without drawing another."""
        stored = self._store.read_selection()
        current = self._fill_slots(stored, ignore_progress)
        slots = [slot for slot in current.slots if self._find_active_frame(slot) != key]
        added = [other for other in current.added if other != key]
        declined = [other for other in current.declined if other != key]
        if selected:
            slots.append((key,))
            added.append(key)
        else:
            declined.append(key)
        updated = copy_validated(current, slots=slots, added=added, declined=declined)
        if self._store.write_selection(updated, expected=stored) != updated:
            raise StudyError("A colleague has just changed this eye's frames. Try again.")

    def _find_active_frame(self, slot: Sequence[FrameKey]) -> FrameKey | None:
        return next(filter(self._is_eligible, slot), None)

    def _is_eligible(self, key: FrameKey) -> bool:
        (stack_id, frame_id), (_, frame) = key, self._frames[key]
        return not (
            self._annotations[stack_id][frame_id].whorl
            or self._resolvers[stack_id].is_rejected(frame)
        )

    def _fill_slots(self, stored: Selection | None, progress: ProgressCallback) -> Selection:
        initial = self._store.read_manual_choices() if stored is None else stored
        slots = list(initial.slots)
        if initial.eye_frame_count != len(self._frames):
            declined_count = len(initial.declined) if stored else 0
            slots += [()] * (DEFAULT_FRAMES_PER_EYE - len(slots) - declined_count)
        active_keys = [self._find_active_frame(slot) for slot in slots]
        if vacant_indices := [index for index, key in enumerate(active_keys) if key is None]:
            selected = required_keys = [key for key in active_keys if key]
            candidates = [
                candidate
                for candidate in self._list_candidates(progress)
                if candidate.key not in initial.declined
            ]
            for is_folded in (False, True):
                keys = [
                    candidate.key for candidate in candidates if candidate.is_folded == is_folded
                ]
                selected = self._extend_selection(selected, keys, len(slots))
            for index, key in zip(vacant_indices, selected[len(required_keys) :], strict=False):
                slots[index] += (key,)
        return copy_validated(
            initial, slots=tuple(filter(None, slots)), eye_frame_count=len(self._frames)
        )

    def _extend_selection(
        self, selected: list[FrameKey], candidates: Sequence[FrameKey], target_count: int
    ) -> list[FrameKey]:
        """Return ``selected``, followed by the best focused ``candidates`` at further positions."""
        if not candidates or len(selected) >= target_count:
            return selected
        keys = selected + [key for key in candidates if key not in selected]

        def load_image(index: int) -> GrayImage:
            stack, frame = self._frames[keys[index]]
            return stack.read_image(frame)

        def load_structures(index: int) -> LabelImage:
            stored_labels = self._read_stored_labels(keys[index])
            assert stored_labels is not None
            return stored_labels.decode_labels().structures

        indices = select_frames(
            load_image, len(keys), fixed_count=len(selected), target_count=target_count
        )
        indices = refine_focus(
            load_image, load_structures, len(keys), indices, fixed_count=len(selected)
        )
        return [keys[index] for index in indices]

    def _list_candidates(self, progress: ProgressCallback) -> list[_Candidate]:
        """Return the sharp, flat frames in order. Equal frames are one candidate."""
        by_digest: dict[str, _Candidate] = {}
        for completed, candidate in enumerate(
            map_in_threads(self._evaluate_frame, self._frames), start=1
        ):
            progress(completed, len(self._frames))
            if candidate:
                by_digest.setdefault(candidate.digest, candidate)
        candidates = sorted(by_digest.values())
        min_sharpness = MIN_RELATIVE_SHARPNESS * median(
            [candidate.sharpness for candidate in candidates] or [0]
        )
        return [candidate for candidate in candidates if candidate.sharpness >= min_sharpness]

    def _evaluate_frame(self, key: FrameKey) -> _Candidate | None:
        stack, frame = self._frames[key]
        with suppress(StudyError):  # A damaged frame is reported where it is measured.
            if (stored_labels := self._read_stored_labels(key)) is None:
                self._is_fully_labelled = False
                return None
            off_plexus_fraction = _compute_off_plexus_fraction(
                stack, frame, stored_labels.decode_labels().layers
            )
            if off_plexus_fraction <= MAX_OFF_PLEXUS_FRACTION and self._is_eligible(key):
                prediction = stored_labels if isinstance(stored_labels, StoredPrediction) else None
                is_folded = (compute_fold_fraction(prediction) or 0) > MAX_FOLD_FRACTION
                sharpness = compute_sharpness(stack.read_image(frame))
                return _Candidate(
                    round(100 * off_plexus_fraction), frame.digest, key, sharpness, is_folded
                )
        return None

    def _read_stored_labels(self, key: FrameKey) -> StoredPrediction | Reading | None:
        """Return the frame's prediction, or else any reading."""
        stack, frame = self._frames[key]
        readings = (stack.load_reading(frame, reader) for reader in self._resolvers[key[0]].readers)
        return stack.read_prediction(frame) or next(filter(None, readings), None)


def _compute_off_plexus_fraction(
    stack: StoredStack, frame: FrameRecord, layers: LabelImage
) -> float:
    """Return the fraction off the plexus, not counting padding and text where that matters."""
    fraction = compute_off_plexus_fraction(layers)
    plexus_area_um2 = (1 - fraction) * layers.size * stack.record.um_per_px**2
    if fraction <= MAX_OFF_PLEXUS_FRACTION or plexus_area_um2 < MIN_TISSUE_FRACTION * FIELD_UM**2:
        return fraction
    tissue_layers = layers[~find_non_tissue(stack.read_image(frame))]
    return compute_off_plexus_fraction(tissue_layers) if tissue_layers.size else fraction
