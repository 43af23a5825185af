import numpy as np
from scipy import stats

from subbasal.simulation.tissue import generate_plexus_background


def test_generate_plexus_background_has_positive_skew():
    backgrounds = (
        np.log(generate_plexus_background(np.random.default_rng(seed), (128, 128)))
        for seed in range(20)
    )
    assert np.median([stats.skew(background, axis=None) for background in backgrounds]) > 0.3
