"""The plugin's dock widget: one tab for each step of the workflow, above a status area."""

import napari
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from subbasal.napari.controllers.key_bindings import KeyBindings
from subbasal.napari.controllers.segmentation import SegmentationController
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.tools import ToolController
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.controllers.warning_relay import WarningRelay
from subbasal.napari.triton_loader import preload_triton
from subbasal.napari.widgets.measure import MeasureWidget
from subbasal.napari.widgets.review import ReviewWidget
from subbasal.napari.widgets.screen import ScreenWidget
from subbasal.napari.widgets.segment import SegmentWidget
from subbasal.napari.widgets.status import StatusArea
from subbasal.napari.widgets.study import StudyWidget
from subbasal.napari.widgets.train import TrainWidget

_MIN_WIDTH_PX = 372


class MainWidget(QWidget):
    """Creates the controllers and the tabs for one viewer.

    No child may store a reference to this widget. The garbage collector would delete the
    resulting cycle at an arbitrary time after the dock is closed, which crashes Qt.

    Parameters
    ----------
    napari_viewer : napari.Viewer
        The viewer, which napari passes by this parameter's name.
    """

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        preload_triton()
        self._create_controllers(napari_viewer)
        self._create_tabs()
        self._create_layout()

    def _create_controllers(self, viewer: napari.Viewer) -> None:
        self.controller = ViewerController(viewer, self)
        self.session_loader = SessionLoader(self.controller)
        self.segmentation_controller = SegmentationController(self.controller, self.session_loader)
        self.tool_controller = ToolController(self.controller)
        self.key_bindings = KeyBindings(self.controller)
        self.warning_relay = WarningRelay(self.controller)

    def _create_tabs(self) -> None:
        controller, loader = self.controller, self.session_loader
        segmentation = self.segmentation_controller
        self.segment_tab = SegmentWidget(controller, loader, segmentation)
        self.review_tab = ReviewWidget(
            controller, loader, segmentation, self.tool_controller, self.key_bindings
        )
        self.measure_tab = MeasureWidget(controller)
        self.train_tab = TrainWidget(controller, segmentation)
        self.screen_tab = ScreenWidget(controller, loader, self.key_bindings)
        self.study_tab = StudyWidget(controller, loader)

    def _create_layout(self) -> None:
        self.tab_widget = QTabWidget(focusPolicy=Qt.FocusPolicy.NoFocus)
        self.tab_widget.setStyleSheet("QTabBar::tab { padding: 3px 5px; }")
        for title, tab in (
            ("Segment", self.segment_tab),
            ("Review", self.review_tab),
            ("Measure", self.measure_tab),
            ("Train", self.train_tab),
            ("Screen", self.screen_tab),
            ("Study", self.study_tab),
        ):
            self.tab_widget.addTab(_create_scroll_area(tab), title)
        self.status_area = StatusArea(self.controller, self.session_loader)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.addWidget(self.tab_widget, stretch=1)
        layout.addWidget(self.status_area)
        self.setMinimumWidth(_MIN_WIDTH_PX)

    def show_tab(self, tab: QWidget) -> None:
        """Make ``tab``, such as ``review_tab``, the current one."""
        scroll_area = tab.parentWidget().parentWidget()
        self.tab_widget.setCurrentWidget(scroll_area)

    def event(self, event: QEvent) -> bool:
        """Close the session when the dock is closed, so that no label can be edited unsaved."""
        # A docked widget gets no close event: napari removes it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.controller.jobs.cancel()
            self.controller.close_session(keep_image=True)
            self.session_loader.detach()
            self.tool_controller.detach()
            self.warning_relay.detach()
        return super().event(event)


def _create_scroll_area(widget: QWidget) -> QScrollArea:
    scroll_area = QScrollArea(widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus)
    scroll_area.setWidget(widget)
    scroll_area.setFrameShape(QFrame.Shape.NoFrame)
    scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return scroll_area
