import pytest
from helpers import create_plexus_labels, draw_band, draw_disc
from scipy import ndimage

from subbasal import measure
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.editing.neuromas import remove_neuromas


def test_remove_neuromas_preserves_nerve_length_and_junctions():
    nerve_mask = draw_band([(100, 20), (110, 360)], 4) | draw_band([(105, 190), (220, 240)], 3)
    neuroma_mask = draw_disc((102, 90), 9) | draw_disc((105, 190), 8) | draw_disc((300, 80), 8)
    labels = create_plexus_labels(nerve_mask, neuroma=neuroma_mask)
    structures = remove_neuromas(labels, NATIVE_UM_PER_PX).structures
    expected, actual = measure(labels.structures), measure(structures)
    assert (actual.neuroma_density, ndimage.label(structures)[1]) == (0, 1)
    assert actual.cnfl_mm_per_mm2 == pytest.approx(expected.cnfl_mm_per_mm2, rel=0.005)
    assert actual.ctbd_per_mm2 == expected.ctbd_per_mm2
