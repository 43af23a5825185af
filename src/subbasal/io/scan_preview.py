"""Displays a long scan at once, by deferring the reading of its headers and frames.

A preview is only for display. It converts each frame on its own, and finds a bad file only when
that frame is read. Whatever is stored or measured comes from `ScanPreview.stream_stack`.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from subbasal.core.errors import InputError
from subbasal.core.frame_store import LazyFrameStore, get_cache_capacity
from subbasal.core.labels import GrayImage
from subbasal.core.progress import ProgressCallback
from subbasal.io.discovery import DiscoveryResult, StackSource, find_stacks
from subbasal.io.frames import convert_to_frame
from subbasal.io.images import IMAGE_SUFFIXES, ImageFile, read_header, wrap_file_errors
from subbasal.io.scans import StackReader, StreamedStack


def find_stacks_quickly(paths: Iterable[Path], max_header_count: int) -> DiscoveryResult:
    """Find stacks like `find_stacks`, but read only about ``max_header_count`` headers.

    After those, an image file is assumed to match the single-frame file with the same suffix that
    was last read in its directory.
    """
    header_count = 0
    latest_headers: dict[tuple[str, str], ImageFile] = {}

    def read_or_assume_header(path: Path) -> ImageFile:
        nonlocal header_count
        key = str(path).removesuffix(path.name), path.suffix.lower()
        latest = latest_headers.get(key)
        if header_count >= max_header_count and latest and latest.page_count == 1:
            return ImageFile(path, 1, latest.shape, latest.um_per_px)
        header = read_header(path)
        header_count += 1
        if path.suffix.lower() in IMAGE_SUFFIXES:
            latest_headers[key] = header
        return header

    return find_stacks(paths, header_reader=read_or_assume_header)


@dataclass(frozen=True, eq=False)
class ScanPreview:
    """The frames of a ``source`` whose headers may be assumed.

    Attributes
    ----------
    images
        Shape (n, h, w), read on demand. A frame that cannot be read raises `InputError`.
    um_per_px
        The pixel size in µm, or None if it is unknown.
    """

    source: StackSource
    images: LazyFrameStore
    um_per_px: float | None

    @classmethod
    def from_source(cls, source: StackSource) -> Self:
        """Open ``source``, decoding one frame for each distinct header."""
        reader = StackReader(source, [])
        shape = (source.frame_count, *reader.shape)
        spool = _PageSpool(source.files[0]) if source.files[0].page_count > 1 else None

        @lru_cache(get_cache_capacity(shape))
        def read_frame(index: int) -> GrayImage:
            file = source.files[0 if spool else index]
            image = spool.read_page(index) if spool else file.read_first_frame()
            if image.shape != reader.shape:
                raise InputError(f"{file.path}: frame {index + 1} differs from the others in size.")
            return image

        return cls(source, LazyFrameStore(read_frame, shape), reader.um_per_px)

    def stream_stack(self, progress: ProgressCallback) -> StreamedStack:
        """Read every header, and return the stack exactly as `StackReader` reads it.

        Raises
        ------
        InputError
            If no file is readable.
        """
        files, errors = [], []
        for read_count, assumed_header in enumerate(self.source.files, start=1):
            try:
                file = read_header(assumed_header.path)
            except InputError as error:
                errors.append(str(error))
            else:
                if file.page_count > 1 and len(self.source.files) > 1:
                    errors.append(f"{file.path}: it has {file.page_count} frames. Open it alone.")
                else:
                    files.append(file)
            progress(read_count, len(self.source.files))
        if not files:
            raise InputError("\n".join(errors))
        return StackReader(replace(self.source, files=files), errors).stream_stack()


class _PageSpool:
    """Gives random access to a multi-page file, by copying pages to a temporary file in order."""

    def __init__(self, file: ImageFile) -> None:
        self._path = file.path
        self._pages = file.read_page_pixels()
        self._offsets: list[int] = []
        self._lock = threading.Lock()
        self._spool_file = tempfile.TemporaryFile()  # noqa: SIM115  The finalizer closes it.
        weakref.finalize(self, self._spool_file.close)

    def read_page(self, index: int) -> GrayImage:
        with self._lock:
            while len(self._offsets) <= index:
                self._spool_next_page()
            self._spool_file.seek(self._offsets[index])
            image: GrayImage = np.load(self._spool_file)
            return image

    def _spool_next_page(self) -> None:
        if (pixels := next(self._pages, None)) is None:
            raise InputError(f"{self._path}: it is unreadable after frame {len(self._offsets)}.")
        try:
            with wrap_file_errors(self._path):
                image = convert_to_frame(pixels)
            offset = self._spool_file.seek(0, os.SEEK_END)
            np.save(self._spool_file, image)
        except (InputError, OSError):
            self._pages = iter(())  # Later pages must not take this one's index.
            raise
        self._offsets.append(offset)
