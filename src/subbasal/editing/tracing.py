"""Traces a nerve between two points, as the minimum-cost path along its ridge."""

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from subbasal.core.labels import NATIVE_UM_PER_PX, FloatArray, GrayImage, Labels, Structure
from subbasal.editing.painting import Point, get_bounding_window, paint_structures
from subbasal.imaging import curves
from subbasal.imaging.resampling import compute_resampled_shape, resize_image
from subbasal.imaging.ridges import compute_ridge_response
from subbasal.imaging.width_estimation import draw_nerve_mask

SNAP_RADIUS_UM = 3.0
MIN_SEARCH_MARGIN_UM = 24.0


def trace_nerve(
    labels: Labels, image: GrayImage, start: Point, end: Point, um_per_px: float
) -> Labels:
    """Return ``labels`` with a nerve added between two points, at its width in ``image``.

    Parameters
    ----------
    labels, image
        One frame, of shape (h, w). Cells and neuromas on the path are not overwritten.
    start, end
        The approximate endpoints of the nerve.
    um_per_px
        The pixel size in µm.
    """
    path = find_ridge_path(image, start, end, um_per_px)
    nerve_mask = draw_nerve_mask(image, [path], um_per_px) & (labels.structures == 0)
    return paint_structures(labels, nerve_mask, Structure.NERVE, um_per_px)


def find_ridge_path(image: GrayImage, start: Point, end: Point, um_per_px: float) -> FloatArray:
    """Return the minimum-cost path along the ridges of an image.

    Parameters
    ----------
    image
        Shape (h, w).
    start, end
        The endpoints. Each snaps to a ridge within `SNAP_RADIUS_UM`.
    um_per_px
        The pixel size in µm.

    Returns
    -------
    FloatArray
        Smoothed (row, column) coordinates (n, 2), in the pixels of ``image``.
    """
    endpoints = np.clip([start, end], 0, np.subtract(image.shape, 1))
    margin_px = MIN_SEARCH_MARGIN_UM / um_per_px + 0.2 * curves.compute_length(endpoints)
    window = get_bounding_window(endpoints, margin_px, image.shape)
    crop = image[window]
    origin = np.array([axis_slice.start for axis_slice in window])
    native_shape = compute_resampled_shape(crop.shape, um_per_px, NATIVE_UM_PER_PX)
    scale = np.divide(native_shape, crop.shape)
    costs = _compute_costs(resize_image(crop, native_shape))
    start_pixel, end_pixel = (
        _snap_to_ridge(costs, point) for point in (endpoints - origin + 0.5) * scale - 0.5
    )
    path_finder = MCP_Geometric(costs)
    path_finder.find_costs([start_pixel], [end_pixel])
    path = np.array(path_finder.traceback(end_pixel), float)
    path = curves.smooth_curve(curves.resample_curve(path, 1), 1.2)
    return (path + 0.5) / scale - 0.5 + origin


def _compute_costs(image: GrayImage) -> FloatArray:
    ridges = compute_ridge_response(image)
    response = ndimage.gaussian_filter(ridges.even - 0.5 * ridges.odd, 0.5)
    # The cost saturates, so that the path does not leave a faint nerve for a bright one nearby.
    return 1 / (0.012 + np.tanh(np.maximum(response, 0) / 0.14) ** 2)


def _snap_to_ridge(costs: FloatArray, point: FloatArray) -> tuple[int, int]:
    window = get_bounding_window(point[None], SNAP_RADIUS_UM / NATIVE_UM_PER_PX, costs.shape)
    rows, columns = np.mgrid[window]
    distance_penalty = 1 + ((rows - point[0]) ** 2 + (columns - point[1]) ** 2) / 6
    best_index = np.argmin(costs[window] * distance_penalty)
    return int(rows.flat[best_index]), int(columns.flat[best_index])
