"""Reads the header and the frames of one image or video file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence

from subbasal.core.errors import InputError
from subbasal.core.labels import GrayImage
from subbasal.io.frames import (
    MAX_PIXEL_COUNT,
    check_frame_count,
    check_image_size,
    convert_to_frame,
)
from subbasal.io.pages import Page, get_upright_shape
from subbasal.io.tiff import is_tiff, read_tiff_header, read_tiff_pages

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, ".jpg", ".jpeg", ".png", ".bmp")
HEIDELBERG_SUFFIXES = (".e2e", ".sdb")
SCAN_SUFFIXES = (*IMAGE_SUFFIXES, ".avi", *HEIDELBERG_SUFFIXES)
_TRUNCATED_PNG_MODES = ("LA;16B", "RGB;16B", "RGBA;16B")
"""The raw modes of which Pillow keeps only the high byte."""


@dataclass(frozen=True)
class ImageFile:
    """The header of an image or video file, through which its pages are read.

    Attributes
    ----------
    path
        The file.
    page_count
        The number of frames in it.
    shape
        The upright (h, w) of its first frame, including any banner.
    um_per_px
        Its calibration in µm, if it has one.
    """

    path: Path
    page_count: int
    shape: tuple[int, int]
    um_per_px: float | None = None

    def read_first_frame(self) -> GrayImage:
        """Return the first frame as uint8 (h, w), without any banner."""
        pixels = next(self.read_page_pixels(), None)
        if pixels is None:
            raise InputError(f"{self.path}: the file has no frame.")
        return convert_to_frame(pixels)

    def read_page_pixels(self) -> Iterator[NDArray[Any]]:
        """Yield the `Page.pixels` of each frame."""
        return (page.pixels for page in self.read_pages())

    def read_pages(self) -> Iterator[Page]:
        """Yield each frame upright, at its stored bit depth, and with any banner."""
        with wrap_file_errors(self.path):
            if self.path.suffix.lower() == ".avi":
                yield from map(Page, _read_video_frames(self.path, self.page_count))
            elif is_tiff(self.path):
                yield from read_tiff_pages(self.path)
            else:
                yield from _read_pillow_pages(self.path, self.page_count)


def read_header(path: Path) -> ImageFile:
    """Return a file's header, or raise `InputError` if it is unreadable or exceeds the limits."""
    suffix = path.suffix.lower()
    with wrap_file_errors(path):
        if suffix in HEIDELBERG_SUFFIXES:
            raise InputError(
                f"{suffix} files are not read. In the Heidelberg Eye Explorer, select the scan "
                "and export it as images (TIFF is best) or as an AVI, then open those."
            )
        if not path.stat().st_size:
            raise InputError("the file is empty.")
        if suffix == ".avi":
            header = _read_video_header(path)
        elif is_tiff(path):
            header = ImageFile(path, *read_tiff_header(path))
        else:
            header = _read_pillow_header(path)
        check_image_size(*header.shape)
        check_frame_count(header.page_count)
        return header


@contextmanager
def wrap_file_errors(path: Path) -> Iterator[None]:
    """Convert any error to an `InputError` that names ``path``: decoders raise many classes."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path}: the image exceeds the limit of {MAX_PIXEL_COUNT // 10**6} megapixels."
        ) from error
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except NotImplementedError as error:
        raise InputError(f"{path}: its encoding is not supported ({error}).") from error
    except Exception as error:
        raise InputError(
            f"{path}: the file is damaged, truncated or not an image ({error})."
        ) from error


def _read_pillow_header(path: Path) -> ImageFile:
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(path) as image,
    ):
        # Additional images in a JPEG are previews.
        page_count = getattr(image, "n_frames", 1) if image.format == "PNG" else 1
        shape = get_upright_shape(image.height, image.width, _get_orientation(image))
        return ImageFile(path, page_count, shape)


def _get_orientation(image: Image.Image) -> int:
    # The PNG plugin's own getexif decodes the whole image.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _read_pillow_pages(path: Path, page_count: int) -> Iterator[Page]:
    with Image.open(path) as image:
        orientation = _get_orientation(image)
        if image.format == "PNG" and image.tile[0].args in _TRUNCATED_PNG_MODES:
            yield Page(imagecodecs.png_decode(path.read_bytes())).apply_orientation(orientation)
            return
        for frame in islice(ImageSequence.Iterator(image), page_count):
            is_supported_mode = frame.mode in ("1", "L", "RGB", "F") or frame.mode.startswith("I")
            yield Page(
                np.asarray(frame if is_supported_mode else frame.convert("RGBA")),
                stored_values=np.asarray(frame) if frame.mode == "P" else None,
                is_lossy=image.format in ("JPEG", "MPO"),
            ).apply_orientation(orientation)


def _read_video_header(path: Path) -> ImageFile:
    import av

    with av.open(path, format="avi") as video:
        stream = video.streams.video[0]
        page_count = stream.frames or sum(packet.size > 0 for packet in video.demux(stream))
        return ImageFile(
            path, page_count, (stream.codec_context.height, stream.codec_context.width)
        )


def _read_video_frames(path: Path, expected_count: int) -> Iterator[NDArray[Any]]:
    import av

    last_index = -1
    with av.open(path, format="avi") as video:
        for index, frame in enumerate(video.decode(video=0)):
            # An AVI repeats a frame with an empty entry, which is counted but never decoded.
            last_index = max(index, frame.pts or 0)
            yield frame.to_ndarray(format="gray" if frame.format.name == "gray" else "rgb24")
    if last_index + 1 < expected_count:
        raise InputError(
            f"the video is truncated after frame {last_index + 1} of {expected_count}."
        )
