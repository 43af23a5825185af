"""One decoded image of a file, independent of its format."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
"""For each value of the TIFF and EXIF tag: whether to transpose, then the row and column step."""


@dataclass(frozen=True)
class Page:
    """An image as a viewer shows it.

    Attributes
    ----------
    pixels
        Grey (h, w) or (h, w, 2), or RGB (h, w, 3) or (h, w, 4), of any depth. Alpha comes last.
    stored_values
        The values (h, w) in the file, if a palette, an inversion or a scaling has changed them.
    is_lossy
        Whether the image is JPEG-compressed.
    """

    pixels: NDArray[Any]
    stored_values: NDArray[Any] | None = None
    is_lossy: bool = False

    def apply_orientation(self, orientation: int) -> "Page":
        """Return the page upright, given the value of its orientation tag."""
        is_transposed, row_step, column_step = _ORIENTATIONS.get(orientation, (False, 1, 1))

        def orient_array(array: NDArray[Any]) -> NDArray[Any]:
            return (array.swapaxes(0, 1) if is_transposed else array)[::row_step, ::column_step]

        stored_values = None if self.stored_values is None else orient_array(self.stored_values)
        return replace(self, pixels=orient_array(self.pixels), stored_values=stored_values)


def get_upright_shape(height: int, width: int, orientation: int) -> tuple[int, int]:
    """Return the shape that `Page.apply_orientation` gives an image."""
    return (width, height) if _ORIENTATIONS.get(orientation, (False,))[0] else (height, width)
