import numpy as np
import pytest

from subbasal import Layer, Metrics, measure
from subbasal.metrics.record import pool_metrics


def measure_plexus_strip(row_count):
    """Measure a frame with one nerve across it, and plexus in the first ``row_count`` rows."""
    structures, layers = np.zeros((2, 384, 384), np.uint8)
    structures[3:6], layers[:row_count] = 1, Layer.PLEXUS
    return measure(structures, layers)


def test_pool_metrics_weights_densities_by_area_and_shape_by_length():
    small_frame = Metrics(cnfl_mm_per_mm2=10, tortuosity=30, plexus_area_mm2=0.1, nerve_length_mm=1)
    large_frame = Metrics(
        cnfl_mm_per_mm2=30, cnfd_per_mm2=25, tortuosity=10, plexus_area_mm2=0.3, nerve_length_mm=9
    )
    pooled = pool_metrics([small_frame, large_frame, Metrics()])
    actual = pooled.cnfl_mm_per_mm2, pooled.cnfd_per_mm2, pooled.tortuosity
    assert actual == pytest.approx((25, 25, 12))


def test_pool_metrics_divides_total_length_by_total_area():
    full_frame = measure_plexus_strip(384)
    pooled = pool_metrics([full_frame, measure_plexus_strip(12)])
    assert pooled.cnfl_mm_per_mm2 == pytest.approx(0.8 / 0.165, rel=0.02)
    assert pooled.cnfl_mm_per_mm2 == pytest.approx(pooled.nerve_length_mm / pooled.plexus_area_mm2)
    assert pooled.cnfa_mm2_per_mm2 == pytest.approx(full_frame.cnfa_mm2_per_mm2)


def test_pool_metrics_omits_density_for_small_total_area():
    assert pool_metrics([measure_plexus_strip(12)] * 2).cnfl_mm_per_mm2 is None
