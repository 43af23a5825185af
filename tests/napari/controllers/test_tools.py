from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from subbasal import Structure
from subbasal.napari.controllers.tools import NERVE


def measure_red_fraction(driver):
    screenshot = driver.viewer.screenshot(flash=False).astype(int)
    return (screenshot[..., 0] - screenshot[..., 1] > 100).mean()


def test_held_key_and_visibility_checkbox_hide_nerves(study_driver):
    canvas = study_driver.vispy_canvas.native
    assert measure_red_fraction(study_driver) > 0.005
    QTest.keyPress(canvas, Qt.Key.Key_H)
    assert measure_red_fraction(study_driver) == 0
    QTest.keyRelease(canvas, Qt.Key.Key_H)
    assert measure_red_fraction(study_driver) > 0.005
    study_driver.panel.review_tab.palette_widget.visibility_checkboxes[NERVE].click()
    assert measure_red_fraction(study_driver) == 0


def test_tool_controller_refuses_label_of_no_class(study_driver):
    structures_layer = study_driver.controller.layer_manager.structures_layer
    structures_layer.selected_label = 9
    assert structures_layer.selected_label == Structure.NERVE
