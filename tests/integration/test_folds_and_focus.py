import numpy as np
import pytest
from helpers import CLEAR_NERVES, open_session, read_rows, run_cli, save_frames

from subbasal.simulation import simulate_volume
from subbasal.study.records import Status
from subbasal.study.store import StudyStore

PLEXUS_DEPTHS_UM = (0, 0)


def simulate_plexus(seed, fold_count):
    (frame,) = simulate_volume(
        seed, 1, depths_um=PLEXUS_DEPTHS_UM, nerve_style=CLEAR_NERVES, fold_count=fold_count
    )
    return frame


def segment_frames(directory, frames, *options):
    scan = save_frames(directory / "scan", [frame.image for frame in frames])
    run_cli("segment", scan, "--out", directory / "study", *options)
    return StudyStore(directory / "study")


def measure_study(study):
    output_directory = study.path.with_name("tables")
    run_cli("measure", study.path, "--out", output_directory)
    return read_rows(output_directory / "frames.csv"), read_rows(output_directory / "eyes.csv")


def test_measure_reports_folds_and_selects_folded_frames_last(tmp_path):
    frames = [simulate_plexus(seed, fold_count=2) for seed in (1, 2)]
    frames += [simulate_plexus(seed, fold_count=0) for seed in range(10, 21)]
    study = segment_frames(tmp_path, frames)
    frame_rows, (eye_row,) = measure_study(study)
    fractions = np.array([float(row["fold_fraction"]) for row in frame_rows])
    assert fractions == pytest.approx([frame.fold_mask.mean() for frame in frames], abs=0.1)
    assert (fractions > 0.05).tolist() == [True] * 2 + [False] * 11
    is_selected = np.array([row["selected"] == "yes" for row in frame_rows])
    assert (is_selected[:2].sum(), is_selected.sum()) == (0, 8)
    expected_fraction = fractions[is_selected].mean()
    assert float(eye_row["fold_fraction"]) == pytest.approx(expected_fraction, abs=1e-4)

    with open_session(study) as session:
        session.set_status(0, Status.APPROVED)
        for index in range(2, 8):
            session.set_status(index, Status.REJECTED)
    frame_rows, _ = measure_study(study)
    assert float(frame_rows[0]["fold_fraction"]) == fractions[0]
    assert [row["selected"] for row in frame_rows[:2]].count("yes") >= 1


def test_measure_leaves_fold_fraction_empty_without_fold_output(tmp_path):
    study = segment_frames(tmp_path, [simulate_plexus(1, fold_count=2)], "--model", "tracer")
    (frame_row,), (eye_row,) = measure_study(study)
    assert frame_row["fold_fraction"] == eye_row["fold_fraction"] == ""


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_measure_selects_focused_frame_of_depth_series(tmp_path, seed):
    depths_um = np.arange(-6, 10, 2)
    frames = simulate_volume(seed, 8, depths_um=(-6, 8), nerve_style=CLEAR_NERVES, fold_count=0)
    frame_rows, _ = measure_study(segment_frames(tmp_path, list(frames)))
    (depth_um,) = depths_um[[row["selected"] == "yes" for row in frame_rows]]
    assert abs(depth_um) <= 2
