"""Pairs images with their masks, by name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from subbasal.io.files import normalize_name

_MASK_SUFFIX = re.compile(r"[_\- ](mask|label|annotation)s?$")


def has_mask_suffix(path: Path) -> bool:
    """Return whether the stem of ``path`` ends in "_mask", "_label", "_annotation" or similar."""
    return bool(_MASK_SUFFIX.search(normalize_name(path.stem)))


def pair_by_stem(
    images: Iterable[Path],
    image_root: Path,
    masks: Iterable[Path],
    mask_root: Path,
    errors: list[str],
) -> dict[Path, Path]:
    """Return the mask of each image that has exactly one.

    Both ``x.png`` and ``x_mask.png`` match ``X.TIF``. If several images share a stem, the mask
    must be in the subdirectory of the same name.

    Parameters
    ----------
    images, image_root
        The image files, and the directory that they were found in.
    masks, mask_root
        The mask files, and the directory that they were found in.
    errors
        A message is appended for each mask without a unique image, and each image with several.
    """
    images_by_stem: dict[str, list[Path]] = defaultdict(list)
    for image in images:
        images_by_stem[normalize_name(image.stem)].append(image)
    masks_by_image: dict[Path, list[Path]] = defaultdict(list)
    for mask in masks:
        stem = normalize_name(mask.stem)
        candidates = images_by_stem.get(stem) or images_by_stem.get(_MASK_SUFFIX.sub("", stem), [])
        if not candidates:
            errors.append(f"{mask}: no image has this name.")
            continue
        if len(candidates) > 1:
            directory = _get_relative_directory(mask, mask_root)
            candidates = [
                image
                for image in candidates
                if _get_relative_directory(image, image_root) == directory
            ]
        if len(candidates) == 1:
            masks_by_image[candidates[0]].append(mask)
        else:
            errors.append(f"{mask}: several images have this name.")
    pairs = {}
    for image, image_masks in masks_by_image.items():
        if len(image_masks) == 1:
            pairs[image] = image_masks[0]
        else:
            mask_list = ", ".join(map(str, image_masks))
            errors.append(f"{image}: the image has several masks ({mask_list}).")
    return pairs


def _get_relative_directory(file: Path, root: Path) -> str:
    return normalize_name(file.parent.relative_to(root).as_posix()) if file != root else "."
