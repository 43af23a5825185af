import numpy as np
import pytest
from helpers import create_plexus_labels, draw_band

from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.metrics.agreement import (
    ConfusionCounts,
    compute_confusion_counts,
    compute_weighted_scores,
    intersect_labels,
    match_centrelines,
)


def draw_horizontal_nerves(*rows):
    return np.any([draw_band([(row, 50), (row, 250)]) for row in rows], axis=0)


def create_nerve_labels(*rows):
    return create_plexus_labels(draw_horizontal_nerves(*rows))


def test_compute_weighted_scores_weights_frames_by_reference_pixels():
    frame_counts = [
        ConfusionCounts(90, 0, 0, 10),
        ConfusionCounts(0, 10, 0, 90),
        ConfusionCounts(0, 0, 50, 50),
    ]
    assert compute_weighted_scores(frame_counts) == pytest.approx((0.9, 0.9, 0.75))


def test_compute_confusion_counts_includes_only_requested_classes():
    predicted, reference = create_nerve_labels(50), create_nerve_labels(50, 100)
    counts = compute_confusion_counts(predicted, reference, ["nerve"])
    assert list(counts) == ["nerve"]
    assert counts["nerve"].dice == pytest.approx(2 / 3)


@pytest.mark.parametrize(("offset_px", "expected_rates"), [(3, (0.5, 0)), (4, (0, 1))])
def test_match_centrelines_tolerates_three_pixels(offset_px, expected_rates):
    predicted, reference = draw_horizontal_nerves(50 + offset_px), draw_horizontal_nerves(50, 100)
    match = match_centrelines(predicted, reference, NATIVE_UM_PER_PX)
    rates = match.sensitivity, match.false_discovery_rate
    assert rates == pytest.approx(expected_rates, abs=0.01)


def test_intersect_labels_drops_unmatched_nerves():
    first, second = create_nerve_labels(50, 100), create_nerve_labels(52, 200)
    assert intersect_labels(first, second, NATIVE_UM_PER_PX).equals(create_nerve_labels(50))
