import numpy as np
import pytest
from helpers import read_rows
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from subbasal import Structure


def test_measure_widget_follows_edits_and_saves_same_metrics(
    study_driver, tmp_path, queue_directories
):
    tab = study_driver.show_tab(study_driver.panel.measure_tab)
    tab.graph_checkbox.click()
    (selected_index,) = tab.eye_summary.selected_indices
    study_driver.controller.go_to_frame(selected_index)
    study_driver.wait_for_jobs()
    initial_metrics = tab.frame_metrics
    assert tab.eye_summary.metrics.cnfl_mm_per_mm2 == pytest.approx(initial_metrics.cnfl_mm_per_mm2)
    junction_count = round(initial_metrics.ctbd_per_mm2 * initial_metrics.plexus_area_mm2)
    assert len(study_driver.viewer.layers["junctions"].data) == junction_count

    study_driver.press_keys("D")
    study_driver.click_canvas(np.argwhere(study_driver.structures == Structure.NERVE)[500])
    study_driver.wait_for_jobs()
    eye_cnfl = tab.eye_summary.metrics.cnfl_mm_per_mm2
    assert eye_cnfl == pytest.approx(tab.frame_metrics.cnfl_mm_per_mm2)
    assert eye_cnfl < initial_metrics.cnfl_mm_per_mm2

    study_driver.press_keys("G")
    queue_directories(tmp_path / "metrics", tmp_path / "agreement")
    for button in (tab.save_button, tab.compare_button):
        study_driver.click_button(button)
        study_driver.wait_for_jobs()
    (eye_row,) = read_rows(tmp_path / "metrics" / "eyes.csv")
    assert float(eye_row["cnfl_mm_per_mm2"]) == pytest.approx(eye_cnfl)
    assert float(read_rows(tmp_path / "agreement" / "centrelines.csv")[0]["fdr"]) > 0

    canvas = tab.profile_plot.canvas
    x, y = canvas.figure.axes[0].transData.transform((5, 0.5)) / canvas.device_pixel_ratio
    QTest.mouseClick(
        canvas, Qt.MouseButton.LeftButton, pos=QPoint(int(x), canvas.height() - int(y))
    )
    assert study_driver.controller.frame_index == 4
