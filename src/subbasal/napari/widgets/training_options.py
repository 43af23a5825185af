"""The Train tab's Advanced section."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from magicgui.widgets import LineEdit
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from subbasal.api import Study
from subbasal.napari import dialogs
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import DebouncedJob, Job, JobFunction
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.diagnosis_selector import DiagnosisSelector
from subbasal.napari.widgets.settings_form import create_settings_form, read_settings

if TYPE_CHECKING:
    from subbasal.workflows.training import TrainingPlan


class TrainingOptionsWidget(QWidget):
    """The training settings, the model's name, and the other studies to train on."""

    changed = Signal()
    """An option that affects the training plan has changed."""

    def __init__(self, controller: ViewerController) -> None:
        super().__init__()
        self._controller = controller
        # By the open study's path, so that one study's choice never applies to another.
        self._other_studies: dict[Path, list[Study]] = defaultdict(list)
        self._diagnoses_job = DebouncedJob(
            controller.jobs,
            "Listing diagnoses",
            self._create_diagnoses_function,
            lambda diagnoses: self.diagnosis_selector.set_diagnoses(diagnoses),
        )
        self._create_layout()
        self.diagnosis_selector.changed.connect(self.changed)
        controller.session_changed.connect(self._on_session_changed)
        controller.stacks_changed.connect(self._diagnoses_job.request)
        self._on_session_changed()

    def _create_layout(self) -> None:
        self._create_form()
        self.diagnosis_selector = DiagnosisSelector()
        self.add_study_button = controls.create_button(
            "Also learn from another study…",
            "Add the approved frames of another study.",
            self._on_add_study_clicked,
        )
        controls.set_column_layout(
            self,
            self.settings_form.native,
            self.diagnosis_selector,
            self.add_study_button,
            margin_px=0,
        )

    def _create_form(self) -> None:
        self.settings_form = create_settings_form()
        for field in self.settings_form:
            field.changed.connect(self._on_options_changed)
        self.name_field = LineEdit(label="Name", tooltip="The name of the new model.")
        self.name_field.native.setPlaceholderText("recipe and date")
        self.settings_form.append(self.name_field)

    def create_plan_function(self) -> Callable[[Job], "TrainingPlan"] | None:
        """Return a job function that plans with the current options, or None without a study."""
        if (study := self._controller.study) is None:
            return None
        diagnoses = self.diagnosis_selector.get_selected_diagnoses()
        plan_training = partial(
            study.plan_training,
            other_studies=list(self._other_studies[study.path]),
            device=self._controller.device,
            positive_diagnoses=diagnoses if self._is_screening_recipe else [],
            **dict(read_settings(self.settings_form)),
        )
        return lambda job: plan_training(progress=job.report_progress)

    @property
    def _is_screening_recipe(self) -> bool:
        return self.settings_form["recipe"].value == "screening"

    def _on_session_changed(self) -> None:
        controls.update_enabled_state(
            self.add_study_button,
            disabled_if={controls.NO_SESSION_MESSAGE: self._controller.session is None},
        )
        self._on_options_changed()

    def _on_options_changed(self) -> None:
        has_session = self._controller.session is not None
        self.diagnosis_selector.setVisible(has_session and self._is_screening_recipe)
        self._diagnoses_job.request()
        self.changed.emit()

    def _on_add_study_clicked(self) -> None:
        study = self._controller.study
        if study and (directory := dialogs.ask_directory("Choose another study")):
            self._controller.jobs.start(
                "Opening the other study",
                lambda job: Study.open(directory),
                partial(self._add_study, study.path),
            )

    def _add_study(self, open_study_path: Path, other_study: Study) -> None:
        self._other_studies[open_study_path].append(other_study)
        self._on_options_changed()

    def _create_diagnoses_function(self) -> JobFunction | None:
        if (open_study := self._controller.study) is None or not self._is_screening_recipe:
            return None
        studies = [open_study, *self._other_studies[open_study.path]]
        return lambda job: sorted({name for study in studies for name in study.list_diagnoses()})
