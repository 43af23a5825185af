"""Calibration of trained networks on simulated validation frames."""

from collections.abc import Sequence

import numpy as np
import torch

from subbasal.core.labels import LabelImage, Layer, Structure
from subbasal.metrics.morphometry import count_objects
from subbasal.models.model import Model
from subbasal.models.model_card import PostprocessingConfig
from subbasal.models.unet import CLASS_COUNT, GaborUNet
from subbasal.screening.scoring import fit_calibration
from subbasal.segmentation.decoding import decode_structures
from subbasal.segmentation.inference import Segmenter
from subbasal.segmentation.postprocessing import resolve_objects
from subbasal.training.samples import Sample

_BIAS_CANDIDATES = (0.0, -0.4, 0.4, -0.8, 0.8, -1.2, 1.2)
_COUNTED_CLASSES = [Structure.NEUROMA.value, Structure.IMMUNE_CELL.value]


@torch.no_grad()
def calibrate_class_bias(
    network: GaborUNet, config: PostprocessingConfig, samples: Sequence[Sample]
) -> None:
    """Shift the neuroma and immune cell logits of ``network`` in place.

    Both classes are reported as counts, so each gets the bias with which its total count after
    post-processing is nearest to that of ``samples``. Among equal errors the smallest bias wins.
    """
    biases = torch.zeros(len(_BIAS_CANDIDATES), CLASS_COUNT)
    biases[:, _COUNTED_CLASSES] = torch.tensor(_BIAS_CANDIDATES)[:, None]
    count_errors = np.zeros((len(biases), len(_COUNTED_CLASSES)))
    for sample in samples:
        plexus_mask = sample.labels.layers == Layer.PLEXUS.value
        if not plexus_mask.any():
            continue
        logits = network(torch.from_numpy(sample.image)[None, None].float())
        decoded = decode_structures((logits + biases[..., None, None]).softmax(dim=1), config)
        count_errors += [
            _count_objects(resolve_objects(structures, config) * plexus_mask)
            for structures in decoded[:, 0].numpy()
        ]
        count_errors -= _count_objects(sample.labels.structures)
    best_biases = torch.tensor(_BIAS_CANDIDATES)[np.abs(count_errors).argmin(axis=0)]
    print(f"bias of neuromas and immune cells: {best_biases.numpy()}")
    assert network.head.bias is not None
    network.head.bias.view(CLASS_COUNT, -1)[_COUNTED_CLASSES] += best_biases[:, None]


def _count_objects(structures: LabelImage) -> list[int]:
    return [count_objects(structures == value) for value in _COUNTED_CLASSES]


def fit_screening_calibration(model: Model, samples: Sequence[Sample]) -> tuple[float, float]:
    """Return the slope and offset from the strongest neuroma's logit to that of its frame."""
    return fit_calibration(
        Segmenter(model).predict_neuroma_logits(sample.image for sample in samples),
        [bool(np.any(sample.labels.structures == Structure.NEUROMA)) for sample in samples],
    )
