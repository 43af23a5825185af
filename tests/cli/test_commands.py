import errno

import numpy as np
import pytest
from helpers import (
    add_banner,
    approve_frames,
    generate_noise,
    open_session,
    read_files,
    read_png,
    read_rows,
    run_cli,
    save_frames,
    simulate_plexus_sequence,
)
from PIL import Image

import subbasal
from subbasal.study.records import Status
from subbasal.study.store import StudyStore


def test_export_matches_python_segment(study, tmp_path):
    run_cli("export", study.path, "--all", "--names", "--out", tmp_path / "out")
    actual = subbasal.segment(simulate_plexus_sequence()[2].image)
    for kind, expected in (
        ("images", simulate_plexus_sequence()[2].image),
        ("structures", actual.structures),
        ("layers", actual.layers),
    ):
        assert np.array_equal(read_png(tmp_path / "out" / "scan" / kind / "OD3.png"), expected)
    with Image.open(tmp_path / "out/scan/structures/OD3.png") as structures:
        assert structures.getpalette()[:12] == [0, 0, 0, 255, 0, 0, 0, 0, 255, 0, 255, 0]
    assert list(read_rows(tmp_path / "out" / "frames.csv")[0])[:2] == ["stack", "frame"]


def test_segment_names_bad_files_and_continues(scan, tmp_path):
    save_frames(scan, [generate_noise(shape=(200, 200))], ["A0.png"])
    (scan / "empty.tif").touch()
    (scan / "OD3.png").write_bytes((scan / "OD3.png").read_bytes()[:5000])
    with pytest.raises(FileNotFoundError) as system_error:
        (tmp_path / "missing").stat()
    result = run_cli(
        "segment", scan, tmp_path / "missing", "--out", tmp_path / "study", exit_code=1
    )
    for expected_text in (
        "A0.png: it is 200 x 200",
        "empty.tif: the file is empty",
        "OD3.png: the file is damaged",
        f"missing: {system_error.value.strerror}.",
    ):
        assert expected_text in result.stderr
    assert "5 frames at 1.042 µm a pixel" in result.stdout


def test_segment_remembers_pixel_size(tmp_path):
    scan = save_frames(tmp_path / "large", [generate_noise(shape=(768, 768))])
    assert "0.5208" in run_cli("segment", scan, "--out", tmp_path / "study", exit_code=1).stderr
    run_cli("segment", scan, "--out", tmp_path / "study", "--um-per-px", 0.5208)
    assert "0.5208 µm" in run_cli("segment", scan, "--out", tmp_path / "study").stdout


@pytest.mark.parametrize(
    "options", [["--um-per-px", "0"], ["--um-per-px", "nan"], ["--frobnicate"]]
)
def test_segment_with_invalid_option_writes_nothing(scan, tmp_path, options):
    run_cli("segment", scan, "--out", tmp_path / "study", *options, exit_code=2)
    assert not (tmp_path / "study").exists()


def test_segment_stores_no_banner(tmp_path):
    run_cli(
        "segment",
        save_frames(tmp_path / "scan", [add_banner(generate_noise())]),
        "--out",
        tmp_path / "study",
    )
    assert [read_png(file).shape for file in (tmp_path / "study").glob("images/*/*.png")] == [
        (384, 384)
    ]


@pytest.mark.parametrize("command", ["segment", "export", "measure", "screen", "simulate", "train"])
def test_command_refuses_foreign_output_directory(scan, study, tmp_path, command):
    (output_directory := tmp_path / "thesis").mkdir()
    (output_directory / "frames.csv").write_text("years of work")
    source = {"segment": [scan], "simulate": []}.get(command, [study.path])
    assert (
        "already holds something"
        in run_cli(command, *source, "--out", output_directory, exit_code=1).stderr
    )
    assert list(read_files(output_directory).values()) == [b"years of work"]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_segment_resumes_after_disk_error(scan, tmp_path, monkeypatch, code):
    def raise_os_error(source, target):
        raise OSError(code, "The disk says no", str(target))

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", raise_os_error)
        assert (
            "The disk says no"
            in run_cli("segment", scan, "--out", tmp_path / "study", exit_code=1).stderr
        )
    assert "6 frames" in run_cli("segment", scan, "--out", tmp_path / "study").stdout


def test_export_defaults_to_approved_frames_and_codes(tmp_path):
    scan = save_frames(
        tmp_path / "Secret",
        [generate_noise(0), generate_noise(1)],
        ["Secret(1)00.tif", "Secret(1)01.tif"],
    )
    run_cli("segment", scan, "--out", tmp_path / "study")
    study = StudyStore(tmp_path / "study")
    assert (
        "No frame is approved"
        in run_cli("export", study.path, "--out", tmp_path / "out", exit_code=1).stderr
    )
    study.update_stacks({study.list_records()[0].id: {"patient": "Secret", "visit": "Secret"}})
    approve_frames(study, "Secret", [0])
    run_cli("export", study.path, "--names", "--out", tmp_path / "out")
    run_cli("export", study.path, "--out", tmp_path / "out")
    files = read_files(tmp_path / "out")
    assert len(files) == 4
    assert not any("Secret" in str(path) or b"Secret" in content for path, content in files.items())
    code = read_rows(tmp_path / "out" / "frames.csv")[0]["patient"]
    assert {"code": code, "kind": "patient", "name": "Secret"} in read_rows(study.path / "key.csv")


@pytest.mark.parametrize("name", ["../x", "CON", "=1+1", "<b>角膜</b>", "/root"])
def test_commands_treat_special_names_as_text(study, tmp_path, name):
    study.update_stacks({study.list_records()[0].id: {"name": name, "patient": name, "eye": "OD"}})
    approve_frames(study, name, [0])
    (results := tmp_path / "results").mkdir()
    run_cli("export", study.path, "--names", "--out", results / "export")
    run_cli("measure", study.path, "--approved", "--out", results / "numbers")
    run_cli("import", results / "export", "--out", results / "again")
    assert sorted(path.name for path in results.iterdir()) == ["again", "export", "numbers"]
    assert (
        read_rows(results / "numbers" / "frames.csv")[0]["grader"]
        == "'" * name.startswith("=") + name
    )
    assert "<b>角膜" not in (results / "numbers" / "report.html").read_text(encoding="utf-8")
    with open_session(StudyStore(results / "again"), name) as session:
        assert (session.stack.record.name, session.states[0].status) == (name, Status.APPROVED)


def test_measure_lists_graders_for_unknown_name(study, tmp_path):
    approve_frames(study, "A", [0])
    assert (
        "The graders are: A"
        in run_cli(
            "measure", study.path, "--grader", "X", "--out", tmp_path / "out", exit_code=1
        ).stderr
    )
