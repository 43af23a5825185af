from qtpy.QtCore import Qt


def test_screen_widget_ranks_frames_and_records_decisions(study_driver, study):
    tab = study_driver.show_tab(study_driver.panel.screen_tab)
    study_driver.click_button(tab.screen_button)
    study_driver.wait_for_jobs()
    assert "simulated neuromas only" in tab.description_label.text()
    first_frame, second_frame, *_ = tab.result.group_visits()[0].frames
    first_row = tab.ranking_view.model().index(0)
    thumbnail = first_row.data(Qt.ItemDataRole.DecorationRole).toImage()
    assert thumbnail.pixelColor(28, 28).value() > 0

    study_driver.click_cell(tab.ranking_view, 0)
    study_driver.click_button(tab.saliency_button)
    study_driver.wait_for_jobs()
    assert study_driver.viewer.layers["saliency"].data.max() > 250

    study_driver.press_keys("90")
    study_driver.wait_for_jobs()
    annotations = study.list_stacks()[0].read_annotations()
    assert annotations[first_frame.frame.id].microneuroma is True
    assert annotations[second_frame.frame.id].microneuroma is False
    assert "confirmed" in first_row.data()
