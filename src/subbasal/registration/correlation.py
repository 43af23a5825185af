"""Band-pass filtering and FFT cross-correlation for registration."""

import numpy as np
from scipy import fft, ndimage

from subbasal.core.labels import FloatArray, GrayImage
from subbasal.imaging.ridges import compute_log_brightness


def compute_bandpass(image: GrayImage, downscale_factor: int) -> FloatArray:
    """Return the downscaled, band-pass filtered log brightness, with unit local variance.

    Without the variance normalization, any two bright trunks would correlate strongly.

    Parameters
    ----------
    image
        Grey values, shape (h, w).
    downscale_factor
        The side of the pixel blocks that are averaged.

    Returns
    -------
    numpy.ndarray
        Shape (h // downscale_factor, w // downscale_factor).
    """
    height, width = (side // downscale_factor * downscale_factor for side in image.shape)
    log_brightness = compute_log_brightness(image[:height, :width])
    rows = log_brightness.reshape(-1, downscale_factor, width).sum(axis=1)
    downscaled = (
        np.sum([rows[:, start::downscale_factor] for start in range(downscale_factor)], axis=0)
        / downscale_factor**2
    )
    local_mean = ndimage.uniform_filter(downscaled, 24 // downscale_factor | 1)
    bandpass = ndimage.gaussian_filter(downscaled, 1.8 / downscale_factor) - local_mean
    local_variance = ndimage.uniform_filter(bandpass**2, 28 // downscale_factor | 1)
    bandpass /= np.sqrt(np.abs(local_variance) + np.float32(1e-4))
    # The last rows are dimmer in every frame, so any two frames would correlate at zero shift.
    bandpass[-(10 // downscale_factor) :] = 0
    return bandpass


def cross_correlate(
    reference: FloatArray, moving: FloatArray, max_shift: tuple[int, int]
) -> FloatArray:
    """Return the sum of ``reference[y, x] * moving[y + dy, x + dx]`` for each shift (dy, dx).

    Parameters
    ----------
    reference, moving
        Shape (..., h, w). Leading axes are broadcast.
    max_shift
        The maximum absolute values of dy and dx, in pixels.

    Returns
    -------
    numpy.ndarray
        Shape (..., 2 * max_shift[0] + 1, 2 * max_shift[1] + 1), with zero shift at the centre.
    """
    fft_shape = [
        fft.next_fast_len(side + radius, real=True)
        for side, radius in zip(moving.shape[-2:], max_shift, strict=True)
    ]
    correlation = fft.irfft2(
        fft.rfft2(reference, fft_shape).conj() * fft.rfft2(moving, fft_shape), fft_shape
    )
    row_offsets, column_offsets = (np.arange(-radius, radius + 1) for radius in max_shift)
    return correlation[..., row_offsets, :][..., column_offsets]


def locate_peak(scores: FloatArray) -> FloatArray:
    """Return the subpixel (row, column) offset of the maximum of ``scores`` from its centre."""
    interior = scores[1:-1, 1:-1]
    row, column = np.add(np.unravel_index(interior.argmax(), interior.shape), 1)
    position = [
        row + _interpolate_peak(*scores[row - 1 : row + 2, column]),
        column + _interpolate_peak(*scores[row, column - 1 : column + 2]),
    ]
    return np.subtract(position, np.floor_divide(scores.shape, 2))


def _interpolate_peak(before: float, centre: float, after: float) -> float:
    """Return the vertex offset, from -1 to 1, of the parabola through three adjacent values."""
    curvature = before - 2 * centre + after
    return float(np.clip((before - after) / (2 * curvature), -1, 1)) if curvature < 0 else 0.0
