"""The public `segment` function, and a cache of loaded models."""

from collections.abc import Callable, Collection
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from subbasal.core.errors import InputError
from subbasal.core.labels import Labels
from subbasal.core.pixel_size import resolve_pixel_size
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.validation import check_names, check_type, convert_to_array
from subbasal.io.frames import (
    BitDepthNormalizer,
    check_frame_count,
    check_image_size,
    find_stack_region,
)
from subbasal.models.model_card import STAGES, Stage
from subbasal.models.registry import DEFAULT_MODEL, find_model, list_model_files

if TYPE_CHECKING:
    from subbasal.segmentation.inference import Segmenter


def segment(
    images: ArrayLike,
    *,
    um_per_px: float | None = None,
    model: str | Path = DEFAULT_MODEL,
    device: str | None = None,
    stages: Collection[Stage] = STAGES,
    progress: ProgressCallback = ignore_progress,
) -> Labels:
    """Segment the layers and structures of a frame (h, w) or a stack (n, h, w).

    Parameters
    ----------
    images
        Grey values of any type; colour images have a last axis of 3 or 4. A text banner is cut
        off, and the labels then cover the square beside it. Padding and burnt-in text get the
        layer "other".
    um_per_px
        The pixel size. It may be left out for 384 x 384 px frames, which are taken as 400 µm.
    model
        A model's name or directory.
    device
        "cuda", "mps" or "cpu". By default, the first of these that is available.
    stages
        "layers", "structures" or both. Without "layers" the whole frame counts as plexus.
    progress
        Called after each frame with the number of finished frames and their total.

    Returns
    -------
    Labels
        ``structures`` and ``layers``, both uint8 and shaped like the frames.

    Raises
    ------
    InputError
        If an argument is invalid, or ``um_per_px`` is omitted for frames of another size.
    ModelError
        If the model cannot be found or loaded, or the device runs out of memory.
    """
    check_names(stages, STAGES, "stages")
    if not len(stages):
        raise InputError(f"stages must hold one or both of {STAGES}, got {stages!r}.")
    check_type(model, str | PathLike, "model", "a name or a path")
    check_type(device, str | None, "device", "a name, such as 'cpu'")
    check_type(progress, Callable, "progress", "a function")
    array = convert_to_array(images, "images")
    spatial_ndim = array.ndim - (array.ndim > 2 and array.shape[-1] in (1, 3, 4))
    if spatial_ndim not in (2, 3) or not array.size:
        raise InputError(f"images must have shape (h, w) or (n, h, w), got {array.shape}.")
    stack = array[None] if spatial_ndim == 2 else array
    check_image_size(*stack.shape[1:3])
    check_frame_count(len(stack))
    stack = stack[:, *find_stack_region(stack)]
    height, width = stack.shape[1:3]
    resolved_um_per_px = resolve_pixel_size((height, width), um_per_px)
    frames = map(BitDepthNormalizer(stack).convert_to_grey, stack)
    predictions = load_segmenter(find_model(model), device).predict(
        frames, (height, width), resolved_um_per_px, stages
    )
    structures, layers = np.empty((2, len(stack), height, width), np.uint8)
    for index, prediction in enumerate(predictions):
        structures[index] = prediction.labels.all_structures
        layers[index] = prediction.labels.layers
        progress(index + 1, len(stack))
    return Labels(structures[0], layers[0]) if spatial_ndim == 2 else Labels(structures, layers)


def load_segmenter(directory: Path, device: str | None = None) -> "Segmenter":
    """Return a cached `Segmenter`, which is reloaded if the model's files have changed.

    Parameters
    ----------
    directory
        The model directory.
    device
        A device name, as for `select_device`.
    """
    modification_times = tuple(path.stat().st_mtime_ns for path in list_model_files(directory))
    return _load_cached(directory.resolve(), device, modification_times)


@lru_cache(maxsize=4)
def _load_cached(
    directory: Path, device: str | None, _modification_times: tuple[int, ...]
) -> "Segmenter":
    from subbasal.models.model import Model
    from subbasal.segmentation.inference import Segmenter

    return Segmenter(Model.load(directory), device)
