import numpy as np
from helpers import create_plexus_labels, draw_band, draw_disc

from subbasal import Layer, Structure
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.editing.painting import paint_layer, paint_structures


def test_paint_structures_extends_plexus_without_revealing_hidden_structures():
    nerve_mask, cell_mask = draw_band([(100, 20), (110, 360)], 4), draw_disc((112, 190), 3)
    labels = paint_layer(create_plexus_labels(nerve_mask), Layer.STROMA)
    actual = paint_structures(labels, cell_mask, Structure.IMMUNE_CELL, NATIVE_UM_PER_PX)
    assert np.array_equal(actual.structures > 0, cell_mask)
    assert (actual.layers[120, 190], actual.layers[140, 190]) == (Layer.PLEXUS, Layer.STROMA)
