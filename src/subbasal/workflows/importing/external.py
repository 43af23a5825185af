"""Plans the import of external masks, tracings and directories of layers."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from subbasal.core.errors import InputError
from subbasal.core.labels import STRUCTURE_CLASSES, FloatArray, GrayImage, Layer
from subbasal.core.results import BatchResult
from subbasal.imaging.banner import Region, get_full_region
from subbasal.imaging.centreline_graph import build_centreline_graph
from subbasal.imaging.width_estimation import draw_nerve_mask
from subbasal.io import neuronj
from subbasal.io.discovery import StackSource, find_stacks, walk_directories
from subbasal.io.images import IMAGE_SUFFIXES, read_header, wrap_file_errors
from subbasal.io.masks import ImportedMask, parse_mask
from subbasal.io.pages import Page
from subbasal.io.pairing import has_mask_suffix, pair_by_stem
from subbasal.io.scans import ScanFrame, StackReader
from subbasal.workflows.importing.plans import ImportedLabels, ImportPlan, LabelLoader

LAYER_DIRECTORIES = {
    "epithelium": Layer.EPITHELIUM,
    "plexus": Layer.PLEXUS,
    "snp": Layer.PLEXUS,
    "stroma": Layer.STROMA,
    "other": Layer.OTHER,
}


def plan_masks(images: Path, masks: Path, batch_result: BatchResult) -> list[ImportPlan]:
    """Return a plan for each stack in ``images`` that has masks, which may lie among the images."""
    images, masks = Path(os.path.abspath(images)), Path(os.path.abspath(masks))
    mask_files = _list_mask_files(images, masks, batch_result)
    discovery = find_stacks([images], excluded_paths=set(mask_files))
    batch_result.errors += discovery.errors
    scan_files = {file.path: file for source in discovery.sources for file in source.files}
    pairs = pair_by_stem(scan_files, images, mask_files, masks, batch_result.errors)
    for image, mask in list(pairs.items()):
        try:
            _check_page_count(mask, scan_files[image].page_count)
        except InputError as error:
            batch_result.errors.append(str(error))
            del pairs[image]
    # The frames of a multi-page scan ask for the pages of one mask file in turn.
    read_pages = lru_cache(maxsize=1)(_read_mask_pages)
    has_class_masks = any(map(_contains_class_values, pairs.values()))

    def create_label_loader(frame: ScanFrame) -> LabelLoader:
        # The label loader outlives the frame, so it must not reference the frame's pixels.
        mask, index = pairs[frame.file.path], frame.page_index
        full_shape, region = frame.file.shape, frame.region
        if _is_tracing(mask):
            return partial(load_mask_labels, mask, full_shape=full_shape, region=region)

        def load_labels(image: GrayImage, um_per_px: float) -> ImportedLabels:
            page = read_pages(mask)[index]
            with wrap_file_errors(mask):
                parsed = parse_mask(page, full_shape, region)
            return _convert_mask(parsed, image, um_per_px, has_class_masks=has_class_masks)

        return load_labels

    return _create_plans(discovery.sources, pairs, create_label_loader, batch_result)


def _list_mask_files(images: Path, masks: Path, batch_result: BatchResult) -> list[Path]:
    directories = walk_directories(masks, (*IMAGE_SUFFIXES, neuronj.SUFFIX), batch_result.errors)
    files = [file for _, paths in directories for file in paths] if masks.is_dir() else [masks]
    if images.is_relative_to(masks):
        files = [
            file
            for file in files
            if not file.is_relative_to(images) or has_mask_suffix(file) or _is_tracing(file)
        ]
    if not files:
        raise InputError(
            f"There are no masks in {masks}. Among the images, name them like x_mask.png."
        )
    # NeuronJ keeps each tracing beside its image.
    tracing_stems = {file.with_suffix("") for file in files if _is_tracing(file)}
    return sorted(
        file for file in files if _is_tracing(file) or file.with_suffix("") not in tracing_stems
    )


def _is_tracing(file: Path) -> bool:
    return file.suffix.lower() == neuronj.SUFFIX


def _check_page_count(mask: Path, frame_count: int) -> None:
    page_count = 1 if _is_tracing(mask) else read_header(mask).page_count
    if page_count != frame_count:
        raise InputError(
            f"{mask}: its page count is {page_count}, but its image's is {frame_count}."
        )


def _read_mask_pages(mask: Path) -> Sequence[Page]:
    return list(read_header(mask).read_pages())


def _contains_class_values(mask: Path) -> bool:
    """Return whether any page of ``mask`` has a neuroma or an immune cell, or class colours."""
    if _is_tracing(mask):
        return False
    with suppress(InputError):
        for page in _read_mask_pages(mask):
            shape = page.pixels.shape[:2]
            if len(parse_mask(page, shape, get_full_region(shape)).classes) > 1:
                return True
    return False


def _convert_mask(
    mask: ImportedMask, image: GrayImage, um_per_px: float, *, has_class_masks: bool
) -> ImportedLabels:
    """In a set that ``has_class_masks``, a mask of only 0 and 1 annotates all classes too."""
    if has_class_masks and not mask.is_white:
        return ImportedLabels(tuple(STRUCTURE_CLASSES), mask.structures)
    if not mask.is_centreline_mask:
        return ImportedLabels(mask.classes, mask.structures)
    centrelines = [
        segment.points for segment in build_centreline_graph(mask.structures, um_per_px).segments
    ]
    return _rasterize_centrelines(centrelines, image, um_per_px)


def load_mask_labels(
    path: Path,
    image: GrayImage,
    um_per_px: float,
    *,
    full_shape: tuple[int, ...],
    region: Region | None = None,
) -> ImportedLabels:
    """Return the nerves of a NeuronJ file, widened to those in ``image``.

    The tracings are drawn on an image of ``full_shape``, of which ``image`` is the ``region``.
    """
    offset = [side.start for side in region or get_full_region(full_shape)]
    centrelines = [line - offset for line in neuronj.read_tracings(path, full_shape)]
    return _rasterize_centrelines(centrelines, image, um_per_px)


def _rasterize_centrelines(
    centrelines: Sequence[FloatArray], image: GrayImage, um_per_px: float
) -> ImportedLabels:
    return ImportedLabels(("nerve",), draw_nerve_mask(image, centrelines, um_per_px).view(np.uint8))


def plan_layer_directories(directory: Path, batch_result: BatchResult) -> list[ImportPlan]:
    """Return a plan for each stack in a directory that is named after a layer."""
    discovery = find_stacks([directory])
    label_loaders: dict[Path, LabelLoader] = {}
    for source in discovery.sources:
        names = reversed([directory.absolute().name, *Path(source.name).parts])
        layer = next(
            (
                LAYER_DIRECTORIES[name.lower()]
                for name in names
                if name.lower() in LAYER_DIRECTORIES
            ),
            None,
        )
        if layer is None:
            discovery.errors.append(f"{source.location}: these frames are in no layer's directory.")
        else:
            label_loaders |= dict.fromkeys(
                (file.path for file in source.files), partial(_label_whole_frame, layer)
            )
    if not label_loaders:
        raise InputError(
            f"{directory} is no subbasal export, and has no directories named epithelium, "
            "plexus or stroma. To import other masks, pass --masks."
        )
    batch_result.errors += discovery.errors
    return _create_plans(
        discovery.sources, label_loaders, lambda frame: label_loaders[frame.file.path], batch_result
    )


def _label_whole_frame(layer: Layer, image: GrayImage, um_per_px: float) -> ImportedLabels:
    return ImportedLabels(("layers",), layers=np.full(image.shape, layer, np.uint8))


def _create_plans(
    sources: list[StackSource],
    labelled_paths: Collection[Path],
    create_label_loader: Callable[[ScanFrame], LabelLoader],
    batch_result: BatchResult,
) -> list[ImportPlan]:
    plans = []
    for source in sources:
        if files := [file for file in source.files if file.path in labelled_paths]:
            reader = StackReader(replace(source, files=files), batch_result.errors)
            frames = (
                (frame.name, frame.image, create_label_loader(frame))
                for frame in reader.read_frames()
            )
            plans.append(
                ImportPlan(
                    source.name,
                    reader.shape,
                    reader.source.frame_count,
                    frames,
                    reader.um_per_px,
                    source.hrt_prefix,
                )
            )
    return plans
