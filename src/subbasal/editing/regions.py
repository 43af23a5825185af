"""Assigns a layer to a region of a frame that one point identifies."""

import numpy as np
from scipy import ndimage

from subbasal.core.labels import Labels, Layer
from subbasal.editing.painting import Point, paint_layer


def add_region(labels: Labels, point: Point, layer: Layer) -> Labels:
    """Return ``labels`` with ``layer`` in the half-plane beyond ``point``, seen from the centre.

    A tilted lens cuts into the adjacent layer in that shape.
    """
    height, width = labels.layers.shape
    row_offset, column_offset = point[0] - (height - 1) / 2, point[1] - (width - 1) / 2
    rows, columns = np.ogrid[:height, :width]
    projections = (rows - point[0]) * row_offset + (columns - point[1]) * column_offset
    return paint_layer(labels, layer, projections >= 0)


def reclassify_region(labels: Labels, point: Point, layer: Layer) -> Labels:
    """Return ``labels`` with ``layer`` in the connected region of one layer at ``point``."""
    pixel = round(point[0]), round(point[1])
    components = ndimage.label(labels.layers == labels.layers[pixel])[0]
    return paint_layer(labels, layer, components == components[pixel])
