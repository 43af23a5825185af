"""The reader and sample contributions: scans, studies and NeuronJ tracings as napari layers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path

import napari
import numpy as np
from napari.utils.notifications import show_warning

from subbasal.core.errors import InputError
from subbasal.core.frame_store import blank_unreadable_frames
from subbasal.core.labels import FRAME_PX
from subbasal.io import neuronj
from subbasal.io.discovery import StackSource
from subbasal.io.frames import MAX_SIDE_PX
from subbasal.io.scan_preview import ScanPreview, find_stacks_quickly
from subbasal.io.scans import StackReader, read_stack
from subbasal.io.user_data import get_data_directory
from subbasal.napari.convert import LayerData, create_image_layer_data
from subbasal.napari.layer_sources import LAYER_SOURCE_KEY, StudyLayerSource, TracingsLayerSource
from subbasal.study.store import StudyStore, is_study

MAX_EAGER_FRAME_COUNT = 200
"""Up to this many frames of the usual size are read before the first is displayed."""
MAX_STACK_COUNT = 200
"""Each stack is a layer, and napari becomes unusable with more."""
Paths = str | Sequence[str]


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """Return `read_layers`, or None for a URL or a Zarr store, which other plugins read."""
    first_path = path if isinstance(path, str | Path) else path[0]
    return None if "://" in str(first_path) or Path(first_path).suffix == ".zarr" else read_layers


def read_layers(paths: Paths) -> list[LayerData]:
    """Return the layers of a study, of NeuronJ files, or of the stacks in and below ``paths``.

    Of several stacks only the first is visible, and it is on top. A notification names the files
    that are unreadable.

    Raises
    ------
    InputError
        If no file is readable, or there are more than `MAX_STACK_COUNT` stacks.
    """
    path_list = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if is_study(path_list[0]):
        return [_create_study_layer(path_list[0])]
    if path_list[0].suffix.lower() == neuronj.SUFFIX:
        return list(map(_create_tracings_layer, path_list))
    return _create_scan_layers(path_list)


def read_sample() -> list[LayerData]:
    """Return the layer of the simulated sample scan."""
    sample = resources.files("subbasal_manifest") / "sample_data" / "scan.tif"
    with resources.as_file(sample) as path:
        stack = read_stack(path)
    # With this location its study goes into the user's data directory, not into the package.
    stack = replace(stack, name="simulated scan", location=get_data_directory() / "sample")
    return [create_image_layer_data(stack.images, stack.name, stack.um_per_px, stack)]


def _create_scan_layers(paths: Sequence[Path]) -> list[LayerData]:
    discovery = find_stacks_quickly(paths, MAX_EAGER_FRAME_COUNT)
    sources, errors = discovery.sources, discovery.errors
    if len(sources) > MAX_STACK_COUNT:
        raise InputError(
            f"{len(sources):,} stacks exceed the limit of {MAX_STACK_COUNT} layers. "
            "Use 'Add scans…' in the panel's Study tab."
        )
    if _can_read_eagerly(sources):
        stacks = filter(None, (StackReader(source, errors).read_stack() for source in sources))
        layers = [
            create_image_layer_data(stack.images, stack.name, stack.um_per_px, stack)
            for stack in stacks
        ]
    else:
        layers = list(map(_create_preview_layer, sources))
    if not layers:
        raise InputError("\n".join(errors))
    if errors:
        show_warning("\n".join(["Some files were left out:", *errors]))
    for _, options, _ in layers[1:]:
        options["visible"] = False
    return layers[::-1]


def _can_read_eagerly(sources: Sequence[StackSource]) -> bool:
    # A small frame counts as one of the usual size, since its file costs as much to open.
    pixel_count = sum(
        source.frame_count * max(math.prod(source.files[0].shape), FRAME_PX**2)
        for source in sources
    )
    return pixel_count <= MAX_EAGER_FRAME_COUNT * FRAME_PX**2


def _create_preview_layer(source: StackSource) -> LayerData:
    preview = ScanPreview.from_source(source)
    images = blank_unreadable_frames(preview.images, show_warning)
    return create_image_layer_data(images, source.name, preview.um_per_px, preview)


def _create_study_layer(path: Path) -> LayerData:
    """Return a placeholder, which the panel replaces with the grader's latest stack."""
    from qtpy.QtCore import QTimer

    StudyStore(path)  # Raises here, where napari reports it, if the study cannot be opened.
    if viewer := napari.current_viewer():
        QTimer.singleShot(0, lambda: viewer.window.add_plugin_dock_widget("subbasal"))
    placeholder = np.zeros((2, 2), np.uint8)
    return create_image_layer_data(placeholder, "opening the study", None, StudyLayerSource(path))


def _create_tracings_layer(path: Path) -> LayerData:
    """Return a Shapes layer, which the panel converts to nerve labels if a stack is open."""
    tracings = neuronj.read_tracings(path, (MAX_SIDE_PX, MAX_SIDE_PX))
    options = {
        "name": path.stem,
        "shape_type": "path",
        "edge_color": "red",
        "metadata": {LAYER_SOURCE_KEY: TracingsLayerSource(path)},
    }
    return [points for points in tracings if np.ptp(points, axis=0).any()], options, "shapes"
