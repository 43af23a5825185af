import pickle

import numpy as np
import pytest

from subbasal import Labels, Layer, Structure


@pytest.fixture
def labels():
    shape = (2, 4, 4)
    labels = Labels(np.ones(shape, np.uint8), np.full(shape, Layer.PLEXUS, np.uint8))
    assert labels.structures.all()
    return labels


def test_structures_reflects_layer_edit(labels):
    labels.layers[1] = Layer.STROMA
    assert labels.structures.sum(axis=(1, 2)).tolist() == [16, 0]
    labels.layers[1] = Layer.PLEXUS
    assert labels.structures.all()


def test_structures_reflects_all_structures_edit(labels):
    labels.all_structures[0, 0, 0] = Structure.NEUROMA
    assert labels.structures[0, 0, 0] == Structure.NEUROMA


def test_structures_preserves_in_place_edit(labels):
    labels.structures[0, :2] = Structure.BACKGROUND
    labels.layers[0, :, 0] = Layer.STROMA
    assert labels.all_structures[0].sum() == 8
    assert labels.structures[0].sum() == 6


def test_pickle_preserves_structures_edit(labels):
    labels.structures[:] = Structure.BACKGROUND
    assert not pickle.loads(pickle.dumps(labels)).structures.any()
