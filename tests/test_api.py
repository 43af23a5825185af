import numpy as np
import pandas as pd
import pytest
from helpers import (
    approve_frames,
    draw_cell,
    open_session,
    read_files,
    run_cli,
)

import subbasal
from subbasal.grading.write_queue import UnsavedEditsError
from subbasal.study.records import Status


@pytest.fixture
def trial(study):
    return subbasal.Study.open(study.path)


@pytest.mark.smoke
def test_study_runs_from_scans_to_tables_and_export(scan, tmp_path):
    study = subbasal.Study.create(str(tmp_path / "trial"))
    assert study.add_scans(str(scan)).stack_count == 1
    assert study.segment_stacks().frame_count == 6
    study.assign_metadata({"scan": {"patient": "007", "eye": "right"}})
    tables = study.measure_eyes()
    labels = subbasal.segment(subbasal.read_stack(scan).images[0])
    expected = subbasal.measure(labels.structures, labels.layers)
    assert tables.frames.cnfl_mm_per_mm2[0] == pytest.approx(expected.cnfl_mm_per_mm2, rel=0.01)
    assert tables.eyes[["patient", "eye"]].to_numpy().tolist() == [["007", "OD"]]
    study.export_labels(tmp_path / "labels", include_unapproved=True, names=True)
    copy = subbasal.Study(tmp_path / "copy")
    assert copy.import_labels(tmp_path / "labels").frame_count == 6
    pd.testing.assert_frame_equal(copy.list_stacks(), study.list_stacks())


def test_create_and_open_check_the_directory(trial, tmp_path):
    with pytest.raises(subbasal.SubbasalError, match="already a study"):
        subbasal.Study.create(trial.path)
    with pytest.raises(subbasal.SubbasalError, match="not a study"):
        subbasal.Study.open(tmp_path / "missing")


@pytest.mark.parametrize(
    ("method", "command", "table"),
    [
        ("measure_eyes", "measure", "eyes"),
        ("screen_frames", "screen", "patients"),
        ("compare_readers", "compare", "metrics"),
    ],
)
def test_result_writes_what_the_command_does(study, trial, tmp_path, method, command, table):
    approve_frames(study, "A", [0, 1], cell_centre=(30, 30))
    result = getattr(trial, method)()
    assert result.write(tmp_path / "python") == tmp_path / "python/report.html"
    run_cli(command, trial.path, "--out", tmp_path / "command")
    assert read_files(tmp_path / "python") == read_files(tmp_path / "command")
    expected, actual = pd.read_csv(tmp_path / f"command/{table}.csv"), getattr(result, table)
    assert list(actual.columns) == list(expected.columns)
    numeric_columns = actual.select_dtypes("number").columns
    assert len(numeric_columns) >= 4
    np.testing.assert_allclose(actual[numeric_columns], expected[numeric_columns], rtol=1e-6)


def test_measure_eyes_gives_nan_for_undefined_metrics(trial):
    trial.segment_stacks(model="tracer")
    frames = trial.measure_eyes().frames
    assert frames.immune_per_mm2.dtype == float
    assert frames.immune_per_mm2.isna().all()


def test_results_use_pseudonyms_in_masked_study(study, trial):
    trial.assign_metadata({"scan": {"patient": "Secret"}})
    study.update_settings(masked=True)
    for table in (trial.measure_eyes().eyes, trial.screen_frames().patients):
        assert table.patient[0].startswith("P-")
    assert trial.measure_eyes(names=True).eyes.patient[0] == "Secret"


def test_operations_refuse_while_edits_are_unsaved(study, trial, monkeypatch):
    def raise_disk_full(*arguments, **options):
        raise OSError("disk full")

    with open_session(study) as session:
        with monkeypatch.context() as patch:
            patch.setattr("os.replace", raise_disk_full)
            draw_cell(session, 0)
            session.set_status(0, Status.APPROVED)
            with pytest.raises(UnsavedEditsError):
                trial.measure_eyes()
        assert trial.measure_eyes().frames.status[0] == "approved"


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("assign_metadata", {"metadata": {"scan": {"pateint": "A"}}}, "pateint"),
        ("assign_metadata", {"metadata": {"scan": {"patient": 7}}}, "patient=7"),
        ("segment_stacks", {"stacks": ["scam"]}, "no stack called 'scam'"),
        ("screen_frames", {"confidence": 90}, "confidence"),
        ("plan_training", {"lenght": 2}, "lenght"),
        ("plan_training", {"length": 0}, "length: .* got 0"),
    ],
)
def test_method_names_invalid_argument(trial, method, arguments, cause):
    with pytest.raises(subbasal.InputError, match=cause):
        getattr(trial, method)(**arguments)
