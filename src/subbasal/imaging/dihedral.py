"""The eight flips and right-angle rotations of an image, and a canonical one among them."""

from dataclasses import dataclass

import numpy as np

from subbasal.core.labels import FloatArray, LabelImage, Mask


@dataclass(frozen=True)
class DihedralTransform:
    """Flips along some axes, followed by an optional transposition.

    Attributes
    ----------
    shape
        The shape (h, w) before the transform.
    is_flipped
        Whether the order of the rows, and that of the columns, is reversed.
    is_transposed
        Whether the axes are swapped after flipping.
    """

    shape: tuple[int, ...]
    is_flipped: tuple[bool, bool]
    is_transposed: bool

    @classmethod
    def from_mask(cls, mask: Mask) -> "DihedralTransform":
        """Return the transform to the canonical orientation of ``mask`` (h, w).

        In that orientation the centroid is above and left of the centre, and further above than
        left.
        """
        projections = np.count_nonzero(mask, axis=1), np.count_nonzero(mask, axis=0)
        row_moment, column_moment = (
            int(counts @ (2 * np.arange(len(counts)) - len(counts) + 1)) for counts in projections
        )
        is_flipped = row_moment > 0, column_moment > 0
        return cls(mask.shape, is_flipped, abs(column_moment) > abs(row_moment))

    def transform_image(self, image: LabelImage) -> LabelImage:
        """Return the transformed ``image`` as a contiguous array."""
        image = np.flip(image, tuple(np.flatnonzero(self.is_flipped)))
        return np.ascontiguousarray(image.T if self.is_transposed else image)

    def restore_points(self, points: FloatArray) -> FloatArray:
        """Return the original coordinates of ``points`` (n, 2) of the transformed image."""
        points = points[:, ::-1] if self.is_transposed else points
        return np.where(self.is_flipped, np.subtract(self.shape, 1) - points, points)
