"""Frames, shapes and commands that many tests share."""

import csv
from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from typer.testing import CliRunner

from subbasal import Labels, Layer, Structure
from subbasal.cli import app
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.editing.painting import paint_structures
from subbasal.grading import Grader, GradingSession
from subbasal.imaging.curves import resample_curve
from subbasal.io.export import open_export_writer
from subbasal.simulation import simulate_frame, simulate_sequence
from subbasal.simulation.nerves import NerveStyle
from subbasal.study.records import Status

CLEAR_NERVES = NerveStyle(5, False, 0.8, 0.6, 0.9, 1.3, 1.6, 0.25)


@cache
def simulate_plexus_sequence(frame_count=6, seed=9, max_offset_px=60):
    return list(
        simulate_sequence(
            seed,
            frame_count,
            max_offset_px=max_offset_px,
            nerve_style=CLEAR_NERVES,
            neuroma_count=1,
            fold_count=0,
        )
    )


@cache
def simulate_unrelated_frames(frame_count, seed=12345):
    """Frames of different eyes and layers, from a stream that no model trains on."""
    return [simulate_frame((seed, index)) for index in range(frame_count)]


def generate_noise(seed=0, shape=(384, 384)):
    return np.random.default_rng(seed).integers(20, 250, shape, dtype=np.uint8)


def save_frames(directory, images, names=None):
    directory.mkdir(parents=True, exist_ok=True)
    for image, name in zip(
        images, names or [f"OD{index + 1}.png" for index in range(len(images))], strict=True
    ):
        Image.fromarray(image).save(directory / name)
    return directory


def add_banner(image):
    banner = np.zeros((round(len(image) * 100 / 384), image.shape[1]), np.uint8)
    banner[len(banner) // 2 :: 7, 10:200:3] = 255
    return np.concatenate([image, banner])


def run_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_png(path):
    with Image.open(path) as image:
        return np.array(image)


def read_files(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def draw_band(points, width=3, shape=(384, 384)):
    """Return the pixels within half a width of a curve given as (row, column)."""
    tree = KDTree(resample_curve(np.array(points, float), 0.1))
    distances = tree.query(np.argwhere(np.ones(shape)), distance_upper_bound=width)[0]
    return (distances <= width / 2).reshape(shape)


def draw_disc(centre, radius, shape=(384, 384)):
    rows, columns = np.indices(shape)
    return np.hypot(rows - centre[0], columns - centre[1]) <= radius


def create_plexus_labels(nerve=False, neuroma=False, cell=False):
    """Return the labels of a frame that is all plexus, from a mask (384, 384) of each class."""
    masks = [np.broadcast_to(mask, (384, 384)) for mask in (cell, neuroma, nerve)]
    structures = np.select(masks, [Structure.IMMUNE_CELL, Structure.NEUROMA, Structure.NERVE])
    return Labels(structures.astype(np.uint8), np.full((384, 384), Layer.PLEXUS, np.uint8))


def render_frame(mask, seed=0, contrast=0.9):
    """Return a speckled frame in which ``mask`` is bright."""
    from scipy.ndimage import gaussian_filter

    speckle = gaussian_filter(np.random.default_rng(seed).normal(0, 0.3, mask.shape), 0.6)
    return np.clip(
        85 * (1 + contrast * gaussian_filter(mask * 1.0, 0.7)) * np.exp(speckle), 0, 255
    ).astype(np.uint8)


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@contextmanager
def open_session(study, name="A", *, adjudicating=False, stack=0):
    session = GradingSession(study, study.list_stacks()[stack], Grader(name, adjudicating))
    try:
        yield session
    finally:
        session.close()


def draw_cell(session, index, centre=(30, 30)):
    assert session.edit_labels(
        [index],
        lambda labels, _: paint_structures(labels, draw_disc(centre, 6), 3, NATIVE_UM_PER_PX),
    )


def approve_frames(study, name, indices, *, cell_centre=None, **options):
    with open_session(study, name, **options) as session:
        for index in indices:
            if cell_centre:
                draw_cell(session, index, cell_centre)
            session.set_status(index, Status.APPROVED)


def create_labelled_study(
    directory,
    frames,
    *,
    relabel=lambda labels: labels,
    patient_count=4,
    classes="nerve+neuroma+immune cell+layers",
):
    """Import simulated frames as approved, distributed over some patients."""
    with open_export_writer(directory / "labelled", ()) as writer:
        for index, frame in enumerate(frames):
            patient = f"patient-{index % patient_count}"
            row = {
                "status": "approved",
                "grader": "simulator",
                "classes": classes,
                "um_per_px": repr(NATIVE_UM_PER_PX),
                "stack_id": "x",
            }
            metadata = {
                "patient": patient,
                "eye": "OD",
                "diagnosis": ("control", "pain")[index % patient_count % 2],
            }
            writer.write_frame(
                patient, str(index), frame.image, relabel(frame.labels), row | metadata
            )
    run_cli("import", directory / "labelled", "--out", directory / "labelled-study")
    return directory / "labelled-study"


def measure_tables(study, output_directory, *options):
    run_cli("measure", study.path, "--out", output_directory, *options)
    return read_rows(output_directory / "frames.csv"), read_rows(output_directory / "eyes.csv")


def erase_structures(session, index, top=0):
    session.edit_labels(
        [index],
        lambda labels, _: paint_structures(
            labels, np.indices((384, 384))[0] >= top, 0, NATIVE_UM_PER_PX
        ),
    )
