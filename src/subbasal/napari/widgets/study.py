"""The Study tab: the grader, the study's settings and stacks, and import and export."""

from functools import partial

from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QLineEdit, QVBoxLayout, QWidget

from subbasal.core.labels import ALL_CLASSES
from subbasal.core.results import BatchResult
from subbasal.grading import Grader, GradingSession
from subbasal.io.user_data import save_default_grader
from subbasal.napari import dialogs
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.stacks import StackController
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import DebouncedJob, JobFunction
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.stack_table import StackTable

_PREDICTION, _BLANK_FRAME = "the prediction", "a blank frame"
_CLASS_CHOICES = {
    "all classes": ALL_CLASSES,
    "nerves only": ALL_CLASSES[:1],
    "structures only": ALL_CLASSES[:3],
}
_IMPORT_CHOICES = ("frames with masks or tracings", "a subbasal export, or layer folders")


class StudyWidget(QWidget):
    """The settings and commands that apply to the whole study."""

    def __init__(self, controller: ViewerController, session_loader: SessionLoader) -> None:
        super().__init__()
        self._controller = controller
        self._session_loader = session_loader
        self._stacks = StackController(controller, session_loader)
        self.stack_table = StackTable()
        self._list_job = DebouncedJob(
            controller.jobs,
            "Reading the stacks' metadata",
            self._create_list_function,
            self.stack_table.set_records,
        )
        self._create_layout()
        self.stack_table.fields_edited.connect(self._stacks.assign_fields)
        controller.session_changed.connect(self._on_session_changed)
        controller.stacks_changed.connect(self._list_job.request)
        self._on_session_changed()

    def _create_layout(self) -> None:
        self.masked_checkbox = controls.create_checkbox(
            "Masked: codes for names, shuffled",
            "Applies to everyone who grades this study.",
            self._on_masked_clicked,
        )
        controls.set_column_layout(
            self,
            self._create_settings_form(),
            self.masked_checkbox,
            controls.create_heading("Stacks"),
            self.stack_table,
            self._create_stack_buttons(),
            controls.create_heading("Export"),
            self._create_export_row(),
            stretched_widget=self.stack_table,
        )

    def _create_settings_form(self) -> QFormLayout:
        self.grader_edit = QLineEdit(self._controller.grader.name)
        controls.set_tooltip(
            self.grader_edit,
            "Your corrections are stored under this name, separately from others'.",
        )
        self.grader_edit.editingFinished.connect(self._on_grader_changed)
        self.adjudicate_checkbox = controls.create_checkbox(
            "Adjudicate",
            "Review the frames on which graders differ, and make the final decision.",
            lambda _: self._on_grader_changed(),
        )
        self.initial_labels_combobox = controls.create_combobox(
            [_PREDICTION, _BLANK_FRAME],
            "The labels on frames that you have not edited.",
            self._on_initial_labels_selected,
        )
        self.classes_combobox = controls.create_combobox(
            list(_CLASS_CHOICES),
            "The classes that an approval in this study applies to.",
            self._on_classes_selected,
        )
        return controls.create_form(
            ("Grader", controls.create_row(self.grader_edit, self.adjudicate_checkbox)),
            ("Start from", self.initial_labels_combobox),
            ("Study grades", self.classes_combobox),
        )

    def _create_stack_buttons(self) -> QVBoxLayout:
        self.add_scans_button = controls.create_button(
            "Add scans…",
            "Segment every scan in a folder into this study, or into a new one.",
            self._on_add_scans_clicked,
        )
        self.import_button = controls.create_button(
            "Import labels…",
            "Import an export, or masks or tracings from another program.",
            self._on_import_clicked,
        )
        self.sheet_button = controls.create_button(
            "Read a sheet…",
            "Fill in the table from an Excel or CSV file with these columns.",
            self._on_sheet_clicked,
        )
        self.remove_button = controls.create_button(
            "Remove…",
            "Remove a stack from this study. Its labels stay on disk.",
            self._on_remove_clicked,
        )
        layout = QVBoxLayout()
        layout.addLayout(controls.create_row(self.add_scans_button, self.import_button))
        layout.addLayout(controls.create_row(self.sheet_button, self.remove_button))
        return layout

    def _create_export_row(self) -> QHBoxLayout:
        self.all_frames_checkbox = controls.create_checkbox(
            "All frames", "Also export the frames that are not approved."
        )
        self.names_checkbox = controls.create_checkbox(
            "With names", "Without this, codes replace patients, graders, stacks and frames."
        )
        self.neuronj_checkbox = controls.create_checkbox(
            "NeuronJ", "Also write the nerves as NeuronJ tracings."
        )
        self.export_button = controls.create_button(
            "Export…",
            "Save the approved frames and their labels as PNG files.",
            self._on_export_clicked,
        )
        return controls.create_row(
            self.all_frames_checkbox, self.names_checkbox, self.neuronj_checkbox, self.export_button
        )

    def _on_grader_changed(self) -> None:
        name = self.grader_edit.text().strip() or self._controller.grader.name
        grader = Grader(name, self.adjudicate_checkbox.isChecked())
        self.grader_edit.setText(name)
        if grader != self._controller.grader:
            self._controller.grader = grader
            save_default_grader(name)
            self._session_loader.reload_session()
        self.grader_edit.clearFocus()

    def _on_initial_labels_selected(self, index: int) -> None:
        is_blank = self.initial_labels_combobox.itemText(index) == _BLANK_FRAME
        self._controller.apply_to_session(
            lambda session: session.set_initial_labels("blank" if is_blank else "prediction")
        )

    # The two study settings are written at once, not in a job: the next command depends on them.
    def _on_classes_selected(self, index: int) -> None:
        classes = _CLASS_CHOICES[self.classes_combobox.itemText(index)]
        self._controller.apply_to_session(
            lambda session: session.study.update_settings(classes=classes)
        )
        self._update_settings_controls()

    def _on_masked_clicked(self, is_masked: bool) -> None:
        def set_masked(session: GradingSession) -> None:
            session.study.update_settings(masked=is_masked)
            self._session_loader.open_stack(session.study, session.stack.record.id)

        self._controller.apply_to_session(set_masked)
        self._update_settings_controls()

    def _on_add_scans_clicked(self) -> None:
        if directory := dialogs.ask_directory("Choose a folder of scans"):
            self._stacks.add_scans(directory)

    def _on_import_clicked(self) -> None:
        choice_index = dialogs.ask_choice("Choose what to import.", _IMPORT_CHOICES)
        if choice_index is None:
            return
        if (image_directory := dialogs.ask_directory("Choose the folder of frames")) is None:
            return
        has_separate_masks = choice_index == 0
        if not has_separate_masks:
            self._stacks.import_labels(image_directory, None)
        elif mask_directory := dialogs.ask_directory("Choose the folder of masks"):
            self._stacks.import_labels(image_directory, mask_directory)

    def _on_sheet_clicked(self) -> None:
        if sheet_path := dialogs.ask_file("Choose the sheet", "Sheets (*.xlsx *.csv *.txt *.tsv)"):
            self._stacks.assign_from_sheet(sheet_path)

    def _on_remove_clicked(self) -> None:
        if session := self._controller.session:
            self._stacks.remove_stack(
                self.stack_table.get_selected_record() or session.stack.record
            )

    def _on_export_clicked(self) -> None:
        if (study := self._controller.study) is None:
            return
        directory = dialogs.ask_output_directory("Choose a folder for the export", "export")
        if directory is None:
            return
        export_labels = partial(
            study.export_labels,
            directory,
            include_unapproved=self.all_frames_checkbox.isChecked(),
            names=self.names_checkbox.isChecked(),
            neuronj=self.neuronj_checkbox.isChecked(),
        )

        def show_result(batch_result: BatchResult) -> None:
            summary = f"{batch_result.format_summary('exported')} to {directory}"
            self._controller.messages.show_result(batch_result, summary)

        self._controller.jobs.start(
            "Exporting", lambda job: export_labels(progress=job.report_progress), show_result
        )

    def _on_session_changed(self) -> None:
        session = self._controller.session
        is_masked = session is not None and session.study.settings.masked
        no_session = {controls.NO_SESSION_MESSAGE: session is None}
        controls.update_enabled_state(
            self.initial_labels_combobox,
            self.classes_combobox,
            self.masked_checkbox,
            self.export_button,
            self.remove_button,
            disabled_if=no_session,
        )
        controls.update_enabled_state(
            self.stack_table,
            self.sheet_button,
            self.names_checkbox,
            disabled_if=no_session | {"Names are hidden while the study is masked.": is_masked},
        )
        if is_masked:
            self.names_checkbox.setChecked(False)
        self._update_settings_controls()
        self.stack_table.set_records(())
        self._list_job.request()

    def _update_settings_controls(self) -> None:
        session = self._controller.session
        self.masked_checkbox.setChecked(session is not None and session.study.settings.masked)
        if session is None:
            return
        is_blank = session.grader_state.start_from == "blank"
        self.initial_labels_combobox.setCurrentText(_BLANK_FRAME if is_blank else _PREDICTION)
        for title, classes in _CLASS_CHOICES.items():
            if classes == session.study.settings.classes:
                self.classes_combobox.setCurrentText(title)

    def _create_list_function(self) -> JobFunction | None:
        session = self._controller.session
        if session is None or session.study.settings.masked:
            return None
        return lambda job: session.study.list_records()
