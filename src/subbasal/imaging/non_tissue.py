"""Masks and fills the parts of a frame that are not tissue: padding and burnt-in text."""

import numpy as np
from scipy import ndimage

from subbasal.core.labels import GrayImage, Mask
from subbasal.imaging.padding import find_padding
from subbasal.imaging.text import find_text


def find_non_tissue(image: GrayImage) -> Mask:
    """Return the mask (h, w) of the padding and the burnt-in text of a uint8 ``image`` (h, w)."""
    return find_padding(image) | find_text(image)


def fill_by_reflection(image: GrayImage, mask: Mask) -> GrayImage:
    """Return ``image`` with the pixels of ``mask`` replaced, leaving no edge at its outline.

    Each pixel takes the value of its mirror image in the nearest unmasked pixel, which keeps the
    brightness and the speckle of the tissue. Where that is masked too, it takes the median.

    Parameters
    ----------
    image, mask
        Arrays of one shape (h, w). ``image`` is not modified.
    """
    if not mask.any() or mask.all():
        return image
    nearest_indices = ndimage.distance_transform_edt(
        mask, return_distances=False, return_indices=True
    )
    rows, columns = (
        np.clip(2 * nearest_indices[axis][mask] - indices, 0, mask.shape[axis] - 1)
        for axis, indices in enumerate(np.nonzero(mask))
    )
    filled_image = image.copy()
    filled_image[mask] = np.where(
        mask[rows, columns], np.median(image[~mask]), image[rows, columns]
    )
    return filled_image
