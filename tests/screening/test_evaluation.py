import numpy as np
import pytest

from subbasal.screening import evaluation


def test_evaluate_confidence_bins_scores_each_bin_separately():
    bins = evaluation.evaluate_confidence_bins(
        np.array([True, False, False]), np.array([0.52, 0.53, 0.01])
    )
    rows = [
        (row.lowest_percent, row.frame_count, row.metrics["accuracy"])
        for row in bins
        if row.frame_count
    ]
    assert rows == [(50, 2, 0.5), (95, 1, 1)]


def test_compute_classification_metrics_matches_known_values():
    metrics = evaluation.compute_classification_metrics(
        np.array([True, True, False, False, False]), np.array([0.9, 0.3, 0.6, 0.2, 0.1])
    )
    assert list(metrics.values()) == pytest.approx([5 / 6, 5 / 6, 0.5, 2 / 3, 0.5, 0.5, 0.6])
