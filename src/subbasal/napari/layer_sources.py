"""Tags in a napari layer's metadata that say what this plugin created the layer from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from subbasal.io.scan_preview import ScanPreview
from subbasal.io.scans import Stack

LAYER_SOURCE_KEY = "subbasal"
OVERLAY_SOURCE = "overlay"
"""The source of a layer that only displays information about the current frame."""

ScanLayerSource = Stack | ScanPreview
"""The sources of a layer that the reader created from a scan's files."""


@dataclass(frozen=True)
class StudyLayerSource:
    """A placeholder layer, which the panel replaces with a stack of the study at ``path``."""

    path: Path


@dataclass(frozen=True)
class StackLayerSource:
    """A layer with the images of a study's stack."""

    study_path: Path
    stack_id: str


@dataclass(frozen=True)
class TracingsLayerSource:
    """A layer with the tracings of the NeuronJ file at ``path``."""

    path: Path


def get_layer_source(layer: Any) -> object:
    """Return the source of ``layer``, or None if this plugin did not create it from one."""
    return layer.metadata.get(LAYER_SOURCE_KEY)
