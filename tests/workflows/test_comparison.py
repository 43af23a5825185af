import pytest
from helpers import (
    erase_structures,
    open_session,
    read_rows,
    run_cli,
)

from subbasal.study.records import Status
from subbasal.study.store import StudyStore


@pytest.fixture
def graded_study(study):
    for name, top in (("A", 384), ("B", 300), ("C", 150)):
        with open_session(study, name) as session:
            for index in range(6):
                erase_structures(session, index, top)
                session.set_status(index, Status.APPROVED)
    return study


def test_compare_scores_graders_against_first(graded_study, tmp_path):
    run_cli(
        "compare", graded_study.path, "--readers", "A", "B", "C", "model", "--out", tmp_path / "out"
    )
    nerve_rows = {
        row["reader"]: row
        for row in read_rows(tmp_path / "out" / "classes.csv")
        if row["class"] == "nerve"
    }
    assert (
        1
        == float(nerve_rows["model"]["dice"])
        > float(nerve_rows["B"]["dice"])
        > float(nerve_rows["C"]["dice"])
    )
    assert float(nerve_rows["C"]["specificity"]) == 1
    p_values = {
        (row["reader"], row["other"]): row["p"]
        for row in read_rows(tmp_path / "out" / "wilcoxon.csv")
        if row["class"] == "nerve"
    }
    assert (float(p_values["B", "C"]), float(p_values["C", "B"])) == (1 / 64, 1)
    cnfl_rows = [
        row
        for row in read_rows(tmp_path / "out" / "metrics.csv")
        if row["metric"] == "cnfl_mm_per_mm2" and row["reader"] == "C"
    ]
    assert [(row["level"], row["n"]) for row in cnfl_rows] == [("frame", "6"), ("eye", "1")]
    assert float(cnfl_rows[0]["bias"]) < 0
    assert "A and B started from the same labels" in (tmp_path / "out" / "report.html").read_text(
        encoding="utf-8"
    )


def test_compare_accepts_intersection_as_reference(graded_study, tmp_path):
    run_cli("compare", graded_study.path, "--out", tmp_path / "out", "--readers", "A+C", "C")
    (centreline_row,) = read_rows(tmp_path / "out" / "centrelines.csv")
    assert (float(centreline_row["sensitivity"]), float(centreline_row["fdr"])) == pytest.approx(
        (1, 0), abs=0.02
    )


def test_compare_accepts_studies_and_models(scan, study, tmp_path):
    run_cli("segment", scan, "--out", tmp_path / "traced", "--model", "tracer")
    run_cli("compare", study.path, tmp_path / "traced", "--out", tmp_path / "studies")
    run_cli("compare", study.path, "--readers", "default", "tracer", "--out", tmp_path / "models")
    by_study, by_model = (
        [(row["class"], row["dice"]) for row in read_rows(tmp_path / name / "classes.csv")]
        for name in ("studies", "models")
    )
    assert by_study == by_model
    assert "neuroma" not in dict(by_model)
    assert StudyStore(study.path).settings.model.name == "default"
    assert (
        "no reader 'X'"
        in run_cli(
            "compare", study.path, "--readers", "X", "model", "--out", tmp_path / "x", exit_code=1
        ).stderr
    )
