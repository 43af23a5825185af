"""Plots for the reports. They hold no user's text, which matplotlib could parse as mathematics."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subbasal.core.labels import LAYER_COLOURS, FloatArray, Layer, get_class_name
from subbasal.reports.images import encode_data_url

_LINE_COLOUR = "#b3261e"
_OTHER_LAYER_COLOUR = (190, 190, 190)
_GRID_COLUMN_COUNT = 4
Curve = tuple[FloatArray, FloatArray]


def draw_profile(
    axes: Axes, layer_fractions: FloatArray, cnfl: FloatArray, selected_indices: Sequence[int] = ()
) -> Axes:
    """Draw the layers and the nerve length along a stack.

    Parameters
    ----------
    axes
        Receives the layers.
    layer_fractions
        Shape (n, 4): each frame's fraction of each `Layer`.
    cnfl
        Shape (n,), in mm/mm²; NaN where it is undefined.
    selected_indices
        The frames to mark.

    Returns
    -------
    Axes
        The twin axes of the nerve length.
    """
    edges = np.arange(len(cnfl) + 1) + 0.5
    bottom = np.zeros(len(cnfl))
    for layer in (Layer.STROMA, Layer.PLEXUS, Layer.EPITHELIUM, Layer.OTHER):
        colour = _OTHER_LAYER_COLOUR if layer == Layer.OTHER else LAYER_COLOURS[layer]
        top = bottom + layer_fractions[:, layer]
        axes.stairs(
            top,
            edges,
            baseline=bottom,
            fill=True,
            color=tuple(np.divide(colour, 255)),
            label=get_class_name(layer),
        )
        bottom = top
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, 1), yticks=[], xlabel="frame")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    cnfl_axes = axes.twinx()
    cnfl_axes.plot(
        edges[1:] - 0.5, cnfl, color=_LINE_COLOUR, linewidth=1.2, marker=".", markersize=2
    )
    selected_numbers, selected_cnfl = np.add(selected_indices, 1), cnfl[list(selected_indices)]
    cnfl_axes.plot(
        selected_numbers, selected_cnfl, "o", color="black", markersize=4, label="selected"
    )
    cnfl_axes.set(ylim=(0, 1.1 * max(np.nan_to_num(cnfl).max(), 5)), ylabel="CNFL, mm/mm²")
    cnfl_axes.yaxis.set(ticks_position="left", label_position="left")
    return cnfl_axes


def plot_profile(
    layer_fractions: FloatArray, cnfl: FloatArray, selected_indices: Sequence[int]
) -> str:
    """Return the data URL of `draw_profile` with a legend."""
    figure = Figure(figsize=(9, 1.9))
    figure.subplots_adjust(left=0.06, right=0.85, bottom=0.24, top=0.96)
    draw_profile(figure.subplots(), layer_fractions, cnfl, selected_indices)
    figure.legend(loc="center right", frameon=False, fontsize=9)
    return _encode_figure(figure)


def plot_classifier_curves(roc_curve: Curve, precision_recall_curve: Curve) -> str:
    """Return the data URL of the two curves, each given as (x, y)."""
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = (
        (roc_curve, "1 - specificity", "sensitivity"),
        (precision_recall_curve, "sensitivity", "precision"),
    )
    for axes, (curve, x_label, y_label) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.step(*curve, color=_LINE_COLOUR, where="post")
        axes.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _encode_figure(figure)


def plot_bland_altman_grid(
    panels: Mapping[str, tuple[FloatArray, FloatArray, Sequence[float]]],
) -> str:
    """Return the data URL of one Bland-Altman plot for each title in ``panels``.

    Each panel holds the reader's values, the reference's, and the bias with its two limits.
    """
    row_count = math.ceil(len(panels) / _GRID_COLUMN_COUNT)
    figure = Figure(figsize=(11, 2.3 * row_count + 0.4), layout="constrained")
    for index, (title, (values, reference, limits)) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(row_count, _GRID_COLUMN_COUNT, index)
        axes.plot((values + reference) / 2, values - reference, ".", color=_LINE_COLOUR, alpha=0.6)
        for limit, line_style in zip(limits, ("-", "--", "--"), strict=True):
            axes.axhline(limit, color="grey", linestyle=line_style, linewidth=0.8)
        axes.set_title(title, fontsize=9)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=4)
    figure.supxlabel("mean of reader and reference", fontsize=9)
    figure.supylabel("reader minus reference", fontsize=9)
    return _encode_figure(figure)


def _encode_figure(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return encode_data_url(buffer.getvalue(), "image/png")
