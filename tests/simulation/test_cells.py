import numpy as np
import pytest

from subbasal.simulation import cells
from subbasal.simulation.strokes import render_strokes


@pytest.mark.parametrize("generate_cell", cells.CELL_GENERATORS)
def test_cell_generators_centre_cell_on_position(generate_cell):
    rendering = render_strokes(
        generate_cell(np.random.default_rng(0), np.array([50.0, 50.0]), 1.0), (100, 100)
    )
    assert rendering.core[50, 50] > 0
    assert 10 < (rendering.core > 0).sum() < 600
