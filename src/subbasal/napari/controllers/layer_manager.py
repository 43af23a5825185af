"""The napari layers of a grading session: an image, two Labels layers, and overlays."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels as LabelsLayer
from napari.layers import Layer as NapariLayer
from napari.utils.colormaps import DirectLabelColormap

from subbasal.core.errors import InputError
from subbasal.core.frame_store import EditableFrameStore, LazyFrameStore
from subbasal.core.labels import LAYER_COLOURS, STRUCTURE_COLOURS, get_class_name
from subbasal.grading import GradingSession
from subbasal.napari.convert import (
    get_frames_shape,
    get_layer_pixel_size,
    get_transform_options,
    is_uncalibrated,
)
from subbasal.napari.layer_sources import LAYER_SOURCE_KEY, OVERLAY_SOURCE
from subbasal.napari.layer_visibility import show_single_scan

_CLICK_MARGIN_PX = 3
"""A click this far outside the frame counts as one on its edge."""

ColourTable = Mapping[Any, tuple[int, int, int]]
"""RGB colours from 0 to 255, by label value."""


def create_colormap(
    colours: ColourTable, hidden_values: Collection[int] = ()
) -> DirectLabelColormap:
    """Return a colormap in which 0, ``hidden_values`` and unlisted values are transparent."""
    color_dict: dict[int | None, tuple[float, ...]] = {None: (0, 0, 0, 0)}
    for value, rgb in colours.items():
        is_visible = value != 0 and value not in hidden_values
        color_dict[int(value)] = (*np.divide(rgb, 255), float(is_visible))
    return DirectLabelColormap(color_dict=color_dict)


class LayerManager:
    """Adds a session's Labels layers to a viewer, aligned with an image layer.

    Parameters
    ----------
    viewer
        The napari viewer.
    image_layer
        A layer of the viewer with the session's frames. It is calibrated in µm if it was not.
    session
        The session whose ``structures`` and ``layers`` become the data of `structures_layer` and
        `corneal_layer`.
    """

    def __init__(self, viewer: Any, image_layer: Any, session: GradingSession) -> None:
        self.viewer, self.image_layer, self._session = viewer, image_layer, session
        self._overlays: dict[str, Any] = {}
        self._deferred_overlays: dict[str, Callable[[], None]] = {}
        if isinstance(image_layer.data, LazyFrameStore):
            # A scan's files can change or prove unreadable; the study's copies match the labels.
            image_layer.data = session.displayed_images
        self._leading_shape = get_frames_shape(image_layer)[:-2]
        self._calibrate_image_layer()
        self.corneal_layer = self._add_labels_layer(
            "corneal layers", session.layers, LAYER_COLOURS, opacity=0.35
        )
        self.structures_layer = self._add_labels_layer(
            "structures", session.structures, STRUCTURE_COLOURS, opacity=0.65
        )
        show_single_scan(viewer, image_layer)
        self._show_scale_bar()
        for event in (viewer.dims.events.ndisplay, viewer.dims.events.order):
            event.connect(self._on_view_changed)

    @property
    def label_layers(self) -> tuple[Any, Any]:
        """The two Labels layers."""
        return self.structures_layer, self.corneal_layer

    @property
    def frame_index(self) -> int:
        """The index of the displayed frame."""
        if not self._leading_shape:
            return 0
        position = self._get_slider_position()
        return int(np.ravel_multi_index(position, self._leading_shape, mode="clip"))

    @property
    def shows_one_frame(self) -> bool:
        """Whether the view is one frame's plane: neither 3-D nor a section across frames."""
        dims = self.viewer.dims
        return dims.ndisplay == 2 and set(dims.displayed) == {dims.ndim - 2, dims.ndim - 1}

    def go_to_frame(self, index: int) -> None:
        """Move the slider to the frame at ``index``."""
        if self._leading_shape:
            dims, position = self.viewer.dims, np.unravel_index(index, self._leading_shape)
            world_position = self.image_layer.data_to_world((*position, 0, 0))
            axes = range(dims.ndim - self.image_layer.ndim, dims.ndim - 2)
            dims.set_point(axes, tuple(world_position[:-2]))

    def clamp_slider(self) -> None:
        """Keep the slider inside this stack. napari lets it span the longest layer."""
        indices_and_lengths = zip(self._get_slider_position(), self._leading_shape, strict=True)
        if not all(0 <= index < length for index, length in indices_and_lengths):
            self.go_to_frame(self.frame_index)

    def check_frame_displayed(self) -> None:
        """Raise `InputError` unless the screen shows the current frame under its labels."""
        layers = self.viewer.layers
        if not self.shows_one_frame:
            raise InputError("This works on one frame. Switch to the 2-D view of the frames.")
        if not (self.image_layer.visible and self.image_layer.opacity):
            raise InputError("The image is hidden. Show it in the layer list first.")
        if layers.index(self.image_layer) > layers.index(self.structures_layer):
            raise InputError("The image covers its labels. Drag it below them in the layer list.")

    def find_pixel_coordinates(self, world_position: Any) -> tuple[float, float] | None:
        """Return the row and column at ``world_position``, or None unless it is on one frame."""
        if not self.shows_one_frame or any(
            layer.n_edit_dimensions != 2 for layer in self.label_layers
        ):
            return None
        # A banner can offset the image layer, so only a Labels layer has the frame's coordinates.
        point = self.structures_layer.world_to_data(world_position)[-2:]
        row, column = np.clip(point, 0, np.subtract(self._session.stack.record.shape, 1))
        if max(abs(row - point[0]), abs(column - point[1])) > _CLICK_MARGIN_PX:
            return None
        return float(row), float(column)

    def refresh(self) -> None:
        """Read the displayed frame's labels from the session again."""
        for layer in self.label_layers:
            layer.refresh(thumbnail=False, extent=False, highlight=False)

    def hide_classes(self, structures: Collection[int], layers: Collection[int]) -> None:
        """Make exactly these `Structure` and `Layer` values transparent."""
        self.structures_layer.colormap = create_colormap(STRUCTURE_COLOURS, structures)
        self.corneal_layer.colormap = create_colormap(LAYER_COLOURS, layers)

    @contextmanager
    def hide_labels(self) -> Iterator[None]:
        """Display the image alone for the duration of the context."""
        # An invisible layer would lose its brush mode, so the opacity is used.
        opacities = [
            (layer, layer.opacity) for layer in (*self.label_layers, *self._overlays.values())
        ]
        for layer, _ in opacities:
            layer.opacity = 0
        try:
            yield
        finally:
            for layer, opacity in opacities:
                layer.opacity = opacity

    def show_overlay(self, name: str, layer_type: str, data: Any, **options: Any) -> None:
        """Add or update a read-only 2-D layer over the displayed frame, without selecting it.

        In a view that is not one frame's plane, this is deferred until the view is again.

        Parameters
        ----------
        name
            The layer's name, which identifies the overlay.
        layer_type
            A napari layer type, such as "points".
        data
            The layer's data, in the frame's pixel coordinates.
        **options
            Passed to the layer when it is created.
        """
        if not self.shows_one_frame:
            self._deferred_overlays[name] = partial(
                self.show_overlay, name, layer_type, data, **options
            )
            return
        layer = self._overlays.get(name)
        if layer is not None and layer in self.viewer.layers:
            layer.data = data
            return
        options |= get_transform_options(self.image_layer, flat=True)
        options |= {"name": name, "metadata": {LAYER_SOURCE_KEY: OVERLAY_SOURCE}}
        with self._preserve_selection():
            layer = self._overlays[name] = NapariLayer.create(data, options, layer_type)
            self.viewer.add_layer(layer)
            layer.editable = False

    def remove_overlay(self, name: str) -> None:
        """Remove the overlay ``name``, if it is displayed."""
        self._deferred_overlays.pop(name, None)
        layer = self._overlays.pop(name, None)
        if layer is not None and layer in self.viewer.layers:
            with self._preserve_selection():
                self.viewer.layers.remove(layer)

    def remove_layers(self) -> None:
        """Remove the overlays and the Labels layers. The image layer stays."""
        self._deferred_overlays.clear()
        for layer in (*self._overlays.values(), *self.label_layers):
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def _on_view_changed(self) -> None:
        while self._deferred_overlays and self.shows_one_frame:
            _, show_overlay = self._deferred_overlays.popitem()
            show_overlay()

    def _calibrate_image_layer(self) -> None:
        layer, um_per_px = self.image_layer, self._session.um_per_px
        has_length_units = str(layer.units[-1]) != "pixel"
        if is_uncalibrated(layer) or (
            has_length_units and get_layer_pixel_size(layer) != um_per_px
        ):
            layer.scale = (*layer.scale[:-2], um_per_px, um_per_px)
            layer.units = (*layer.units[:-2], "µm", "µm")
            self.viewer.fit_to_view()

    def _add_labels_layer(
        self, name: str, frames: EditableFrameStore, colours: ColourTable, *, opacity: float
    ) -> Any:
        layer = LabelsLayer(
            frames.create_view((*self._leading_shape, *frames.shape[1:])),
            name=name,
            opacity=opacity,
            colormap=create_colormap(colours),
            features={"index": [*map(int, colours)], "class": [*map(get_class_name, colours)]},
            **get_transform_options(self.image_layer),
        )
        return self.viewer.add_layer(layer)

    def _show_scale_bar(self) -> None:
        scale_bar = self.viewer.canvas.overlays.scale_bar
        scale_bar.visible = True
        scale_bar.box = False  # It would cover a corner of the frame.
        scale_bar.colored = True
        scale_bar.color = "orange"  # It contrasts with the frame in both themes.

    def _get_slider_position(self) -> tuple[int, ...]:
        position = self.image_layer.world_to_data(self.viewer.dims.point)[:-2]
        return tuple(np.rint(position).astype(int))

    @contextmanager
    def _preserve_selection(self) -> Iterator[None]:
        active_layer = self.viewer.layers.selection.active
        yield
        if active_layer is not None and active_layer in self.viewer.layers:
            self.viewer.layers.selection.active = active_layer
