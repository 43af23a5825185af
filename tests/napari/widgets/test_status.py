import threading

from subbasal import Structure
from subbasal.grading.recovery import save_to_study
from subbasal.study.records import Status


def test_save_elsewhere_keeps_edits_made_before_and_during_job(
    study_driver, study, tmp_path, queue_directories, disconnect_share, monkeypatch
):
    copied_event, resume_event = threading.Event(), threading.Event()

    def save_and_wait(*arguments):
        result = save_to_study(*arguments)
        copied_event.set()
        assert resume_event.wait(60)
        return result

    monkeypatch.setattr("subbasal.napari.widgets.status.save_to_study", save_and_wait)
    status_area, qtbot = study_driver.panel.status_area, study_driver.qtbot
    structures_layer = study_driver.controller.layer_manager.structures_layer
    disconnect_share(study.path)
    structures_layer.paint((0, 30, 30), Structure.IMMUNE_CELL)
    qtbot.waitUntil(status_area.save_error_label.isVisible)
    study_driver.press_keys("G")
    assert "Host is down" in status_area.save_error_label.text()

    queue_directories(tmp_path / "rescued")
    study_driver.click_button(status_area.save_elsewhere_button)
    qtbot.waitUntil(copied_event.is_set, timeout=60_000)
    structures_layer.paint((5, 30, 30), Structure.NEUROMA)
    resume_event.set()
    study_driver.wait_for_jobs()

    session = study_driver.session
    assert session.study.path == tmp_path / "rescued"
    assert not status_area.save_error_label.isVisible()
    assert session.states[0].status == Status.APPROVED
    assert session.structures[0, 30, 30] == Structure.IMMUNE_CELL
    assert session.structures[5, 30, 30] == Structure.NEUROMA
    assert session.count_frames(Status.PREDICTED) == 4
