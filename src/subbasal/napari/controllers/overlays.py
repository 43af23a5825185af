"""Read-only layers above the displayed frame. Passing None to a function removes its layers."""

from collections.abc import Iterable

import numpy as np

from subbasal.core.labels import FloatArray, GrayImage, LabelImage, Mask
from subbasal.grading.frame_state import FrameState
from subbasal.metrics.morphometry import FrameAnalysis
from subbasal.napari.controllers.layer_manager import LayerManager, create_colormap

UNCERTAINTY_OVERLAY = "doubtful places"
FOLD_OVERLAY = "compression folds"
DIFFERENCE_OVERLAY = "differences"
SALIENCY_OVERLAY = "saliency"
CENTRELINE_OVERLAY = "centrelines"
TRUNK_OVERLAY = "trunks"
JUNCTION_OVERLAY = "junctions"

_CYAN = (0, 220, 255)
_MAGENTA = (255, 0, 255)
_ORANGE = (255, 140, 0)
_YELLOW = (255, 220, 0)


def set_uncertainty_overlay(manager: LayerManager, state: FrameState | None) -> None:
    """Mark in yellow the pixels whose prediction is uncertain, unless the grader starts blank."""
    if state is None:
        manager.remove_overlay(UNCERTAINTY_OVERLAY)
        return
    prediction = None if state.starts_blank else state.prediction
    mask = prediction.decode_uncertain_mask() if prediction else np.zeros(state.shape, bool)
    _show_mask(manager, UNCERTAINTY_OVERLAY, mask, _YELLOW, opacity=0.5)


def set_fold_overlay(manager: LayerManager, state: FrameState | None) -> None:
    """Mark in orange the compression folds that the model found."""
    if state is None:
        manager.remove_overlay(FOLD_OVERLAY)
        return
    mask = state.prediction.decode_fold_mask() if state.prediction else None
    if mask is None:
        mask = np.zeros(state.shape, bool)
    _show_mask(manager, FOLD_OVERLAY, mask, _ORANGE, opacity=0.3)


def set_difference_overlay(manager: LayerManager, difference_map: LabelImage | None) -> None:
    """Show the result of `compute_difference_map` in magenta, yellow and cyan."""
    if difference_map is None:
        manager.remove_overlay(DIFFERENCE_OVERLAY)
        return
    colormap = create_colormap({1: _MAGENTA, 2: _YELLOW, 3: _CYAN})
    manager.show_overlay(
        DIFFERENCE_OVERLAY, "labels", difference_map, colormap=colormap, opacity=0.9
    )


def set_saliency_overlay(manager: LayerManager, saliency: GrayImage | None) -> None:
    """Show a saliency map as a heat map."""
    if saliency is None:
        manager.remove_overlay(SALIENCY_OVERLAY)
        return
    manager.show_overlay(
        SALIENCY_OVERLAY,
        "image",
        saliency,
        colormap="inferno",
        blending="additive",
        contrast_limits=(0, 255),
    )


def set_graph_overlays(manager: LayerManager, analysis: FrameAnalysis | None) -> None:
    """Show the centrelines, trunks and junctions from which the metrics were computed."""
    if analysis is None:
        for name in (CENTRELINE_OVERLAY, TRUNK_OVERLAY, JUNCTION_OVERLAY):
            manager.remove_overlay(name)
        return
    centrelines = (segment.points for segment in analysis.graph.segments)
    _show_curves(manager, CENTRELINE_OVERLAY, centrelines, "white", 0.7)
    _show_curves(manager, TRUNK_OVERLAY, (trunk.points for trunk in analysis.trunks), "yellow", 1.4)
    junctions = analysis.graph.junctions
    manager.show_overlay(
        JUNCTION_OVERLAY, "points", junctions, size=5, face_color="cyan", border_width=0
    )


def _show_mask(
    manager: LayerManager, name: str, mask: Mask, colour: tuple[int, int, int], opacity: float
) -> None:
    colormap = create_colormap({1: colour})
    manager.show_overlay(name, "labels", mask.view(np.uint8), colormap=colormap, opacity=opacity)


def _show_curves(
    manager: LayerManager, name: str, curves: Iterable[FloatArray], colour: str, width_px: float
) -> None:
    # The data of a Vectors layer is (origin, offset) pairs.
    vectors = [np.stack([points[:-1], np.diff(points, axis=0)], axis=1) for points in curves]
    manager.show_overlay(
        name,
        "vectors",
        np.concatenate([np.empty((0, 2, 2)), *vectors]),
        edge_color=colour,
        edge_width=width_px,
        vector_style="line",
        opacity=1,
    )
