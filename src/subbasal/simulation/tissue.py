"""Background textures of the epithelium and the plexus. Brightness is relative to the plexus."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from subbasal.core.labels import FloatArray
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    blur_image,
    compute_unit_vector,
    generate_noise_field,
    sample_log_uniform,
)


@dataclass(frozen=True)
class CellMosaic:
    """A Voronoi tessellation of a jittered hexagonal lattice.

    Attributes
    ----------
    borders, nuclei
        About 1 on the cell borders and on the cell centres respectively, and 0 far from them.
    cell_noise
        One standard normal value for each cell.
    """

    borders: FloatArray
    cell_noise: FloatArray
    nuclei: FloatArray


def generate_cell_mosaic(
    rng: Generator, shape: Shape, cell_size_px: float, *, jitter: float
) -> CellMosaic:
    """Return a mosaic whose centres deviate from the lattice by ``jitter`` times the cell size."""
    lattice_radius = int(np.hypot(*shape) / cell_size_px * 0.6) + 2
    lattice_range = slice(-lattice_radius, lattice_radius)
    rows, columns = np.mgrid[lattice_range, lattice_range].reshape(2, -1)
    angle = rng.uniform(0, np.pi)
    lattice = np.outer(rows, compute_unit_vector(angle)) + np.outer(
        columns, compute_unit_vector(angle + np.pi / 3)
    )
    centres = cell_size_px * (lattice + rng.normal(0, jitter, lattice.shape)) + np.divide(shape, 2)
    centres = centres[np.all((centres >= 0) & (centres < shape), axis=1)].astype(int)
    cell_labels = np.zeros(shape, np.int32)
    cell_labels[tuple(centres.T)] = 1 + np.arange(len(centres))
    distance, nearest = ndimage.distance_transform_edt(cell_labels == 0, return_indices=True)
    cell_labels = cell_labels[tuple(nearest)]
    edges = (cell_labels != np.roll(cell_labels, 1, 0)) | (
        cell_labels != np.roll(cell_labels, 1, 1)
    )
    border_sigma = rng.uniform(0.7, 1.2) * (cell_size_px / 10) ** 0.4
    return CellMosaic(
        borders=blur_image(edges.astype(np.float32), border_sigma) * 2.2 * border_sigma,
        cell_noise=blur_image(
            rng.standard_normal(len(centres) + 1, dtype=np.float32)[cell_labels], 1.2
        ),
        nuclei=np.exp(-((distance / (0.13 * cell_size_px)) ** 2)).astype(np.float32),
    )


def generate_basal_cells(rng: Generator, shape: Shape) -> FloatArray:
    """Return the zero-mean contrast of the basal epithelium, which adjoins the plexus."""
    mosaic = generate_cell_mosaic(rng, shape, rng.uniform(8, 14), jitter=rng.uniform(0.15, 0.36))
    fine_noise = rng.uniform(0.25, 0.6) * generate_noise_field(rng, shape, rng.uniform(3, 6))
    modulation = np.exp(fine_noise + 0.2 * generate_noise_field(rng, shape, 40))
    contrast = sample_log_uniform(rng, 0.32, 0.75) * (
        mosaic.borders * modulation + rng.uniform(0.05, 0.25) * mosaic.cell_noise
    )
    return contrast - contrast.mean()


def generate_wing_cells(rng: Generator, shape: Shape) -> FloatArray:
    """Return the brightness of the larger, dimmer epithelial cells nearer the surface."""
    mosaic = generate_cell_mosaic(
        rng, shape, sample_log_uniform(rng, 15, 42), jitter=rng.uniform(0.15, 0.3)
    )
    modulation = np.exp(0.3 * generate_noise_field(rng, shape, 9))
    cells = np.exp(rng.uniform(0.03, 0.3) * mosaic.cell_noise)
    borders = rng.uniform(0.3, 0.9) * mosaic.borders * modulation
    return 0.75 * (cells + borders + max(rng.uniform(-0.8, 1.2), 0) * mosaic.nuclei)


def generate_plexus_background(rng: Generator, shape: Shape) -> FloatArray:
    """Return a mottled background, in parts with the dark spots of defocused basal cells."""
    fine_noise = rng.uniform(0, 0.045) * generate_noise_field(rng, shape, rng.uniform(2.5, 6))
    coarse_noise = rng.uniform(0.01, 0.07) * generate_noise_field(rng, shape, rng.uniform(12, 40))
    background = np.exp(fine_noise + coarse_noise) * (1 + _generate_granules(rng, shape))
    if rng.random() < 0.5:
        dots = np.maximum(generate_noise_field(rng, shape, rng.uniform(3.5, 6)), 0)
        visibility = apply_sigmoid(2.5 * generate_noise_field(rng, shape, 150))
        background *= np.exp(-rng.uniform(0.03, 0.17) * dots * visibility)
    if rng.random() < 0.35:
        # Dark and bright patches. Nerves continue across them, so they are not folds.
        patches = generate_noise_field(rng, shape, rng.uniform(35, 90))
        background *= np.exp(rng.uniform(0.08, 0.25) * np.tanh(0.5 * patches**3))
    if rng.random() < 0.2:
        correlation_lengths = rng.permutation([rng.uniform(3, 8), rng.uniform(12, 50)])
        background *= np.exp(
            rng.uniform(0.02, 0.07)
            * generate_noise_field(rng, shape, (correlation_lengths[0], correlation_lengths[1]))
        )
    return background


def _generate_granules(rng: Generator, shape: Shape) -> FloatArray:
    """Return the contrast of dense bright granules, which can resemble a beaded fibre by chance."""
    impulses = rng.standard_gamma(sample_log_uniform(rng, 0.025, 0.2), shape, dtype=np.float32)
    granules = blur_image(impulses, rng.uniform(0.7, 1.25))
    strength = rng.uniform(0.025, 0.11) * np.exp(0.25 * generate_noise_field(rng, shape, 90))
    return strength * (granules - granules.mean()) / granules.std()


def generate_bowmans_layer(rng: Generator, shape: Shape) -> FloatArray:
    """Return the dim, fibrous layer below the plexus. It has no nuclei, so it is not stroma."""
    correlation_lengths = rng.permutation([rng.uniform(6, 20), rng.uniform(12, 45)])
    haze = rng.uniform(0.02, 0.14) * generate_noise_field(
        rng, shape, (correlation_lengths[0], correlation_lengths[1])
    )
    return rng.uniform(0.7, 1) * np.exp(haze)
