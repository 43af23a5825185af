"""napari's own tools on Labels layers whose frames are decoded on demand."""

import numpy as np
import pytest
from helpers import open_session
from napari.layers._layer_actions import _duplicate_layer

from subbasal import Structure
from subbasal.study.records import Status

CELL = Structure.IMMUNE_CELL
TOOLS = {
    "brush": lambda layer, index: layer.paint((index, 30, 30), CELL),
    "fill": lambda layer, index: layer.fill((index, 30, 30), CELL),
    "polygon": lambda layer, index: layer.paint_polygon(
        [(index, 20, 20), (index, 20, 60), (index, 60, 20)], CELL
    ),
    "data_setitem": lambda layer, index: layer.data_setitem(
        tuple(np.array([[index], [30], [30]])), CELL
    ),
}


def get_displayed_value(layer):
    return layer.get_value(layer._slice_input.ndim * (30,))


@pytest.mark.parametrize("tool", TOOLS)
def test_commit_painting_displays_undoes_and_saves_edit(study_driver, study, tool):
    layer = study_driver.controller.layer_manager.structures_layer
    original_structures = layer.data.copy()
    assert not (original_structures[:, 30, 30] == CELL).any()
    for index in (0, 3):  # The displayed frame, and another.
        TOOLS[tool](layer, index)
        study_driver.wait_for_jobs()
    assert study_driver.session.get_indices(Status.CORRECTED) == {0, 3}
    assert get_displayed_value(layer) == CELL
    for _ in range(2):
        layer.undo()
    assert np.array_equal(layer.data, original_structures)
    assert get_displayed_value(layer) != CELL
    for _ in range(2):
        layer.redo()
    study_driver.controller.close_session()
    with open_session(study, study_driver.controller.grader.name) as session:
        assert np.flatnonzero(session.structures[:, 30, 30] == CELL).tolist() == [0, 3]


def test_commit_painting_makes_one_step_of_brush_across_frames(study_driver):
    layer = study_driver.controller.layer_manager.structures_layer
    layer.n_edit_dimensions, layer.brush_size = 3, 3
    layer.paint((2, 30, 30), CELL)
    study_driver.wait_for_jobs()
    assert study_driver.session.get_indices(Status.CORRECTED) == {1, 2, 3}
    layer.undo()
    assert study_driver.session.count_frames(Status.CORRECTED) == 0


def test_duplicated_layer_ignores_later_edits(study_driver):
    layers = study_driver.viewer.layers
    layers.selection.active = layers["structures"]
    _duplicate_layer(layers)
    layers["structures"].paint((0, 30, 30), CELL)
    study_driver.wait_for_jobs()
    assert layers["structures"].data[0, 30, 30] == CELL != layers["structures copy"].data[0, 30, 30]
