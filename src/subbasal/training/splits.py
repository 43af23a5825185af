"""Splits of labelled frames into training, validation and test sets.

Consecutive frames overlap, so frames are split by patient, by stack or by range, never at random.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from subbasal.core.errors import InputError

MIN_FRAME_COUNT = 5
TEST_FRACTION = 0.2
VALIDATION_FRACTION = 0.15
HOLDOUT_GAP_FRAMES = 2
"""Frames within this distance of a held-out range of their stack are not used."""
HoldoutUnit = Literal["patients", "stacks", "frames"]


class SampleGroup(NamedTuple):
    """The patient, stack and frame number of a sample. ``patient`` is empty if it is unknown."""

    patient: str
    stack: str
    frame_number: int

    @property
    def group(self) -> str:
        """The identifier of the patient, or of the stack if the patient is unknown."""
        return f"patient {self.patient}" if self.patient else f"stack {self.stack}"


@dataclass(frozen=True)
class Split:
    """The sample indices of each set.

    ``held_out`` is the unit of the test set. Only "patients" gives a score that is not optimistic.
    """

    train: list[int]
    validation: list[int]
    test: list[int]
    held_out: HoldoutUnit

    @property
    def caveat(self) -> str:
        """The reason why the test score is optimistic, or an empty string if it is not."""
        if self.held_out == "patients":
            return ""
        reasons = {
            "stacks": "Stacks were held out, but not whole patients",
            "frames": "All frames are from one stack, and a run of them was held out",
        }
        return f"{reasons[self.held_out]}, so the score is optimistic."


def split_samples(sample_groups: Sequence[SampleGroup], seed: int) -> Split:
    """Split samples into training, validation and test sets, by the largest possible unit.

    Parameters
    ----------
    sample_groups
        The group of each sample.
    seed
        Selects the groups that are held out.

    Raises
    ------
    InputError
        If there are fewer than `MIN_FRAME_COUNT` samples.
    """
    if len(sample_groups) < MIN_FRAME_COUNT:
        raise InputError(
            f"Training needs at least {MIN_FRAME_COUNT} approved frames, "
            f"and there are {len(sample_groups)}. "
            "Approve ten or twenty, from several patients if you can."
        )
    rng = np.random.default_rng(seed)
    remaining, test, held_out = _split_holdout(
        sample_groups, list(range(len(sample_groups))), TEST_FRACTION, rng, HOLDOUT_GAP_FRAMES
    )
    train, validation, _ = _split_holdout(sample_groups, remaining, VALIDATION_FRACTION, rng)
    return Split(train, validation, test, held_out)


def split_by_patient(
    sample_groups: Sequence[SampleGroup], fold_count: int
) -> list[tuple[list[int], list[int]]]:
    """Return the non-test and the test indices of each fold, keeping each patient in one fold.

    Raises
    ------
    InputError
        If ``fold_count`` is below 2 or above the number of patients.
    """
    from sklearn.model_selection import GroupKFold

    group_keys = [sample_group.group for sample_group in sample_groups]
    if not 2 <= fold_count <= len(set(group_keys)):
        raise InputError(
            f"{fold_count} folds need as many patients, and at least 2. "
            f"These frames are of {len(set(group_keys))}. "
            "Assign patients in the Study tab, or with subbasal assign."
        )
    return [
        (remaining.tolist(), test.tolist())
        for remaining, test in GroupKFold(fold_count).split(group_keys, groups=group_keys)
    ]


def create_folds(sample_groups: Sequence[SampleGroup], fold_count: int, seed: int) -> list[Split]:
    """Return a `Split` for each fold of `split_by_patient`, with a seeded validation set.

    Raises
    ------
    InputError
        If there are too few patients or frames for ``fold_count`` folds.
    """
    rng = np.random.default_rng(seed)
    has_patients = all(sample_group.patient for sample_group in sample_groups)
    splits = []
    for remaining, test in split_by_patient(sample_groups, fold_count):
        if len(remaining) < 2:
            raise InputError("A fold would have a single frame to train on. Approve more frames.")
        train, validation, _ = _split_holdout(sample_groups, remaining, VALIDATION_FRACTION, rng)
        splits.append(Split(train, validation, test, "patients" if has_patients else "stacks"))
    return splits


def _split_holdout(
    sample_groups: Sequence[SampleGroup],
    indices: list[int],
    fraction: float,
    rng: np.random.Generator,
    gap: int = 0,
) -> tuple[list[int], list[int], HoldoutUnit]:
    """Return the remaining indices, about ``fraction`` of them to hold out, and the unit."""
    for by_patient in (True, False):
        group_keys = {
            index: sample_groups[index].group if by_patient else sample_groups[index].stack
            for index in indices
        }
        if len(group_sizes := Counter(group_keys.values())) > 1:
            holdout_keys = _choose_holdout_groups(group_sizes, fraction * len(indices), rng)
            has_whole_patients = by_patient and all(
                sample_groups[index].patient for index in indices
            )
            remaining = [index for index in indices if group_keys[index] not in holdout_keys]
            return (
                remaining,
                [index for index in indices if group_keys[index] in holdout_keys],
                "patients" if has_whole_patients else "stacks",
            )
    ordered = sorted(indices, key=lambda index: sample_groups[index].frame_number)
    split_index = len(ordered) - max(round(fraction * len(ordered)), 1)
    gap_start = sample_groups[ordered[split_index]].frame_number - gap
    separated_count = sum(
        sample_groups[index].frame_number < gap_start for index in ordered[:split_index]
    )
    return ordered[: max(separated_count, min(split_index, 3))], ordered[split_index:], "frames"


def _choose_holdout_groups(
    group_sizes: Counter[str], target_count: float, rng: np.random.Generator
) -> set[str]:
    """Draw groups until they have ``target_count`` frames. The largest group is never drawn."""
    holdout_keys = set[str]()
    candidate_keys = sorted(group_sizes.keys() - {group_sizes.most_common(1)[0][0]})
    for index in rng.permutation(len(candidate_keys)):
        holdout_keys.add(candidate_keys[index])
        if sum(group_sizes[group] for group in holdout_keys) >= target_count:
            break
    return holdout_keys
