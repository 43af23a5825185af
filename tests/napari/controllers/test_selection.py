def test_selection_follows_checkbox_and_rejection(study_driver):
    selection, review_tab = study_driver.controller.selection, study_driver.panel.review_tab
    study_driver.show_tab(review_tab)
    frame_index = review_tab.frame_list.frame_order[-1]
    frame_id = study_driver.session.states[frame_index].frame.id
    study_driver.controller.go_to_frame(frame_index)
    assert frame_id not in selection.frame_ids

    review_tab.selected_checkbox.click()
    study_driver.wait_for_jobs()
    assert frame_id in selection.frame_ids

    study_driver.press_keys("N")
    study_driver.wait_for_jobs()
    assert frame_id not in selection.frame_ids
