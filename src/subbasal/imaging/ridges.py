"""Ridge detection with a bank of log-Gabor filters. Sizes are in native pixels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from subbasal.core.labels import FloatArray, GrayImage

WAVELENGTHS_PX = (9, 15)
ORIENTATION_COUNT = 8
BANDWIDTH = 0.55
TOP_HAT_PX = 15
_MARGIN_PX = 8


@dataclass(frozen=True)
class RidgeResponse:
    """Filter responses to the log brightness of an image, each of shape (h, w).

    Attributes
    ----------
    top_hat
        The log brightness minus its background.
    even, odd
        The maximum over the bank of the even response, and of the absolute odd response.
    """

    top_hat: FloatArray
    even: FloatArray
    odd: FloatArray

    @property
    def strength(self) -> FloatArray:
        """The excess of the even over the odd response: high on lines, low on edges and blobs."""
        return np.maximum(self.even - self.odd, 0)


def compute_log_brightness(image: GrayImage) -> FloatArray:
    """Return the natural logarithm of ``image`` as float32, with an offset for black pixels."""
    return np.log(image + np.float32(4))


def compute_ridge_response(image: GrayImage) -> RidgeResponse:
    """Return the responses of ``image`` to the filter bank.

    Parameters
    ----------
    image
        Shape (h, w), at the native pixel size of 400/384 µm.

    References
    ----------
    Guimarães, Wigdahl and Ruggeri, Translational Vision Science & Technology 2016; 5(5):7.
    """
    brightness = compute_log_brightness(image)
    # Without smoothing, the opening would follow the minima of the speckle, not the background.
    top_hat = brightness - ndimage.grey_opening(ndimage.uniform_filter(brightness, 3), TOP_HAT_PX)
    height, width = image.shape
    padded_shape = (
        fft.next_fast_len(height + 2 * _MARGIN_PX),
        fft.next_fast_len(width + 2 * _MARGIN_PX),
    )
    margins = [
        (_MARGIN_PX, padded_size - size - _MARGIN_PX)
        for padded_size, size in zip(padded_shape, image.shape, strict=True)
    ]
    spectrum = fft.fft2(np.pad(top_hat, margins, "reflect"))
    even, odd = np.zeros((2, *padded_shape), np.float32)
    for transfer_function in _create_filter_bank(padded_shape):
        response = fft.ifft2(spectrum * transfer_function, overwrite_x=True)
        np.maximum(even, response.real, out=even)
        np.maximum(odd, np.abs(response.imag), out=odd)
    crop = np.s_[_MARGIN_PX : _MARGIN_PX + height, _MARGIN_PX : _MARGIN_PX + width]
    return RidgeResponse(top_hat, even[crop], odd[crop])


@lru_cache(maxsize=2)
def _create_filter_bank(shape: tuple[int, int]) -> list[FloatArray]:
    """Return one-sided transfer functions: a response's real part is even, its imaginary odd."""
    frequencies = (
        fft.fftfreq(shape[1]).astype(np.float32)
        + 1j * fft.fftfreq(shape[0]).astype(np.float32)[:, None]
    )
    log_radius = np.log(np.abs(frequencies) + np.float32(1e-9))
    angle = np.angle(frequencies)
    angle_differences = [
        (angle - np.float32(np.pi * index / ORIENTATION_COUNT) + np.pi) % (2 * np.pi) - np.pi
        for index in range(ORIENTATION_COUNT)
    ]
    angular_filters = [
        np.exp(-0.5 * (difference * np.float32(1.3 * ORIENTATION_COUNT / np.pi)) ** 2)
        for difference in angle_differences
    ]
    log_bandwidth = np.float32(np.log(BANDWIDTH))
    radial_filters = [
        np.exp(-0.5 * ((log_radius + np.float32(np.log(wavelength))) / log_bandwidth) ** 2)
        for wavelength in WAVELENGTHS_PX
    ]
    # The tails are set to zero, because multiplying denormal numbers is slow.
    return [
        np.where(radial * angular > 1e-6, 2 * radial * angular, np.float32(0))
        for radial in radial_filters
        for angular in angular_filters
    ]
