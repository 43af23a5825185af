"""The Segment tab: the image, the model and the pixel size to segment with."""

from typing import Any

from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QGridLayout, QLabel, QWidget

from subbasal.core.labels import Layer, Structure, get_class_colour, get_class_name
from subbasal.core.pixel_size import UM_PER_PX_RANGE, format_pixel_size_hint
from subbasal.models.model_card import STAGES, Stage
from subbasal.models.registry import DEFAULT_MODEL, list_models
from subbasal.napari import dialogs
from subbasal.napari.controllers.segmentation import (
    SEGMENTING_JOB,
    SegmentationController,
    SegmentationRequest,
)
from subbasal.napari.controllers.session_loader import OPENING_JOB, SessionLoader
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.convert import get_frames_shape, get_layer_pixel_size
from subbasal.napari.layer_visibility import list_scan_layers
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.device_selector import DeviceSelector

_ALL_FRAMES, _CURRENT_FRAME = "all frames", "this frame"
_STAGE_CHOICES: dict[str, tuple[Stage, ...]] = {
    "layers and structures": STAGES,
    "layers only": ("layers",),
    "structures only": ("structures",),
}


class SegmentWidget(QWidget):
    """Builds a `SegmentationRequest` for one of the viewer's image layers."""

    def __init__(
        self,
        controller: ViewerController,
        session_loader: SessionLoader,
        segmentation: SegmentationController,
    ) -> None:
        super().__init__()
        self._controller = controller
        self._session_loader = session_loader
        self._segmentation = segmentation
        self._image_layers: list[Any] = []
        self._initial_pixel_size = 0.0
        self._create_layout()
        self._connect_signals()
        self._update_image_choices()
        self._update_model_choices()

    def _create_layout(self) -> None:
        self.open_button = controls.create_button(
            "Open a scan or study…", "Choose a folder of frames, or a study.", self._on_open_clicked
        )
        self.segment_button = controls.create_primary_button(
            "Segment",
            "Find the layers, nerves, neuromas and immune cells.",
            self._on_segment_clicked,
        )
        self.hint_label = controls.create_label()
        self.device_label = controls.create_label("Device: chosen at the first run")
        self.study_label = controls.create_label()
        controls.set_column_layout(
            self,
            self.open_button,
            self._create_options_form(),
            self.segment_button,
            self.hint_label,
            self.device_label,
            self.study_label,
            controls.create_heading("Legend"),
            _create_legend(),
        )

    def _create_options_form(self) -> QFormLayout:
        self.image_combobox = controls.create_combobox(
            [], "The image to segment.", lambda _: self._update_pixel_size()
        )
        self.frames_combobox = controls.create_combobox(
            [_ALL_FRAMES, _CURRENT_FRAME], "The displayed frame is always segmented first."
        )
        self.stages_combobox = controls.create_combobox(
            list(_STAGE_CHOICES),
            "What a frame already has is kept. Without layers, the whole frame counts as plexus.",
        )
        self.model_combobox = controls.create_combobox(
            [], "The study's model. It changes only if you change it here or after training."
        )
        self.pixel_size_spinbox = _create_pixel_size_spinbox()
        self.device_selector = DeviceSelector(self._controller)
        return controls.create_form(
            ("Image", self.image_combobox),
            ("Frames", self.frames_combobox),
            ("Find", self.stages_combobox),
            ("Model", self.model_combobox),
            ("Pixel size", self.pixel_size_spinbox),
            ("Run on", self.device_selector.combobox),
        )

    def _connect_signals(self) -> None:
        controller = self._controller
        controller.viewer.layers.events.inserted.connect(self._update_image_choices)
        controller.viewer.layers.events.removed.connect(self._update_image_choices)
        controller.session_changed.connect(self._on_session_changed)
        controller.models_changed.connect(self._update_model_choices)
        controller.jobs.jobs_changed.connect(self._update_enabled_state)
        self.pixel_size_spinbox.valueChanged.connect(self._update_enabled_state)
        self._segmentation.device_resolved.connect(self._on_device_resolved)
        self._segmentation.segmentation_finished.connect(self._update_model_choices)

    @property
    def selected_image(self) -> Any:
        """The image layer to segment, or None if the viewer has none."""
        layers = self._image_layers
        return layers[self.image_combobox.currentIndex()] if layers else None

    def _on_open_clicked(self) -> None:
        if directory := dialogs.ask_directory("Open a folder of frames, or a study"):
            with self._controller.messages.catch_errors():
                self._session_loader.open_path(directory)

    def _on_segment_clicked(self) -> None:
        pixel_size = self.pixel_size_spinbox.value()
        request = SegmentationRequest(
            current_frame_only=self.frames_combobox.currentText() == _CURRENT_FRAME,
            stages=_STAGE_CHOICES[self.stages_combobox.currentText()],
            um_per_px=pixel_size if pixel_size != self._initial_pixel_size else None,
            model=self.model_combobox.currentData(),
        )
        self._controller.messages.clear()
        self._segmentation.segment_layer(self.selected_image, request)

    def _on_device_resolved(self, device_name: str) -> None:
        self.device_label.setText(f"Device: {device_name}")
        self.device_selector.update_devices()

    def _on_image_visibility_changed(self, event: Any) -> None:
        if event.source.visible:
            self._select_image(event.source)

    def _on_session_changed(self) -> None:
        manager = self._controller.layer_manager
        self._select_image(manager.image_layer if manager else None)
        self._update_study_label()
        self._update_model_choices()

    def _select_image(self, image_layer: Any) -> None:
        if image_layer in self._image_layers:
            self.image_combobox.setCurrentIndex(self._image_layers.index(image_layer))
        self._update_pixel_size()

    def _update_image_choices(self) -> None:
        """List the viewer's images. Select a new one, or else keep the selection if possible."""
        layers = list_scan_layers(self._controller.viewer)
        if layers and layers == self._image_layers:
            return
        added_layers = [layer for layer in layers if layer not in self._image_layers]
        preferred_layer = added_layers[-1] if added_layers else self.selected_image
        for layer in added_layers:
            layer.events.name.connect(self._update_image_names)
            layer.events.visible.connect(self._on_image_visibility_changed)
        self._image_layers = layers
        self._update_image_names()
        self.image_combobox.setCurrentIndex(len(layers) - 1)
        self._select_image(preferred_layer)

    def _update_image_names(self) -> None:
        current_index = self.image_combobox.currentIndex()
        self.image_combobox.clear()
        self.image_combobox.addItems([layer.name for layer in self._image_layers])
        self.image_combobox.setCurrentIndex(current_index)

    def _update_model_choices(self) -> None:
        session = self._controller.session
        model = session.study.settings.model if session else None
        title = f"{model.name} (the study's)" if model else f"the study's, or {DEFAULT_MODEL}"
        self.model_combobox.clear()
        self.model_combobox.addItem(title, None)  # None keeps the study's model.
        for name in list_models():
            self.model_combobox.addItem(name, name)

    def _update_study_label(self) -> None:
        session = self._controller.session
        text = tooltip = ""
        if session and session.study.settings.masked:
            text = "Saved as you go, in the study"
        elif session:
            text = f"Saved as you go, in {session.study.path.name}"
            tooltip = str(session.study.path)
        self.study_label.setText(text)
        self.study_label.setToolTip(tooltip)

    def _update_pixel_size(self) -> None:
        session, manager = self._controller.session, self._controller.layer_manager
        image_layer, pixel_size = self.selected_image, None
        if session and manager and manager.image_layer is image_layer:
            pixel_size = session.um_per_px
        elif image_layer is not None:
            pixel_size = get_layer_pixel_size(image_layer)
        self.pixel_size_spinbox.setValue(pixel_size or 0)
        self._initial_pixel_size = self.pixel_size_spinbox.value()  # As the spin box rounds it.
        self._update_enabled_state()

    def _update_enabled_state(self) -> None:
        image_layer, hint = self.selected_image, ""
        if image_layer is None:
            hint = "Open a scan: drop its folder on the window, or use the button above."
        elif not self.pixel_size_spinbox.value():
            size_hint = format_pixel_size_hint(get_frames_shape(image_layer))
            hint = f"Give the pixel size in µm: {size_hint}"
        self.hint_label.setText(hint)
        self.hint_label.setVisible(bool(hint))
        is_busy = self._controller.jobs.is_running(OPENING_JOB, SEGMENTING_JOB)
        controls.update_enabled_state(
            self.segment_button,
            disabled_if={hint: bool(hint), "Wait for the job below to end, or cancel it.": is_busy},
        )


def _create_pixel_size_spinbox() -> QDoubleSpinBox:
    spinbox = QDoubleSpinBox(
        decimals=4, singleStep=0.01, suffix=" µm", specialValueText="not known"
    )
    spinbox.setRange(0, UM_PER_PX_RANGE[1])
    controls.set_tooltip(
        spinbox,
        "Every metric depends on this. A 384 px frame is 1.0417 with the 400 µm lens, "
        "and 0.7813 with the 300 µm lens.",
    )
    return spinbox


def _create_legend() -> QGridLayout:
    grid = QGridLayout()
    class_columns: list[list[Structure | Layer]] = [[*Structure], [*Layer]]
    for column, values in enumerate(class_columns):
        for row, value in enumerate(values[1:]):  # Label 0 is never drawn.
            swatch = controls.create_swatch(get_class_colour(value))
            swatch_label = QLabel(pixmap=swatch.pixmap(controls.SWATCH_SIZE_PX))
            swatch_label.setFixedWidth(16)
            name = "plexus (not drawn)" if value is Layer.PLEXUS else get_class_name(value)
            grid.addLayout(
                controls.create_row(swatch_label, controls.create_label(name)), row, column
            )
    return grid
