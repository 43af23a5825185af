from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import simulate_plexus_sequence

import subbasal
from subbasal.core.errors import ModelError
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.models.model import Model
from subbasal.models.registry import find_model
from subbasal.segmentation.inference import Segmenter


@pytest.fixture
def model():
    return Model.load(find_model("default"))


def test_segmenter_averages_ensemble_members(model):
    background_network = Model.load(find_model("default")).networks["structures"][0]
    background_network.head.bias.data.view(4, -1)[:] = torch.tensor([[50.0], [0], [0], [0]])
    ensemble_model = replace(
        model, networks={"structures": [model.networks["structures"][0], background_network]}
    )
    tiles = torch.from_numpy(simulate_plexus_sequence()[0].image)[None]
    single_output, ensemble_output = (
        Segmenter(candidate, "cpu")._predict_tiles("structures", tiles)[0, 1]
        for candidate in (model, ensemble_model)
    )
    assert torch.allclose(ensemble_output, single_output / 2, atol=1e-3)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")]
)
def test_predict_halves_batch_when_out_of_memory(model, monkeypatch, error):
    monkeypatch.setitem(subbasal.segmentation.inference.BATCH_PIXELS, "cpu", 4 * 384**2)
    segmenter = Segmenter(model, "cpu")
    images = [frame.image for frame in simulate_plexus_sequence()[:4]]
    max_batch_size = 1
    run_ensemble = segmenter._run_ensemble

    def run_with_memory_limit(stage, tiles):
        if len(tiles) > max_batch_size:
            raise error
        return run_ensemble(stage, tiles)

    monkeypatch.setattr(segmenter, "_run_ensemble", run_with_memory_limit)
    predicted = [
        prediction.labels.structures
        for prediction in segmenter.predict(images, (384, 384), NATIVE_UM_PER_PX)
    ]
    assert np.array_equal(predicted, subbasal.segment(images, device="cpu").structures)
    max_batch_size = 0
    with pytest.raises(ModelError, match="ran out of memory"):
        list(segmenter.predict(images, (384, 384), NATIVE_UM_PER_PX))
