import sys

import numpy as np
import pytest
import timm
from helpers import (
    create_labelled_study,
    open_session,
    read_rows,
    run_cli,
    simulate_unrelated_frames,
)

from subbasal import Structure, segment
from subbasal.core.results import BatchResult
from subbasal.models.classifier_card import read_classifier_card
from subbasal.models.model import save_weights
from subbasal.screening import evaluation
from subbasal.study.records import Status
from subbasal.study.store import StudyStore
from subbasal.workflows.screening.scorers import create_scorer
from subbasal.workflows.training.screening_samples import collect_screening_samples


def has_neuroma(frame):
    return (frame.labels.structures == Structure.NEUROMA).any()


def test_screen_with_baseline_model_ranks_neuroma_frames_first(tmp_path):
    frames = simulate_unrelated_frames(60)
    study = create_labelled_study(tmp_path, frames, patient_count=7)
    with open_session(StudyStore(study)) as session:
        session.annotate_frames([0], microneuroma=True)
    assert "simulated neuromas only" in run_cli("screen", study, "--out", tmp_path / "out").stdout
    frame_rows = read_rows(tmp_path / "out" / "frames.csv")
    is_positive = np.array([has_neuroma(frames[int(row["frame"])]) for row in frame_rows])
    probabilities = np.array([float(row["probability"]) for row in frame_rows])
    assert evaluation.compute_classification_metrics(is_positive, probabilities)["AUROC"] > 0.9
    patients = {row["patient"]: row for row in read_rows(tmp_path / "out" / "patients.csv")}
    patient_probabilities = [
        float(row["probability"]) for row in frame_rows if row["patient"] == "patient-0"
    ]
    assert float(patients["patient-0"]["score"]) == pytest.approx(np.mean(patient_probabilities))
    assert patients["patient-0"].items() >= {"fewer_than_nine": "no", "confirmed": "1"}.items()
    assert patients["patient-6"].items() >= {"fewer_than_nine": "yes", "confirmed": "0"}.items()
    assert "not a diagnosis" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_screen_skips_rejected_frames_of_tracer_study(study, tmp_path):
    run_cli("segment", study.path, "--out", study.path, "--model", "tracer")
    with open_session(study) as session:
        session.set_status(0, Status.REJECTED)
    run_cli("screen", study.path, "--out", tmp_path / "out")
    frame_names = [row["frame"] for row in read_rows(tmp_path / "out" / "frames.csv")]
    assert frame_names == ["OD2", "OD3", "OD4", "OD5", "OD6"]


def test_compute_saliency_peaks_on_neuroma(study):
    frames = sorted(
        simulate_unrelated_frames(60),
        key=lambda frame: (frame.labels.structures == Structure.NEUROMA).sum(),
    )
    scorer = create_scorer(study, None, "cpu")
    true_positive_count = 0
    for frame in frames[-3:]:
        peak_index = scorer.compute_saliency(frame.image).argmax()
        assert segment(frame.image).structures.flat[peak_index] == Structure.NEUROMA
        true_positive_count += frame.labels.structures.flat[peak_index] == Structure.NEUROMA
    assert true_positive_count >= 2


@pytest.fixture
def mixed_study(tmp_path):
    positive, negative = (
        [frame for frame in simulate_unrelated_frames(60) if has_neuroma(frame) == expected]
        for expected in (True, False)
    )
    return create_labelled_study(tmp_path, positive[:4] + negative[:4], patient_count=2)


@pytest.mark.parametrize(("min_outlined_frames", "variant"), [(2, "close-up"), (3, "published")])
def test_train_screening_writes_usable_classifier(
    mixed_study, tmp_path, monkeypatch, min_outlined_frames, variant
):
    monkeypatch.setattr("subbasal.training.recipes.screening.get_batch_size", lambda device: 1)
    monkeypatch.setattr("subbasal.training.recipes.screening.COPY_PASTE_STEP_COUNT", 60)
    monkeypatch.setattr(
        "subbasal.training.recipes.screening.MIN_OUTLINED_FRAMES", min_outlined_frames
    )
    weights_path = tmp_path / "initial.safetensors"
    save_weights(timm.create_model("efficientnet_b3"), weights_path)
    model = tmp_path / "model"
    options = ("--recipe", "screening", "--length", 0.03)
    positive = ("--positive", "PAIN") if variant == "published" else ()
    output = run_cli(
        "train", mixed_study, "--out", model, "--weights", weights_path, *positive, *options
    ).stdout
    assert "8 frames of 2 patients, 4 of them" in output
    assert read_classifier_card(model).variant == variant
    report = (tmp_path / "model-report" / "report.html").read_text(encoding="utf-8")
    for text in ("AUPRC", "By confidence", "The baseline score has"):
        assert text in report
    assert ("<h2>Patients" in report) == bool(positive)
    result = run_cli("screen", mixed_study, "--model", model, "--out", tmp_path / "out")
    assert "classifier" in result.stdout
    assert len({row["probability"] for row in read_rows(tmp_path / "out" / "frames.csv")}) > 1


def test_collect_screening_samples_prefers_annotations_to_labels(mixed_study):
    with open_session(StudyStore(mixed_study)) as session:
        session.annotate_frames([0], microneuroma=False)
        session.annotate_frames([1, 2], microneuroma=True)
    samples = collect_screening_samples([StudyStore(mixed_study)], None, BatchResult())[:4]
    actual = [(sample.is_positive, len(sample.neuroma_points) > 0) for sample in samples]
    assert actual == [(False, False), (True, True), (True, False), (False, False)]


def test_train_screening_explains_missing_weights_or_extra(mixed_study, tmp_path, monkeypatch):
    weights_path = tmp_path / "weights.safetensors"
    weights_path.touch()
    options = "--recipe", "screening", "--weights", weights_path
    command = "train", mixed_study, "--out", tmp_path / "model", *options
    assert "give it with --weights" in run_cli(*command, exit_code=1).stderr
    monkeypatch.setitem(sys.modules, "timm", None)
    assert ".[screening]" in run_cli(*command, exit_code=1).stderr


def test_train_rejects_unknown_positive_diagnosis(mixed_study, tmp_path):
    options = "--recipe", "screening", "--positive", "pain", "pian", "--out", tmp_path / "model"
    result = run_cli("train", mixed_study, *options, exit_code=1)
    assert "'pian'. The diagnoses are: control, pain" in result.stderr
