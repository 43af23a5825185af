import numpy as np
import pytest

from subbasal.metrics.statistics import compute_bland_altman, compute_icc, compute_wilcoxon_p_value


def test_compute_icc_matches_shrout_and_fleiss_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_icc(ratings) == pytest.approx((0.290, 0.019, 0.761), abs=0.001)


def test_compute_icc_returns_one_for_identical_raters():
    assert compute_icc([[1, 1], [2, 2], [4, 4]]) == (1, 1, 1)


@pytest.mark.parametrize(
    "ratings", [[[1, 2], [2, 3]], np.zeros((5, 2))], ids=["two subjects", "no variance"]
)
def test_compute_icc_returns_none_for_insufficient_data(ratings):
    assert compute_icc(ratings) is None


def test_compute_wilcoxon_p_value_matches_hollander_and_wolfe_example():
    baseline_scores = [1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30]
    follow_up_scores = [0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29]
    p_value = compute_wilcoxon_p_value(baseline_scores, follow_up_scores)
    assert p_value == pytest.approx(0.01953, abs=1e-5)
    assert compute_wilcoxon_p_value(baseline_scores, baseline_scores) is None


def test_compute_bland_altman_returns_bias_and_limits_of_agreement():
    assert compute_bland_altman([11, 22, 33], [10, 20, 30]) == pytest.approx((2, 0.04, 3.96))
