"""Maps the series, axes and pages of a TIFF file to frames."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray

from subbasal.core.errors import InputError
from subbasal.io.calibration import read_pixel_size
from subbasal.io.frames import check_frame_count, check_image_size
from subbasal.io.pages import Page, get_upright_shape
from subbasal.io.photometric import interpret_samples

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MIN_COLOUR_CORRELATION = 0.98


@dataclass(frozen=True)
class _FrameLocation:
    """A frame that is not decoded yet. It has a reader for each of its channels."""

    tags: tifffile.TiffPage
    shape: tuple[int, int]
    channel_readers: Sequence[Callable[[], NDArray[Any]]]

    @property
    def orientation(self) -> int:
        return int(self.tags.tags.valueof("Orientation", 1))

    def decode(self) -> Page:
        check_image_size(*self.shape)
        channels = [read_channel() for read_channel in self.channel_readers]
        if _has_channel_samples(self.tags) and channels[0].ndim == 3:
            channels = [sample for channel in channels for sample in np.moveaxis(channel, -1, 0)]
        if not all(np.array_equal(channel, channels[0]) for channel in channels[1:]):
            raise InputError(
                f"the file has {len(channels)} channels that differ. Save each as a separate file."
            )
        return interpret_samples(channels[0], self.tags).apply_orientation(self.orientation)


def is_tiff(path: Path) -> bool:
    """Return whether the file starts with a TIFF signature, whatever its suffix."""
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_tiff_header(path: Path) -> tuple[int, tuple[int, int], float | None]:
    """Return the frame count, the first frame's upright shape, and the pixel size in µm."""
    with _open_tiff(path) as tiff:
        check_image_size(tiff.pages.first.imagelength, tiff.pages.first.imagewidth, min_side_px=1)
        check_frame_count(len(tiff.pages))
        _check_truncation(tiff)
        frames = _locate_frames(tiff)
        shape = get_upright_shape(*frames[0].shape, frames[0].orientation)
        return len(frames), shape, read_pixel_size(tiff)


def read_tiff_pages(path: Path) -> Iterator[Page]:
    """Yield each frame of a TIFF file, decoded and upright."""
    with _open_tiff(path) as tiff:
        yield from (frame.decode() for frame in _locate_frames(tiff))


def _open_tiff(path: Path) -> tifffile.TiffFile:
    # Each file of a multi-file OME set is read on its own, or all would repeat the whole set.
    return tifffile.TiffFile(path, _multifile=False)


def _check_truncation(tiff: tifffile.TiffFile) -> None:
    """Raise `InputError` if the file is truncated."""
    # tifffile only logs a broken chain of pages. A complete chain ends in offset 0.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (offset,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    # ImageJ gives a large stack a single page, which the data of all its images follows.
    image_count = (tiff.imagej_metadata or {}).get("images", 1)
    is_data_missing = len(tiff.pages) == 1 < image_count and tiff.series[0].kind != "imagej"
    if offset or is_data_missing:
        raise InputError(f"the file is truncated after page {len(tiff.pages)}.")


def _locate_frames(tiff: tifffile.TiffFile) -> list[_FrameLocation]:
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not page.is_reduced] or pages
    all_series = [series for series in tiff.series if not series.keyframe.is_reduced]
    described_pages = [page for series in all_series if series.kind != "generic" for page in series]
    if len(described_pages) != len(pages) or any(page is None for page in described_pages):
        # No metadata describes exactly these pages, so they are taken in the file's order.
        all_series = [tifffile.TiffPageSeries([page], page.shape, axes=page.axes) for page in pages]
    return [frame for series in all_series for frame in _split_series(series)]


def _split_series(series: tifffile.TiffPageSeries) -> list[_FrameLocation]:
    tags, axes = series.keyframe, series.axes
    if "Y" not in axes or "X" not in axes:
        raise InputError(f"the image axes must include Y and X, got {axes}.")
    shape = series.shape[axes.index("Y")], series.shape[axes.index("X")]
    check_image_size(*shape, min_side_px=1)
    if _stores_frames_as_samples(series):
        axes = "IYX"
    plane_axes = [axes.index(axis) for axis in "YXS" if axis in axes]
    outer_axes = [index for index in range(len(axes)) if index not in plane_axes]
    outer_shape = [series.shape[index] for index in outer_axes]
    check_frame_count(plane_count := math.prod(outer_shape))

    @cache
    def read_all_planes() -> NDArray[Any]:
        planes = series.asarray().transpose(outer_axes + plane_axes)
        return planes.reshape(plane_count, *planes.shape[len(outer_axes) :])

    def read_plane(index: int) -> NDArray[Any]:
        if len(series) != plane_count or axes[len(outer_axes) :] != tags.axes:
            return read_all_planes()[index]
        plane = series.asarray(key=index)
        return np.moveaxis(plane, 0, -1) if tags.axes == "SYX" else plane

    indices = np.arange(plane_count).reshape(outer_shape)
    if _has_channel_axis(series):
        indices = np.moveaxis(indices, outer_axes.index(axes.index("C")), -1)
    else:
        indices = indices[..., None]
    return [
        _FrameLocation(tags, shape, [partial(read_plane, index) for index in channels])
        for channels in indices.reshape(-1, indices.shape[-1]).tolist()
    ]


def _has_channel_axis(series: tifffile.TiffPageSeries) -> bool:
    """Return whether the series has a C axis that holds channels and not frames."""
    # By default, tifffile labels the frame axis of an ImageJ or OME stack as C.
    if series.axes not in ("CYX", "CYXS") or series.kind not in ("imagej", "ome"):
        return "C" in series.axes
    tiff = series.keyframe.parent
    if series.kind == "imagej":
        return (tiff.imagej_metadata or {}).get("mode") in ("composite", "color")
    channels = ElementTree.fromstring(tiff.ome_metadata or "").iterfind(".//{*}Channel[@Name]")
    return len(list(channels)) > 1


def _has_channel_samples(tags: tifffile.TiffPage) -> bool:
    """Return whether a grey page has further samples that are not one alpha channel."""
    has_alpha = tags.samplesperpixel == 2 and any(tags.extrasamples)
    return tags.photometric == tifffile.PHOTOMETRIC.MINISBLACK and not has_alpha


def _stores_frames_as_samples(series: tifffile.TiffPageSeries) -> bool:
    """Return whether the colour planes are frames, as tifffile stores 3 or 4 of them by default.

    The planes of one colour image have correlated speckle; different frames do not.
    """
    if series.kind != "shaped" or series.axes != "SYX":
        return False
    if series.keyframe.photometric not in (
        tifffile.PHOTOMETRIC.RGB,
        tifffile.PHOTOMETRIC.MINISBLACK,
    ):
        return False
    planes = series.asarray()[:3]
    if (planes == planes[0]).all():
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(np.diff(planes.astype(np.float32)).reshape(len(planes), -1))
    return not (correlations > _MIN_COLOUR_CORRELATION).all()
