"""The choice of the device for segmenting, screening and training."""

import sys

from qtpy.QtCore import QObject

from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import Job
from subbasal.napari.widgets import controls

_DEVICE_TITLES = {None: "automatic", "cuda": "NVIDIA GPU", "mps": "Apple GPU", "cpu": "CPU"}


class DeviceSelector(QObject):
    """A combo box that sets the controller's ``device``.

    Listing the devices imports torch, so the platform's usual devices are offered at first.
    """

    def __init__(self, controller: ViewerController) -> None:
        super().__init__(controller)
        self._controller = controller
        self.combobox = controls.create_combobox(
            [], "The device for segmenting, screening and training.", self._on_device_selected
        )
        self._set_devices(["mps" if sys.platform == "darwin" else "cuda", "cpu"])

    def update_devices(self) -> None:
        """List the devices that torch can use."""
        self._controller.jobs.start("Listing devices", _list_devices, self._set_devices, quiet=True)

    def _set_devices(self, devices: list[str]) -> None:
        names = list(dict.fromkeys([None, *devices, self._controller.device]))
        self.combobox.clear()
        for name in names:
            self.combobox.addItem(_DEVICE_TITLES.get(name, name), name)
        self.combobox.setCurrentIndex(names.index(self._controller.device))

    def _on_device_selected(self, index: int) -> None:
        self._controller.device = self.combobox.itemData(index)


def _list_devices(job: Job) -> list[str]:
    """Return the usable devices, with numbered CUDA devices only if there are several."""
    from subbasal.models.devices import list_devices

    devices = list_devices()
    numbered_devices = [name for name in devices if name.startswith("cuda:")]
    return [name for name in devices if name not in numbered_devices or len(numbered_devices) > 1]
