from helpers import draw_band, generate_noise, render_frame, run_cli, save_frames
from PIL import Image

from subbasal.napari import dialogs
from subbasal.study.records import Status


def test_study_widget_adds_assigns_and_masks_stacks(study_driver, tmp_path, queue_directories):
    study_tab, review_tab = study_driver.panel.study_tab, study_driver.panel.review_tab
    queue_directories(save_frames(tmp_path / "second", [generate_noise()]))
    study_driver.click_button(study_tab.add_scans_button)
    study_driver.wait_for_jobs()
    for column, text in ((1, "007"), (2, "left")):
        study_tab.stack_table.item(1, column).setText(text)
    study_driver.wait_for_jobs()
    combobox = review_tab.stack_selector.combobox
    assert [combobox.itemText(index) for index in range(2)] == ["007 OS: second", "scan"]

    combobox.activated.emit(0)
    study_driver.wait_for_jobs()
    assert (len(study_driver.session), len(study_driver.viewer.layers)) == (1, 3)

    study_tab.masked_checkbox.click()
    study_driver.wait_for_jobs()
    displayed_texts = [
        combobox.itemText(0),
        combobox.itemText(1),
        study_driver.viewer.layers[0].name,
        review_tab.frame_list.model().index(0, 0).data(),
    ]
    names = ("007", "second", "scan", "OD1")
    assert not any(name in text for text in displayed_texts for name in names)


def test_stack_table_reverts_invalid_eye_and_reads_sheet(study_driver, tmp_path, monkeypatch):
    study_tab = study_driver.panel.study_tab
    table = study_tab.stack_table
    table.item(0, 2).setText("middle")
    study_driver.wait_for_jobs()
    assert "is not an eye" in study_driver.message
    assert table.item(0, 2).text() != "middle"

    (tmp_path / "sheet.csv").write_text("stack,patient,eye\nscan,P1,left\n")
    monkeypatch.setattr(dialogs, "ask_file", lambda *_: tmp_path / "sheet.csv")
    study_driver.click_button(study_tab.sheet_button)
    study_driver.wait_for_jobs()
    assert study_driver.message == "1 stack assigned."
    assert [table.item(0, column).text() for column in range(3)] == ["scan", "P1", "OS"]


def test_import_creates_and_opens_study(driver, tmp_path, queue_directories, monkeypatch):
    nerve_mask = draw_band([(100, 0), (120, 383)], 4)
    image_directory = save_frames(tmp_path / "images", [render_frame(nerve_mask)])
    (tmp_path / "masks").mkdir()
    Image.fromarray(nerve_mask).save(tmp_path / "masks" / "OD1.png")
    monkeypatch.setattr(dialogs, "ask_choice", lambda prompt, choices: 0)
    queue_directories(image_directory, tmp_path / "masks", tmp_path / "study")
    driver.click_button(driver.panel.study_tab.import_button)
    driver.wait_for_jobs()
    assert driver.session.study.path == tmp_path / "study"
    stack = driver.session.stack
    (reader_id,) = stack.list_readers()
    assert stack.load_reading(stack.frames[0], reader_id).record.status == Status.APPROVED


def test_remove_button_removes_selected_then_open_stack(driver, study, tmp_path, monkeypatch):
    run_cli("segment", save_frames(tmp_path / "second", [generate_noise()]), "--out", study.path)
    driver.open_path(study.path)
    confirmations = [False, True, True]
    monkeypatch.setattr(dialogs, "ask_confirmation", lambda prompt: confirmations.pop(0))
    study_tab = driver.show_tab(driver.panel.study_tab)
    driver.click_cell(study_tab.stack_table, 1)
    for expected_names in (["scan", "second"], ["scan"], []):
        driver.click_button(study_tab.remove_button)
        driver.wait_for_jobs()
        assert [record.name for record in study.list_records()] == expected_names
    assert (driver.session, len(driver.viewer.layers)) == (None, 0)
