"""Merges the labels of some classes into a prediction."""

from collections.abc import Collection

import numpy as np

from subbasal.core.labels import STRUCTURE_CLASSES, LabelClass, LabelImage, Labels
from subbasal.editing.painting import paint_structures


def replace_classes(
    labels: Labels, structures: LabelImage, classes: Collection[LabelClass], um_per_px: float
) -> Labels:
    """Return ``labels`` with the structures of some classes replaced.

    Parameters
    ----------
    labels
        Label images of shape (h, w), usually a prediction.
    structures
        The new structures, of the same shape.
    classes
        The classes that ``structures`` annotates. The others are kept where it is background.
    um_per_px
        The pixel size in µm.
    """
    values = [STRUCTURE_CLASSES[name] for name in classes if name != "layers"]
    is_replaced = np.isin(labels.all_structures, values)
    cleared_labels = Labels(labels.all_structures * ~is_replaced, labels.layers)
    return paint_structures(cleared_labels, structures > 0, structures, um_per_px)
