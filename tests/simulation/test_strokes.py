import numpy as np
import pytest

from subbasal.simulation.strokes import Stroke, integrate_path, render_strokes


@pytest.mark.parametrize("sigma", [1.1, 1.7, 2.5])
def test_render_strokes_core_has_full_width_at_half_maximum(sigma):
    rendering = render_strokes(
        [Stroke(integrate_path(np.array([20.0, 0.0]), np.full(300, 0.3)), sigma, 1.0)], (100, 150)
    )
    assert ((rendering.core > 0) == (rendering.intensity >= 0.5)).all()
    assert (rendering.core > 0).sum() == pytest.approx(2.355 * sigma * 150 / np.cos(0.3), rel=0.04)
