"""Groups files and directories into stacks, by their names and headers."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from natsort import natsort_keygen, natsorted, ns

from subbasal.core.errors import InputError, format_error
from subbasal.io.files import is_hidden_file, make_printable, normalize_name
from subbasal.io.frames import check_frame_count
from subbasal.io.images import SCAN_SUFFIXES, ImageFile, read_header

STUDY_FILE = "study.json"
_STUDY_BACKUP_FILE = "study.spare"
EXPORT_DIRECTORIES = ("images", "structures", "layers")
_HRT_NAME = re.compile(r"(?P<prefix>.*)\((?P<scan>[0-9]+)\)[0-9]+", re.DOTALL)
HeaderReader = Callable[[Path], ImageFile]


class HrtScanName(NamedTuple):
    """The parts of an HRT file name that identify its scan: the prefix and the scan number."""

    prefix: str
    scan: str


@dataclass(frozen=True)
class StackSource:
    """The files of one stack, before their pixels are read.

    Attributes
    ----------
    name
        The name of the stack, derived from its path.
    location
        The directory of the files, or the one multi-page file.
    files
        Their headers, in frame order.
    hrt_prefix
        The prefix of their names, if those are HRT names.
    is_complete
        False for files that were listed individually, which may be only part of a scan.
    """

    name: str
    location: Path
    files: Sequence[ImageFile]
    hrt_prefix: str = ""
    is_complete: bool = True

    @property
    def frame_count(self) -> int:
        """The total number of pages in `files`."""
        return sum(file.page_count for file in self.files)


@dataclass
class DiscoveryResult:
    """The stacks that were found, and an error message for each unusable file or directory."""

    sources: list[StackSource] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def parse_hrt_name(stem: str) -> HrtScanName | None:
    """Parse a ``stem`` of the form ``<prefix>(<scan>)<NN>``. Return None for any other."""
    match = _HRT_NAME.fullmatch(stem)
    return HrtScanName(match["prefix"], match["scan"]) if match else None


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Return ``paths`` sorted with numbers by value and ignoring case: OD2 before OD10."""
    get_key = cache(natsort_keygen(alg=ns.IGNORECASE))  # The paths share most of their parts.
    return sorted(paths, key=lambda path: ((*get_key(path.parts[:-1]), get_key(path.stem)), path))


def find_stacks(
    paths: Iterable[str | Path],
    excluded_paths: Collection[Path] = (),
    *,
    header_reader: HeaderReader = read_header,
) -> DiscoveryResult:
    """Group image files into stacks. Only their headers are read.

    The single-page files of a directory form one stack, or one for each HRT scan among them. Each
    multi-page file is a separate stack.

    Parameters
    ----------
    paths
        Files, and directories to search recursively.
    excluded_paths
        Absolute paths of files to skip in those directories, such as masks.
    header_reader
        Returns a file's header, or raises `InputError`.
    """
    result = DiscoveryResult()
    files_by_directory = defaultdict(list)
    for path in dict.fromkeys(Path(os.path.abspath(path)) for path in paths):
        if path.is_dir():
            _add_directory_tree(result, path, excluded_paths, header_reader)
        else:
            files_by_directory[path.parent].append(path)
    for directory, files in files_by_directory.items():
        _add_directory(result, directory, directory, files, header_reader, is_complete=False)
    names = disambiguate_names(
        [(make_printable(source.name), source.location) for source in result.sources]
    )
    result.sources = [
        replace(source, name=name, hrt_prefix=make_printable(source.hrt_prefix))
        for source, name in zip(result.sources, names, strict=True)
    ]
    return result


def walk_directories(
    root: Path, suffixes: Sequence[str], errors: list[str]
) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory that has matching files, with those files.

    Hidden entries and studies are skipped. Symbolic links are followed, to each directory once.

    Parameters
    ----------
    root
        The directory to search recursively.
    suffixes
        The lowercase suffixes to match.
    errors
        A message is appended for each directory that cannot be listed.
    """

    def record_error(error: OSError) -> None:
        errors.append(format_error(error))

    visited_paths = set()
    for directory, subdirectories, names in os.walk(root, onerror=record_error, followlinks=True):
        is_study = STUDY_FILE in names or _STUDY_BACKUP_FILE in names
        if is_study or (real_path := os.path.realpath(directory)) in visited_paths:
            subdirectories.clear()
            continue
        visited_paths.add(real_path)
        subdirectories[:] = natsorted(name for name in subdirectories if not is_hidden_file(name))
        files = [
            Path(directory, name)
            for name in names
            if not is_hidden_file(name) and name.lower().endswith(tuple(suffixes))
        ]
        if files:
            yield Path(directory), files


def _add_directory_tree(
    result: DiscoveryResult,
    root: Path,
    excluded_paths: Collection[Path],
    header_reader: HeaderReader,
) -> None:
    initial_count = len(result.sources) + len(result.errors)
    for directory, all_files in walk_directories(root, SCAN_SUFFIXES, result.errors):
        if not (files := [file for file in all_files if file not in excluded_paths]):
            continue
        is_in_export = directory != root and all(
            (directory.parent / name).is_dir() for name in EXPORT_DIRECTORIES
        )
        if not is_in_export:
            _add_directory(result, root, directory, files, header_reader)
        elif directory.name == "images":
            _add_directory(result, root, directory.parent, files, header_reader)
    if len(result.sources) + len(result.errors) == initial_count:
        result.errors.append(
            f"{root}: there are no TIFF, JPEG, PNG, BMP or AVI files in this directory."
        )


def _add_directory(
    result: DiscoveryResult,
    root: Path,
    directory: Path,
    paths: list[Path],
    header_reader: HeaderReader,
    *,
    is_complete: bool = True,
) -> None:
    """Add the stacks among ``paths``, named after the path of ``directory`` below ``root``."""
    relative_path = PurePosixPath(*directory.relative_to(root).parts)
    paths_by_scan: dict[HrtScanName | None, list[Path]] = defaultdict(list)
    for path in sort_naturally(paths):
        paths_by_scan[parse_hrt_name(path.stem)].append(path)
    files_by_scan: dict[HrtScanName | None, list[ImageFile]] = defaultdict(list)
    for scan, scan_paths in paths_by_scan.items():
        for file in _read_headers(scan_paths, header_reader, result.errors):
            if file.page_count == 1:
                files_by_scan[scan].append(file)
            else:
                name = str(relative_path / file.path.name)
                result.sources.append(StackSource(name, file.path, [file]))
    directory_name = str(relative_path) if relative_path.parts else directory.name or "frames"
    for scan, files in files_by_scan.items():
        name = directory_name
        if scan and len(files_by_scan) > 1:
            name += f"/{scan.prefix}({scan.scan})"
        hrt_prefix = scan.prefix if scan else ""
        result.sources.append(StackSource(name, directory, files, hrt_prefix, is_complete))


def _read_headers(
    paths: list[Path], header_reader: HeaderReader, errors: list[str]
) -> list[ImageFile]:
    try:
        check_frame_count(len(paths))
    except InputError as error:
        errors.append(f"{paths[0].parent}: {error}")
        return []
    headers = []
    for path in paths:
        try:
            headers.append(header_reader(path))
        except InputError as error:
            errors.append(str(error))
    return headers


def disambiguate_names(stacks: Sequence[tuple[str, Path]]) -> list[str]:
    """Prepend parent directories to the names that several stacks share, until they differ.

    ``stacks`` holds each name with the location of its scan. Two stacks called "OD" become, for
    example, "P1/baseline/OD" and "P2/baseline/OD".
    """
    names = [name for name, _ in stacks]
    parents = [_list_parents(name, location) for name, location in stacks]
    while True:
        counts = Counter(map(normalize_name, names))
        indices = [
            index
            for index, name in enumerate(names)
            if counts[normalize_name(name)] > 1 and parents[index]
        ]
        if not indices:
            return names
        for index in indices:
            names[index] = f"{parents[index].pop()}/{names[index]}"


def _list_parents(name: str, location: Path) -> list[str]:
    """Return the directories of ``location`` that ``name`` does not include yet."""
    location_parts = [make_printable(part) for part in location.parts[1:]]
    name_parts = name.split("/")
    # The last part of the name of one HRT scan among several is not a directory.
    is_hrt_scan = name_parts[-1:] != location_parts[-1:] and len(name_parts) > 1
    return location_parts[: -(len(name_parts) - is_hrt_scan)]
