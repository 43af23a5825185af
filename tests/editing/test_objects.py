import numpy as np
import pytest
from helpers import compute_dice, create_plexus_labels, draw_band, draw_disc, render_frame
from scipy import ndimage

from subbasal import Structure, measure
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.editing.objects import add_object, reclassify_object, remove_object

TRUNK_MASK = draw_band([(100, 20), (110, 360)], 4)
BRANCH_MASK = draw_band([(105, 190), (220, 240)], 3)
BLOB_MASK = draw_disc((105, 190), 6)
TRUNK_TIP_MASK = TRUNK_MASK & draw_disc((110, 360), 15)
DENDRITES = [
    *([(250, 100), endpoint] for endpoint in ((230, 92), (262, 80), (250, 115))),
    *([(250, 115), endpoint] for endpoint in ((238, 128), (266, 126))),
]
DENDRITIC_CELL_MASK = np.any([draw_band(points) for points in DENDRITES], axis=0)
MISCLASSIFICATIONS = {
    "nerve tip as cell": (
        create_plexus_labels(TRUNK_MASK, cell=TRUNK_TIP_MASK),
        (110, 355),
        create_plexus_labels(TRUNK_MASK),
    ),
    "cell on nerve as neuroma": (
        create_plexus_labels(TRUNK_MASK, neuroma=BLOB_MASK),
        (105, 190),
        create_plexus_labels(TRUNK_MASK, cell=BLOB_MASK),
    ),
    "neuroma as cell": (
        create_plexus_labels(TRUNK_MASK, cell=BLOB_MASK),
        (105, 190),
        create_plexus_labels(TRUNK_MASK, neuroma=BLOB_MASK),
    ),
    "dendritic cell as nerve": (
        create_plexus_labels(TRUNK_MASK | DENDRITIC_CELL_MASK),
        (240, 96),
        create_plexus_labels(TRUNK_MASK, cell=DENDRITIC_CELL_MASK),
    ),
}


def remove_nerve_segment(nerve_mask, point):
    """Return the nerve mask that remains after removing the object at a point."""
    labels = create_plexus_labels(nerve_mask)
    return remove_object(labels, render_frame(nerve_mask), point, NATIVE_UM_PER_PX).structures > 0


def test_add_object_segments_cell():
    cell_mask = draw_band([(200, 200), (206, 210), (203, 218)], 5)
    labels, image = create_plexus_labels(), render_frame(cell_mask)
    actual = add_object(labels, image, (205, 209), Structure.IMMUNE_CELL, NATIVE_UM_PER_PX)
    assert compute_dice(actual.structures == Structure.IMMUNE_CELL, cell_mask) > 0.8


def test_add_object_separates_neuroma_from_nerve():
    neuroma_mask = draw_disc((105, 190), 7)
    labels, image = create_plexus_labels(TRUNK_MASK), render_frame(TRUNK_MASK | neuroma_mask)
    actual = add_object(labels, image, (105, 190), Structure.NEUROMA, NATIVE_UM_PER_PX)
    assert compute_dice(actual.structures == Structure.NEUROMA, neuroma_mask) > 0.8


def test_remove_object_removes_branch_and_preserves_trunk():
    remaining_mask = remove_nerve_segment(TRUNK_MASK | BRANCH_MASK, (172, 222))
    assert compute_dice(remaining_mask, TRUNK_MASK) > 0.99
    assert measure(remaining_mask).junction_density == 0


def test_remove_object_stops_at_junction():
    remaining_mask = remove_nerve_segment(TRUNK_MASK | BRANCH_MASK, (102, 80))
    assert not remaining_mask[:, :183].any()
    assert np.array_equal(remaining_mask[:, 195:], (TRUNK_MASK | BRANCH_MASK)[:, 195:])


@pytest.mark.parametrize(
    "parent_mask", [TRUNK_MASK, TRUNK_MASK | BRANCH_MASK], ids=["unbranched", "branched"]
)
@pytest.mark.parametrize("length_px", [5, 7, 9, 14])
def test_remove_object_removes_spur_and_preserves_parent(parent_mask, length_px):
    endpoint = (102 - length_px, 88)
    spur_mask = draw_band([(102, 90), endpoint], 2)
    remaining_mask = remove_nerve_segment(parent_mask | spur_mask, endpoint)
    assert remaining_mask[parent_mask].all()
    assert not remaining_mask[:99, 80:100].any()


def test_remove_object_removes_whole_nerve_at_bead_edge():
    assert not remove_nerve_segment(TRUNK_MASK | draw_disc((102, 90), 4), (98, 90)).any()


def test_remove_object_retraces_nerve_under_neuroma():
    labels = create_plexus_labels(TRUNK_MASK, neuroma=draw_disc((105, 190), 7))
    actual = remove_object(labels, render_frame(TRUNK_MASK), (105, 190), NATIVE_UM_PER_PX)
    assert actual.structures.max() == Structure.NERVE
    assert ndimage.label(actual.structures)[1] == 1


def test_remove_object_ignores_background_point():
    labels = create_plexus_labels(TRUNK_MASK)
    actual = remove_object(labels, render_frame(TRUNK_MASK), (300, 300), NATIVE_UM_PER_PX)
    assert actual.equals(create_plexus_labels(TRUNK_MASK))


@pytest.mark.parametrize(
    ("labels", "point", "expected"), MISCLASSIFICATIONS.values(), ids=MISCLASSIFICATIONS
)
def test_reclassify_object_corrects_misclassification(labels, point, expected):
    structure = Structure(expected.structures[point])
    assert reclassify_object(labels, point, structure, NATIVE_UM_PER_PX).equals(expected)
