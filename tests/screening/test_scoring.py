import pytest

from subbasal.screening.scoring import assign_confidence_bins, compute_patient_score, needs_review


def test_compute_patient_score_averages_nine_highest_or_all():
    assert compute_patient_score([0.1] * 100 + [1.0] * 8) == pytest.approx(8.1 / 9)
    assert compute_patient_score([0.2, 0.4]) == pytest.approx(0.3)


def test_assign_confidence_bins_uses_steps_of_five_percent():
    expected_bins = {0.5: 50, 0.549: 50, 0.55: 55, 0.1: 90, 0.9: 90, 0.97: 95, 0: 95, 1: 95}
    assert assign_confidence_bins(list(expected_bins)).tolist() == list(expected_bins.values())


@pytest.mark.parametrize(
    ("probability", "expected"), [(0.05, False), (0.2, True), (0.89, True), (0.9, False)]
)
def test_needs_review_compares_confidence_with_minimum(probability, expected):
    assert needs_review(probability, 0.9) == expected
