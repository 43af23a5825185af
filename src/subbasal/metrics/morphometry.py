"""Computes the clinical metrics of one frame from its labels."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from subbasal.core.errors import InputError
from subbasal.core.labels import (
    ALL_CLASSES,
    MAX_OFF_PLEXUS_FRACTION,
    LabelClass,
    LabelImage,
    Labels,
    Layer,
    Mask,
    Structure,
    compute_off_plexus_fraction,
    create_empty_labels,
)
from subbasal.core.pixel_size import resolve_pixel_size
from subbasal.core.validation import check_names, check_type, convert_to_array
from subbasal.imaging.centreline_graph import CentrelineGraph, build_centreline_graph
from subbasal.metrics import geometry
from subbasal.metrics.record import FIELD_MM2, METRIC_INFO, MIN_PLEXUS_FRACTION, Metrics
from subbasal.metrics.trunks import Trunk, count_branches, find_trunks


@dataclass(frozen=True)
class FrameAnalysis:
    """A frame's metrics, with the centreline graph and the trunks that they derive from."""

    metrics: Metrics
    graph: CentrelineGraph
    trunks: list[Trunk]


def measure(
    structures: ArrayLike,
    layers: ArrayLike | None = None,
    *,
    um_per_px: float | None = None,
    whorl: bool = False,
    classes: Collection[LabelClass] = ALL_CLASSES,
) -> Metrics:
    """Return the clinical metrics of one frame.

    Parameters
    ----------
    structures, layers
        Label images (h, w). Only structures on the plexus are measured. Without ``layers``, the
        whole frame is plexus. A boolean ``structures`` is a nerve mask.
    um_per_px
        The pixel size in µm. It is optional for a 384 x 384 px frame, whose default is 400/384.
    whorl
        Whether the frame shows the whorl, where trunks are not counted.
    classes
        The annotated classes, of "nerve", "neuroma", "immune cell" and "layers". The metrics of
        the others are None.

    Returns
    -------
    Metrics
        With less plexus than a tenth of the frame and of a 400 µm field, only
        ``plexus_area_mm2`` and ``nerve_length_mm`` have values.

    Raises
    ------
    InputError
        If an argument has an invalid type, shape or value, or the pixel size is unknown.
    """
    check_names(classes, ALL_CLASSES, "classes")
    check_type(whorl, bool | np.bool_ | int | np.integer, "whorl", "True or False")
    structures = _convert_label_image(structures, "structures")
    if layers is None:
        layers = create_empty_labels(structures.shape).layers
    elif convert_to_array(layers, "layers").dtype == bool:
        raise InputError("layers must hold Layer values, got booleans. Pass mask * Layer.PLEXUS.")
    layers = _convert_label_image(layers, "layers")
    if layers.shape != structures.shape:
        raise InputError(
            f"structures and layers must have one shape, got {structures.shape} and {layers.shape}."
        )
    um_per_px = resolve_pixel_size(structures.shape, um_per_px)
    return compute_metrics(Labels(structures, layers), um_per_px, whorl, classes)


def _convert_label_image(values: ArrayLike, parameter: str) -> LabelImage:
    array = convert_to_array(values, parameter)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{parameter} must be one frame of shape (h, w), got {array.shape}.")
    if not (array.min() >= 0 and array.max() <= 3 and (array == array.astype(np.uint8)).all()):
        raise InputError(
            f"{parameter} must contain only 0, 1, 2 and 3. For a nerve mask, pass mask > 0."
        )
    return array.astype(np.uint8, copy=False)


def compute_metrics(
    labels: Labels, um_per_px: float, whorl: bool, classes: Collection[LabelClass]
) -> Metrics:
    """Return the metrics of `analyse_frame` alone, which are small enough to send to a process."""
    return analyse_frame(labels, um_per_px, whorl=whorl, classes=classes).metrics


def analyse_frame(
    labels: Labels,
    um_per_px: float,
    *,
    whorl: bool = False,
    classes: Collection[LabelClass] = ALL_CLASSES,
) -> FrameAnalysis:
    """Return the metrics, the centreline graph and the trunks of one frame.

    Parameters
    ----------
    labels
        Label images of shape (h, w).
    um_per_px
        The pixel size in µm.
    whorl
        Whether the frame shows the whorl. Trunks are not counted there, nor in a frame with more
        than `MAX_OFF_PLEXUS_FRACTION` outside the plexus.
    classes
        The annotated classes. The metrics of the others are None.
    """
    structures = labels.structures
    graph = build_centreline_graph(structures, um_per_px)
    area_mm2 = int(np.count_nonzero(labels.layers == Layer.PLEXUS.value)) * um_per_px**2 / 1e6
    if not area_mm2:
        return FrameAnalysis(Metrics(), graph, [])
    if area_mm2 < MIN_PLEXUS_FRACTION * min(FIELD_MM2, structures.size * um_per_px**2 / 1e6):
        metrics = Metrics(plexus_area_mm2=area_mm2, nerve_length_mm=graph.length_um / 1000)
    else:
        metrics = _compute_plexus_metrics(structures, graph, area_mm2)
    trunks = []
    if not whorl and compute_off_plexus_fraction(labels.layers) <= MAX_OFF_PLEXUS_FRACTION:
        trunks = find_trunks(graph)
        metrics = _add_trunk_metrics(metrics, graph, trunks)
    return FrameAnalysis(_clear_unannotated_metrics(metrics, classes), graph, trunks)


def _compute_plexus_metrics(
    structures: LabelImage, graph: CentrelineGraph, area_mm2: float
) -> Metrics:
    """Return all metrics but those of the trunks."""
    field_count = area_mm2 / FIELD_MM2
    length_um = graph.length_um
    nerve_area_um2 = int(np.count_nonzero(structures == Structure.NERVE.value)) * graph.um_per_px**2
    cell_count = count_objects(structures == Structure.IMMUNE_CELL.value)
    return Metrics(
        cnfl_mm_per_mm2=length_um / 1000 / area_mm2,
        ctbd_per_mm2=len(graph.junctions) / area_mm2,
        cnfa_mm2_per_mm2=nerve_area_um2 / 1e6 / area_mm2,
        fractal_dimension=geometry.compute_fractal_dimension(graph, structures.shape),
        immune_per_mm2=cell_count / area_mm2,
        nerve_density=nerve_area_um2 / field_count,
        nerve_thickness_um=nerve_area_um2 / length_um if length_um else None,
        tortuosity=geometry.compute_tortuosity(graph),
        junction_density=len(graph.junctions) / field_count,
        neuroma_density=count_objects(structures == Structure.NEUROMA.value) / field_count,
        immune_density=cell_count / field_count,
        plexus_area_mm2=area_mm2,
        nerve_length_mm=length_um / 1000,
    )


def _add_trunk_metrics(metrics: Metrics, graph: CentrelineGraph, trunks: list[Trunk]) -> Metrics:
    coefficients = [
        geometry.compute_tortuosity_coefficient(trunk.points, graph.um_per_px) for trunk in trunks
    ]
    return replace(
        metrics,
        cnfd_per_mm2=len(trunks) / metrics.plexus_area_mm2,
        cnbd_per_mm2=count_branches(graph, trunks) / metrics.plexus_area_mm2,
        tortuosity_coefficient=float(np.mean(coefficients)) if trunks else None,
    )


def _clear_unannotated_metrics(metrics: Metrics, classes: Collection[LabelClass]) -> Metrics:
    unknown_values: dict[str, Any] = {
        name: None for name, info in METRIC_INFO.items() if info.required_class not in classes
    }
    if "nerve" not in classes:
        unknown_values["nerve_length_mm"] = None
    return replace(metrics, **unknown_values)


def count_objects(mask: Mask) -> int:
    """Return the number of 8-connected components of ``mask`` (h, w)."""
    is_occupied = mask.any(axis=1)
    if not is_occupied.any():
        return 0
    # One empty row suffices to separate components, so dropping the others saves time.
    compressed_mask = mask[is_occupied | np.roll(is_occupied, 1)]
    return int(ndimage.label(compressed_mask, np.ones((3, 3)))[1])
