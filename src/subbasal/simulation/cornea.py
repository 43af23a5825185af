"""A simulated region of cornea, and its optical section at a given depth.

Depth is in µm below the plexus, so the epithelium lies at negative depths.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from subbasal.core.labels import FloatArray, LabelImage, Labels, Layer, Mask, Structure
from subbasal.simulation import cells, distractors, tissue
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    blur_image,
    generate_noise_field,
    sample_count,
)
from subbasal.simulation.folds import generate_folds
from subbasal.simulation.nerves import NerveStyle, generate_nerves
from subbasal.simulation.neuromas import generate_neuromas
from subbasal.simulation.off_cornea import generate_gel
from subbasal.simulation.optics import Optics
from subbasal.simulation.strokes import render_strokes
from subbasal.simulation.stroma import generate_defocused_keratocytes, generate_stroma

SURFACE_DEPTH_UM = -52.0
WING_CELL_DEPTH_UM = -26.0
PLEXUS_TOP_UM = -6.0
PLEXUS_BOTTOM_UM = 10.0
BOWMANS_DEPTH_UM = 5.0
FOCUS_SIGMA_UM = 6.0
MIN_VISIBLE_CONTRAST = 0.2
"""Structures with this contrast against the background are labelled. It just exceeds speckle."""
MIN_FOLD_OCCLUSION = 0.5

Window = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(frozen=True)
class _StructureImages:
    intensity: FloatArray
    scatter: FloatArray
    debris: FloatArray
    cores: dict[Structure, FloatArray]


@dataclass(frozen=True)
class FocalSection:
    """The tissue in the focal plane, before image formation. All arrays have shape (h, w).

    Attributes
    ----------
    brightness
        The reflectance, relative to plexus without structures.
    background
        The reflectance without the structures.
    contrasts
        The contrast of each structure class within its labelled width.
    layers
        The layer labels.
    fold_mask
        The pixels at which a compression fold hides the plexus.
    """

    brightness: FloatArray
    background: FloatArray
    contrasts: dict[Structure, FloatArray]
    layers: LabelImage
    fold_mask: Mask

    def compute_labels(self, optics: Optics) -> Labels:
        """Return the layers, and the structures that are visible through ``optics``."""
        # Visibility depends on the local mean of the background, not on single pixels.
        contrast_transfer = optics.compute_contrast_transfer(
            ndimage.uniform_filter(self.background, 7)
        )
        structures = np.zeros_like(self.layers)
        for structure, contrast in self.contrasts.items():
            structures[contrast * contrast_transfer >= MIN_VISIBLE_CONTRAST] = structure
        return Labels(structures, self.layers)


def _compute_stroma_fraction(depth: FloatArray) -> FloatArray:
    return apply_sigmoid((depth - PLEXUS_BOTTOM_UM) / 1.3)


class Cornea:
    """A region of cornea. Each layer is generated on first use, from its own random stream.

    Parameters
    ----------
    rng
        The source of all randomness.
    shape
        The height and width in pixels.
    nerve_style, neuroma_count, cells_per_frame, fold_count
        Each is random if None.
    """

    def __init__(
        self,
        rng: Generator,
        shape: Shape,
        *,
        nerve_style: NerveStyle | None = None,
        neuroma_count: int | None = None,
        cells_per_frame: float | None = None,
        fold_count: int | None = None,
    ) -> None:
        self.shape = shape
        self._nerve_style = nerve_style or NerveStyle.from_rng(rng)
        random_neuroma_count = sample_count(rng, shape, 1.6) if rng.random() < 0.4 else 0
        self._neuroma_count = random_neuroma_count if neuroma_count is None else neuroma_count
        self._cells_per_frame = cells_per_frame
        self._background = tissue.generate_plexus_background(rng, shape)
        if rng.random() < 0.3:
            self._background += generate_defocused_keratocytes(rng, shape)
        self._bowmans_layer = tissue.generate_bowmans_layer(rng, shape)
        # In many eyes the basal cells are faintly visible even when the plexus is in focus.
        max_basal_visibility = np.float32(max(rng.uniform(-0.35, 0.45), 0))
        self._basal_visibility = max_basal_visibility * apply_sigmoid(
            2 * generate_noise_field(rng, shape, 140)
        )
        if fold_count is None:
            fold_count = sample_count(rng, shape, 1.1) if rng.random() < 0.5 else 0
        self._folds = generate_folds(rng, shape, fold_count)
        self._fold_smoothness = rng.uniform(0.5, 1)
        self._fold_opacity = rng.triangular(0.7, 1, 1)
        self._structure_rng, self._basal_rng, self._wing_rng, self._stroma_rng, self._gel_rng = (
            rng.spawn(5)
        )

    def render_section(self, window: Window, depth: FloatArray) -> FocalSection:
        """Return the section at the pixel indices ``window``, each at its own ``depth`` in µm."""
        fold_visibility = apply_sigmoid((depth - 2 * PLEXUS_TOP_UM) / 2)
        occlusion = fold_visibility * self._folds.occlusion[window]
        basal_weight = np.maximum(
            apply_sigmoid((PLEXUS_TOP_UM - depth) / 2), self._basal_visibility[window]
        )
        brightness = self._background[window] + basal_weight * self._basal_cells[window]
        brightness *= 1 + apply_sigmoid((depth - BOWMANS_DEPTH_UM) / 1.2) * (
            self._bowmans_layer[window] - 1
        )
        brightness += self._fold_smoothness * occlusion * (1 - brightness)
        brightness *= 1 + occlusion * (self._folds.base_brightness - 1)
        brightness += fold_visibility * self._folds.added_brightness[window]
        background = brightness
        contrasts: dict[Structure, FloatArray] = {}
        if np.abs(depth).min() < 3 * FOCUS_SIGMA_UM:
            focus = np.exp(-0.5 * (depth / FOCUS_SIGMA_UM) ** 2) * (
                1 - self._fold_opacity * occlusion
            )
            structure_images = self._structures
            scattered = 0.02 * focus + 0.3 * np.sqrt(focus) * (1 - focus)
            background = (
                background
                + scattered * structure_images.scatter[window]
                + focus * structure_images.debris[window]
            )
            brightness = background + focus * structure_images.intensity[window]
            focus *= 1 - _compute_stroma_fraction(depth)
            contrasts = {
                structure: focus * core[window]
                for structure, core in structure_images.cores.items()
            }
        layers = np.select(
            [depth < SURFACE_DEPTH_UM, depth < PLEXUS_TOP_UM, depth < PLEXUS_BOTTOM_UM],
            [Layer.OTHER, Layer.EPITHELIUM, Layer.PLEXUS],
            Layer.STROMA,
        )
        brightness = np.maximum(self._blend_distant_layers(brightness, window, depth), 0)
        # A fold pushes the basal cells out of the focal plane, and itself counts as plexus.
        fold_mask = (occlusion >= MIN_FOLD_OCCLUSION) & (layers != Layer.STROMA)
        layers[fold_mask] = Layer.PLEXUS
        return FocalSection(brightness, background, contrasts, layers.astype(np.uint8), fold_mask)

    def _blend_distant_layers(
        self, brightness: FloatArray, window: Window, depth: FloatArray
    ) -> FloatArray:
        for weight, get_layer in (
            (_compute_stroma_fraction(depth), lambda: self._stroma),
            (apply_sigmoid((WING_CELL_DEPTH_UM - depth) / 2), lambda: self._wing_cells),
            (apply_sigmoid(SURFACE_DEPTH_UM - depth), lambda: self._gel),
        ):
            if weight.max() > 0.01:
                brightness = brightness + weight * (get_layer()[window] - brightness)
        return brightness

    @cached_property
    def _structures(self) -> _StructureImages:
        rng, shape = self._structure_rng, self.shape
        nerves = generate_nerves(rng, shape, self._nerve_style)
        varicosities = distractors.generate_varicosities(rng, shape, nerves)
        immune_cells = cells.generate_immune_cells(rng, shape, nerves, self._cells_per_frame)
        neuromas = generate_neuromas(rng, shape, nerves, self._neuroma_count)
        renderings = {
            Structure.NERVE: render_strokes(nerves + varicosities, shape),
            Structure.IMMUNE_CELL: render_strokes(immune_cells, shape),
            Structure.NEUROMA: render_strokes(neuromas, shape),
        }
        intensity = np.max([rendering.intensity for rendering in renderings.values()], axis=0)
        particles = distractors.generate_debris(rng, shape)
        fibrils = distractors.generate_fibrils(rng, shape)
        spots = distractors.generate_diffuse_spots(rng, shape, nerves)
        debris = render_strokes(particles + fibrils, shape).intensity
        debris += render_strokes(spots, shape).intensity
        cores = {structure: rendering.core for structure, rendering in renderings.items()}
        return _StructureImages(intensity, blur_image(intensity, 3), debris, cores)

    @cached_property
    def _basal_cells(self) -> FloatArray:
        return tissue.generate_basal_cells(self._basal_rng, self.shape)

    @cached_property
    def _wing_cells(self) -> FloatArray:
        return tissue.generate_wing_cells(self._wing_rng, self.shape)

    @cached_property
    def _stroma(self) -> FloatArray:
        return generate_stroma(self._stroma_rng, self.shape)

    @cached_property
    def _gel(self) -> FloatArray:
        return generate_gel(self._gel_rng, self.shape)
