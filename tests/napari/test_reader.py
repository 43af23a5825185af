import numpy as np
import pytest
from helpers import generate_noise, save_frames

from subbasal import InputError, read_stack
from subbasal.napari import reader


@pytest.fixture
def notifications(monkeypatch):
    messages = []
    monkeypatch.setattr(reader, "show_warning", messages.append)
    return messages


def test_read_layers_skips_damaged_file_of_short_scan(scan, notifications):
    (scan / "OD5.png").write_text("no image")
    ((data, _, _),) = reader.read_layers(str(scan))
    assert data.shape == (5, 384, 384)
    assert "OD5.png" in notifications[0]


def test_read_layers_reads_frames_of_long_scan_on_demand(scan, notifications, monkeypatch):
    monkeypatch.setattr(reader, "MAX_EAGER_FRAME_COUNT", 2)
    expected_images = read_stack(scan).images
    (scan / "OD5.png").write_text("no image")
    ((data, _, _),) = reader.read_layers(str(scan))
    assert np.array_equal(data[[0, 5]], expected_images[[0, 5]])
    assert notifications == []
    assert not data[4].any()
    assert "OD5.png" in notifications[0]


def test_read_layers_rejects_too_many_stacks(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_STACK_COUNT", 1)
    for eye in ("OD", "OS"):
        save_frames(tmp_path / eye, [generate_noise()])
    with pytest.raises(InputError, match="2 stacks exceed the limit"):
        reader.read_layers(str(tmp_path))
