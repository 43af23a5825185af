"""`measure` on shapes whose metrics are known analytically."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import pytest
import skimage.draw
from helpers import create_plexus_labels, draw_band, draw_disc, simulate_plexus_sequence
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from subbasal import InputError, Layer, Metrics, Structure, measure
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.imaging.curves import compute_length
from subbasal.metrics.record import METRIC_INFO

FIELD_MM2 = 0.16
ANGLES = st.floats(0, np.pi)
WIDTHS_PX = st.floats(2, 5)


class TopologyCounts(NamedTuple):
    junction_count: int
    trunk_count: int
    branch_count: int


def create_line(angle, half_length_px=160, centre=(191.7, 192.2)):
    direction = [np.sin(angle), np.cos(angle)]
    return np.add(centre, np.outer([-half_length_px, half_length_px], direction))


def create_arc(radius_px, central_angle=2 * np.pi):
    angles = np.linspace(0, central_angle, 600)
    return 191.6 + radius_px * np.stack([np.sin(angles), np.cos(angles)], axis=1)


def create_sine(amplitude_px, period_px, span_px=320):
    x = np.linspace(0, span_px, 1000)
    return np.stack([192 + amplitude_px * np.sin(2 * np.pi * x / period_px), 30 + x], axis=1)


def measure_length_px(structures):
    return measure(structures).nerve_length_mm * 1000 / NATIVE_UM_PER_PX


def measure_topology(mask):
    metrics = measure(mask)
    densities = metrics.ctbd_per_mm2, metrics.cnfd_per_mm2, metrics.cnbd_per_mm2
    return TopologyCounts(*(round(density * FIELD_MM2) for density in densities))


def measure_plexus_strip(row_count, **options):
    """Measure a frame with one nerve across it, and plexus in the first ``row_count`` rows."""
    structures, layers = np.zeros((2, 384, 384), np.uint8)
    structures[3:6], layers[:row_count] = Structure.NERVE, Layer.PLEXUS
    return measure(structures, layers, **options)


@given(ANGLES, WIDTHS_PX)
def test_measure_recovers_length_and_shape_of_straight_line(angle, width_px):
    metrics = measure(draw_band(create_line(angle), width_px))
    assert metrics.nerve_length_mm * 1000 / NATIVE_UM_PER_PX == pytest.approx(320, rel=0.015)
    assert metrics.tortuosity < 3
    assert metrics.fractal_dimension == pytest.approx(1, abs=0.12)


@given(ANGLES)
def test_measure_recovers_length_of_one_pixel_line(angle):
    endpoints, mask = np.rint(create_line(angle)).astype(int), np.zeros((384, 384), bool)
    mask[skimage.draw.line(*endpoints.ravel())] = True
    assert measure_length_px(mask) == pytest.approx(compute_length(endpoints), rel=0.015)


@pytest.mark.parametrize(
    "curve",
    [
        create_arc(60, np.pi),
        create_arc(150, 2),
        create_arc(40),
        create_sine(20, 160),
        create_sine(10, 64),
        create_sine(40, 320),
    ],
)
def test_measure_recovers_length_of_curve(curve):
    assert measure_length_px(draw_band(curve)) == pytest.approx(compute_length(curve), rel=0.015)


@pytest.mark.parametrize("width_px", [1.5, 2.5, 3, 5])
@pytest.mark.parametrize("angle", [np.pi / 4, 0.78125, 3 * np.pi / 4])
def test_measure_recovers_length_of_diagonal_band(angle, width_px):
    mask = draw_band(create_line(angle), width_px)
    assert measure_length_px(mask) == pytest.approx(320, rel=0.015)


@pytest.mark.parametrize("width_px", [2, 3, 4.5, 8])
@pytest.mark.parametrize("angle", [0.21, 0.37, 0.69])
def test_measure_recovers_thickness_of_band(angle, width_px):
    metrics = measure(draw_band(create_line(angle), width_px))
    assert metrics.nerve_thickness_um == pytest.approx(width_px * NATIVE_UM_PER_PX, rel=0.04)


@given(st.floats(40, 150), st.sampled_from([np.pi, 2 * np.pi]))
def test_measure_returns_curvature_as_tortuosity_of_arc(radius_um, central_angle):
    metrics = measure(draw_band(create_arc(radius_um / NATIVE_UM_PER_PX, central_angle)))
    assert metrics.tortuosity == pytest.approx(1000 / radius_um, rel=0.1)


@pytest.mark.parametrize(("amplitude_px", "period_px"), [(10, 80), (20, 160), (12, 320)])
def test_measure_matches_analytic_tortuosity_coefficient_of_sine(amplitude_px, period_px):
    wavenumber = 2 * np.pi / period_px
    expected = np.sqrt(320 / 2 * amplitude_px**2 * (wavenumber**2 + wavenumber**4))
    metrics = measure(draw_band(create_sine(amplitude_px, period_px)))
    assert metrics.tortuosity_coefficient == pytest.approx(expected, rel=0.06)


@given(ANGLES, WIDTHS_PX)
def test_measure_counts_one_junction_at_bifurcation(angle, width_px):
    branches = [[(192, 192), create_line(angle + offset, 90)[1]] for offset in (0, 2.6, -2.6)]
    mask = np.any([draw_band(branch, width_px) for branch in branches], axis=0)
    assert measure_topology(mask).junction_count == 1


@given(ANGLES, st.floats(np.radians(25), np.pi / 2), WIDTHS_PX)
def test_measure_counts_one_junction_and_two_trunks_at_crossing(angle, crossing_angle, width_px):
    mask = draw_band(create_line(angle), width_px)
    mask |= draw_band(create_line(angle + crossing_angle), width_px)
    assert measure_topology(mask) == (1, 2, 0)
    assert measure_length_px(mask) == pytest.approx(640, rel=0.015)


def test_measure_counts_no_junction_or_trunk_in_closed_loop():
    assert measure_topology(draw_band(create_arc(120))) == (0, 0, 0)


@given(ANGLES, st.sampled_from([(3, 1), (8, 1), (25, 0)]))
def test_measure_continues_trunk_across_small_gaps_only(angle, gap_and_trunk_count):
    gap_px, expected_count = gap_and_trunk_count
    mask = draw_band(create_line(angle)) & ~draw_band(create_line(angle + np.pi / 2, 20), gap_px)
    assert measure_topology(mask).trunk_count == expected_count


@given(ANGLES, st.integers(0, 99))
def test_measure_counts_no_branches_on_noisy_outline(angle, seed):
    band_mask = draw_band(create_line(angle), 5)
    noise_mask = np.random.default_rng(seed).random(band_mask.shape) < 0.3
    noise_mask &= ndimage.binary_dilation(band_mask, iterations=2)
    mask = ndimage.binary_propagation(band_mask, mask=band_mask | noise_mask)
    assert measure_topology(mask) == (0, 1, 0)


@pytest.mark.parametrize("branch_count", [1, 5, 12])
def test_measure_counts_side_branches(branch_count):
    mask = draw_band([(100, 20), (100, 360)])
    for column in np.linspace(60, 320, branch_count):
        mask |= draw_band([(100, column), (150, column)])
    assert measure_topology(mask) == (branch_count, 1, branch_count)


def test_measure_excludes_thin_nerve_from_trunks():
    masks = [
        draw_band([(row, 20), (row + 9, 360)], width_px)
        for row, width_px in ((80, 5), (160, 5), (240, 2))
    ]
    assert measure_topology(np.any(masks, axis=0)).trunk_count == 2


def test_measure_continues_nerve_through_neuroma_and_adds_no_length_for_objects():
    structures = create_plexus_labels(
        nerve=draw_band(create_line(0.3)),
        neuroma=draw_disc((192, 192), 9) | draw_disc((40, 300), 9),
        cell=draw_disc((300, 60), 4),
    ).structures
    metrics = measure(structures)
    assert measure_length_px(structures) == pytest.approx(320, rel=0.015)
    densities = metrics.neuroma_density, metrics.immune_density, metrics.junction_density
    assert densities == pytest.approx((2, 1, 0))


def test_measure_restricts_densities_to_plexus():
    structures = simulate_plexus_sequence()[0].labels.structures
    layers = np.full((384, 384), Layer.PLEXUS, np.uint8)
    layers[192:] = Layer.STROMA
    actual = measure(structures, layers)
    expected = measure(structures[:192], um_per_px=NATIVE_UM_PER_PX)
    for name in (
        "cnfl_mm_per_mm2",
        "nerve_density",
        "junction_density",
        "immune_per_mm2",
        "plexus_area_mm2",
    ):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=0.01)
    assert actual.cnfd_per_mm2 is actual.cnbd_per_mm2 is actual.tortuosity_coefficient is None


def test_measure_returns_zero_densities_without_nerves():
    metrics = measure(np.zeros((384, 384), np.uint8))
    assert metrics.cnfl_mm_per_mm2 == metrics.cnfd_per_mm2 == 0
    assert metrics.nerve_thickness_um is metrics.tortuosity is None


def test_measure_returns_empty_metrics_without_plexus():
    assert measure(draw_band(create_line(0)), np.zeros((384, 384), np.uint8)) == Metrics()


def test_measure_returns_none_for_unannotated_classes_and_whorl_trunks():
    metrics = measure(draw_band(create_line(0)), whorl=True, classes=["nerve"])
    assert metrics.cnfl_mm_per_mm2 > 0
    assert metrics.cnfd_per_mm2 is metrics.immune_density is metrics.neuroma_density is None


def test_measure_returns_only_totals_below_minimum_plexus_fraction():
    metrics = measure_plexus_strip(38)
    assert [getattr(metrics, name) for name in METRIC_INFO] == [None] * len(METRIC_INFO)
    assert metrics.nerve_length_mm == pytest.approx(0.4, rel=0.02)
    assert metrics.plexus_area_mm2 == pytest.approx(0.16 * 38 / 384)
    assert measure_plexus_strip(39).cnfl_mm_per_mm2 == pytest.approx(24.6, rel=0.02)


def test_measure_returns_densities_for_small_crop():
    assert measure(np.zeros((40, 40), bool), um_per_px=1).cnfl_mm_per_mm2 == 0


def test_measure_omits_length_for_small_plexus_without_nerve_annotation():
    assert measure_plexus_strip(10, classes=["layers"]).nerve_length_mm is None


@pytest.mark.parametrize(
    ("transform", "um_per_px"),
    [
        (np.flipud, NATIVE_UM_PER_PX),
        (np.fliplr, NATIVE_UM_PER_PX),
        (np.rot90, NATIVE_UM_PER_PX),
        (np.transpose, NATIVE_UM_PER_PX),
        (lambda image: image.repeat(2, 0).repeat(2, 1), NATIVE_UM_PER_PX / 2),
    ],
)
def test_measure_is_invariant_to_flips_rotation_and_upscaling(transform, um_per_px):
    structures = simulate_plexus_sequence()[0].labels.structures
    actual = asdict(measure(transform(structures), um_per_px=um_per_px))
    assert actual == pytest.approx(asdict(measure(structures)), rel=0.005)


@given(st.integers(0, 999), st.floats(0, 1))
def test_measure_returns_finite_values_for_random_labels(seed, foreground_fraction):
    rng = np.random.default_rng(seed)
    structures = (rng.random((40, 40)) < foreground_fraction) * rng.choice([1, 1, 1, 2], (40, 40))
    values = asdict(measure(structures, um_per_px=1)).values()
    assert all(value is None or np.isfinite(value) for value in values)


def test_measure_rejects_invalid_class_values():
    with pytest.raises(InputError, match="only 0, 1, 2 and 3"):
        measure(draw_band(create_line(0)) * 255)
