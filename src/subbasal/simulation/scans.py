"""Single and repeated frames, sequences and depth volumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.random import Generator

from subbasal.core.labels import FRAME_PX, FloatArray, GrayImage, Labels, Layer, Mask, Structure
from subbasal.simulation.cornea import PLEXUS_BOTTOM_UM, PLEXUS_TOP_UM, SURFACE_DEPTH_UM, Cornea
from subbasal.simulation.fields import (
    Shape,
    apply_sigmoid,
    compute_unit_vector,
    generate_noise_curve,
    generate_noise_field,
    generate_ramp,
    sample_log_uniform,
)
from subbasal.simulation.nerves import NerveStyle
from subbasal.simulation.off_cornea import OFF_CORNEA_GENERATORS
from subbasal.simulation.optics import Optics

Seed = int | Sequence[int]
FRAME_SHAPE = (FRAME_PX, FRAME_PX)
_MARGIN_PX = 24


@dataclass(frozen=True)
class SimulatedFrame:
    """A simulated frame with its ground truth.

    Attributes
    ----------
    image, labels
        The grey values and the labels, shape (h, w).
    origins
        The (row, column) in the cornea of each row's first pixel, shape (h, 2).
    fold_mask
        The pixels at which a compression fold hides the plexus, shape (h, w).
    """

    image: GrayImage
    labels: Labels
    origins: FloatArray
    fold_mask: Mask


def simulate_frame(seed: Seed, *, shape: Shape = FRAME_SHAPE) -> SimulatedFrame:
    """Simulate one frame of a new eye: usually plexus, but any layer, several, or none.

    Parameters
    ----------
    seed
        Selects the eye and the position.
    shape
        The height and width in pixels.
    """
    return next(simulate_repeated_frames(seed, shape=shape))


def simulate_repeated_frames(
    seed: Seed,
    *,
    shape: Shape = FRAME_SHAPE,
    neuroma_count: int | None = None,
    cells_per_frame: float | None = None,
) -> Iterator[SimulatedFrame]:
    """Yield frames of one position indefinitely, each with its own speckle and focus error.

    Parameters
    ----------
    seed
        Selects the eye and the position. The first frame is that of `simulate_frame`.
    shape
        The height and width in pixels.
    neuroma_count, cells_per_frame
        The neuroma count and the mean immune cell count. By default they are random.
    """
    rng = np.random.default_rng(seed)
    optics = Optics.from_rng(rng, shape)
    origins = _MARGIN_PX + _sample_row_origins(rng, shape, sample_log_uniform(rng, 0.3, 8))
    blank_mask = _sample_blank_mask(rng, shape)
    blank_value = rng.choice([0, 255, int(rng.integers(256))], p=[0.7, 0.15, 0.15])
    if rng.random() < 0.11:
        brightness = OFF_CORNEA_GENERATORS[rng.choice(4, p=[0.38, 0.35, 0.12, 0.15])](rng, shape)
        frames = (_render_off_cornea(rng, brightness, optics, origins) for _ in count())
    else:
        cornea_shape = _add_margin(shape, _MARGIN_PX)
        cornea = Cornea(
            rng, cornea_shape, neuroma_count=neuroma_count, cells_per_frame=cells_per_frame
        )
        depth = _sample_depth(rng, shape)
        frames = (
            _render_frame(rng, cornea, optics, origins, depth + _sample_focus_error(rng, shape))
            for _ in count()
        )
    for frame in frames:
        frame.image[blank_mask] = blank_value
        frame.labels.layers[blank_mask] = Layer.OTHER
        frame.labels.all_structures[blank_mask] = Structure.BACKGROUND
        frame.fold_mask[blank_mask] = False
        yield frame


def simulate_sequence(
    seed: Seed,
    frame_count: int,
    *,
    max_offset_px: int = 300,
    nerve_style: NerveStyle | None = None,
    neuroma_count: int | None = None,
    fold_count: int | None = None,
) -> Iterator[SimulatedFrame]:
    """Yield overlapping frames along a random path over one plexus.

    Parameters
    ----------
    seed
        Selects the eye and the path.
    frame_count
        The number of frames.
    max_offset_px
        The maximum distance from the centre along each axis.
    nerve_style, neuroma_count, fold_count
        Properties of the whole simulated region. Each is random if None.
    """
    rng = np.random.default_rng(seed)
    margin = max_offset_px + _MARGIN_PX
    cornea = Cornea(
        rng,
        _add_margin(FRAME_SHAPE, margin),
        nerve_style=nerve_style,
        neuroma_count=neuroma_count,
        fold_count=fold_count,
    )
    optics = Optics.from_rng(rng, FRAME_SHAPE)
    depth_variation = 1.2 * generate_noise_field(rng, FRAME_SHAPE, 160)
    trajectory = np.stack([generate_noise_curve(rng, frame_count, 9) for _ in range(2)], axis=1)
    drift = 1.2 * generate_noise_curve(rng, frame_count, 6)
    for position, depth in zip(max_offset_px * np.tanh(0.7 * trajectory), drift, strict=True):
        origins = margin + position + _sample_row_origins(rng, FRAME_SHAPE, 3)
        yield _render_frame(rng, cornea, optics, origins, depth_variation + np.float32(depth))


def simulate_volume(
    seed: Seed,
    frame_count: int,
    *,
    depths_um: tuple[float, float] = (-36, 30),
    nerve_style: NerveStyle | None = None,
    neuroma_count: int | None = None,
    fold_count: int | None = None,
) -> Iterator[SimulatedFrame]:
    """Yield frames of one position at increasing depths: epithelium, plexus, then stroma.

    Parameters
    ----------
    seed
        Selects the eye.
    frame_count
        The number of frames.
    depths_um
        The depths of the first and the last frame below the plexus.
    nerve_style, neuroma_count, fold_count
        Properties of the simulated region. Each is random if None.
    """
    rng = np.random.default_rng(seed)
    cornea = Cornea(
        rng,
        _add_margin(FRAME_SHAPE, _MARGIN_PX),
        nerve_style=nerve_style,
        neuroma_count=neuroma_count,
        fold_count=fold_count,
    )
    optics = Optics.from_rng(rng, FRAME_SHAPE)
    tilt = generate_ramp(rng, FRAME_SHAPE) * rng.uniform(0.01, 0.03)
    depth_variation = tilt + generate_noise_field(rng, FRAME_SHAPE, 160)
    for depth in np.linspace(*depths_um, frame_count, dtype=np.float32):
        origins = _MARGIN_PX + _sample_row_origins(rng, FRAME_SHAPE, 3)
        yield _render_frame(rng, cornea, optics, origins, depth_variation + depth)


def _add_margin(shape: Shape, margin: int) -> Shape:
    return shape[0] + 2 * margin + 1, shape[1] + 2 * margin + 1


def _sample_row_origins(rng: Generator, shape: Shape, motion_sigma_px: float) -> FloatArray:
    """Return the position of each row's first pixel, displaced by eye motion during the scan."""
    row_positions = np.linspace(-1, 1, shape[0])
    coefficients = rng.normal(0, motion_sigma_px, (4, 2))
    shifts = np.polynomial.polynomial.polyval(row_positions, coefficients).T
    return np.clip(shifts, -_MARGIN_PX, _MARGIN_PX) + np.outer(np.arange(shape[0]), (1, 0))


def _render_frame(
    rng: Generator, cornea: Cornea, optics: Optics, origins: FloatArray, depth: FloatArray
) -> SimulatedFrame:
    # Integer offsets need no interpolation, so labels stay aligned with their structures.
    rows, columns = np.rint(origins).astype(np.intp).T
    window = rows[:, None], columns[:, None] + np.arange(depth.shape[1])
    section = cornea.render_section(window, depth)
    optics = optics.apply_auto_gain(section.brightness)
    image = optics.acquire_image(rng, section.brightness)
    return SimulatedFrame(
        image, section.compute_labels(optics), np.rint(origins), section.fold_mask
    )


def _render_off_cornea(
    rng: Generator, brightness: FloatArray, optics: Optics, origins: FloatArray
) -> SimulatedFrame:
    labels = Labels(*np.zeros((2, *brightness.shape), np.uint8))
    fold_mask = np.zeros(brightness.shape, bool)
    return SimulatedFrame(optics.acquire_image(rng, brightness), labels, origins, fold_mask)


def _sample_focus_error(rng: Generator, shape: Shape) -> FloatArray:
    return np.float32(rng.normal(0, 0.35)) + 0.25 * generate_noise_field(rng, shape, 160)


def _sample_depth(rng: Generator, shape: Shape) -> FloatArray:
    """Return the depth of the focal plane at each pixel, in µm below the plexus."""
    depth_variation = generate_noise_field(rng, shape, rng.uniform(90, 220))
    kind = rng.choice(["plexus", "oblique", "epithelium", "stroma"], p=(0.63, 0.2, 0.08, 0.09))
    if kind == "plexus":
        depth = rng.uniform(-2.5, 3) + rng.uniform(0.5, 2.5) * depth_variation
        depth = np.clip(depth, PLEXUS_TOP_UM + 1.8, PLEXUS_BOTTOM_UM - 2.3)
        if rng.random() < 0.15:  # Patches of basal epithelium between the nerves.
            patches = generate_noise_field(rng, shape, rng.uniform(70, 130)) - rng.uniform(0.9, 1.6)
            depth += apply_sigmoid(5 * patches) * (rng.uniform(-14, -9) - depth)
        return depth
    if kind == "epithelium":
        return (
            rng.uniform(SURFACE_DEPTH_UM, PLEXUS_TOP_UM - 2) * rng.uniform(0.5, 1)
            - 3
            + 2 * depth_variation
        )
    if kind == "stroma":
        return PLEXUS_BOTTOM_UM + rng.uniform(6, 30) + 2 * depth_variation
    return _sample_oblique_depth(rng, shape) + 2 * depth_variation


def _sample_oblique_depth(rng: Generator, shape: Shape) -> FloatArray:
    """Return a focal plane that is tilted against the layers, or domed by the lens."""
    boundary = rng.choice([PLEXUS_TOP_UM, PLEXUS_BOTTOM_UM, SURFACE_DEPTH_UM], p=[0.57, 0.37, 0.06])
    if rng.random() < 0.6:
        distance_px = generate_ramp(rng, shape) + rng.normal(0, 70)
        return float(boundary) + distance_px * sample_log_uniform(rng, 0.035, 0.13)
    centre = np.divide(shape, 2) + rng.uniform(0, 130) * compute_unit_vector(
        rng.uniform(0, 2 * np.pi)
    )
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    dome = 1 - ((rows - centre[0]) ** 2 + (columns - centre[1]) ** 2) / rng.uniform(90, 210) ** 2
    bulge = np.sign(boundary) * rng.uniform(4, 11)
    return (boundary + bulge * np.maximum(dome, -1.3)).astype(np.float32)


def _sample_blank_mask(rng: Generator, shape: Shape) -> Mask:
    """Return the pixels that hold no image: usually none, else a wedge or margins."""
    kind = rng.choice(["none", "wedge", "margins"], p=[0.92, 0.04, 0.04])
    mask = np.zeros(shape, bool)
    if kind == "wedge":  # A blink, or the edge of a mosaic.
        first, second = (generate_ramp(rng, shape) > rng.uniform(-260, 120) for _ in range(2))
        mask = first & second
    elif kind == "margins":
        for edge_view in (mask, mask[::-1], mask.T, mask.T[::-1]):
            edge_view[: round(sample_log_uniform(rng, 3, 90)) * (rng.random() < 0.6)] = True
    return mask
