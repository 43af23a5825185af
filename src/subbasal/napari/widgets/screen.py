"""The Screen tab: frames ranked by the probability that they contain a microneuroma."""

from functools import partial

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QHBoxLayout, QListView, QWidget

from subbasal.core.labels import GrayImage
from subbasal.grading import GradingSession
from subbasal.models.classifier_card import list_classifiers
from subbasal.napari.controllers.key_bindings import KeyBindings
from subbasal.napari.controllers.outputs import OutputKind, save_output
from subbasal.napari.controllers.overlays import set_saliency_overlay
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import Job
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.ranking import THUMBNAIL_SIZE_PX, RankingModel
from subbasal.screening.scoring import DEFAULT_MIN_CONFIDENCE, needs_review
from subbasal.workflows.screening import ScreeningResult
from subbasal.workflows.screening.visits import PatientVisitResult

CONFIRM_KEY, DENY_KEY = "9", "0"
SCREENING_JOB = "Screening"
_SCREENING_OUTPUT = OutputKind("screening", SCREENING_JOB, "screened", ScreeningResult)
_DISCLAIMER = "Scores are for research and triage, and are not a diagnosis."

_ResultAndVisits = tuple[ScreeningResult, list[PatientVisitResult]]


class ScreenWidget(QWidget):
    """Screens the study, and lets the grader confirm or deny each frame.

    Attributes
    ----------
    result : ScreeningResult or None
        The listed result. It is discarded when the study or its settings change.
    """

    def __init__(
        self, controller: ViewerController, session_loader: SessionLoader, key_bindings: KeyBindings
    ) -> None:
        super().__init__()
        self.result: ScreeningResult | None = None
        self._controller = controller
        self._session_loader = session_loader
        self._visits: list[PatientVisitResult] = []
        self._study_state: object = None
        self._ranking = RankingModel(controller.jobs, self)
        self._create_layout()
        key_bindings.bind(CONFIRM_KEY, self.confirm_button.click)
        key_bindings.bind(DENY_KEY, self.deny_button.click)
        self._connect_signals()
        self._update_scorer_choices()
        self._update_enabled_state()

    def _create_layout(self) -> None:
        self.screen_button = controls.create_primary_button(
            "Screen the study",
            "Rank every frame by the probability that it contains a microneuroma.",
            self._on_screen_clicked,
        )
        self.description_label = controls.create_label(_DISCLAIMER)
        self.ranking_view = self._create_ranking_view()
        controls.set_column_layout(
            self,
            self._create_options_form(),
            self.screen_button,
            self.description_label,
            self._create_filter_row(),
            self.ranking_view,
            self._create_button_row(),
            stretched_widget=self.ranking_view,
        )

    def _create_options_form(self) -> QFormLayout:
        self.scorer_combobox = controls.create_combobox([], "The model that scores the frames.")
        self.confidence_spinbox = QDoubleSpinBox(minimum=0.5, maximum=1, singleStep=0.05)
        self.confidence_spinbox.setValue(DEFAULT_MIN_CONFIDENCE)
        self.confidence_spinbox.valueChanged.connect(self._update_ranking)
        controls.set_tooltip(
            self.confidence_spinbox, "Frames with a lower confidence are set aside for a person."
        )
        return controls.create_form(
            ("Source", self.scorer_combobox), ("Confidence", self.confidence_spinbox)
        )

    def _create_filter_row(self) -> QHBoxLayout:
        self.visit_combobox = controls.create_combobox(
            [],
            "Each patient's visit, with the mean of its nine highest probabilities.",
            lambda _: self._update_ranking(),
        )
        self.uncertain_checkbox = controls.create_checkbox(
            "Only frames set aside",
            "List only the frames below the confidence.",
            lambda _: self._update_ranking(),
        )
        layout = controls.create_row(self.visit_combobox, self.uncertain_checkbox)
        layout.setStretchFactor(self.visit_combobox, 1)
        return layout

    def _create_ranking_view(self) -> QListView:
        view = QListView(uniformItemSizes=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        view.setIconSize(QSize(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX))
        view.setModel(self._ranking)
        view.clicked.connect(lambda model_index: self._go_to_row(model_index.row()))
        controls.set_tooltip(view, "Click a frame to display it.")
        return view

    def _create_button_row(self) -> QHBoxLayout:
        self.confirm_button = controls.create_button(
            f"Confirm  {CONFIRM_KEY}",
            "The displayed frame contains a presumed microneuroma.",
            partial(self._on_decision_clicked, is_confirmed=True),
        )
        self.deny_button = controls.create_button(
            f"Deny  {DENY_KEY}",
            "The displayed frame contains none: no neuroma is drawn, counted or exported there.",
            partial(self._on_decision_clicked, is_confirmed=False),
        )
        self.saliency_button = controls.create_button(
            "Why?", "Show the pixels that raised this frame's score.", self._on_saliency_clicked
        )
        self.save_button = controls.create_button(
            "Save…", "Write frames.csv, patients.csv and a report.", self._on_save_clicked
        )
        return controls.create_row(
            self.confirm_button, self.deny_button, self.saliency_button, self.save_button
        )

    def _connect_signals(self) -> None:
        controller = self._controller
        controller.frame_index_changed.connect(self._on_frame_index_changed)
        controller.frames_changed.connect(self._on_frames_changed)
        controller.models_changed.connect(self._update_scorer_choices)
        controller.session_changed.connect(self._on_session_changed)
        controller.jobs.jobs_changed.connect(self._update_enabled_state)

    def _on_screen_clicked(self) -> None:
        if (study := self._controller.study) is None:
            return
        model, device = self.scorer_combobox.currentData(), self._controller.device
        study_state = self._study_state

        def screen_frames(job: Job) -> _ResultAndVisits:
            result = study.screen_frames(model, device=device, progress=job.report_progress)
            return result, result.group_visits()

        def show_result(output: _ResultAndVisits) -> None:
            if study_state == self._study_state:  # Otherwise it can hold names that are now masked.
                self._set_result(*output)
                batch_result = output[0].batch_result
                summary = f"{batch_result.format_summary('screened')}."
                self._controller.messages.show_result(batch_result, summary)

        self._controller.jobs.start(SCREENING_JOB, screen_frames, show_result)

    def _on_save_clicked(self) -> None:
        model, device = self.scorer_combobox.currentData(), self._controller.device
        confidence = self.confidence_spinbox.value()
        save_output(
            self._controller,
            _SCREENING_OUTPUT,
            lambda study, progress: study.screen_frames(
                model, confidence=confidence, device=device, progress=progress
            ),
        )

    def _on_decision_clicked(self, *, is_confirmed: bool) -> None:
        def decide_and_advance(session: GradingSession, frame_index: int) -> None:
            session.annotate_frames(
                [frame_index], microneuroma=is_confirmed, microneuroma_by=session.grader.name
            )
            self._controller.messages.show_info(
                "Microneuroma confirmed." if is_confirmed else "Denied: this frame has no neuroma."
            )
            frame_key = (session.stack.record.id, session.states[frame_index].frame.id)
            if (row := self._ranking.find_row(frame_key)) is not None:
                self._go_to_row(row + 1)

        self._controller.apply_to_current_frame(decide_and_advance)

    def _on_saliency_clicked(self) -> None:
        controller, result = self._controller, self.result
        session, manager = controller.session, controller.layer_manager
        frame_index = controller.frame_index
        if result is None or session is None or manager is None:
            return

        def show_saliency(saliency: GrayImage) -> None:
            if manager is controller.layer_manager and frame_index == controller.frame_index:
                set_saliency_overlay(manager, saliency)

        controller.jobs.start(
            "Computing the saliency",
            lambda job: result.scorer.compute_saliency(session.displayed_images[frame_index]),
            show_saliency,
        )

    def _on_frame_index_changed(self) -> None:
        if manager := self._controller.layer_manager:
            set_saliency_overlay(manager, None)

    def _on_frames_changed(self, frame_indices: list[int]) -> None:
        """Show confirmations and denials in the list, also after undo and redo."""
        if (session := self._controller.session) and self.result:
            for state in (session.states[index] for index in frame_indices):
                frame_key = (session.stack.record.id, state.frame.id)
                self._ranking.set_decision(frame_key, state.annotations.microneuroma)

    def _on_session_changed(self) -> None:
        if session := self._controller.session:
            study_state = (session.study.path, session.study.settings)
            if study_state != self._study_state:
                self._study_state = study_state
                self._set_result(None, [])
        self._update_enabled_state()

    def _set_result(self, result: ScreeningResult | None, visits: list[PatientVisitResult]) -> None:
        self.result, self._visits = result, visits
        self._ranking.set_result(result)
        self.visit_combobox.clear()
        self.description_label.setText(_DISCLAIMER)
        if result:
            self.description_label.setText(f"{result.scorer.description} {_DISCLAIMER}")
            self.visit_combobox.addItems([_format_visit(result, visit) for visit in visits])
            self._update_ranking()

    def _go_to_row(self, row: int) -> None:
        if self.result and row < len(self._ranking.frames):
            frame = self._ranking.frames[row]
            self.ranking_view.setCurrentIndex(self._ranking.index(row))
            self._session_loader.show_frame(self.result.study, frame.stack.id, frame.frame.id)

    def _update_ranking(self) -> None:
        if not self._visits:
            return
        confidence = self.confidence_spinbox.value()
        frames = self._visits[self.visit_combobox.currentIndex()].frames
        if self.uncertain_checkbox.isChecked():
            frames = [frame for frame in frames if needs_review(frame.probability, confidence)]
        self._ranking.set_frames(frames, confidence)

    def _update_scorer_choices(self) -> None:
        self.scorer_combobox.clear()
        self.scorer_combobox.addItem("the segmentation model", None)
        for name, directory in list_classifiers().items():
            self.scorer_combobox.addItem(name, directory)

    def _update_enabled_state(self) -> None:
        no_session = {controls.NO_SESSION_MESSAGE: self._controller.session is None}
        is_screening = self._controller.jobs.is_running(SCREENING_JOB)
        controls.update_enabled_state(self.confirm_button, self.deny_button, disabled_if=no_session)
        controls.update_enabled_state(
            self.screen_button,
            self.save_button,
            disabled_if=no_session | {"Screening is in progress.": is_screening},
        )
        controls.update_enabled_state(
            self.saliency_button,
            self.visit_combobox,
            self.uncertain_checkbox,
            disabled_if=no_session | {"Screen the study first.": self.result is None},
        )


def _format_visit(result: ScreeningResult, visit: PatientVisitResult) -> str:
    frame = visit.frames[0]
    # Even pseudonyms would tell a masked grader which stacks share a patient or a visit.
    if result.study.settings.masked:
        return f"{visit.score:.2f}  {frame.stack.id}"
    return f"{visit.score:.2f}  {frame.patient or frame.stack.name} {frame.stack.visit}"
