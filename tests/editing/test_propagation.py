import numpy as np
import pytest
from helpers import compute_dice, create_plexus_labels, draw_band, draw_disc, render_frame

from subbasal import Layer
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.editing.painting import paint_layer, paint_structures
from subbasal.editing.propagation import propagate_edits

SOURCE_OFFSET = np.array([10, 60])
REGISTRATION_ERROR_PX = 1.0
SOURCE_COORDINATES = np.indices((384, 384)) + SOURCE_OFFSET[:, None, None] + REGISTRATION_ERROR_PX
UPPER_NERVE = [(100, 100), (130, 300)]
LOWER_NERVE = [(250, 100), (240, 300)]
TARGET_IMAGE = render_frame(draw_band(UPPER_NERVE) | draw_band(LOWER_NERVE))


def create_target_labels(*centrelines):
    return create_plexus_labels(np.any([draw_band(points) for points in centrelines], axis=0))


def create_source_labels(*centrelines):
    return create_target_labels(*(points + SOURCE_OFFSET for points in centrelines))


def propagate_to_target(labels, source_labels, initial_labels=None):
    return propagate_edits(
        labels,
        initial_labels or labels,
        TARGET_IMAGE,
        source_labels,
        SOURCE_COORDINATES,
        NATIVE_UM_PER_PX,
    )


def test_propagate_edits_erases_only_the_erased_nerve():
    source = create_source_labels(UPPER_NERVE, LOWER_NERVE), create_source_labels(UPPER_NERVE)
    actual = propagate_to_target(create_target_labels(UPPER_NERVE, LOWER_NERVE), source)
    assert actual.equals(create_target_labels(UPPER_NERVE))


def test_propagate_edits_retraces_added_nerve_on_target_image():
    source = create_source_labels(UPPER_NERVE), create_source_labels(UPPER_NERVE, LOWER_NERVE)
    nerve_mask = propagate_to_target(create_target_labels(UPPER_NERVE), source).structures > 0
    assert compute_dice(nerve_mask[200:], draw_band(LOWER_NERVE)[200:]) > 0.85


def test_propagate_edits_ignores_unedited_source_structures():
    labels, source = create_target_labels(UPPER_NERVE), create_source_labels(LOWER_NERVE)
    assert propagate_to_target(labels, (source, source)).equals(labels)


def test_propagate_edits_preserves_local_edits():
    labels = paint_layer(
        create_target_labels(UPPER_NERVE, LOWER_NERVE), Layer.EPITHELIUM, draw_disc((50, 50), 20)
    )
    source = (
        create_source_labels(UPPER_NERVE, LOWER_NERVE),
        paint_layer(create_source_labels(UPPER_NERVE), Layer.STROMA),
    )
    actual = propagate_to_target(labels, source, initial_labels=create_target_labels(UPPER_NERVE))
    assert np.array_equal(actual.all_structures, labels.all_structures)
    assert (actual.layers[50, 50], actual.layers[200, 200]) == (Layer.EPITHELIUM, Layer.STROMA)
    assert (actual.layers[:, 330:] == Layer.PLEXUS).all(), "these columns are outside the overlap"


@pytest.mark.parametrize(
    ("old_value", "new_value"), [(0, 3), (3, 2), (3, 0)], ids=["added", "reclassified", "removed"]
)
def test_propagate_edits_applies_cell_edit(old_value, new_value):
    def create_disc_labels(value, centre):
        mask = draw_disc(centre, 5)
        return paint_structures(create_plexus_labels(), mask, value, NATIVE_UM_PER_PX)

    source = tuple(
        create_disc_labels(value, 60 + SOURCE_OFFSET) for value in (old_value, new_value)
    )
    structures = propagate_to_target(create_disc_labels(old_value, (60, 60)), source).structures
    assert (structures[60, 60], structures.max()) == (new_value, new_value)
