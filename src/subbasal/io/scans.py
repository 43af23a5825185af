"""Reads scans into stacks of frames, for napari, the command line and Python alike."""

import os
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from subbasal.core.errors import InputError
from subbasal.core.labels import GrayImage
from subbasal.core.pixel_size import check_pixel_size, get_default_pixel_size, resolve_pixel_size
from subbasal.imaging.banner import Region, find_frame_region
from subbasal.io.discovery import StackSource, find_stacks
from subbasal.io.files import make_printable, normalize_name
from subbasal.io.frames import BitDepthNormalizer
from subbasal.io.images import ImageFile, wrap_file_errors

_MAX_LISTED_STACK_NAMES = 6
_PIXEL_SIZE_TOLERANCE_UM = 1e-3


@dataclass(frozen=True, eq=False)
class Stack:
    """The frames of one scan, in memory.

    Attributes
    ----------
    images
        The frames in order, as uint8 (n, h, w).
    names
        The name of each frame.
    um_per_px
        The pixel size in µm, or None if neither the files nor the frame size determine it.
    name
        The name of the scan.
    hrt_prefix
        The prefix of file names of the form ``<prefix>(<scan>)<NN>``.
    location
        The scan's directory or file.
    named
        Whether ``names`` come from the scan. Otherwise they are only frame numbers.
    """

    images: GrayImage
    names: Sequence[str]
    um_per_px: float | None
    name: str = ""
    hrt_prefix: str = ""
    location: Path | None = None
    named: bool = True


@dataclass(frozen=True, eq=False)
class StreamedStack:
    """A `Stack` of any length whose frames are not held in memory, but read on each pass.

    Attributes
    ----------
    iter_named_images
        Starts a pass, which yields the name and the image (h, w) of each readable frame.
    shape
        (n, h, w), where n includes the frames that prove unreadable.
    errors
        Why frames were skipped. Each pass adds to it.
    """

    iter_named_images: Callable[[], Iterable[tuple[str, GrayImage]]]
    shape: tuple[int, ...]
    um_per_px: float | None
    name: str
    hrt_prefix: str = ""
    location: Path | None = None
    named: bool = True
    errors: Sequence[str] = ()

    @classmethod
    def from_stack(cls, stack: Stack) -> "StreamedStack":
        """Wrap a stack that is in memory."""
        return cls(
            lambda: zip(stack.names, stack.images, strict=True),
            stack.images.shape,
            stack.um_per_px,
            stack.name,
            stack.hrt_prefix,
            stack.location,
            stack.named,
        )


@dataclass(frozen=True, eq=False)
class ScanFrame:
    """A frame and its source: ``image`` is the ``region`` of page ``page_index`` of ``file``."""

    name: str
    image: GrayImage
    file: ImageFile
    page_index: int
    region: Region


class _FrameFormat(NamedTuple):
    """What all frames of a stack share."""

    shape: tuple[int, ...]
    um_per_px: float | None

    def __str__(self) -> str:
        height, width = self.shape
        return f"{width} x {height} px" + (f" at {self.um_per_px:.4g} µm" if self.um_per_px else "")


def read_stack(path: str | Path | Iterable[str | Path], *, um_per_px: float | None = None) -> Stack:
    """Read a directory of frames, a list of files, a multi-page TIFF or an AVI.

    Parameters
    ----------
    path
        A directory, a file, or several files.
    um_per_px
        The pixel size in µm, which overrides the files' calibration.

    Returns
    -------
    Stack
        The frames as a uint8 array (n, h, w), upright and without any banner.

    Raises
    ------
    InputError
        Unless all of ``path`` is one readable stack. It names each file and its cause.
    """
    paths = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if not all(isinstance(item, str | os.PathLike) and os.fspath(item) for item in paths):
        raise InputError(f"path must be a path or a list of paths, got {reprlib.repr(path)}.")
    if um_per_px is not None:
        check_pixel_size(um_per_px)
    discovery = find_stacks(paths)
    sources, errors = discovery.sources, discovery.errors
    if len(sources) > 1:
        names = ", ".join(source.name for source in sources[:_MAX_LISTED_STACK_NAMES])
        raise InputError(f"path holds {len(sources)} stacks ({names}). Pass the files of one.")
    stack = StackReader(sources[0], errors).read_stack(um_per_px) if sources else None
    if stack is None or errors:
        raise InputError("\n".join(errors) or "path must name at least one file, got none.")
    return stack


class StackReader:
    """Reads the files of one stack frame by frame.

    Parameters
    ----------
    source
        The files.
    errors
        Receives a message for each file or page that is skipped, because it is unreadable or
        differs from most others in shape or pixel size.

    Attributes
    ----------
    shape
        The height and width of the frames, without any banner.
    um_per_px
        Their pixel size in µm, or None if it is unknown.
    """

    def __init__(self, source: StackSource, errors: list[str]) -> None:
        self.source, self._errors = source, errors
        self._format = _find_most_common_format(source.files)
        self.shape, self.um_per_px = self._format

    def iter_named_images(self) -> Iterator[tuple[str, GrayImage]]:
        """Yield the name and the image (h, w) of each frame."""
        return ((frame.name, frame.image) for frame in self.read_frames())

    def read_frames(self) -> Iterator[ScanFrame]:
        """Yield each frame with the file, page and region that it comes from."""
        stem_counts = Counter(normalize_name(file.path.stem) for file in self.source.files)
        normalizer = BitDepthNormalizer(self._iter_readable_pages())
        for file in self.source.files:
            has_unique_stem = stem_counts[normalize_name(file.path.stem)] == 1
            name = make_printable(file.path.stem if has_unique_stem else file.path.name)
            try:
                yield from self._read_file(file, name, normalizer)
            except InputError as error:
                self._errors.append(str(error))

    def read_stack(self, um_per_px: float | None = None) -> Stack | None:
        """Read all frames into memory, or return None if none is readable.

        ``um_per_px`` overrides the files' calibration.
        """
        source, names = self.source, []
        um_per_px = (
            self.um_per_px if um_per_px is None else resolve_pixel_size(self.shape, um_per_px)
        )
        images = np.empty((source.frame_count, *self.shape), np.uint8)
        for index, (name, image) in enumerate(self.iter_named_images()):
            images[index] = image
            names.append(name)
        if not names:
            return None
        return Stack(
            images[: len(names)], names, um_per_px, source.name, source.hrt_prefix, source.location
        )

    def stream_stack(self) -> StreamedStack:
        """Return the stack without reading its frames."""
        source = self.source
        return StreamedStack(
            self.iter_named_images,
            (source.frame_count, *self.shape),
            self.um_per_px,
            source.name,
            source.hrt_prefix,
            source.location,
            errors=self._errors,
        )

    def _read_file(
        self, file: ImageFile, file_name: str, normalizer: BitDepthNormalizer
    ) -> Iterator[ScanFrame]:
        is_multipage = file.page_count > 1
        for page_index, pixels in enumerate(file.read_page_pixels()):
            with wrap_file_errors(file.path):
                full_image = normalizer.convert_to_grey(pixels)
            region = find_frame_region(full_image)
            image = np.ascontiguousarray(full_image[region])
            if (frame_format := _get_format(file, image)) == self._format:
                name = str(page_index + 1) if is_multipage else file_name
                yield ScanFrame(name, image, file, page_index, region)
            else:
                context = f"{file.path}, page {page_index + 1}" if is_multipage else file.path
                self._errors.append(
                    f"{context}: it is {frame_format}, but the stack's other frames are "
                    f"{self._format}. Open it on its own."
                )

    def _iter_readable_pages(self) -> Iterator[NDArray[Any]]:
        for file in self.source.files:
            with suppress(InputError):  # read_frames reports it.
                yield from file.read_page_pixels()


def _get_format(file: ImageFile, image: GrayImage) -> _FrameFormat:
    """Return the format of a frame. A calibration close to the default counts as the default."""
    default = get_default_pixel_size(image.shape)
    is_default = file.um_per_px is None or (
        default is not None and abs(file.um_per_px - default) < _PIXEL_SIZE_TOLERANCE_UM
    )
    return _FrameFormat(image.shape, default if is_default else file.um_per_px)


def _find_most_common_format(files: Sequence[ImageFile]) -> _FrameFormat:
    # Only pixels show a banner, so one file is decoded for each distinct header.
    formats_by_header: dict[_FrameFormat, _FrameFormat] = {}
    frame_counts: Counter[_FrameFormat] = Counter()
    for file in files:
        header = _FrameFormat(file.shape, file.um_per_px)
        if header not in formats_by_header:
            try:
                formats_by_header[header] = _get_format(file, file.read_first_frame())
            except InputError:
                continue
        frame_counts[formats_by_header[header]] += file.page_count
    return frame_counts.most_common(1)[0][0] if frame_counts else _FrameFormat(files[0].shape, None)
