"""Files that released versions stored must open whole. Never rewrite them in tests/data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import open_session, read_png, read_rows, run_cli

import subbasal
from subbasal.models.model import Model
from subbasal.models.model_card import MODEL_FORMAT
from subbasal.segmentation.api import load_segmenter
from subbasal.study.store import StudyStore
from subbasal.workflows.selection import EyeSelection

FORMAT_1, FORMAT_2, FORMAT_3 = (
    Path(__file__).parents[1] / "data" / f"format-{number}" for number in (1, 2, 3)
)


@pytest.fixture
def stored_study(tmp_path):
    return StudyStore(shutil.copytree(FORMAT_1 / "study", tmp_path / "study"))


def test_format_1_study_exports_stored_result(stored_study, tmp_path):
    run_cli("export", stored_study.path, "--all", "--names", "--out", tmp_path / "out")
    for actual_row, expected_row in zip(
        read_rows(tmp_path / "out/frames.csv"),
        read_rows(FORMAT_1 / "export/frames.csv"),
        strict=True,
    ):
        assert expected_row.items() <= actual_row.items()
    png_paths = [
        path.relative_to(FORMAT_1 / "export") for path in (FORMAT_1 / "export").rglob("*.png")
    ]
    assert len(png_paths) == 12
    for png_path in png_paths:
        assert np.array_equal(
            read_png(tmp_path / "out" / png_path), read_png(FORMAT_1 / "export" / png_path)
        )


def test_format_1_study_keeps_history_and_annotations(stored_study):
    with open_session(stored_study, "A") as session:
        labels = session.states[0].decode_labels()
        assert (labels.structures[70, 70], labels.all_structures[70, 70]) == (0, 3)
        assert [reading.record.status for reading in session.read_history(0)] == ["approved"] * 2
        assert (
            session.states[0]
            .reading.decode_initial_labels()
            .equals(session.states[0].prediction.decode_labels())
        )
        assert session.states[3].annotations.artifacts == (((1, 1), (1, 30), (30, 30)),)
        assert session.find_saved_position() == 1
    before = {file: file.read_bytes() for file in stored_study.path.glob("selections/*.json")}
    assert EyeSelection(stored_study, stored_study.list_stacks()).select_frames()
    assert {
        file: file.read_bytes() for file in stored_study.path.glob("selections/*.json")
    } == before
    assert stored_study.get_model_directory(stored_study.settings.model).is_dir()


def test_format_1_model_reproduces_stored_labels(stored_study):
    (stack,) = stored_study.list_stacks()
    for frame in stack.frames:
        actual = subbasal.segment(
            stack.read_image(frame), um_per_px=1.04, model=FORMAT_1 / "model", device="cpu"
        )
        assert actual.structures.any()
        assert (
            actual.structures == stack.read_prediction(frame).decode_labels().structures
        ).mean() > 0.999


def test_format_1_model_is_saved_in_current_format(tmp_path):
    stored_model = Model.load(FORMAT_1 / "model")
    stored_model.save(tmp_path)
    card = Model.load(tmp_path).card
    assert (stored_model.card.format, card.format) == (1, MODEL_FORMAT)
    assert card.clean_up == stored_model.card.clean_up
    assert card.clean_up.clear_nerve is None


def test_format_2_model_reproduces_stored_labels():
    image = read_png(min(FORMAT_1.glob("export/scan/images/*.png")))
    actual = subbasal.segment(image, um_per_px=1.04, model=FORMAT_2 / "model", device="cpu")
    assert (actual.structures == read_png(FORMAT_2 / "structures.png")).mean() > 0.999
    assert Model.load(FORMAT_2 / "model").card.clean_up.clear_nerve == 40


def test_format_3_model_reproduces_stored_labels_and_folds():
    image = read_png(min(FORMAT_1.glob("export/scan/images/*.png")))
    segmenter = load_segmenter(FORMAT_3 / "model", "cpu")
    (prediction,) = segmenter.predict([image], image.shape, 1.04)
    assert (prediction.labels.structures == read_png(FORMAT_3 / "structures.png")).mean() > 0.998
    assert (prediction.fold_mask == read_png(FORMAT_3 / "folds.png")).mean() > 0.95
    config = segmenter.card.clean_up
    assert (config.gap_probability, config.max_gap_length) == (0.2, 25)
    assert config.min_fragment_length == 15
