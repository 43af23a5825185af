"""Ids, keys and column names that stored files and users' programs depend on."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
from helpers import read_png, read_rows, run_cli
from PIL import Image

from subbasal.models.classifier import ClassifierEnsemble
from subbasal.models.classifier_card import compute_classifier_id
from subbasal.models.model import Model
from subbasal.models.registry import compute_model_id, find_model
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.record_files import read_record
from subbasal.study.records import (
    FrameIndex,
    GraderState,
    PseudonymTable,
    ScreeningProbabilities,
    Selection,
    StackAnnotations,
)
from subbasal.study.store import StudyStore

STORED_DIRECTORY = Path(__file__).parents[1] / "data"
FULL_FIXTURE = STORED_DIRECTORY / "format-1-full"


@pytest.fixture
def full_study(tmp_path):
    """A study of format 1 in which every field differs from its default somewhere."""
    return StudyStore(shutil.copytree(FULL_FIXTURE / "study", tmp_path / "study"))


def is_contained(expected, actual):
    if isinstance(expected, dict):
        return all(key in actual and is_contained(expected[key], actual[key]) for key in expected)
    if isinstance(expected, list):
        return len(expected) == len(actual) and all(map(is_contained, expected, actual))
    return expected == actual


def dump_record(record):
    return json.loads(record.model_dump_json())


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        (STORED_DIRECTORY / "format-1/model", "ba2a05a339b9"),
        (STORED_DIRECTORY / "format-2/model", "13cf5488d0d0"),
        (STORED_DIRECTORY / "format-3/model", "0b21cabf12e2"),
        (find_model("default"), "f2b44a3961a4"),
        (find_model("tracer"), "1657c5ee7c93"),
    ],
)
def test_model_ids_are_stable(directory, expected):
    assert compute_model_id(directory) == expected


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_state_dict_keys_match_stored_weights(name):
    for stage, (network,) in Model.load(STORED_DIRECTORY / name / "model").networks.items():
        stored = safetensors.torch.load_file(
            STORED_DIRECTORY / name / f"model/{stage}-0.safetensors"
        )
        assert network.state_dict().keys() == stored.keys()


def test_stored_classifier_keeps_its_id_and_probabilities(tmp_path):
    shutil.unpack_archive(
        STORED_DIRECTORY / "classifier-1/classifier.tar.xz", tmp_path, filter="data"
    )
    images = [read_png(path) for path in sorted(FULL_FIXTURE.glob("export/first/images/*.png"))]
    probabilities = ClassifierEnsemble.load(tmp_path / "classifier").predict_probabilities(images)
    assert compute_classifier_id(tmp_path / "classifier") == "dcab4a090c49"
    assert probabilities == pytest.approx([0.8816, 0.8838, 0.8891, 0.9066], abs=1e-3)


@pytest.mark.parametrize(
    ("pattern", "record_type"),
    [
        ("codes.json", PseudonymTable),
        ("graders/*.json", GraderState),
        ("selections/*.json", Selection),
        ("stacks/*/frames.json", FrameIndex),
        ("stacks/*/marks.json", StackAnnotations),
        ("stacks/*/screenings/*.json", ScreeningProbabilities),
    ],
)
def test_read_record_keeps_every_stored_key(full_study, pattern, record_type):
    paths = list((FULL_FIXTURE / "study").glob(pattern))
    assert paths
    for path in paths:
        record = read_record(
            full_study.path / path.relative_to(FULL_FIXTURE / "study"), record_type
        )
        assert is_contained(json.loads(path.read_bytes()), dump_record(record))


def test_study_keeps_every_stored_setting_and_stack_attribute(full_study):
    settings = json.loads((FULL_FIXTURE / "study/study.json").read_bytes())
    del settings["format"]
    assert is_contained(settings, dump_record(full_study.settings))
    stacks = json.loads((FULL_FIXTURE / "study/stacks.json").read_bytes())["stacks"]
    assert is_contained(stacks, [dump_record(record) for record in full_study.list_records()])


@pytest.mark.parametrize(
    ("directory", "label_type"), [("readings", Reading), ("predictions", StoredPrediction)]
)
def test_label_files_keep_every_stored_key(directory, label_type):
    paths = list(FULL_FIXTURE.glob(f"study/stacks/*/{directory}/*/*.png"))
    assert paths
    for path in paths:
        with Image.open(path) as image:
            expected = json.loads(image.info["subbasal"])
        assert is_contained(expected, dump_record(label_type.read(path, (96, 96)).record))


@pytest.mark.parametrize(
    "command",
    [
        ["export", "--all"],
        ["measure"],
        ["screen"],
        ["compare", "--readers", "A", "B", "model"],
    ],
    ids=lambda command: command[0],
)
def test_tables_keep_released_columns_in_order(full_study, tmp_path, command):
    run_cli(command[0], full_study.path, "--out", tmp_path / "out", *command[1:])
    for path in (FULL_FIXTURE / "tables" / command[0]).iterdir():
        expected, actual = (
            file.read_text("utf-8-sig").splitlines()[0].split(",")
            for file in (path, tmp_path / "out" / path.name)
        )
        assert [column for column in actual if column in expected] == expected


def test_export_keeps_released_rows_codes_and_labels(full_study, tmp_path):
    run_cli("export", full_study.path, "--all", "--names", "--out", tmp_path / "named")
    assert is_contained(
        read_rows(FULL_FIXTURE / "export/frames.csv"), read_rows(tmp_path / "named/frames.csv")
    )
    for path in (FULL_FIXTURE / "export").rglob("*.png"):
        assert (
            read_png(path)
            == read_png(tmp_path / "named" / path.relative_to(FULL_FIXTURE / "export"))
        ).all()
    run_cli("export", full_study.path, "--all", "--out", tmp_path / "coded")
    expected, actual = (
        [
            [row[column] for column in ("stack", "frame", "patient", "visit", "grader")]
            for row in read_rows(path)
        ]
        for path in (FULL_FIXTURE / "tables/export/frames.csv", tmp_path / "coded/frames.csv")
    )
    assert actual == expected


def test_measure_keeps_released_selection(full_study, tmp_path):
    run_cli("measure", full_study.path, "--out", tmp_path / "out")
    expected, actual = (
        [
            [row[column] for column in ("stack", "frame", "status", "selected", "whorl")]
            for row in read_rows(path)
            if row["patient"] == "007"
        ]
        for path in (FULL_FIXTURE / "tables/measure/frames.csv", tmp_path / "out/frames.csv")
    )
    assert actual == expected
