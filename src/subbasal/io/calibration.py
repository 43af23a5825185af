"""Reads the ImageJ or OME pixel size of a TIFF. Dots per inch are not a calibration."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from subbasal.core.errors import InputError
from subbasal.core.pixel_size import UM_PER_PX_RANGE

_Length = tuple[float, str]
"""A magnitude and its unit."""

_UNIT_ALIASES = {
    **dict.fromkeys(("um", "μm", "micron", "microns"), "µm"),
    **dict.fromkeys(("a", "å"), "angstrom"),
    "li": "inch / 12",
    "pt": "point",
    "ua": "astronomical_unit",
}
"""ImageJ's and OME's symbols that pint lacks or interprets differently, and the spellings of µm."""
_TIFF_UNITS = {tifffile.RESUNIT.INCH: "inch", tifffile.RESUNIT.CENTIMETER: "cm"}
_PRINT_UNITS = ("inch", "inches", "in", "cm")
_PRINT_DPI = (72, 96, 150, 300, 600)
_UM_PER_INCH = 25_400


def read_pixel_size(tiff: tifffile.TiffFile) -> float | None:
    """Return the pixel size in µm, or None if the file has no calibration.

    Raises
    ------
    InputError
        If the size differs between the axes, or between the images of the file.
    """
    sizes_um = [
        get_square_pixel_size(width_um, height_um)
        for width, height in (*_read_ome_lengths(tiff), *_read_imagej_lengths(tiff))
        if (width_um := _convert_to_um(*width)) and (height_um := _convert_to_um(*height))
    ]
    if sizes_um and not math.isclose(min(sizes_um), max(sizes_um), rel_tol=0.01):
        raise InputError(
            f"the file has several pixel sizes, from {min(sizes_um):g} to {max(sizes_um):g} µm. "
            "Save each image as a separate file."
        )
    return sizes_um[0] if sizes_um else None


def get_square_pixel_size(width_um: float, height_um: float) -> float:
    """Return ``width_um``, or raise `InputError` if ``height_um`` differs by more than 1%."""
    if not math.isclose(width_um, height_um, rel_tol=0.01):
        raise InputError(
            f"the pixels are not square ({width_um:g} x {height_um:g} µm). Resample the image."
        )
    return width_um


def _read_imagej_lengths(tiff: tifffile.TiffFile) -> Iterator[tuple[_Length, _Length]]:
    page, metadata = tiff.pages.first, tiff.imagej_metadata
    if metadata is None or not all(page.resolution):
        return
    x_unit = metadata.get("unit", _TIFF_UNITS.get(tifffile.RESUNIT(page.resolutionunit), "pixel"))
    # ImageJ writes characters beyond ASCII as \uXXXX.
    x_unit, y_unit = (
        str(unit).encode("raw_unicode_escape").decode("raw_unicode_escape").strip().lower()
        for unit in (x_unit, metadata.get("yunit", x_unit))
    )
    yield (1 / page.resolution[0], x_unit), (1 / page.resolution[1], y_unit)


def _read_ome_lengths(tiff: tifffile.TiffFile) -> Iterator[tuple[_Length, _Length]]:
    if not tiff.ome_metadata:
        return
    root = ElementTree.fromstring(tiff.ome_metadata)
    if (reference := root.find("{*}BinaryOnly")) is not None:
        companion = Path(tiff.filehandle.dirname, Path(reference.get("MetadataFile", "")).name)
        if companion.is_file():
            root = ElementTree.fromstring(_read_ome_xml(companion))
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        lengths = [
            (float(pixels.attrib[key]), pixels.get(f"{key}Unit", "µm"))
            for key in ("PhysicalSizeX", "PhysicalSizeY")
            if key in pixels.attrib
        ]
        if lengths:
            yield lengths[0], lengths[-1]


def _read_ome_xml(path: Path) -> str | bytes:
    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    return (tifffile.tiffcomment(path) or "") if is_tiff else path.read_bytes()


def _convert_to_um(magnitude: float, unit: str) -> float | None:
    """Return None for a unit that is not a length, and for a print resolution."""
    um_per_unit = _get_um_per_unit(_UNIT_ALIASES.get(unit, unit))
    if um_per_unit is None:
        return None
    length_um = float(f"{magnitude * um_per_unit:.15g}")
    # ImageJ and Bio-Formats turn the dots per inch of a file that they open into a calibration.
    is_print_resolution = length_um > UM_PER_PX_RANGE[1] and (
        unit in _PRINT_UNITS or round(_UM_PER_INCH / length_um) in _PRINT_DPI
    )
    return None if is_print_resolution else length_um


@cache
def _get_um_per_unit(unit: str) -> float | None:
    if unit in ("µm", "pixel"):  # Loading pint takes over half a second.
        return 1.0 if unit == "µm" else None
    try:
        return float(_load_unit_registry().Quantity(unit).m_as("µm"))
    except Exception:  # pint's parser raises many error classes on free text.
        return None


@cache
def _load_unit_registry() -> Any:
    import pint

    return pint.UnitRegistry()
