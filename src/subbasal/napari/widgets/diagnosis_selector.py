"""The choice of the diagnoses that count as positive when a classifier scores patients."""

from collections.abc import Sequence

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from subbasal.napari.widgets import controls


class DiagnosisSelector(QWidget):
    """A checkbox for each diagnosis. None is checked at first, and then no patient is scored."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.checkboxes: dict[str, QCheckBox] = {}
        self._caption_label = controls.create_label()
        controls.set_column_layout(self, self._caption_label, margin_px=0)

    def set_diagnoses(self, diagnoses: Sequence[str]) -> None:
        """List ``diagnoses``. Those that were already listed keep their state."""
        self._caption_label.setText(
            "Positive diagnoses. With none checked, patients are not scored."
            if diagnoses
            else "No stack has a diagnosis, so patients are not scored."
        )
        previous_selection = self.get_selected_diagnoses()
        for diagnosis in self.checkboxes.keys() - set(diagnoses):
            checkbox = self.checkboxes.pop(diagnosis)
            self.layout().removeWidget(checkbox)
            checkbox.deleteLater()
        for layout_index, diagnosis in enumerate(diagnoses, start=1):
            if diagnosis not in self.checkboxes:
                checkbox = controls.create_checkbox(
                    controls.escape_mnemonics(diagnosis), "Count these patients as positive."
                )
                checkbox.clicked.connect(self.changed)
                self.checkboxes[diagnosis] = checkbox
                self.layout().insertWidget(layout_index, checkbox)
        if self.get_selected_diagnoses() != previous_selection:
            self.changed.emit()

    def get_selected_diagnoses(self) -> list[str]:
        """Return the checked diagnoses."""
        return [diagnosis for diagnosis, box in self.checkboxes.items() if box.isChecked()]
