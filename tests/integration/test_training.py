import json

import numpy as np
import pytest
from helpers import (
    compute_dice,
    create_labelled_study,
    read_files,
    read_rows,
    run_cli,
    simulate_unrelated_frames,
)

import subbasal
from subbasal import Layer, Structure
from subbasal.core.labels import Labels
from subbasal.core.progress import CancelledError
from subbasal.models.registry import find_model
from subbasal.segmentation.api import load_segmenter
from subbasal.study.store import StudyStore
from subbasal.training.settings import TrainingSettings
from subbasal.workflows.training import plan_training


def select_frames_with_class(value, label_type="structures", min_area=400):
    return [
        frame
        for frame in simulate_unrelated_frames(140)
        if (getattr(frame.labels, label_type) == value).sum() > min_area
    ]


def segment_with_reference(frames, model, label_type="structures"):
    predicted = subbasal.segment([frame.image for frame in frames], model=model)
    expected = np.stack([getattr(frame.labels, label_type) for frame in frames])
    return getattr(predicted, label_type), expected


def predict_fold_masks(images, model):
    segmenter = load_segmenter(find_model(model))
    predictions = segmenter.predict(images, images[0].shape, segmenter.card.um_per_px, ["layers"])
    return np.stack([prediction.fold_mask for prediction in predictions])


def test_finetune_learns_relabelled_class_and_stores_no_private_data(tmp_path):
    def relabel_cells_as_neuromas(labels):
        return Labels(np.minimum(labels.all_structures, 2), labels.layers)

    frames = select_frames_with_class(Structure.IMMUNE_CELL)
    study = create_labelled_study(
        tmp_path,
        frames[:16],
        relabel=relabel_cells_as_neuromas,
        classes="nerve+neuroma+immune cell",
    )
    output = run_cli("train", study, "--out", tmp_path / "model", "--length", 0.3).stdout
    assert "16 approved frames of 4 patients" in output
    assert "is better" in output
    predicted, expected = segment_with_reference(frames[16:24], tmp_path / "model")
    cell_class_counts = np.bincount(predicted[expected == Structure.IMMUNE_CELL], minlength=4)
    assert cell_class_counts[Structure.NEUROMA] > 0.4 * cell_class_counts.sum()
    assert cell_class_counts[Structure.IMMUNE_CELL] < 0.04 * cell_class_counts.sum()
    files = read_files(tmp_path / "model")
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert not any(
        b"patient" in content or str(tmp_path).encode() in content for content in files.values()
    )
    assert StudyStore(study).settings.model is None
    assert "old model" in (tmp_path / "model-report" / "report.html").read_text(encoding="utf-8")


def test_finetune_learns_relabelled_layer_and_retains_others(tmp_path):
    def relabel_epithelium_as_other(labels):
        return Labels(labels.all_structures, labels.layers * (labels.layers != Layer.EPITHELIUM))

    frames = [
        frame
        for frame in select_frames_with_class(Layer.EPITHELIUM, "layers", 30_000)
        if not (frame.labels.layers == Layer.STROMA).any()
    ]
    study = create_labelled_study(
        tmp_path, frames[:12], relabel=relabel_epithelium_as_other, classes="layers"
    )
    run_cli("train", study, "--out", tmp_path / "model", "--length", 0.4)
    predicted, expected = segment_with_reference(frames[12:], tmp_path / "model", "layers")
    assert (predicted[expected == Layer.EPITHELIUM] == Layer.OTHER).mean() > 0.8
    predicted, expected = segment_with_reference(
        select_frames_with_class(Layer.STROMA, "layers", 30_000), tmp_path / "model", "layers"
    )
    assert compute_dice(predicted == Layer.STROMA, expected == Layer.STROMA) > 0.85
    images = [frame.image for frame in simulate_unrelated_frames(140) if frame.fold_mask.any()]
    initial_folds, finetuned_folds = (
        predict_fold_masks(images, model) for model in ("default", tmp_path / "model")
    )
    assert compute_dice(initial_folds, finetuned_folds) > 0.7


def test_finetune_retains_neuroma_class_absent_from_study(tmp_path):
    negative_frames = [
        frame
        for frame in select_frames_with_class(Structure.NERVE)
        if not (frame.labels.structures == Structure.NEUROMA).any()
    ]
    study = create_labelled_study(
        tmp_path, negative_frames[:12], classes="nerve+neuroma+immune cell"
    )
    run_cli("train", study, "--out", tmp_path / "model", "--length", 0.25)
    initial_dice, finetuned_dice = (
        compute_dice(
            *np.equal(segment_with_reference(select_frames_with_class(2, min_area=50), model), 2)
        )
        for model in ("default", tmp_path / "model")
    )
    assert finetuned_dice > 0.85 * initial_dice


@pytest.fixture
def small_study(tmp_path):
    return create_labelled_study(tmp_path, select_frames_with_class(Structure.NERVE)[:8])


def read_weights(model):
    return {
        path: content
        for path, content in read_files(model).items()
        if path.suffix == ".safetensors"
    }


def test_finetune_resumes_to_identical_weights(small_study, tmp_path):
    def create_plan():
        return plan_training([StudyStore(small_study)], TrainingSettings(length=0.03), device="cpu")

    def cancel_near_end(completed, total):
        if completed > 0.8 * total:
            raise CancelledError

    create_plan().run(tmp_path / "uninterrupted")
    assert "Stopped early" in create_plan().run(tmp_path / "stopped", cancel_near_end).conclusion
    reported_steps = []
    create_plan().run(
        tmp_path / "resumed", lambda completed, total: reported_steps.append(completed)
    )
    assert read_weights(tmp_path / "resumed") == read_weights(tmp_path / "uninterrupted")
    assert np.diff(reported_steps).max() >= 9, "the resumed run must skip the completed steps"


def test_train_paper_recipe_is_reproducible(small_study, tmp_path, monkeypatch):
    monkeypatch.setattr("subbasal.training.recipes.paper.MIN_FRAMES_PER_LAYER", 1)
    options = "--recipe paper --length 0.005 --width 4 --members 2 --device cpu"
    for name in ("first", "second"):
        run_cli("train", small_study, "--out", tmp_path / name, *options.split())
    weights = read_weights(tmp_path / "first")
    assert len(weights) == len(set(weights.values())) == 4
    assert weights == read_weights(tmp_path / "second")
    predicted = subbasal.segment(simulate_unrelated_frames(140)[0].image, model=tmp_path / "first")
    assert predicted.layers.shape == (384, 384)


def test_train_with_folds_tests_each_frame_once(small_study, tmp_path):
    run_cli("train", small_study, "--out", tmp_path / "model", "--length", 0.005, "--folds", 2)
    compared_frames = [
        row["frame"]
        for row in read_rows(tmp_path / "model-report/folds/frames.csv")
        if row["reader"] == "new model"
    ]
    assert sorted(compared_frames) == list(map(str, range(8)))


def test_train_tracer_recipe_fits_and_evaluates(small_study, tmp_path):
    options = "--recipe", "tracer", "--model", "tracer"
    result = run_cli("train", small_study, "--out", tmp_path / "model", *options)
    assert "nerve: Dice" in result.stdout
    card = json.loads((tmp_path / "model" / "card.json").read_text())
    assert card["classes"] == ["nerve", "layers"]
    assert card["scores"]["held-out Dice, nerve"] > 0.5
    result = run_cli(
        "train", small_study, "--out", tmp_path / "x", "--model", "tracer", exit_code=1
    )
    assert "no network to fine-tune" in result.stderr


def test_train_ignores_unapproved_frames(study, tmp_path):
    result = run_cli("train", study.path, "--out", tmp_path / "model", exit_code=1)
    assert "there are 0" in result.stderr
