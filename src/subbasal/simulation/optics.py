"""Image formation: from tissue reflectance to the grey values of an exported frame."""

import io
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from PIL import Image

from subbasal.core.labels import FloatArray, GrayImage
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    blur_image,
    generate_noise_field,
    generate_ramp,
)

_DEFOCUS_SIGMA_PX = 1.7


@dataclass(frozen=True)
class Optics:
    """The imaging parameters, which are constant during one scan.

    Between nerves, real frames have a coefficient of variation of 0.12 to 0.17, and adjacent pixels
    correlate at 0.5 to 0.7. With the tissue's granules, the ranges in `from_rng` cover these.

    Attributes
    ----------
    illumination
        The grey value that a reflectance of 1 adds at each pixel.
    defocus
        The fraction of blurred light at each pixel, which grows with the vignetting.
    max_intensity
        The grey value to which automatic gain limits the brightest pixels.
    dark_level, detector_noise
        The detector's offset, and the standard deviation of its noise, in grey values.
    speckle_contrast, speckle_sigma
        The standard deviation of the log speckle, and its (row, column) blur in pixels.
    jpeg_quality
        None for a lossless export.
    """

    illumination: FloatArray
    defocus: FloatArray
    max_intensity: float
    dark_level: float
    detector_noise: float
    speckle_contrast: float
    speckle_sigma: tuple[float, float]
    jpeg_quality: int | None

    @classmethod
    def from_rng(cls, rng: Generator, shape: Shape) -> "Optics":
        """Return random parameters for frames of ``shape``."""
        speckle_sigma = rng.triangular(0.44, 0.52, 0.8)
        illumination = _sample_illumination(rng, shape)
        vignetting = np.clip(1 - illumination / np.quantile(illumination[::4, ::4], 0.8), 0, 1)
        return cls(
            illumination=rng.triangular(45, 85, 205) * illumination,
            defocus=np.minimum(max(rng.uniform(-0.5, 2), 0) * vignetting**2, 0.9),
            max_intensity=rng.uniform(190, 300) if rng.random() < 0.75 else rng.uniform(300, 480),
            dark_level=rng.uniform(0, 20),
            detector_noise=rng.uniform(0, 1.5),
            speckle_contrast=rng.triangular(0.075, 0.1, 0.17),
            speckle_sigma=(speckle_sigma * rng.uniform(0.95, 1.25), speckle_sigma),
            jpeg_quality=int(rng.integers(60, 98)) if rng.random() < 0.6 else None,
        )

    def apply_auto_gain(self, brightness: FloatArray) -> "Optics":
        """Return a copy whose illumination is reduced until few pixels exceed ``max_intensity``."""
        peak_intensity = (
            np.quantile((self.illumination * brightness)[::2, ::2], 0.998) + self.dark_level
        )
        return replace(
            self,
            illumination=self.illumination
            * np.float32(min(1, self.max_intensity / peak_intensity)),
        )

    def compute_contrast_transfer(self, background: FloatArray) -> FloatArray:
        """Return the fraction of a structure's contrast that remains over ``background``.

        It is low where the illumination approaches the dark level, and 0 where the background
        saturates.
        """
        intensity = self.illumination * background + self.dark_level
        return np.where(intensity < 255, self.illumination / (intensity + 1), 0) * (
            1 - 0.4 * self.defocus
        )

    def acquire_image(self, rng: Generator, brightness: FloatArray) -> GrayImage:
        """Return the frame of ``brightness``, with defocus, speckle, noise and compression."""
        brightness = brightness + self.defocus * (
            blur_image(brightness, _DEFOCUS_SIGMA_PX) - brightness
        )
        noise = blur_image(
            rng.standard_normal(brightness.shape, dtype=np.float32), self.speckle_sigma
        )
        speckle = np.exp(self.speckle_contrast * noise / noise.std() - self.speckle_contrast**2 / 2)
        detector_noise = self.detector_noise * rng.standard_normal(
            brightness.shape, dtype=np.float32
        )
        intensity = (self.illumination * brightness + self.dark_level) * speckle + detector_noise
        frame = np.clip(np.rint(intensity), 0, 255).astype(np.uint8)
        return (
            frame
            if self.jpeg_quality is None
            else _apply_jpeg_compression(frame, self.jpeg_quality)
        )


def _sample_illumination(rng: Generator, shape: Shape) -> FloatArray:
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in shape)
    squared_radius = (rows[:, None] - rng.normal(0, 0.25)) ** 2 + (
        columns - rng.normal(0, 0.25)
    ) ** 2
    variation = rng.uniform(0.02, 0.16) * generate_noise_field(rng, shape, rng.uniform(70, 200))
    illumination = np.exp(variation - rng.uniform(0.1, 0.7) * squared_radius)
    if rng.random() < 0.35:  # A steep fall to a dark side or corner.
        distance_px = (
            generate_ramp(rng, shape)
            + 25 * generate_noise_field(rng, shape, 150)
            - rng.uniform(60, 190)
        )
        illumination *= 1 - rng.uniform(0.3, 0.7) * apply_sigmoid(distance_px / rng.uniform(10, 35))
    # The last rows of a real frame are dimmer than those above them.
    illumination[-8:] *= np.linspace(1, rng.uniform(0.6, 1), 8)[:, None]
    return illumination


def _apply_jpeg_compression(frame: GrayImage, quality: int) -> GrayImage:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG", quality=quality)
    return np.array(Image.open(buffer))
