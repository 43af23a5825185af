"""Reads and writes NeuronJ tracings (``.ndf``), which store no image size or calibration."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from subbasal.core.errors import InputError
from subbasal.core.labels import FloatArray
from subbasal.imaging import curves

SUFFIX = ".ndf"
_FIRST_LINE = "// NeuronJ Data File - DO NOT CHANGE"
_LAST_LINE = "// End of NeuronJ Data File"
_SECTION_HEADING = re.compile(
    r"^(// (?:Tracing N\d+|Segment \d+ of Tracing N\d+))[ \t]*$", re.MULTILINE
)
_FORMAT_VERSION = "1.4.3"
_DEFAULT_COLOUR = 4
_BRIGHT_NEURITES = 0
_PARAMETERS = (_BRIGHT_NEURITES, 2.0, 0.7, 4, 2500, 5, 5, 1)
_MAX_FILE_BYTES = 50_000_000
_POINT_SPACING_PX = 5


def read_tracings(path: Path, shape: tuple[int, ...]) -> list[FloatArray]:
    """Read the tracings of a NeuronJ file.

    Parameters
    ----------
    path
        The ``.ndf`` file.
    shape
        The shape (h, w) of its image.

    Returns
    -------
    list of FloatArray
        For each tracing, the (row, column) of its points, with shape (n, 2).

    Raises
    ------
    InputError
        If the file is malformed or truncated, or has a point outside the image.
    """
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"the file exceeds the limit of {_MAX_FILE_BYTES // 10**6} MB.")
        return parse_tracings(path.read_text(encoding="utf-8-sig", errors="replace"), shape)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_tracings(text: str, shape: tuple[int, ...]) -> list[FloatArray]:
    """Return the tracings in the ``text`` of a NeuronJ file, as `read_tracings` does."""
    text = text.replace("\r\n", "\n").strip()
    if not text.startswith(_FIRST_LINE):
        raise InputError("the file is not a NeuronJ data file.")
    if not text.endswith(_LAST_LINE):
        raise InputError("the file is truncated: NeuronJ's last line is missing.")
    tracings: list[list[int]] = []
    _, *sections = _SECTION_HEADING.split(text.removesuffix(_LAST_LINE))
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading.startswith("// Tracing") or not tracings:
            tracings.append([])
        if heading.startswith("// Segment"):
            tracings[-1] += _parse_coordinates(heading, body, shape)
    return [np.array(values, float).reshape(-1, 2)[:, ::-1] for values in tracings if values]


def _parse_coordinates(heading: str, body: str, shape: tuple[int, ...]) -> list[int]:
    tokens = body.split()
    name = heading.removeprefix("// ")
    if len(tokens) % 2 or not all(re.fullmatch(r"-?[0-9]{1,9}", token) for token in tokens):
        raise InputError(f"{name} is damaged: it must consist of pairs of integers.")
    values = list(map(int, tokens))
    for x, y in zip(values[::2], values[1::2], strict=True):
        if not (0 <= x < shape[1] and 0 <= y < shape[0]):
            raise InputError(
                f"{name} has the point ({x}, {y}), outside the {shape[1]} x {shape[0]} px image."
            )
    return values


def format_tracings(tracings: Iterable[FloatArray], shape: tuple[int, ...]) -> str:
    """Return the text of a NeuronJ file.

    Parameters
    ----------
    tracings
        Polylines (n, 2) of (row, column) in pixels.
    shape
        The shape (h, w) of the image, to which the points are clipped.
    """
    lines: list[object] = [_FIRST_LINE, _FORMAT_VERSION, "// Parameters", *_PARAMETERS]
    lines += ["// Type names and colors", "Default", _DEFAULT_COLOUR]
    for type_number in range(1, 11):
        lines += [f"Type {type_number:02d}", _DEFAULT_COLOUR]
    lines += ["// Cluster names", "Default", *(f"Cluster {index:02d}" for index in range(1, 11))]
    for tracing_id, tracing in enumerate(tracings, start=1):
        # As in NeuronJ's own files, points are several pixels apart: 1 px steps would add length.
        points = np.rint(curves.resample_curve(tracing, _POINT_SPACING_PX))
        points = np.clip(points, 0, np.subtract(shape, 1))
        lines += [f"// Tracing N{tracing_id}", tracing_id, 0, 0, "Default"]
        lines.append(f"// Segment 1 of Tracing N{tracing_id}")
        lines += points[:, ::-1].astype(int).ravel().tolist()
    return "\n".join(map(str, [*lines, _LAST_LINE])) + "\n"
