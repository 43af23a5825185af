import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit

from subbasal import Layer
from subbasal.study.records import Status

NO_MODIFIER = Qt.KeyboardModifier.NoModifier


def hold_key(widget, key, repeat_count=15):
    """Send the events of a held key, without its final release."""
    QTest.keyPress(widget, key)
    for _ in range(repeat_count):
        for event_type in (QEvent.Type.KeyRelease, QEvent.Type.KeyPress):
            QApplication.sendEvent(widget, QKeyEvent(event_type, key, NO_MODIFIER, "", True))


@pytest.mark.parametrize(
    ("key", "status"), [(Qt.Key.Key_G, Status.APPROVED), (Qt.Key.Key_N, Status.REJECTED)]
)
def test_key_bindings_ignore_auto_repeat(study_driver, key, status):
    hold_key(study_driver.vispy_canvas.native, key)
    QTest.keyRelease(study_driver.vispy_canvas.native, key)
    assert study_driver.session.count_frames(status) == 1


def test_key_bindings_ignore_unflagged_repeat(study_driver):
    class TimedKeyEvent(QKeyEvent):
        def __init__(self, event_type, timestamp_ms):
            super().__init__(event_type, Qt.Key.Key_G, NO_MODIFIER)
            self.timestamp = lambda: timestamp_ms

    press, release = QEvent.Type.KeyPress, QEvent.Type.KeyRelease
    for events, expected_count in (
        ([(press, 1000), (release, 1600), (press, 1600), (release, 1620)], 1),
        ([(press, 1700), (release, 1750)], 2),
    ):
        for arguments in events:
            QApplication.sendEvent(study_driver.vispy_canvas.native, TimedKeyEvent(*arguments))
        assert study_driver.session.count_frames(Status.APPROVED) == expected_count


def test_key_bindings_restore_labels_on_focus_loss(study_driver, qtbot):
    structures_layer = study_driver.controller.layer_manager.structures_layer
    opacity = structures_layer.opacity
    study_driver.set_focus(study_driver.vispy_canvas.native)
    hold_key(study_driver.vispy_canvas.native, Qt.Key.Key_H)
    assert structures_layer.opacity == 0
    qtbot.addWidget(other_window := QLineEdit())
    with qtbot.waitExposed(other_window):
        other_window.show()
    study_driver.set_focus(other_window)
    assert structures_layer.opacity == opacity
    QTest.keyClicks(other_window, "g")
    assert (other_window.text(), study_driver.session.count_frames(Status.APPROVED)) == ("g", 0)


@pytest.mark.parametrize("focused_widget", ["canvas", "layer list"])
def test_key_bindings_work_while_image_layer_is_active(study_driver, focused_widget):
    layer_list = study_driver.viewer.window._qt_viewer.layers
    receiver = study_driver.vispy_canvas.native if focused_widget == "canvas" else layer_list
    image_layer = study_driver.controller.layer_manager.image_layer
    study_driver.set_focus(layer_list)

    def press_on_image_layer(key):
        study_driver.click_cell(layer_list, 2)
        assert study_driver.viewer.layers.selection.active is image_layer
        QTest.keyClick(receiver, key)

    for key, expected in ((Qt.Key.Key_Y, Layer.EPITHELIUM), (Qt.Key.Key_O, Layer.OTHER)):
        press_on_image_layer(key)
        assert study_driver.panel.tool_controller.entry.value is expected
    press_on_image_layer(Qt.Key.Key_C)
    study_driver.wait_for_jobs()
    assert "overlaps this one" in study_driver.message


def test_key_bindings_ignore_text_input(study_driver):
    line_edit = study_driver.show_tab(study_driver.panel.study_tab).grader_edit
    study_driver.set_focus(line_edit)
    line_edit.clear()
    QTest.keyClicks(line_edit, "gn0")
    assert line_edit.text() == "gn0"
    assert study_driver.session.count_frames(Status.PREDICTED) == 6
    line_edit.setText(study_driver.controller.grader.name)


def test_key_bindings_yield_to_user_binding_after_session_closes(driver, study):
    calls = []
    driver.viewer.bind_key("G", lambda viewer: calls.append("G"))
    keymap = dict(driver.viewer.keymap)
    driver.open_path(study.path)
    driver.press_keys("G")
    assert (driver.session.count_frames(Status.APPROVED), calls) == (1, [])
    driver.viewer.layers.clear()
    driver.wait_for_jobs()
    driver.press_keys("G")
    assert (calls, driver.viewer.keymap) == (["G"], keymap)
