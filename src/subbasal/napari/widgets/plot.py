"""A matplotlib plot. matplotlib is imported on first use, so that the dock widget opens quickly."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from subbasal.napari.widgets import controls

_HEIGHT_PX = 150
_AXES_RECTANGLE = (0.15, 0.27, 0.7, 0.69)


class PlotWidget(QWidget):
    """One set of axes, of fixed height."""

    clicked = Signal(float)
    """The x coordinate of a click inside the axes, in data units."""

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.canvas: Any = None
        self.setFixedHeight(_HEIGHT_PX)
        controls.set_tooltip(self, tooltip)
        QVBoxLayout(self).setContentsMargins(0, 0, 0, 0)

    def redraw(self, draw_axes: Callable[[Any], object]) -> None:
        """Clear the figure, and call ``draw_axes`` with new axes."""
        import matplotlib

        if self.canvas is None:
            self._create_canvas()
        with matplotlib.rc_context({"font.size": 7}):
            self.canvas.figure.clear()
            draw_axes(self.canvas.figure.add_axes(_AXES_RECTANGLE))
            self.canvas.draw()

    def clear(self) -> None:
        """Remove the axes."""
        if self.canvas is not None:
            self.canvas.figure.clear()
            self.canvas.draw()

    def _create_canvas(self) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        self.canvas = FigureCanvasQTAgg(Figure())
        self.canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.canvas.mpl_connect("button_press_event", self._on_mouse_pressed)
        self.layout().addWidget(self.canvas)

    def _on_mouse_pressed(self, event: Any) -> None:
        if event.xdata is not None:
            self.clicked.emit(float(event.xdata))
