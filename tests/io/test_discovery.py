import pytest
from helpers import generate_noise, save_frames
from hypothesis import given
from hypothesis import strategies as st

from subbasal import InputError, read_stack
from subbasal.io.discovery import find_stacks, parse_hrt_name

FRAME = generate_noise()


def test_read_stack_sorts_naturally_and_skips_hidden_files_and_studies(tmp_path):
    save_frames(tmp_path, [FRAME] * 4, ["OD10.png", "OD2.png", "a.jpg", "a.png"])
    for name in ("Thumbs.db", ".DS_Store", "._a.tif", "notes.txt"):
        (tmp_path / name).write_text("no image")
    save_frames(tmp_path / "old.subbasal" / "images", [FRAME])
    (tmp_path / "old.subbasal" / "study.json").write_text("{}")
    assert read_stack(tmp_path).names == ["a.jpg", "a.png", "OD2", "OD10"]
    assert read_stack([tmp_path / "OD10.png", str(tmp_path / "OD2.png")]).names == ["OD2", "OD10"]


def test_find_stacks_groups_by_hrt_prefix_and_scan(tmp_path):
    names = [
        "Né, Zoë (x).(1)07.tif",
        "Né, Zoë (x).(1)00.tif",
        "Né, Zoë (x).(2)00.tif",
        "角膜(1)03.tif",
    ]
    sources = find_stacks([save_frames(tmp_path / "day", [FRAME] * 4, names)]).sources
    assert [(source.name, source.hrt_prefix, source.frame_count) for source in sources] == [
        ("day/Né, Zoë (x).(1)", "Né, Zoë (x).", 2),
        ("day/Né, Zoë (x).(2)", "Né, Zoë (x).", 1),
        ("day/角膜(1)", "角膜", 1),
    ]
    with pytest.raises(InputError, match="3 stacks"):
        read_stack(tmp_path / "day")


@given(st.text(), st.integers(0, 999), st.integers(0, 999))
def test_parse_hrt_name_accepts_any_prefix(prefix, scan_number, frame_number):
    assert parse_hrt_name(f"{prefix}({scan_number}){frame_number:02d}") == (
        prefix,
        str(scan_number),
    )
