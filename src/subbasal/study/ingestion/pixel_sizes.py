"""Decides which scans a pixel size from the user applies to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from subbasal.core.errors import InputError
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.core.pixel_size import get_default_pixel_size

_UNKNOWN, _GIVEN_EARLIER, _ASSUMED, _CALIBRATED = range(4)
_NOT_SQUARE = "mosaics or crops"


class ScanScale(NamedTuple):
    """A scan's frame shape, and its µm per pixel by its files and by the study, where known."""

    shape: tuple[int, ...]
    file_um_per_px: float | None
    stored_um_per_px: float | None


def resolve_pixel_sizes(scales: Sequence[ScanScale], um_per_px: float | None) -> list[float | None]:
    """Return the pixel size of each scan, or None where it is unknown.

    ``um_per_px`` applies only to the first of these kinds that occurs: scans of unknown scale,
    scans whose scale the user gave earlier, the microscope's own frames, and calibrated files.
    They must have one frame size; mosaics and crops, which are not square, count as one.
    Once a scan has that size, repeating the command changes no size that the user gave.

    Raises
    ------
    InputError
        If scans of several frame sizes need it equally.
    """
    sizes = [_get_known_size(scale) for scale in scales]
    if um_per_px is None or not scales:
        return sizes
    priority = min(map(_get_priority, scales))
    groups = {_get_size_group(scale) for scale in scales if _get_priority(scale) == priority}
    is_native_scale = math.isclose(um_per_px, NATIVE_UM_PER_PX, rel_tol=2e-3)
    is_ambiguous = len(groups) > 1 and not (is_native_scale and priority == _UNKNOWN)
    is_repeated = priority != _UNKNOWN and um_per_px in sizes
    if is_repeated and (is_ambiguous or priority == _GIVEN_EARLIER):
        return sizes
    if is_ambiguous:
        listed = " and ".join(sorted(groups))
        raise InputError(
            f"A pixel size of {um_per_px:g} µm cannot apply to frames of different sizes "
            f"({listed}). Add the scans of each size separately, each with its pixel size."
        )
    return [
        um_per_px if _get_priority(scale) == priority else size
        for scale, size in zip(scales, sizes, strict=True)
    ]


def _get_known_size(scale: ScanScale) -> float | None:
    """Return the stored size, unless it was only assumed and the files now state one."""
    is_assumed = scale.stored_um_per_px == get_default_pixel_size(scale.shape)
    preferred = scale.file_um_per_px if is_assumed else scale.stored_um_per_px
    return preferred or scale.stored_um_per_px or scale.file_um_per_px


def _get_priority(scale: ScanScale) -> int:
    if scale.file_um_per_px is None:
        return _UNKNOWN if scale.stored_um_per_px is None else _GIVEN_EARLIER
    return _ASSUMED if scale.file_um_per_px == get_default_pixel_size(scale.shape) else _CALIBRATED


def _get_size_group(scale: ScanScale) -> str:
    height, width = scale.shape
    return f"{width} x {height} px" if height == width else _NOT_SQUARE
