"""Imports a NeuronJ file into a frame of the open stack."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from subbasal.core.errors import InputError
from subbasal.core.labels import Labels
from subbasal.editing.merging import replace_classes
from subbasal.grading.session import GradingSession, LabelEdit
from subbasal.imaging.banner import Region, find_frame_region
from subbasal.io.files import normalize_name
from subbasal.io.frames import convert_to_grey
from subbasal.io.images import SCAN_SUFFIXES, read_header
from subbasal.workflows.importing.external import load_mask_labels


class FrameGeometry(NamedTuple):
    """The ``region`` that a frame occupies in an image of ``full_shape``, beside any banner."""

    full_shape: tuple[int, ...]
    region: Region


def load_tracings(
    session: GradingSession, path: Path, default_index: int, default_geometry: FrameGeometry
) -> tuple[int, LabelEdit]:
    """Read a NeuronJ file, and return a frame index with the edit that replaces its nerves.

    NeuronJ's coordinates include any banner of the traced image. That image is taken to be the one
    beside ``path``, or else the frame's file in the scan. The session is not changed, so this can
    run on a worker thread.

    Parameters
    ----------
    session
        The open session.
    path
        The .ndf file.
    default_index
        The target frame, unless a frame has the name of ``path``.
    default_geometry
        The geometry of the traced image if no file of it is found.

    Raises
    ------
    InputError
        If the file is damaged, or its points are outside the image.
    """
    name = normalize_name(path.stem)
    named_indices = (
        index
        for index, state in enumerate(session.states)
        if normalize_name(state.frame.name) == name
    )
    index = next(named_indices, default_index)
    image, um_per_px = session.images[index], session.um_per_px
    full_shape, region = _find_geometry(session, index, path) or default_geometry
    imported = load_mask_labels(path, image, um_per_px, full_shape=full_shape, region=region)

    def replace_nerves(labels: Labels, index: int) -> Labels:
        if imported.structures is None:
            return labels
        return replace_classes(labels, imported.structures, imported.classes, um_per_px)

    return index, replace_nerves


def _find_geometry(session: GradingSession, index: int, path: Path) -> FrameGeometry | None:
    for image_path in _iter_candidate_images(session, index, path):
        with suppress(InputError, StopIteration):
            full_image = convert_to_grey(next(read_header(image_path).read_page_pixels()))
            region = find_frame_region(full_image)
            if full_image[region].shape == session.stack.record.shape:
                return FrameGeometry(full_image.shape, region)
    return None


def _iter_candidate_images(session: GradingSession, index: int, path: Path) -> Iterator[Path]:
    """Yield the files that ``path`` may have been traced on, the most likely first."""
    yield from _find_images(path.parent, path.stem)
    if source := session.stack.record.source:
        location = session.study.path / source
        if location.is_file():
            yield location
        else:
            yield from _find_images(location, session.states[index].frame.name)


def _find_images(directory: Path, name: str) -> list[Path]:
    return [
        path
        for path in sorted(directory.glob(f"{glob.escape(name)}*"))
        if name in (path.stem, path.name) and path.suffix.lower() in SCAN_SUFFIXES
    ]
