"""Two-stage inference: AAR-Net for layers, SNP-Net for structures, then postprocessing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from subbasal.core.labels import (
    FRAME_PX,
    NATIVE_UM_PER_PX,
    FloatArray,
    GrayImage,
    LabelImage,
    Labels,
    Layer,
    Mask,
    create_empty_labels,
)
from subbasal.core.parallel import iter_batches, map_in_threads
from subbasal.imaging.non_tissue import fill_by_reflection, find_non_tissue
from subbasal.imaging.resampling import compute_resampled_shape, resize_image, resize_labels
from subbasal.io.frames import check_image_size
from subbasal.models.devices import (
    get_device_name,
    get_inference_dtype,
    is_out_of_memory,
    limit_to_one_thread,
    raise_mmap_threshold,
    select_device,
    translate_memory_errors,
)
from subbasal.models.model import Model
from subbasal.models.model_card import STAGES, PostprocessingConfig, Stage
from subbasal.segmentation.decoding import (
    LOGIT_SCALE,
    LOGIT_ZERO_POINT,
    compute_probabilities,
    decode_layers,
    decode_structures,
)
from subbasal.segmentation.fibres import bridge_gaps, remove_fragments
from subbasal.segmentation.postprocessing import resolve_objects
from subbasal.segmentation.prediction import Prediction
from subbasal.segmentation.tiling import TILE_PX, predict_tiled

BATCH_PIXELS = {"cpu": 384**2, "mps": 8 * 384**2, "cuda": 32 * 384**2}
_NEUROMA_AREA_PX = 40
_PreparedFrame = tuple[GrayImage, Mask]
"""The network input, and the non-tissue mask in the shape of the original image."""
_DecodedFrame = tuple[_PreparedFrame, dict[Stage, NDArray[np.uint8]]]
"""The prepared frame, and the decoded planes of each stage."""


class Segmenter:
    """Runs a model on a device. The result for a frame does not depend on other frames.

    Parameters
    ----------
    model
        The model. Its networks are copied.
    device
        A device name, as for `select_device`.
    """

    def __init__(self, model: Model, device: str | None = None) -> None:
        raise_mmap_threshold()
        self.card = model.card
        self.device = select_device(device)
        self._tracer = model.tracer
        self._batch_pixels = BATCH_PIXELS[self.device.type]
        dtype = get_inference_dtype(self.device)
        self._networks = {
            stage: [network.optimize_for_inference(dtype).to(self.device) for network in members]
            for stage, members in model.networks.items()
        }

    @property
    def device_name(self) -> str:
        """The display name of the device."""
        return get_device_name(self.device)

    def predict(
        self,
        images: Iterable[GrayImage],
        shape: tuple[int, int],
        um_per_px: float,
        stages: Collection[Stage] = STAGES,
    ) -> Iterator[Prediction]:
        """Segment frames lazily, in order.

        Padding and burnt-in text are always `Layer.OTHER`, with no structure.

        Parameters
        ----------
        images
            The frames, each of ``shape``.
        shape
            The height and width in pixels.
        um_per_px
            The pixel size. Frames are resampled to the model's pixel size, and the labels back.
        stages
            The stages to run. Without "layers" the whole frame counts as plexus.

        Returns
        -------
        Iterator[Prediction]
            One prediction for each frame, of ``shape``.

        Raises
        ------
        ModelError
            If the device runs out of memory at a batch size of 1.
        """
        working_shape = compute_resampled_shape(shape, um_per_px, self.card.um_per_px)
        check_image_size(*np.maximum(working_shape, 64))
        prepared = (_prepare_image(image, working_shape) for image in images)
        batch_size = max(self._batch_pixels // (working_shape[0] * working_shape[1]), 1)
        batches = iter_batches(prepared, batch_size)
        decode_batch = partial(self._decode_batch, stages=stages)
        build_prediction = partial(self._build_prediction, stages=stages, shape=shape)
        if self.device.type != "cpu":  # Postprocess in threads, so that the GPU is not idle.
            return map_in_threads(build_prediction, chain.from_iterable(map(decode_batch, batches)))

        def predict_batch(batch: Sequence[_PreparedFrame]) -> list[Prediction]:
            return list(map(build_prediction, decode_batch(batch)))

        first_batches = list(islice(batches, 2))
        batches = chain(first_batches, batches)
        if len(first_batches) < 2 or max(working_shape) > TILE_PX:
            return chain.from_iterable(map(predict_batch, batches))
        # One frame per core is a quarter faster than intra-op parallelism on each frame.
        return chain.from_iterable(
            map_in_threads(predict_batch, batches, torch.get_num_threads(), limit_to_one_thread)
        )

    def predict_neuroma_logits(self, frames: Iterable[GrayImage]) -> FloatArray:
        """Return `Prediction.neuroma_logit` for each of ``frames``, which are 384 x 384 px."""
        predictions = self.predict(frames, (FRAME_PX, FRAME_PX), NATIVE_UM_PER_PX)
        return np.array([prediction.neuroma_logit for prediction in predictions], float)

    @torch.inference_mode()
    def _decode_batch(
        self, frames: Sequence[_PreparedFrame], stages: Collection[Stage]
    ) -> list[_DecodedFrame]:
        decoders: dict[Stage, Callable[[Tensor], Tensor]] = {
            "layers": decode_layers,
            "structures": partial(decode_structures, config=self.card.clean_up),
        }
        with translate_memory_errors(self.device):
            images = torch.from_numpy(np.stack([image for image, _ in frames])).to(self.device)
            decoded = {
                stage: predict_tiled(images, partial(self._predict_tiles, stage), decoders[stage])
                for stage in stages
                if stage in self._networks
            }
        arrays = {stage: tensor.cpu().numpy() for stage, tensor in decoded.items()}
        return [
            (frame, {stage: array[index] for stage, array in arrays.items()})
            for index, frame in enumerate(frames)
        ]

    def _predict_tiles(self, stage: Stage, tiles: Tensor) -> Tensor:
        """Return the mean probabilities of ``tiles``, halving the batch if memory runs out."""
        while True:
            batch_size = max(self._batch_pixels // tiles[0].numel(), 1)
            try:
                outputs = [self._run_ensemble(stage, batch) for batch in tiles.split(batch_size)]
                return outputs[0] if len(outputs) == 1 else torch.cat(outputs)
            except (RuntimeError, MemoryError) as error:
                if batch_size == 1 or not is_out_of_memory(error):
                    raise
                self._batch_pixels //= 2

    def _run_ensemble(self, stage: Stage, tiles: Tensor) -> Tensor:
        member_probabilities = [
            compute_probabilities(network(tiles[:, None].float()))
            for network in self._networks[stage]
        ]
        if len(member_probabilities) == 1:
            return member_probabilities[0]
        return torch.stack(member_probabilities).mean(dim=0)

    def _build_prediction(
        self, frame: _DecodedFrame, stages: Collection[Stage], shape: tuple[int, int]
    ) -> Prediction:
        (image, non_tissue_mask), decoded = frame
        neuroma_logit = None
        tissue_mask = ~non_tissue_mask
        empty_labels = create_empty_labels(image.shape)
        structures = empty_labels.all_structures
        layers = empty_labels.layers
        uncertain_mask = np.zeros(image.shape, bool)
        fold_mask = None
        if "layers" in decoded:
            layers, confident_mask, *fold_planes = decoded["layers"]
            if fold_planes:
                fold_mask = (resize_labels(fold_planes[0], shape) > 0) & tissue_mask
            uncertain_mask |= confident_mask == 0
        if "structures" in decoded:
            raw_structures, confident_mask, neuroma_logits, gap_mask = decoded["structures"]
            structures = _postprocess_structures(
                raw_structures, gap_mask.view(bool), self.card.clean_up
            )
            neuroma_logit = _compute_neuroma_logit(
                neuroma_logits, layers * resize_labels(tissue_mask.view(np.uint8), image.shape)
            )
            uncertain_mask |= _compute_uncertain_mask(raw_structures, confident_mask)
        elif self._tracer and "structures" in stages:
            nerve_mask, low_confidence_mask = self._tracer.trace_nerves(image)
            structures = nerve_mask.view(np.uint8)
            uncertain_mask = uncertain_mask | low_confidence_mask
        structures, layers, uncertain = (
            resize_labels(array, shape) * tissue_mask
            for array in (structures, layers, uncertain_mask.view(np.uint8))
        )
        return Prediction(
            Labels(structures, layers), uncertain.view(bool), neuroma_logit, fold_mask
        )


def _prepare_image(image: GrayImage, working_shape: tuple[int, int]) -> _PreparedFrame:
    non_tissue_mask = find_non_tissue(image)
    return resize_image(fill_by_reflection(image, non_tissue_mask), working_shape), non_tissue_mask


def _postprocess_structures(
    structures: LabelImage, gap_mask: Mask, config: PostprocessingConfig
) -> LabelImage:
    structures = resolve_objects(structures, config)
    if config.max_gap_length:
        structures = bridge_gaps(structures, gap_mask, config.max_gap_length)
    if config.min_fragment_length:
        structures = remove_fragments(structures, config.min_fragment_length)
    return structures


def _compute_neuroma_logit(quantized_logits: NDArray[np.uint8], layers: LabelImage) -> float:
    """Return the highest logit that `_NEUROMA_AREA_PX` plexus pixels all reach."""
    plexus_logits = (quantized_logits * (layers == Layer.PLEXUS.value)).ravel()
    quantized_logit = float(np.sort(plexus_logits, kind="stable")[-_NEUROMA_AREA_PX:][0])
    return (quantized_logit - LOGIT_ZERO_POINT) / LOGIT_SCALE


def _compute_uncertain_mask(raw_structures: LabelImage, confident_mask: NDArray[np.uint8]) -> Mask:
    """Return the low-confidence pixels, except those on the boundary of a confident object."""
    # Every object has a low-confidence boundary, which a grader does not need to review.
    low_confidence_mask = confident_mask == 0
    boundary_mask = ndimage.binary_dilation(
        (raw_structures > 0) & ~low_confidence_mask, np.ones((3, 3)), mask=low_confidence_mask
    )
    return low_confidence_mask & ~boundary_mask
