"""The study's own copy of each frame, stored under a digest of its pixels."""

import hashlib
from pathlib import Path

import imagecodecs
import numpy as np

from subbasal.core.errors import StudyError
from subbasal.core.labels import GrayImage
from subbasal.io.files import write_atomically
from subbasal.io.png import encode_frame


def compute_digest(image: GrayImage) -> str:
    """Return the digest of a frame's shape and pixels."""
    digest = hashlib.sha256(f"{image.shape[0]}x{image.shape[1]}".encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:20]


class ImageStore:
    """The frames in ``directory``, by digest."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def write_image(self, image: GrayImage) -> tuple[str, bool]:
        """Store a frame, or repair its copy. Return its digest, and whether it was there before."""
        digest = compute_digest(image)
        try:
            self.read_image(digest)
        except StudyError:
            write_atomically(self._get_path(digest), encode_frame(image), durable=False)
            return digest, False
        return digest, True

    def read_image(self, digest: str) -> GrayImage:
        """Return a frame, or raise `StudyError` if it is missing or damaged."""
        path = self._get_path(digest)
        try:
            image = imagecodecs.png_decode(path.read_bytes())
            if compute_digest(image) != digest:
                raise ValueError("digest mismatch")
        except (FileNotFoundError, ValueError, imagecodecs.PngError) as error:
            raise StudyError(
                f"{path} is missing or damaged. Segment its scan again to restore it."
            ) from error
        return image

    def _get_path(self, digest: str) -> Path:
        return self._directory / digest[:2] / f"{digest}.png"
