import numpy as np
from helpers import create_plexus_labels, draw_band, draw_disc

from subbasal import Layer
from subbasal.editing.painting import paint_layer
from subbasal.editing.regions import add_region, reclassify_region

TRUNK_MASK = draw_band([(100, 20), (110, 360)], 4)


def test_add_region_relabels_half_plane_and_hides_its_structures():
    cell_mask = draw_disc((330, 350), 6) | draw_disc((370, 280), 6)
    actual = add_region(create_plexus_labels(TRUNK_MASK, cell=cell_mask), (290, 290), Layer.STROMA)
    assert np.array_equal(actual.layers == Layer.STROMA, np.indices((384, 384)).sum(axis=0) >= 580)
    assert np.array_equal(actual.structures, TRUNK_MASK)


def test_reclassify_region_restores_hidden_structures():
    labels = paint_layer(create_plexus_labels(TRUNK_MASK), Layer.STROMA, draw_disc((105, 190), 50))
    assert not labels.structures[105, 190]
    actual = reclassify_region(labels, (105, 190), Layer.PLEXUS)
    assert actual.equals(create_plexus_labels(TRUNK_MASK))
