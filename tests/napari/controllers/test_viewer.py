import numpy as np
from helpers import read_png, read_rows

from subbasal import Layer, Structure
from subbasal.io.neuronj import format_tracings
from subbasal.study.records import Status


def test_viewer_controller_saves_napari_edits_on_any_frame(study_driver, study):
    manager = study_driver.controller.layer_manager
    corneal_layer, structures_layer = manager.corneal_layer, manager.structures_layer
    corneal_layer.fill((3, 5, 5), Layer.EPITHELIUM)
    study_driver.wait_for_jobs()
    structures_layer.paint_polygon([(0, 10, 10), (0, 10, 40), (0, 40, 40)], Structure.NEUROMA)
    corneal_layer.undo()
    structures_layer.data = np.where(np.arange(6)[:, None, None] == 5, 0, structures_layer.data)
    study_driver.reopen_path(study.path)
    is_corrected = [state.status == Status.CORRECTED for state in study_driver.session.states]
    assert np.flatnonzero(is_corrected).tolist() == [3, 5]
    assert study_driver.session.layers[3, 5, 5] == Layer.EPITHELIUM


def test_viewer_controller_saves_position_while_session_is_open(study_driver):
    study_driver.controller.go_to_frame(4)
    study_driver.wait_for_jobs()
    assert study_driver.session.find_saved_position() == 4


def test_file_save_exports_approved_frames(study_driver, tmp_path):
    study_driver.press_keys("G")
    study_driver.viewer.layers.save(str(tmp_path / "saved"), plugin="subbasal")
    (row,) = read_rows(tmp_path / "saved" / "frames.csv")
    exported = read_png(tmp_path / "saved" / row["image"].replace("images", "structures"))
    assert np.array_equal(exported, study_driver.session.structures[0])


def test_opening_neuronj_file_replaces_nerves_of_its_frame(study_driver, tmp_path):
    tracing = np.array([(50.0, 50), (50, 200)])
    (tmp_path / "OD2.ndf").write_text(format_tracings([tracing], (384, 384)))
    study_driver.open_path(tmp_path / "OD2.ndf")
    assert (study_driver.controller.frame_index, len(study_driver.viewer.layers)) == (1, 3)
    assert (study_driver.structures[50, 50:200] == Structure.NERVE).all()
    assert not (study_driver.structures[60:] == Structure.NERVE).any()
