import numpy as np
from helpers import approve_frames, draw_disc
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from subbasal.study.label_files import StoredPrediction
from subbasal.study.records import Status


def test_review_widget_queues_disputed_frames_for_adjudicator(study_driver, study):
    panel = study_driver.panel
    approve_frames(study, "A", [2, 3])
    approve_frames(study, "B", [3], cell_centre=(30, 30))
    assert study_driver.session.count_frames(Status.APPROVED) == 0
    panel.study_tab.adjudicate_checkbox.click()
    study_driver.wait_for_jobs()
    assert panel.review_tab.frame_list.frame_order == [3] == [study_driver.controller.frame_index]

    study_driver.trigger_more_action("Start from B")
    study_driver.show_tab(panel.measure_tab)
    study_driver.select_item(panel.measure_tab.reference_combobox, "A")
    assert study_driver.viewer.layers["differences"].data[30, 30] in (1, 3)
    study_driver.press_keys("G")
    assert panel.review_tab.progress_label.text().startswith("1 of 1 disputed frames approved")


def test_folds_checkbox_shows_fold_mask_of_displayed_frame(driver, study):
    (stack,) = study.list_stacks()
    fold_masks = [draw_disc((100, 100), 60), None]
    for frame, fold_mask in zip(stack.frames, fold_masks, strict=False):
        prediction = stack.read_prediction(frame)
        labels, uncertain_mask = prediction.decode_labels(), prediction.decode_uncertain_mask()
        stack.write_prediction(
            frame,
            StoredPrediction.from_labels(prediction.record, labels, uncertain_mask, fold_mask),
        )
    driver.open_path(study.path)
    driver.controller.go_to_frame(0)
    checkbox = driver.panel.review_tab.folds_checkbox
    QTest.keyClick(checkbox, Qt.Key.Key_Space)
    assert np.array_equal(driver.viewer.layers["compression folds"].data, fold_masks[0])
    driver.controller.go_to_frame(1)
    assert not driver.viewer.layers["compression folds"].data.any()
    QTest.keyClick(checkbox, Qt.Key.Key_Space)
    assert "compression folds" not in driver.viewer.layers
