import pytest
from helpers import read_png, read_rows, run_cli


@pytest.mark.parametrize("kind", ["frames", "sequence", "volume"])
def test_simulate_command_writes_export_layout(tmp_path, kind):
    run_cli("simulate", "--out", tmp_path / "out", "--frames", 2, "--seed", 4, "--kind", kind)
    rows = read_rows(tmp_path / "out" / "frames.csv")
    assert [row["frame"] for row in rows] == ["0001", "0002"]
    for directory in ("images", "structures", "layers"):
        path = tmp_path / "out" / rows[0]["stack"] / directory / "0002.png"
        assert read_png(path).shape == (384, 384)
