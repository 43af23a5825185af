"""The default, the valid range and the validation of an image's pixel size."""

from numbers import Real

from subbasal.core.errors import InputError
from subbasal.core.labels import FIELD_UM, FRAME_PX, NATIVE_UM_PER_PX

UM_PER_PX_RANGE = (0.05, 10.0)
SMALL_LENS_FIELD_UM = 300.0


def get_default_pixel_size(shape: tuple[int, ...]) -> float | None:
    """Return the native pixel size in µm for a ``shape`` (..., 384, 384), and otherwise None."""
    return NATIVE_UM_PER_PX if shape[-2:] == (FRAME_PX, FRAME_PX) else None


def resolve_pixel_size(shape: tuple[int, ...], um_per_px: float | None) -> float:
    """Return the validated pixel size of an image, in µm.

    Parameters
    ----------
    shape
        The shape of the image, (..., h, w).
    um_per_px
        The pixel size, or None for the default of that shape.

    Raises
    ------
    InputError
        If the pixel size is invalid, or is None and the shape has no default.
    """
    if um_per_px is None:
        um_per_px = get_default_pixel_size(shape)
    if um_per_px is None:
        raise InputError(
            f"The pixel size of a {shape[-1]} x {shape[-2]} px image is unknown. Specify it in µm: "
            + format_pixel_size_hint(shape)
        )
    check_pixel_size(um_per_px)
    return float(um_per_px)


def check_pixel_size(um_per_px: object) -> None:
    """Raise `InputError` unless ``um_per_px`` is a number within `UM_PER_PX_RANGE`."""
    if isinstance(um_per_px, bool) or not isinstance(um_per_px, Real):
        raise InputError(f"um_per_px must be a number, got {um_per_px!r}.")
    minimum, maximum = UM_PER_PX_RANGE
    if not minimum <= float(um_per_px) <= maximum:
        raise InputError(
            f"A pixel size of {float(um_per_px):g} µm is outside the range "
            f"from {minimum:g} to {maximum:g} µm."
        )


def format_pixel_size_hint(shape: tuple[int, ...]) -> str:
    """Return a sentence that lists the likely pixel sizes of an image of ``shape`` (..., h, w)."""
    return (
        f"{FIELD_UM / shape[-1]:.4f} for one resized frame of the standard 400 µm lens, "
        f"{SMALL_LENS_FIELD_UM / shape[-1]:.4f} for one of the 300 µm lens, "
        f"or {NATIVE_UM_PER_PX:.4f} for a mosaic or a crop at the microscope's native scale."
    )
