"""Keeps a stack's labels over its own image and no other."""

from typing import Any

from napari.layers import Image

from subbasal.napari.layer_sources import OVERLAY_SOURCE, StudyLayerSource, get_layer_source


def is_scan_layer(layer: Any) -> bool:
    """Return whether ``layer`` is an image, other than the panel's overlays and placeholders."""
    layer_source = get_layer_source(layer)
    is_auxiliary = isinstance(layer_source, StudyLayerSource) or layer_source == OVERLAY_SOURCE
    return isinstance(layer, Image) and not is_auxiliary


def list_scan_layers(viewer: Any) -> list[Any]:
    """Return the layers for which `is_scan_layer` holds, the lowest first."""
    return list(filter(is_scan_layer, viewer.layers))


def show_single_scan(viewer: Any, image_layer: Any) -> None:
    """Make ``image_layer`` visible, and hide every other scan."""
    for layer in list_scan_layers(viewer):
        layer.visible = layer is image_layer
