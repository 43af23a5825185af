"""Coded outputs hold no name or free text, and codes never pool two studies' patients."""

import shutil

import numpy as np
import pytest
from helpers import (
    approve_frames,
    create_plexus_labels,
    generate_noise,
    read_files,
    read_png,
    read_rows,
    run_cli,
    save_frames,
    simulate_plexus_sequence,
)
from PIL import Image, ImageDraw, ImageFont

import subbasal
from subbasal.io.tables import write_table
from subbasal.study.label_files import StoredPrediction
from subbasal.study.record_files import copy_validated
from subbasal.study.store import StudyStore


def create_site(directory, seeds, patient="001"):
    """Return a study with one stack of ``patient``'s right eye for each seed."""
    for seed in seeds:
        save_frames(directory / "scans" / f"scan-{seed}", [generate_noise(seed)])
    run_cli("segment", directory / "scans", "--out", directory / "study")
    study = StudyStore(directory / "study")
    study.update_stacks(
        {record.id: {"patient": patient, "eye": "OD"} for record in study.list_records()}
    )
    return study


def get_patients(path):
    return [record.patient for record in StudyStore(path).list_records()]


@pytest.mark.parametrize("options", [[], ["--names"]])
@pytest.mark.parametrize("has_study_id", [True, False])
def test_import_keeps_patients_of_two_studies_separate(tmp_path, options, has_study_id):
    for seed in range(2):
        export = tmp_path / f"export-{seed}"
        study = create_site(tmp_path / str(seed), [seed, seed + 2])
        run_cli("export", study.path, "--all", *options, "--out", export)
        if not has_study_id:
            table = [row | {"patient": "P001"} for row in read_rows(export / "frames.csv")]
            write_table(export / "frames.csv", list(table[0])[:-1], table)
        run_cli("import", export, "--out", tmp_path / "pooled")
    first, second, third, fourth = get_patients(tmp_path / "pooled")
    assert first == second != third == fourth


def test_import_joins_later_export_to_the_same_patient(tmp_path):
    create_site(tmp_path / "pooled", [9])
    for seeds in ([0], [0, 1]):
        study = create_site(tmp_path / "site", seeds)
        run_cli("export", study.path, "--all", "--names", "--out", tmp_path / "export")
        run_cli("import", tmp_path / "export", "--out", tmp_path / "pooled/study")
    assert get_patients(tmp_path / "pooled/study") == ["001", "001 (2)", "001 (2)"]


@pytest.mark.parametrize(
    "command",
    [
        ["export", "--all"],
        ["measure", "--no-names"],
        ["screen", "--no-names"],
        ["compare", "--no-names"],
        ["compare", "--readers", "Secret A+Secret B", "model", "--no-names"],
    ],
)
def test_coded_output_holds_no_free_text(study, tmp_path, command):
    fields = dict.fromkeys(("name", "patient", "visit", "diagnosis", "hrt_prefix"), "Secret")
    study.update_stacks({study.list_records()[0].id: fields | {"metadata": {"Secret": "Secret"}}})
    for grader in ("Secret A", "Secret B"):
        approve_frames(study, grader, [0])
    run_cli(command[0], study.path, "--out", tmp_path / "out", *command[1:])
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        assert "Secret" not in str(path.relative_to(tmp_path))
        assert b"Secret" not in path.read_bytes()
        assert study.settings.secret.encode() not in path.read_bytes()


def test_compare_uses_codes_in_masked_study(study, tmp_path):
    approve_frames(study, "Secret", [0])
    study.update_settings(masked=True)
    run_cli("compare", study.path, "--out", tmp_path / "out")
    assert not any(b"Secret" in content for content in read_files(tmp_path / "out").values())
    assert read_rows(tmp_path / "out/frames.csv")[0]["stack"] == study.list_records()[0].id


def test_compare_omits_grader_who_only_adjudicated(study, tmp_path):
    approve_frames(study, "A", [0, 1], cell_centre=(30, 30))
    approve_frames(study, "B", [0, 1], cell_centre=(60, 60))
    approve_frames(study, "C", [0], adjudicating=True)
    run_cli("compare", study.path, "--out", tmp_path / "out")
    assert [row["reader"] for row in read_rows(tmp_path / "out/frames.csv")] == [
        "A",
        "B",
        "model",
    ] * 2


def draw_text_frames():
    """Return frames with a burnt-in name, and the mask of its glyphs."""
    text = Image.new("L", (384, 384))
    ImageDraw.Draw(text).text((10, 12), "FAMILY, Given 1900-01-01", 255, ImageFont.load_default(14))
    glyphs = np.array(text) > 128
    images = [np.where(glyphs, np.uint8(255), frame.image) for frame in simulate_plexus_sequence()]
    return images, glyphs


def test_coded_export_redacts_burnt_in_text(tmp_path):
    images, _ = draw_text_frames()
    run_cli("segment", save_frames(tmp_path / "scan", images), "--out", tmp_path / "study")
    run_cli("export", tmp_path / "study", "--all", "--neuronj", "--out", tmp_path / "coded")
    paths = [*tmp_path.glob("coded/*/images/*.png"), *tmp_path.glob("coded/*/tracings/*.tif")]
    assert len(paths) == 12
    for path in paths:
        assert np.ptp(read_png(path)[16:26, 12:170]) == 0
    run_cli("export", tmp_path / "study", "--all", "--names", "--out", tmp_path / "named")
    assert np.array_equal(read_png(tmp_path / "named/scan/images/OD1.png"), images[0])


def test_imported_export_is_screened_without_its_model(study, tmp_path):
    run_cli("export", study.path, "--all", "--out", tmp_path / "export")
    table = [row | {"model": "0123456789ab"} for row in read_rows(tmp_path / "export/frames.csv")]
    write_table(tmp_path / "export/frames.csv", list(table[0]), table)
    run_cli("import", tmp_path / "export", "--out", tmp_path / "imported")
    for path in (study.path, tmp_path / "imported"):
        run_cli("screen", path, "--out", tmp_path / f"screened-{path.name}")
    expected, actual = (
        [row["probability"] for row in read_rows(tmp_path / f"screened-{name}/frames.csv")]
        for name in ("study", "imported")
    )
    assert actual == expected


def test_traced_text_is_redacted_and_segmented_again(tmp_path):
    images, glyphs = draw_text_frames()
    run_cli("segment", save_frames(tmp_path / "scan", images[:1]), "--out", tmp_path / "study")
    (stack,) = StudyStore(tmp_path / "study").list_stacks()
    expected = stack.read_prediction(stack.frames[0])
    old_record = copy_validated(expected.record, excludes_non_tissue=False)
    traced = StoredPrediction.from_labels(old_record, create_plexus_labels(glyphs), glyphs)
    stack.write_prediction(stack.frames[0], traced)
    run_cli("export", tmp_path / "study", "--all", "--out", tmp_path / "coded")
    assert not read_png(next(tmp_path.glob("coded/*/structures/*.png"))).any()
    run_cli("segment", tmp_path / "scan", "--out", tmp_path / "study")
    assert stack.read_prediction(stack.frames[0]) == expected


def test_returned_coded_export_joins_its_own_stack(tmp_path):
    images, _ = draw_text_frames()
    study = subbasal.Study(tmp_path / "study")
    study.segment_scans(save_frames(tmp_path / "scan", images))
    approve_frames(StudyStore(study.path), "A", [2])
    study.export_labels(tmp_path / "coded")
    assert study.import_labels(tmp_path / "coded", grader="centre").errors == []
    (stack,) = StudyStore(study.path).list_stacks()
    assert (len(stack.frames), len(stack.list_readers())) == (6, 2)


def transfer_export(site, directory):
    """Export ``site`` with names, import that into the pooled study, and return the errors."""
    subbasal.Study(site.path).export_labels(
        directory / "export", include_unapproved=True, names=True
    )
    return subbasal.Study(directory / "pooled").import_labels(directory / "export").errors


def test_import_applies_corrections_of_the_exporting_study(tmp_path):
    site = create_site(tmp_path / "site", [0, 1])
    transfer_export(site, tmp_path)
    first, second = site.list_records()
    pooled = StudyStore(tmp_path / "pooled")
    pooled.update_stacks({second.id: {"visit": "local"}})
    site.update_stacks(
        {first.id: {"patient": "002", "eye": "OS", "um_per_px": 0.78}, second.id: {"visit": "site"}}
    )
    subbasal.Study(site.path).segment_stacks()  # A prediction holds only for its pixel size.
    (error,) = transfer_export(site, tmp_path)
    assert "visit to 'site'" in error
    actual = [
        (record.patient, record.eye, record.visit, record.um_per_px)
        for record in pooled.list_records()
    ]
    assert actual == [("002", "OS", "", 0.78), ("001", "OD", "local", second.um_per_px)]


def test_import_ignores_local_reassignment_of_one_stack(tmp_path):
    site = create_site(tmp_path / "site", [0, 1])
    transfer_export(site, tmp_path)
    StudyStore(tmp_path / "pooled").update_stacks({site.list_records()[1].id: {"patient": "002"}})
    transfer_export(create_site(tmp_path / "site", [2]), tmp_path)
    assert get_patients(tmp_path / "pooled") == ["001", "002", "001"]


def test_import_follows_split_in_the_exporting_study(tmp_path):
    scan = save_frames(tmp_path / "scans/A", [generate_noise(seed) for seed in range(4)])
    site = subbasal.Study(tmp_path / "site")
    site.segment_scans(tmp_path / "scans")
    transfer_export(site, tmp_path)
    for index, path in enumerate(sorted(scan.iterdir())):
        (directory := scan / ("OD", "OS")[index // 2]).mkdir(exist_ok=True)
        path.rename(directory / path.name)
    site.segment_scans(tmp_path / "scans")
    transfer_export(site, tmp_path)
    stacks = subbasal.Study(tmp_path / "pooled").list_stacks()
    assert dict(zip(stacks["stack"], stacks.frame_count, strict=True)) == {"A/OD": 2, "A/OS": 2}


def test_copies_of_an_empty_study_are_distinct_studies(tmp_path):
    subbasal.Study.create(tmp_path / "template")
    for seed in range(2):
        shutil.copytree(tmp_path / "template", tmp_path / str(seed) / "study")
    first, second = (create_site(tmp_path / str(seed), [seed]).settings for seed in range(2))
    assert first.id != second.id
    assert first.secret != second.secret
