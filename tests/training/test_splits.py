import pytest

from subbasal import InputError
from subbasal.training.splits import SampleGroup, create_folds, split_by_patient, split_samples


@pytest.mark.parametrize("fold_count", [2, 7])
def test_split_by_patient_keeps_patients_disjoint(fold_count):
    sample_groups = [SampleGroup(f"p{index % 7}", f"s{index % 14}", index) for index in range(70)]
    for train_indices, test_indices in split_by_patient(sample_groups, fold_count):
        train_patients = {sample_groups[index].patient for index in train_indices}
        assert train_patients.isdisjoint(sample_groups[index].patient for index in test_indices)


def test_split_samples_and_create_folds_hold_out_whole_patients():
    sample_groups = [SampleGroup(f"p{index % 5}", f"s{index % 10}", index) for index in range(40)]
    for split in (
        split_samples(sample_groups, 0),
        *create_folds(sample_groups, 5, 0),
        *create_folds(sample_groups, 2, 0),
    ):
        patient_sets = [
            {sample_groups[index].patient for index in indices}
            for indices in (split.train, split.validation, split.test)
        ]
        assert all(patient_sets)
        assert (sum(map(len, patient_sets)), split.caveat) == (5, "")
    folds = create_folds(sample_groups, 5, 0)
    assert sorted(index for fold in folds for index in fold.test) == list(range(40))


def test_split_samples_falls_back_to_stacks_or_frames_with_caveat():
    stack_split = split_samples([SampleGroup("", f"s{index % 4}", index) for index in range(20)], 0)
    assert len({index % 4 for index in stack_split.test}) == 1
    frame_split = split_samples([SampleGroup("p", "s", index) for index in range(30)], 0)
    assert frame_split.test == list(range(24, 30))
    assert max(frame_split.train + frame_split.validation) == 21
    assert "optimistic" in stack_split.caveat
    assert "optimistic" in frame_split.caveat
    with pytest.raises(InputError, match="as many patients"):
        create_folds([SampleGroup("p", "s", 0)] * 9, 3, 0)
