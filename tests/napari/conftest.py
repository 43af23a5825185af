"""A real viewer with the dock widget open, driven by mouse and key events."""

import errno
import gc
import os
from pathlib import Path

import napari
import numpy as np
import pytest
from napari.settings import NapariSettings
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from subbasal.napari import dialogs

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
JOB_TIMEOUT_MS = 120_000


class ViewerDriver:
    """Sends a user's input to a viewer, and reads what it displays."""

    def __init__(self, viewer, qtbot):
        self.viewer = viewer
        self.qtbot = qtbot
        self.vispy_canvas = viewer.window._qt_viewer.canvas
        self.open_panel()

    def open_panel(self):
        self.dock, self.panel = self.viewer.window.add_plugin_dock_widget("subbasal")
        self.controller = self.panel.controller

    @property
    def session(self):
        return self.controller.session

    @property
    def structures(self):
        """The structure labels of the displayed frame."""
        return self.controller.layer_manager.structures_layer.data[self.controller.frame_index]

    @property
    def message(self):
        return self.panel.status_area.message_label.text()

    def wait_for_jobs(self):
        """Wait until no job is running or scheduled, and no queued signal starts one."""
        for _ in range(2):
            self.qtbot.wait(30)
            self.qtbot.waitUntil(self._is_idle, timeout=JOB_TIMEOUT_MS)

    def _is_idle(self):
        write_queue = self.session.write_queue if self.session else None
        is_writing = write_queue and not (write_queue.is_idle or write_queue.error)
        is_scheduled = any(timer.isActive() for timer in self.controller.findChildren(QTimer))
        return not (self.controller.jobs.running_jobs or is_writing or is_scheduled)

    def open_path(self, path):
        self.viewer.open(str(path), plugin="subbasal")
        self.wait_for_jobs()

    def reopen_path(self, path):
        self.viewer.layers.clear()
        self.wait_for_jobs()
        self.open_path(path)

    def show_tab(self, tab):
        self.panel.show_tab(tab)
        self.wait_for_jobs()
        return tab

    def click_button(self, button):
        assert button.isEnabled(), button.toolTip()
        QTest.mouseClick(button, LEFT_BUTTON)

    def click_cell(self, view, row, column=0, modifiers=NO_MODIFIER):
        position = view.visualRect(view.model().index(row, column)).center()
        QTest.mouseClick(view.viewport(), LEFT_BUTTON, modifiers, position)

    def run_segmentation(self):
        self.click_button(self.panel.segment_tab.segment_button)
        self.wait_for_jobs()
        self.viewer.fit_to_view()

    def press_keys(self, key_names, modifiers=NO_MODIFIER):
        for key_name in key_names:
            QTest.keyClick(self.vispy_canvas.native, getattr(Qt.Key, f"Key_{key_name}"), modifiers)

    def press_undo(self):
        self.press_keys("Z", Qt.KeyboardModifier.ControlModifier)

    def set_focus(self, widget):
        widget.window().activateWindow()
        widget.setFocus()
        self.qtbot.waitUntil(widget.hasFocus)

    def select_item(self, combobox, text):
        """Select an item of a combo box with the mouse."""
        QTest.mouseClick(combobox, LEFT_BUTTON)
        view = combobox.view()
        # Qt ignores a release that follows the opening click within the double-click interval.
        self.qtbot.wait(QApplication.doubleClickInterval() + 50)
        position = view.visualRect(view.model().index(combobox.findText(text), 0)).center()
        QTest.mouseMove(view.viewport(), position)
        QTest.mouseClick(view.viewport(), LEFT_BUTTON, pos=position)
        self.wait_for_jobs()

    def trigger_more_action(self, title_prefix):
        """Trigger an action in the Review tab's More menu."""
        menu = self.panel.review_tab.more_button.menu()
        menu.aboutToShow.emit()
        next(item for item in menu.actions() if item.text().startswith(title_prefix)).trigger()

    def click_canvas(self, point, modifiers=NO_MODIFIER):
        """Click a (row, column) pixel of the displayed frame."""
        self.drag_on_canvas(point, modifiers=modifiers)

    def drag_on_canvas(self, *points, modifiers=NO_MODIFIER):
        """Drag through (row, column) pixels of the displayed frame."""
        canvas = self.vispy_canvas.native
        positions = [self._map_to_canvas(point) for point in points]
        QTest.mousePress(canvas, LEFT_BUTTON, modifiers, positions[0])
        for position in positions[1:]:
            QTest.mouseMove(canvas, position)
            self.qtbot.wait(20)
        QTest.mouseRelease(canvas, LEFT_BUTTON, modifiers, positions[-1])
        QApplication.processEvents()

    def _map_to_canvas(self, point):
        layer, camera = self.controller.layer_manager.image_layer, self.viewer.scene.camera
        world_point = np.array(layer.data_to_world((0,) * (layer.ndim - 2) + tuple(point))[-2:])
        canvas_centre = np.divide(self.vispy_canvas.size, 2)
        y, x = (world_point - camera.center[-2:]) * camera.zoom + canvas_centre
        return QPoint(round(x), round(y))


@pytest.fixture(autouse=True)
def isolate_napari_settings(tmp_path_factory, monkeypatch):
    """Keep the user's napari settings from this process and its subprocesses."""
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path_factory.mktemp("napari") / "napari.yaml"))
    monkeypatch.setattr("napari.settings._SETTINGS", NapariSettings(config_path=None))


@pytest.fixture(autouse=True)
def freeze_existing_objects():
    """Exempt earlier tests' objects from the full collection that napari runs per layer change."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def driver(qtbot, monkeypatch):
    """A driver of an empty viewer. Any dialog that a test has not mocked fails the test."""
    for name in ("ask_directory", "ask_file", "ask_choice", "ask_confirmation"):
        monkeypatch.setattr(dialogs, name, lambda *prompt: pytest.fail(f"Unexpected: {prompt}"))
    monkeypatch.setattr(dialogs, "open_file", lambda path: path.read_bytes())
    viewer = napari.Viewer()
    viewer.window.resize(1366, 700)
    driver = ViewerDriver(viewer, qtbot)
    yield driver
    driver.controller.jobs.cancel()
    driver.wait_for_jobs()
    driver.controller.close_session()
    viewer.close()


@pytest.fixture
def study_driver(driver, study):
    """A driver of a viewer that displays the first frame of ``study``."""
    driver.open_path(study.path)
    driver.viewer.fit_to_view()
    driver.controller.go_to_frame(0)
    return driver


@pytest.fixture
def disconnect_share(monkeypatch):
    """A function after which every write below the given directory fails."""
    original_replace = os.replace

    def fail_writes(directory):
        def replace_or_fail(source, target):
            if directory in Path(target).parents:
                raise OSError(errno.EHOSTDOWN, "Host is down", str(target))
            original_replace(source, target)

        monkeypatch.setattr("os.replace", replace_or_fail)

    return fail_writes


@pytest.fixture
def queue_directories(monkeypatch):
    """A function that sets the results of the next directory dialogs. A further dialog fails."""

    def set_results(*directories):
        remaining = list(directories)
        monkeypatch.setattr(dialogs, "ask_directory", lambda prompt: remaining.pop(0))

    return set_results
