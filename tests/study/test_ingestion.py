"""Scans that are moved, split, merged, replaced, copied or removed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import generate_noise, save_frames

import subbasal
from subbasal.core.errors import InputError
from subbasal.core.labels import NATIVE_UM_PER_PX, create_empty_labels
from subbasal.core.progress import ignore_progress
from subbasal.core.results import BatchResult
from subbasal.io.discovery import find_stacks
from subbasal.study.images import compute_digest
from subbasal.study.ingestion.batch import Ingestion
from subbasal.study.ingestion.scans import add_scans
from subbasal.study.label_files import Reading
from subbasal.study.patients import infer_patients
from subbasal.study.records import Provenance, ReadingRecord, Status
from subbasal.study.selections import SelectionStore
from subbasal.study.stack import get_reader_id
from subbasal.study.store import StudyStore
from subbasal.workflows.removal import remove_stacks, restore_stacks
from subbasal.workflows.selection import EyeSelection

READER = get_reader_id("A")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return StudyStore.open_or_create(tmp_path / "study")


def write_scan(directory, seeds, template="f{}.png", shape=(384, 384)):
    images = [generate_noise(seed, shape) for seed in seeds]
    save_frames(Path(directory), images, [template.format(seed % 10) for seed in seeds])


def add_paths(*paths, um_per_px=None):
    outcome, paths = BatchResult(), list(map(Path, paths))
    add_scans(
        StudyStore("study"), find_stacks(paths).sources, um_per_px, outcome, ignore_progress, paths
    )
    return outcome.errors


def get_frame_names(study):
    return {
        stack.record.name: [frame.name for frame in stack.frames] for stack in study.list_stacks()
    }


def get_pixel_sizes(study):
    return {record.name: record.um_per_px for record in study.list_records()}


def approve_frame(stack, index):
    record = ReadingRecord(
        grader="A", status=Status.APPROVED, classes=("nerve",), start=Provenance(kind="nothing")
    )
    labels = create_empty_labels(stack.record.shape)
    stack.write_reading(stack.frames[index], READER, Reading.from_labels(record, labels, labels))


def get_statuses(study):
    return {
        (stack.record.name, frame.name): reading.record.status
        for stack in study.list_stacks()
        for frame in stack.frames
        if (reading := stack.load_reading(frame, READER))
    }


def move_files(source, target, names):
    Path(target).mkdir(parents=True, exist_ok=True)
    for name in names:
        Path(source, f"{name}.png").rename(Path(target, f"{name}.png"))


@pytest.mark.parametrize("right_count", [1, 3, 5])
@pytest.mark.parametrize("batches", [[["scans"]], [["scans/A/OD"], ["scans/A/OS"]]])
def test_add_scans_follows_split_with_readings_and_pixel_size(study, right_count, batches):
    write_scan("scans/A", range(6))
    add_paths("scans", um_per_px=0.78125)
    (stack,) = study.list_stacks()
    approve_frame(stack, 5)
    stack.update_annotations({stack.frames[5]: {"whorl": True}})
    names = [f"f{index}" for index in range(6)]
    move_files("scans/A", "scans/A/OD", names[:right_count])
    move_files("scans/A", "scans/A/OS", names[right_count:])
    for paths in batches:
        assert add_paths(*paths) == []
    frames = {name[-2:]: frames for name, frames in get_frame_names(study).items()}
    assert frames == {"OD": names[:right_count], "OS": names[right_count:]}
    assert [(stack[-2:], frame) for stack, frame in get_statuses(study)] == [("OS", "f5")]
    assert (
        sum(
            annotations.whorl
            for stack in study.list_stacks()
            for annotations in stack.read_annotations().values()
        )
        == 1
    )
    assert set(get_pixel_sizes(study).values()) == {0.78125}


def test_add_scans_completes_interrupted_split(study, monkeypatch):
    write_scan("scans/A", range(4))
    add_paths("scans")
    approve_frame(study.list_stacks()[0], 3)
    move_files("scans/A", "scans/A/OD", ["f0", "f1"])
    move_files("scans/A", "scans/A/OS", ["f2", "f3"])
    write_frame_lists = Ingestion.write_frame_lists

    def write_and_interrupt(ingestion):
        write_frame_lists(ingestion)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ingestion, "write_frame_lists", write_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            add_paths("scans")
    add_paths("scans")
    assert get_frame_names(study) == {"A/OD": ["f0", "f1"], "A/OS": ["f2", "f3"]}
    assert list(get_statuses(study)) == [("A/OS", "f3")]


def test_add_scans_moves_misfiled_frames_between_stacks(study):
    write_scan("scans/OD", range(4))
    write_scan("scans/OS", range(4, 8))
    add_paths("scans")
    approve_frame(study.list_stacks()[0], 3)
    move_files("scans/OD", "scans/OS", ["f3"])
    add_paths("scans")
    assert [len(frames) for frames in get_frame_names(study).values()] == [3, 5]
    assert list(get_statuses(study)) == [("OS", "f3")]


def test_add_scans_clears_assignment_when_two_eyes_are_merged(study):
    write_scan("scans/first", range(4))
    write_scan("scans/second", range(4, 6))
    add_paths("scans")
    study.update_stacks(
        {
            r.id: {"patient": "P", "eye": eye}
            for r, eye in zip(study.list_records(), ("OD", "OS"), strict=True)
        }
    )
    move_files("scans/second", "scans/first", ["f4", "f5"])
    (conflict,) = add_paths("scans")
    (record,) = study.list_records()
    assert "Assign it again" in conflict
    assert (record.frame_count, record.patient, record.eye) == (6, "", "")


def test_add_scans_leaves_original_of_partial_copy_unchanged(study):
    write_scan("scans/all", range(6))
    add_paths("scans")
    write_scan("best", [1, 2])
    add_paths("best")
    assert [len(frames) for frames in get_frame_names(study).values()] == [6, 2]


def test_add_scans_keeps_frames_whose_files_were_deleted(study):
    write_scan("scan", range(4))
    add_paths("scan")
    Path("scan/f0.png").unlink()
    add_paths("scan")
    add_paths("scan/f1.png")
    assert get_frame_names(study) == {"scan": ["f0", "f1", "f2", "f3"]}


def test_add_scans_renames_swapped_eyes_and_clears_their_assignment(study):
    write_scan("scans/P1/OD", [0, 1])
    write_scan("scans/P1/OS", [10, 11])
    add_paths("scans")
    right, left = study.list_records()
    study.update_stacks(
        {record.id: {"patient": "P1", "eye": record.name[-2:]} for record in (right, left)}
    )
    Path("scans/P1/OD").rename("swap")
    Path("scans/P1/OS").rename("scans/P1/OD")
    Path("swap").rename("scans/P1/OS")
    assert len(add_paths("scans")) == 2
    actual = [
        (record.id, record.name, record.patient, record.eye) for record in study.list_records()
    ]
    assert actual == [(right.id, "P1/OS", "P1", ""), (left.id, "P1/OD", "P1", "")]


def test_add_scans_keeps_name_and_assignment_when_tree_moves(study):
    write_scan("scans/P1/OD", [0, 1])
    add_paths("scans")
    study.update_stacks({study.list_records()[0].id: {"patient": "P1", "eye": "OD"}})
    shutil.move("scans", "archive")
    assert add_paths("archive/P1/OD") == []
    assert [(record.name, record.patient, record.eye) for record in study.list_records()] == [
        ("P1/OD", "P1", "OD")
    ]


@pytest.mark.parametrize("changed_count", [1, 3])
def test_add_scans_replaces_retouched_frames_and_reopens_their_readings(study, changed_count):
    write_scan("scan", range(3))
    add_paths("scan")
    approve_frame(study.list_stacks()[0], 0)
    images = [generate_noise(seed) for seed in range(3)]
    for image in images[:changed_count]:
        image[360:, :200] = 0
    save_frames(Path("scan"), images, ["f0.png", "f1.png", "f2.png"])
    add_paths("scan")
    (stack,) = study.list_stacks()
    assert [frame.digest for frame in stack.frames] == list(map(compute_digest, images))
    assert get_statuses(study) == {("scan", "f0"): Status.CORRECTED}


def test_add_scans_restores_reading_when_replaced_file_returns(study):
    write_scan("scan", range(3))
    add_paths("scan")
    approve_frame(study.list_stacks()[0], 0)
    write_scan("scan", [10])
    add_paths("scan")
    assert (get_frame_names(study), get_statuses(study)) == ({"scan": ["f0", "f1", "f2"]}, {})
    write_scan("scan", [0])
    add_paths("scan")
    assert get_statuses(study) == {("scan", "f0"): Status.APPROVED}


def test_add_scans_supersedes_overwritten_stack_without_manual_edits(study):
    write_scan("scan", range(2))
    add_paths("scan")
    write_scan("scan", [10, 11])
    assert add_paths("scan") == []
    (stack,) = study.list_stacks()
    assert stack.record.name == "scan"
    assert np.array_equal(stack.read_image(stack.frames[0]), generate_noise(10))


def test_add_scans_keeps_overwritten_stack_that_was_graded(study):
    write_scan("scan", range(2))
    add_paths("scan")
    approve_frame(study.list_stacks()[0], 0)
    write_scan("scan", [10, 11])
    (conflict,) = add_paths("scan")
    assert "remove that stack" in conflict
    assert list(get_frame_names(study)) == ["scan", "scan (2)"]
    assert list(get_statuses(study)) == [("scan", "f0")]


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_add_scans_lengthens_names_until_they_differ(study, is_one_batch):
    paths = [f"P{index}/baseline/OD" for index in range(3)]
    for index, path in enumerate(paths):
        write_scan(path, [10 * index])
    for batch in [paths] if is_one_batch else [[path] for path in paths]:
        add_paths(*batch)
    add_paths(paths[0])
    assert list(get_frame_names(study)) == paths


def test_infer_patients_joins_hrt_prefix_within_one_directory_only(study):
    for seed, path in enumerate(["A/scan(1)", "A/scan(2)", "B/scan(1)", "C/other(1)"]):
        write_scan(f"scans/{path[0]}", [seed], f"{path[2:]}{{}}.png")
    add_paths("scans")
    assert list(infer_patients(study.list_records()).values()) == [
        "A/scan",
        "A/scan",
        "B/scan",
        "other",
    ]


def test_pixel_size_applies_to_one_frame_size(study):
    write_scan("scans/native", [0])
    write_scan("scans/resized", [1], shape=(512, 512))
    for um_per_px in (0.78, 0.78, 0.8):
        add_paths("scans", um_per_px=um_per_px)
        assert get_pixel_sizes(study) == {"native": NATIVE_UM_PER_PX, "resized": um_per_px}
    write_scan("scans/large", [2], shape=(768, 768))
    for _ in range(2):
        add_paths("scans", um_per_px=0.52)
        assert get_pixel_sizes(study) == {"native": NATIVE_UM_PER_PX, "resized": 0.8, "large": 0.52}


def test_pixel_size_for_two_unknown_frame_sizes_is_refused(study):
    write_scan("scans/a", [0], shape=(512, 512))
    write_scan("scans/b", [1], shape=(768, 768))
    with pytest.raises(InputError, match="512 x 512 px and 768 x 768 px"):
        add_paths("scans", um_per_px=0.78)
    assert study.list_records() == ()


def test_pixel_size_applies_to_mosaics_of_any_shape(study):
    write_scan("scans/a", [0], shape=(500, 700))
    write_scan("scans/b", [1], shape=(600, 400))
    add_paths("scans", um_per_px=0.78)
    assert get_pixel_sizes(study) == {"a": 0.78, "b": 0.78}


@pytest.mark.parametrize(
    "restore", [lambda study: restore_stacks(study, ["od"]), lambda _: add_paths("scans/OD")]
)
def test_removed_stack_stays_out_until_it_is_restored(study, restore):
    write_scan("scans/OD", [0])
    write_scan("scans/OS", [1])
    add_paths("scans")
    approve_frame(study.list_stacks()[0], 0)
    remove_stacks(study, ["OD"])
    add_paths("scans")
    assert list(get_frame_names(study)) == ["OS"]
    restore(study)
    assert get_statuses(study) == {("OD", "f0"): Status.APPROVED}
    events = [
        json.loads(line) for line in next(study.path.glob("audit/*")).read_bytes().splitlines()
    ]
    removals = [event["details"]["removed"] for event in events if "removed" in event["details"]]
    assert removals == [["", "manually"], ["manually", ""]]


def test_remove_stacks_removes_nothing_if_a_name_is_unknown(study):
    write_scan("scan", [0])
    add_paths("scan")
    with pytest.raises(InputError, match="no stack called 'scam'"):
        remove_stacks(study, ["scan", "scam"])
    assert len(study.list_records()) == 1


@pytest.mark.parametrize("other_seeds", [[0, 1, 12, 13], [0, 12, 13, 14]])
def test_add_scans_never_extends_stack_from_another_directory(study, other_seeds):
    write_scan("scans/P1/OD", [0, 1])
    add_paths("scans")
    write_scan("scans/P2/OD", other_seeds)
    add_paths("scans/P2/OD")
    assert [len(frames) for frames in get_frame_names(study).values()] == [2, 4]


def test_add_scans_takes_no_copied_frames_after_study_has_moved(study):
    write_scan("scans/P1", range(3))
    add_paths("scans")
    write_scan("figures", [0])
    Path("share").mkdir()
    moved = subbasal.Study(shutil.move(study.path, "share"))
    moved.add_scans("figures")
    assert moved.list_stacks().frame_count.tolist() == [3, 1]


def test_add_scans_follows_split_of_stack_without_source(study):
    write_scan("scans/A", range(5))
    add_paths("scans")
    (stack,) = study.list_stacks()
    approve_frame(stack, 3)
    study.update_stacks({stack.record.id: {"source": ""}})
    move_files("scans/A", "scans/A/OD", ["f0", "f1"])
    move_files("scans/A", "scans/A/OS", ["f2", "f3"])
    add_paths("scans/A/OD", "scans/A/OS")
    assert get_frame_names(study) == {"A": ["f4"], "OD": ["f0", "f1"], "OS": ["f2", "f3"]}
    assert list(get_statuses(study)) == [("OS", "f3")]


def test_add_scans_reports_overwritten_stack_without_source(study):
    write_scan("scan", range(2))
    add_paths("scan")
    study.update_stacks({study.list_records()[0].id: {"source": ""}})
    write_scan("scan", [10, 11])
    assert "remove that stack" in add_paths("scan")[0]


def test_add_scans_clears_patient_that_only_the_old_path_spelled_out(study):
    write_scan("scans/P1/OD", [0])
    add_paths("scans/P1")
    study.update_stacks({study.list_records()[0].id: {"patient": "P1", "eye": "OD"}})
    Path("scans/P1").rename("scans/P2")
    assert len(add_paths("scans")) == 1
    assert [(record.patient, record.eye) for record in study.list_records()] == [("", "OD")]


def test_moved_frame_keeps_latest_annotations_and_selection_choice(study):
    write_scan("scans/OD", range(3))
    write_scan("scans/OS", range(3, 6))
    add_paths("scans")
    right, _ = study.list_stacks()
    frame = right.frames[2]
    right.update_annotations({frame: {"whorl": True}})
    EyeSelection(study, [right]).set_selected((right.record.id, frame.id), False)
    move_files("scans/OD", "scans/OS", ["f2"])
    add_paths("scans")
    _, left = study.list_stacks()
    key = left.record.id, frame.id
    assert SelectionStore(study.path, [left.record], [key]).read_manual_choices().declined == (key,)
    left.update_annotations({frame: {"whorl": False}})
    move_files("scans/OS", "scans/OD", ["f2"])
    add_paths("scans")
    assert not study.list_stacks()[0].read_annotations()[frame.id].whorl


def test_removed_hrt_scan_stays_out_when_its_directory_is_added_again(study):
    for seed in (1, 2):
        write_scan("scans", [seed], f"scan({seed}){{}}.png")
    add_paths("scans")
    remove_stacks(study, ["scans/scan(2)"])
    add_paths("scans")
    assert list(get_frame_names(study)) == ["scans/scan(1)"]


def test_repeating_pixel_size_changes_no_other_stack(study):
    write_scan("scans/native", [0])
    for seed, um_per_px in ((1, 0.78), (2, 0.586)):
        write_scan(f"scans/{seed}", [seed], shape=(512, 512))
        for _ in range(2):
            add_paths("scans", um_per_px=um_per_px)
    assert get_pixel_sizes(study) == {"native": NATIVE_UM_PER_PX, "1": 0.78, "2": 0.586}
    remove_stacks(study, ["1", "2"])
    add_paths("scans", um_per_px=0.586)
    assert get_pixel_sizes(study) == {"native": NATIVE_UM_PER_PX}


def test_calibration_replaces_assumed_pixel_size(study):
    tifffile.imwrite("scan.tif", generate_noise())
    add_paths("scan.tif")
    calibration = {"imagej": True, "resolution": (1.28, 1.28), "metadata": {"unit": "um"}}
    tifffile.imwrite("scan.tif", generate_noise(), **calibration)
    add_paths("scan.tif")
    assert list(get_pixel_sizes(study).values()) == [pytest.approx(0.78125)]
