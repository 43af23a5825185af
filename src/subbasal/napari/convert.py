"""Conversion between napari's image layers and stacks of frames. It does not import Qt."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subbasal.core.errors import InputError
from subbasal.core.frame_store import FrameStore, LazyFrameStore
from subbasal.core.labels import FRAME_PX, GrayImage
from subbasal.core.pixel_size import get_default_pixel_size
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.imaging.banner import Region, can_have_banner, get_full_region
from subbasal.io.calibration import get_square_pixel_size
from subbasal.io.discovery import sort_naturally
from subbasal.io.files import is_hidden_file
from subbasal.io.frames import (
    BitDepthNormalizer,
    check_frame_count,
    check_image_size,
    convert_to_frame,
    find_stack_region,
)
from subbasal.io.images import TIFF_SUFFIXES, ImageFile, read_header
from subbasal.io.scan_preview import ScanPreview
from subbasal.io.scans import Stack, StreamedStack
from subbasal.napari.layer_sources import LAYER_SOURCE_KEY, get_layer_source

LayerData = tuple[Any, dict[str, Any], str]
"""napari's description of a layer: its data, its options and its type."""

_FRAME_REGION_KEY = "subbasal frame region"
"""The metadata key of the region that a layer's frames occupy, beside a banner."""


def create_image_layer_data(
    images: FrameStore, name: str, um_per_px: float | None, layer_source: object = None
) -> LayerData:
    """Describe an image layer.

    Parameters
    ----------
    images
        Shape (n, h, w) or (h, w).
    name
        The layer's name.
    um_per_px
        The pixel size in µm, or None for a layer in pixels.
    layer_source
        What `get_layer_source` will return for the layer.
    """
    ndim = len(images.shape)
    options = {
        "name": name,
        "rgb": False,
        "contrast_limits": (0, 255),
        "metadata": {LAYER_SOURCE_KEY: layer_source},
        "axis_labels": ("frame", "y", "x")[-ndim:],
    }
    if um_per_px:
        options["scale"] = (1,) * (ndim - 2) + (um_per_px, um_per_px)
        options["units"] = ("pixel",) * (ndim - 2) + ("µm", "µm")
    return images, options, "image"


def get_transform_options(layer: Any, *, flat: bool = False) -> dict[str, Any]:
    """Return the options that align a new layer with the frames of ``layer``.

    With ``flat`` they are for a 2-D layer, which napari displays over every frame.
    """
    axes = slice(-2 if flat else 0, None)
    affine_indices = [*range(layer.ndim)[axes], layer.ndim]
    origin = np.zeros(layer.ndim)
    frame_origin = np.append(origin[:-2], [side.start for side in get_frame_region(layer)])
    affine = np.array(layer.affine.affine_matrix)
    affine[:-1, -1] += np.subtract(layer.data_to_world(frame_origin), layer.data_to_world(origin))
    return {
        "scale": layer.scale[axes],
        "translate": layer.translate[axes],
        "rotate": layer.rotate[axes, axes],
        "shear": layer.shear[-1:] if flat else layer.shear,
        "affine": affine[np.ix_(affine_indices, affine_indices)],
        "units": layer.units[axes],
        "axis_labels": layer.axis_labels[axes],
    }


def get_frames_shape(layer: Any) -> tuple[int, ...]:
    """Return the shape of an image layer at full resolution, without any colour axis."""
    return tuple(int(length) for length in layer.level_shapes[0][: layer.ndim])


def get_frame_region(layer: Any) -> Region:
    """Return the part of a layer's images that `convert_to_stack` found to be no banner."""
    full_region = get_full_region(get_frames_shape(layer)[-2:])
    region: Region = layer.metadata.get(_FRAME_REGION_KEY, full_region)
    return region


def is_uncalibrated(layer: Any) -> bool:
    """Return whether a layer has no scale, offset or unit, as an ordinary reader leaves it."""
    return bool(
        (layer.scale == 1).all() and not layer.translate.any() and str(layer.units[-1]) == "pixel"
    )


def get_layer_pixel_size(layer: Any) -> float | None:
    """Return a layer's pixel size in µm, or None if it is unknown or invalid."""
    with suppress(InputError):
        return _find_pixel_size(layer)
    return None


def convert_to_stack(layer: Any, progress: ProgressCallback = ignore_progress) -> StreamedStack:
    """Return the frames of any image layer: lazy, multiscale, colour, deep or with a banner.

    This can read every frame or file header, so call it on a worker thread.

    Raises
    ------
    InputError
        If the layer has several stack axes, exceeds the limits, or has pixels that are not square.
    """
    layer_source, data = get_layer_source(layer), _get_full_resolution_data(layer)
    if isinstance(layer_source, Stack) and layer_source.images is data:
        return StreamedStack.from_stack(layer_source)
    if isinstance(layer_source, ScanPreview) and isinstance(data, LazyFrameStore):
        return layer_source.stream_stack(progress)
    return _convert_external_layer(layer)


def _convert_external_layer(layer: Any) -> StreamedStack:
    """Convert a layer that another reader or a script has created."""
    *leading_shape, height, width = get_frames_shape(layer)
    if sum(length > 1 for length in leading_shape) > 1:
        raise InputError(
            f"'{layer.name}' has {layer.ndim} axes. Split it into stacks of frames first."
        )
    check_image_size(height, width)
    check_frame_count(frame_count := math.prod(leading_shape))
    um_per_px, data = _find_pixel_size(layer), _get_full_resolution_data(layer)

    def iter_images(region: tuple[slice, ...] = ()) -> Iterator[NDArray[Any]]:
        return (np.asarray(data[index])[region] for index in np.ndindex(*leading_shape))

    rows, columns = region = layer.metadata[_FRAME_REGION_KEY] = find_stack_region(iter_images())
    normalizer = BitDepthNormalizer(iter_images(region))
    location = Path(layer.source.path).absolute() if layer.source.path else None
    file_stem = location.stem if location and location.is_file() and frame_count == 1 else None

    def iter_named_images() -> Iterator[tuple[str, GrayImage]]:
        for frame_number, image in enumerate(iter_images(region), start=1):
            yield file_stem or str(frame_number), normalizer.convert_to_grey(image)

    return StreamedStack(
        iter_named_images,
        (frame_count, rows.stop - rows.start, columns.stop - columns.start),
        um_per_px,
        layer.name,
        location=location if location and location.exists() else None,
        named=file_stem is not None,
    )


def _find_pixel_size(layer: Any) -> float | None:
    """Return the layer's scale if it has units of length, else its file's, else the default."""
    if all(unit.is_compatible_with("µm") for unit in layer.units[-2:]):
        height_um, width_um = (
            float((abs(layer.scale[axis]) * layer.units[axis]).m_as("µm")) for axis in (-2, -1)
        )
        try:
            return get_square_pixel_size(width_um, height_um)
        except InputError as error:
            raise InputError(f"'{layer.name}': {error}") from error
    if (header := _read_source_header(layer)) and header.um_per_px:
        return header.um_per_px
    *leading_shape, height, width = get_frames_shape(layer)
    if min(height, width) == FRAME_PX and can_have_banner((height, width)):
        first_image = _get_full_resolution_data(layer)[(0,) * len(leading_shape)]
        height, width = convert_to_frame(np.asarray(first_image)).shape
    return get_default_pixel_size((height, width))


def _read_source_header(layer: Any) -> ImageFile | None:
    """Return the header of the TIFF, or a directory's first, that another reader has opened."""
    if not layer.source.path or get_layer_source(layer) is not None:
        return None
    location = Path(layer.source.path)
    paths = sort_naturally(location.iterdir()) if location.is_dir() else [location]
    for path in paths:
        if (
            path.suffix.lower() in TIFF_SUFFIXES
            and not is_hidden_file(path.name)
            and path.is_file()
        ):
            header = read_header(path)
            # A layer of another size has been resampled, so the calibration no longer applies.
            return header if sorted(header.shape) == sorted(get_frames_shape(layer)[-2:]) else None
    return None


def _get_full_resolution_data(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data
