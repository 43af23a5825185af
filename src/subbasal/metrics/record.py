"""The `Metrics` record, the metadata of its fields, and pooling over frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np

from subbasal.core.labels import FIELD_UM, LabelClass

FIELD_MM2 = (FIELD_UM / 1000) ** 2
MIN_PLEXUS_FRACTION = 0.1
"""The fraction of a field below which a single nerve or cell would dominate a density."""


class MetricInfo(NamedTuple):
    """The metadata of one metric.

    Attributes
    ----------
    title, unit
        The text that reports and the panel display.
    required_class
        The class that must be annotated for the metric to have a value.
    weight_metric
        The metric that is its weight when frames are pooled.
    """

    title: str
    unit: str
    required_class: LabelClass
    weight_metric: Literal["plexus_area_mm2", "nerve_length_mm"]


def _define_density(title: str, unit: str, required_class: LabelClass = "nerve") -> Any:
    info = MetricInfo(title, unit, required_class, "plexus_area_mm2")
    return field(default=None, metadata={"info": info})


def _define_shape_metric(title: str, unit: str) -> Any:
    info = MetricInfo(title, unit, "nerve", "nerve_length_mm")
    return field(default=None, metadata={"info": info})


@dataclass(frozen=True)
class Metrics:
    """The metrics of one frame or one eye. None means unknown or undefined, which is not 0.

    Densities are relative to the plexus area. A field is 160,000 µm² of plexus. The manual's page
    on metrics has the full definitions.

    Attributes
    ----------
    cnfl_mm_per_mm2
        Corneal nerve fibre length: the centreline length per area.
    cnfd_per_mm2
        Corneal nerve fibre density: the main trunks per area.
    cnbd_per_mm2
        Corneal nerve branch density: the branches of main trunks per area.
    ctbd_per_mm2
        Corneal total branch density: all junctions per area.
    cnfa_mm2_per_mm2
        Corneal nerve fibre area: the nerve area per area.
    fractal_dimension
        The box-counting dimension of the centrelines.
    tortuosity_coefficient
        The mean over the main trunks of Kallinikos's coefficient.
    immune_per_mm2
        Immune cells per area.
    nerve_density
        The nerve area in µm² per field.
    nerve_thickness_um
        The nerve area divided by the centreline length.
    tortuosity
        The mean absolute curvature in rad/mm.
    junction_density, neuroma_density, immune_density
        Junctions, presumed neuromas and immune cells per field.
    plexus_area_mm2
        The area that is labelled as plexus.
    nerve_length_mm
        The total centreline length.
    """

    cnfl_mm_per_mm2: float | None = _define_density("Nerve length (CNFL)", "mm/mm²")
    cnfd_per_mm2: float | None = _define_density("Trunks (CNFD)", "/mm²")
    cnbd_per_mm2: float | None = _define_density("Branches (CNBD)", "/mm²")
    ctbd_per_mm2: float | None = _define_density("Branch points (CTBD)", "/mm²")
    cnfa_mm2_per_mm2: float | None = _define_density("Nerve area (CNFA)", "mm²/mm²")
    fractal_dimension: float | None = _define_shape_metric("Fractal dimension", "")
    tortuosity_coefficient: float | None = _define_shape_metric("Tortuosity coefficient", "")
    immune_per_mm2: float | None = _define_density("Immune cells", "/mm²", "immune cell")
    nerve_density: float | None = _define_density("Nerve density", "µm²/field")
    nerve_thickness_um: float | None = _define_shape_metric("Nerve thickness", "µm")
    tortuosity: float | None = _define_shape_metric("Tortuosity", "rad/mm")
    junction_density: float | None = _define_density("Junction density", "/field")
    neuroma_density: float | None = _define_density("Presumed neuromas", "/field", "neuroma")
    immune_density: float | None = _define_density("Immune cell density", "/field", "immune cell")
    plexus_area_mm2: float = 0.0
    nerve_length_mm: float | None = None


METRIC_INFO: dict[str, MetricInfo] = {
    metric.name: metric.metadata["info"] for metric in fields(Metrics) if metric.metadata
}
METRIC_COLUMNS = tuple(metric.name for metric in fields(Metrics))


def pool_metrics(frame_metrics: Sequence[Metrics]) -> Metrics:
    """Return the metrics of several frames as one sample.

    Parameters
    ----------
    frame_metrics
        The metrics of each frame.

    Returns
    -------
    Metrics
        Densities are weighted by plexus area, and shape metrics by nerve length, each over the
        frames that have a value. CNFL also includes the frames with too little plexus for a
        density of their own, so that it equals the total length over the total area.
    """
    values = {
        name: _compute_weighted_mean(frame_metrics, name, info.weight_metric)
        for name, info in METRIC_INFO.items()
    }
    traced_frames = [metrics for metrics in frame_metrics if metrics.nerve_length_mm is not None]
    length_mm = sum(metrics.nerve_length_mm or 0.0 for metrics in traced_frames)
    traced_area_mm2 = sum(metrics.plexus_area_mm2 for metrics in traced_frames)
    if traced_area_mm2 >= MIN_PLEXUS_FRACTION * FIELD_MM2:
        values["cnfl_mm_per_mm2"] = length_mm / traced_area_mm2
    return Metrics(
        **values,
        plexus_area_mm2=sum((metrics.plexus_area_mm2 for metrics in frame_metrics), 0.0),
        nerve_length_mm=length_mm if traced_frames else None,
    )


def _compute_weighted_mean(
    frame_metrics: Sequence[Metrics], metric_name: str, weight_name: str
) -> float | None:
    values, weights = [], []
    for metrics in frame_metrics:
        value, weight = getattr(metrics, metric_name), getattr(metrics, weight_name)
        if value is not None and weight:
            values.append(value)
            weights.append(weight)
    return float(np.average(values, weights=weights)) if values else None
