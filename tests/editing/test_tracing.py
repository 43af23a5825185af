import numpy as np
import pytest
from helpers import compute_dice, create_plexus_labels, draw_band, render_frame

from subbasal import Structure
from subbasal.core.labels import NATIVE_UM_PER_PX, create_empty_labels
from subbasal.editing.tracing import trace_nerve

COLUMNS = np.linspace(60, 260, 200)
SINE_CURVE = np.stack([200 + 22 * np.sin(COLUMNS / 25), COLUMNS], axis=1)


@pytest.mark.parametrize("width_px", [3, 5])
def test_trace_nerve_follows_ridge_at_its_width(width_px):
    expected = draw_band(SINE_CURVE, width_px)
    image, start, end = render_frame(expected), SINE_CURVE[0] + 2, SINE_CURVE[-1] - 2
    labels = trace_nerve(create_plexus_labels(), image, start, end, NATIVE_UM_PER_PX)
    actual = labels.structures == Structure.NERVE
    assert compute_dice(actual, expected) > 0.85
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.15)


def test_trace_nerve_supports_other_pixel_size():
    expected = draw_band(SINE_CURVE, 4)
    image = render_frame(expected).repeat(2, 0).repeat(2, 1)
    start, end = 2 * SINE_CURVE[0], 2 * SINE_CURVE[-1]
    labels = trace_nerve(create_empty_labels(image.shape), image, start, end, NATIVE_UM_PER_PX / 2)
    assert compute_dice(labels.structures[::2, ::2] == Structure.NERVE, expected) > 0.85
