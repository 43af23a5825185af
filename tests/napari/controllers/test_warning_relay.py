import pytest
from helpers import generate_noise, save_frames


@pytest.mark.parametrize("is_masked", [False, True])
def test_warning_relay_names_replaced_frame_unless_masked(driver, tmp_path, monkeypatch, is_masked):
    warnings = []
    monkeypatch.setattr("subbasal.napari.controllers.warning_relay.show_warning", warnings.append)
    scan = save_frames(tmp_path / "Surname", [generate_noise(seed) for seed in range(3)])
    driver.open_path(scan)
    driver.run_segmentation()
    driver.session.study.update_settings(masked=is_masked)
    driver.viewer.layers.clear()
    driver.open_path(save_frames(scan, [generate_noise(9)]))
    (warning,) = warnings
    assert ("Surname" in warning) != is_masked
