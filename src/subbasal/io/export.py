"""The export's layout: ``<stack>/{images,structures,layers}/<frame>.png`` and ``frames.csv``."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import tifffile

from subbasal.core.errors import InputError
from subbasal.core.labels import LAYER_COLOURS, STRUCTURE_COLOURS, FloatArray, GrayImage, Labels
from subbasal.io import neuronj
from subbasal.io.discovery import EXPORT_DIRECTORIES
from subbasal.io.files import NameAllocator, sanitize_file_name
from subbasal.io.output_directory import replace_output
from subbasal.io.png import encode_frame, encode_labels
from subbasal.io.tables import Row, read_table, write_table

TABLE_FILE = "frames.csv"
EXPORT_COLUMNS = (
    "stack",
    "frame",
    "status",
    "grader",
    "graded_at",
    "classes",
    "predicted_classes",
    "model",
    "um_per_px",
    "patient",
    "eye",
    "visit",
    "diagnosis",
    "whorl",
    "microneuroma",
    "stack_id",
    "image",
    "study_id",
)
CLASS_SEPARATOR = "+"


class ExportWriter:
    """Writes the frames of an export to ``directory``. Create one with `open_export_writer`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._rows: list[Row] = []
        self._stack_directories: dict[str, str] = {}
        self._directory_names = NameAllocator([TABLE_FILE])
        self._frame_names: dict[str, NameAllocator] = defaultdict(NameAllocator)

    def write_frame(
        self,
        stack_name: str,
        frame_name: str,
        image: GrayImage,
        labels: Labels,
        row: Row,
        tracings: Iterable[FloatArray] | None = None,
    ) -> None:
        """Write the files of one frame, and add its row to the table.

        Parameters
        ----------
        stack_name, frame_name
            The names in the table. The paths are sanitized, unique forms of them.
        image, labels
            The frame, of shape (h, w).
        row
            Its cells of `EXPORT_COLUMNS`, apart from "stack", "frame" and "image".
        tracings
            Polylines (n, 2) of (row, column). If given, a NeuronJ file is written too.
        """
        relative_directory = self._get_stack_directory(stack_name)
        stack_directory = self._directory / relative_directory
        file_name = self._frame_names[stack_name].allocate(sanitize_file_name(frame_name)) + ".png"
        contents = (
            encode_frame(image),
            encode_labels(labels.structures, colours=STRUCTURE_COLOURS),
            encode_labels(labels.layers, colours=LAYER_COLOURS),
        )
        for subdirectory, content in zip(EXPORT_DIRECTORIES, contents, strict=True):
            (stack_directory / subdirectory).mkdir(parents=True, exist_ok=True)
            (stack_directory / subdirectory / file_name).write_bytes(content)
        image_path = f"{relative_directory}/images/{file_name}"
        self._rows.append({**row, "stack": stack_name, "frame": frame_name, "image": image_path})
        if tracings is not None:
            _write_tracings(stack_directory / "tracings" / file_name, tracings, image)

    def write_table(self) -> None:
        """Write ``frames.csv``, with a row for each frame that was written."""
        write_table(self._directory / TABLE_FILE, EXPORT_COLUMNS, self._rows)

    def _get_stack_directory(self, stack_name: str) -> str:
        if stack_name not in self._stack_directories:
            path = "/".join(sanitize_file_name(part) for part in stack_name.split("/"))
            self._stack_directories[stack_name] = self._directory_names.allocate(path)
        return self._stack_directories[stack_name]


def _write_tracings(path: Path, tracings: Iterable[FloatArray], image: GrayImage) -> None:
    path.parent.mkdir(exist_ok=True)
    text = neuronj.format_tracings(tracings, image.shape)
    path.with_suffix(neuronj.SUFFIX).write_bytes(text.encode())
    # NeuronJ does not list PNG files, and loads tracings from the directory of their image.
    tifffile.imwrite(path.with_suffix(".tif"), image)


@contextmanager
def open_export_writer(
    output_directory: Path, study_stack_ids: Collection[str]
) -> Iterator[ExportWriter]:
    """Yield a writer, whose export appears in the output directory once it is complete.

    Parameters
    ----------
    output_directory
        A directory that is new, is empty, or holds only an unmodified export.
    study_stack_ids
        The stacks whose earlier export may be replaced.

    Raises
    ------
    InputError
        If ``output_directory`` holds anything else.
    """
    if any(row["stack_id"] not in study_stack_ids for row in _read_rows(output_directory) or ()):
        raise InputError(
            f"{output_directory} already holds something else: an export of other stacks. "
            "Choose a new or empty directory."
        )
    with replace_output(output_directory, "export", None) as staging_directory:
        writer = ExportWriter(staging_directory)
        yield writer
        writer.write_table()


def is_export(directory: Path) -> bool:
    """Return whether ``directory`` has a readable ``frames.csv`` with a ``stack_id`` column."""
    return _read_rows(directory) is not None


def get_exported_paths(directory: Path, relative_image_path: str) -> list[Path]:
    """Return the paths of the image, the structures and the layers of one exported frame.

    Parameters
    ----------
    directory
        The export.
    relative_image_path
        The frame's "image" cell in ``frames.csv``.

    Raises
    ------
    InputError
        If a path resolves to outside ``directory``.
    """
    image_path = directory / relative_image_path
    paths = [image_path.parent.parent / name / image_path.name for name in EXPORT_DIRECTORIES]
    if not all(path.resolve().is_relative_to(directory.resolve()) for path in paths):
        raise InputError(f"the image path '{relative_image_path}' is outside the export.")
    return paths


def read_export_table(directory: Path) -> dict[int, dict[str, str]]:
    """Return the rows of ``frames.csv`` by row number, with lowercase column names."""
    return {
        row_number: {column.lower(): cell for column, cell in row.items()}
        for row_number, row in read_table(directory / TABLE_FILE, "stack_id").items()
    }


def _read_rows(directory: Path) -> list[dict[str, str]] | None:
    try:
        return list(read_export_table(directory).values())
    except (InputError, OSError):
        return None
