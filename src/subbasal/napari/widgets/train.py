"""The Train tab: the plan, the learning curves, and the new model's evaluation."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QHBoxLayout, QWidget
from superqt import QCollapsible

from subbasal.napari import dialogs
from subbasal.napari.controllers.segmentation import SEGMENTING_JOB, SegmentationController
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import DebouncedJob, Job
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.plot import PlotWidget
from subbasal.napari.widgets.training_options import TrainingOptionsWidget

if TYPE_CHECKING:
    from subbasal.training.trainer import ValidationResult
    from subbasal.workflows.training import TrainingPlan, TrainingResult

TRAINING_JOB = "Training"
ESTIMATING_JOB = "Estimating the training"
_ESTIMATE_DELAY_MS = 400
_MAX_PLAN_ERRORS = 3
_MAX_PLOTTED_NETWORKS = 4
_TABLE_HEADER_HEIGHT_PX = 28


class TrainWidget(QWidget):
    """Trains a model on the approved frames in a job.

    Attributes
    ----------
    result : TrainingResult or None
        The result of the last run.
    """

    def __init__(self, controller: ViewerController, segmentation: SegmentationController) -> None:
        super().__init__()
        self.result: TrainingResult | None = None
        self._controller = controller
        self._segmentation = segmentation
        self._validations: dict[str, list[ValidationResult]] = defaultdict(list)
        self.options = TrainingOptionsWidget(controller)
        self._create_layout()
        self._estimate_job = self._create_estimate_job()
        self.options.changed.connect(self._update_estimate)
        controller.jobs.jobs_changed.connect(self._update_enabled_state)
        controller.session_changed.connect(self._update_enabled_state)
        self._set_result(None)

    def _create_layout(self) -> None:
        self.plan_label = controls.create_label()
        self.curves_plot = PlotWidget(
            "Loss (dashed) should fall, and Dice on the validation frames should rise."
        )
        self.scores_table = controls.create_table(
            ("Dice, held out", "old", "new"),
            "On frames used neither to train nor to select the weights.",
        )
        self.conclusion_label = controls.create_label()
        controls.set_column_layout(
            self,
            self.plan_label,
            self._create_training_buttons(),
            self._create_options_section(),
            self.curves_plot,
            self.scores_table,
            self.conclusion_label,
            self._create_result_buttons(),
        )

    def _create_training_buttons(self) -> QHBoxLayout:
        self.train_button = controls.create_primary_button(
            "Train",
            "Train on the approved frames. You can continue correcting meanwhile.",
            self._on_train_clicked,
        )
        self.stop_button = controls.create_button(
            "Stop",
            "Keep the best weights so far. Train resumes from here later.",
            partial(self._controller.jobs.cancel, TRAINING_JOB),
        )
        return controls.create_row(self.train_button, self.stop_button)

    def _create_options_section(self) -> QCollapsible:
        self.options_section = QCollapsible("Advanced")
        self.options_section.addWidget(self.options)
        self.options_section.layout().setContentsMargins(0, 0, 0, 0)
        controls.set_tooltip(
            self.options_section.toggleButton(), "Other recipes, and optional settings."
        )
        return self.options_section

    def _create_result_buttons(self) -> QHBoxLayout:
        self.use_model_button = controls.create_button(
            "Use the new model",
            "Make it the study's model, and segment the unedited frames again.",
            self._on_use_model_clicked,
        )
        self.report_button = controls.create_button(
            "Report…", "Open the scores, with example images.", self._on_report_clicked
        )
        return controls.create_row(self.use_model_button, self.report_button)

    def _create_estimate_job(self) -> DebouncedJob:
        messages = self._controller.messages
        job = DebouncedJob(
            self._controller.jobs,
            ESTIMATING_JOB,
            self.options.create_plan_function,
            lambda plan: self.plan_label.setText(plan.description),
            on_error=lambda error: self.plan_label.setText(messages.format_exception(error)),
            quiet=False,
            delay_ms=_ESTIMATE_DELAY_MS,
        )
        job.interrupted.connect(partial(self.plan_label.setText, "The estimate was cancelled."))
        return job

    def showEvent(self, event: Any) -> None:
        """Estimate the training with the frames that are approved now."""
        self._update_estimate()

    def hideEvent(self, event: Any) -> None:
        """Cancel the estimate."""
        self._estimate_job.cancel()

    def _update_estimate(self) -> None:
        if self._controller.session is None:
            self._estimate_job.cancel()
            self.plan_label.setText(controls.NO_SESSION_MESSAGE)
        elif self.isVisible() and not self._controller.jobs.is_running(TRAINING_JOB):
            self.plan_label.setText(f"{ESTIMATING_JOB}…")
            self._estimate_job.request()

    def _on_train_clicked(self) -> None:
        if (create_plan := self.options.create_plan_function()) is None:
            return
        model_name = self.options.name_field.value

        def train_model(job: Job) -> "TrainingResult":
            from subbasal.workflows.training import create_model_path  # Imports torch.

            plan = create_plan(job)
            job.call_in_gui_thread(self._on_plan_created, plan)
            return plan.run(
                create_model_path(model_name, plan.settings.recipe),
                job.report_progress,
                partial(job.call_in_gui_thread, self._on_validation),
            )

        self._validations.clear()
        self._set_result(None)
        self._controller.messages.clear()
        self._estimate_job.cancel()
        self._controller.jobs.start(TRAINING_JOB, train_model, self._set_result)

    def _on_plan_created(self, plan: "TrainingPlan") -> None:
        errors = self._controller.messages.format_errors(plan.batch_result)
        self.plan_label.setText("\n".join([plan.description, *errors[:_MAX_PLAN_ERRORS]]))

    def _on_validation(self, network_name: str, validation: "ValidationResult") -> None:
        self._validations[network_name].append(validation)
        self.curves_plot.show()
        self.curves_plot.redraw(self._draw_curves)

    def _on_use_model_clicked(self) -> None:
        if self.result:
            self._segmentation.switch_model(self.result.model_directory)

    def _on_report_clicked(self) -> None:
        if self.result:
            dialogs.open_file(self.result.report_path)

    def _draw_curves(self, loss_axes: Any) -> None:
        dice_axes = loss_axes.twinx()
        networks = list(self._validations.items())[-_MAX_PLOTTED_NETWORKS:]
        for index, (network_name, validations) in enumerate(networks):
            steps = [validation.step for validation in validations]
            losses = [validation.loss for validation in validations]
            dice_scores = [validation.dice for validation in validations]
            loss_axes.plot(steps, losses, f"C{index}--")
            dice_axes.plot(steps, dice_scores, f"C{index}.-", label=network_name)
        loss_axes.set(xlabel="step", ylabel="loss (dashed)")
        dice_axes.set_ylabel("Dice")
        dice_axes.legend(loc="center right")

    def _set_result(self, result: "TrainingResult | None") -> None:
        self.result = result
        scores = result.scores if result else ()
        rows = [(score.name, f"{score.old_dice:.3f}", f"{score.new_dice:.3f}") for score in scores]
        controls.set_table_rows(self.scores_table, rows)
        self.scores_table.setFixedHeight(
            _TABLE_HEADER_HEIGHT_PX + controls.ROW_HEIGHT_PX * len(rows)
        )
        self.scores_table.setVisible(bool(rows))
        self.conclusion_label.setText(result.conclusion if result else "")
        self.curves_plot.setVisible(bool(self._validations))
        self._update_enabled_state()
        if result:
            self._controller.models_changed.emit()

    def _update_enabled_state(self) -> None:
        jobs, result = self._controller.jobs, self.result
        is_training = jobs.is_running(TRAINING_JOB)
        no_session = {controls.NO_SESSION_MESSAGE: self._controller.session is None}
        no_result = {"Train a model first.": result is None}
        is_classifier = result is not None and result.recipe == "screening"
        is_better = result is not None and result.is_better
        controls.update_enabled_state(
            self.train_button, disabled_if=no_session | {"Training is in progress.": is_training}
        )
        controls.update_enabled_state(
            self.stop_button, disabled_if={"No training is in progress.": not is_training}
        )
        controls.update_enabled_state(self.report_button, disabled_if=no_result)
        controls.update_enabled_state(
            self.use_model_button,
            disabled_if={
                **no_session,
                **no_result,
                "Select a classifier under Screen.": is_classifier,
                "It did not score better. It is still in the list of models.": not is_better,
                "Wait for the segmentation to end.": jobs.is_running(SEGMENTING_JOB),
            },
        )
