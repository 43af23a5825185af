"""The Measure tab: the metrics of the displayed frame and of its eye."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QHBoxLayout, QWidget

from subbasal.grading.metrics_cache import EyeSummary, MetricsCache, compute_difference_map
from subbasal.metrics.morphometry import FrameAnalysis
from subbasal.metrics.record import METRIC_INFO, Metrics
from subbasal.napari.controllers.outputs import OutputKind, save_output
from subbasal.napari.controllers.overlays import set_difference_overlay, set_graph_overlays
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import DebouncedJob, Job, JobFunction
from subbasal.napari.widgets import controls
from subbasal.napari.widgets.plot import PlotWidget
from subbasal.reports.pages import format_number
from subbasal.workflows.comparison import ComparisonResult
from subbasal.workflows.measurement import MeasurementResult

_DEBOUNCE_MS = 60
_NO_REFERENCE = "nothing"
_MEASUREMENTS = OutputKind("measurements", "Measuring", "measured", MeasurementResult)
_COMPARISON = OutputKind("comparison", "Comparing", "compared", ComparisonResult)

_SummaryAndPlot = tuple[EyeSummary, Callable[[Any], object]]


class MeasureWidget(QWidget):
    """Metrics that follow the grader's edits. They are computed in jobs, and only when needed.

    Attributes
    ----------
    frame_metrics : Metrics
        The values in the table's "frame" column.
    eye_summary : EyeSummary
        The values in the table's "eye" column and in the plot.
    """

    def __init__(self, controller: ViewerController) -> None:
        super().__init__()
        self.frame_metrics = Metrics()
        self.eye_summary = EyeSummary()
        self._controller = controller
        self._metrics_cache = MetricsCache()
        self._is_eye_summary_stale = True
        self._create_jobs()
        self._create_layout()
        controller.session_changed.connect(self._on_session_changed)
        controller.frames_changed.connect(self._on_frames_changed)
        controller.frame_index_changed.connect(self._update_frame)
        controller.selection.changed.connect(self._update_eye)
        self._on_session_changed()

    def _create_jobs(self) -> None:
        create_job = partial(DebouncedJob, self._controller.jobs, delay_ms=_DEBOUNCE_MS)
        self._frame_job = create_job(
            "Measuring the frame", self._create_frame_function, self._on_frame_analyzed
        )
        self._eye_job = create_job(
            "Measuring the stack", self._create_eye_function, self._on_eye_summarized
        )

    def _create_layout(self) -> None:
        self.metrics_table = controls.create_table(
            ("", "frame", "eye", "unit"),
            "A dash means that the metric is not defined for this frame or eye.",
        )
        self.metrics_table.setMinimumHeight(120)
        self.summary_label = controls.create_label()
        self.profile_plot = PlotWidget(
            "The layers' fractions and the nerve length along the stack. Click to go to a frame."
        )
        self.profile_plot.clicked.connect(self._on_plot_clicked)
        self.graph_checkbox = controls.create_checkbox(
            "Show centrelines, trunks and junctions",
            "Show what the metrics were computed from.",
            self._on_graph_clicked,
        )
        self.reference_combobox = controls.create_combobox(
            [_NO_REFERENCE],
            "Magenta is only in your labels, yellow only in the other's, cyan in another class.",
            lambda _: self._update_differences(),
        )
        controls.set_column_layout(
            self,
            self.metrics_table,
            self.summary_label,
            self.profile_plot,
            self.graph_checkbox,
            controls.create_form(("Differences from", self.reference_combobox)),
            self._create_output_row(),
            stretched_widget=self.metrics_table,
        )

    def _create_output_row(self) -> QHBoxLayout:
        self.approved_checkbox = controls.create_checkbox(
            "Approved only", "Exclude the frames that are not approved from the saved tables."
        )
        self.save_button = controls.create_button(
            "Save…",
            "Write frames.csv, eyes.csv and a report for the whole study.",
            self._on_save_clicked,
        )
        self.compare_button = controls.create_button(
            "Compare…",
            "Write a report on the agreement of the graders and the model.",
            self._on_compare_clicked,
        )
        return controls.create_row(self.approved_checkbox, self.save_button, self.compare_button)

    def showEvent(self, event: Any) -> None:
        """Compute what was skipped while the tab was hidden."""
        self._frame_job.request()
        if self._is_eye_summary_stale:
            self._eye_job.request()

    def _on_session_changed(self) -> None:
        session = self._controller.session
        controls.update_enabled_state(
            self.graph_checkbox,
            self.reference_combobox,
            self.save_button,
            self.compare_button,
            disabled_if={controls.NO_SESSION_MESSAGE: session is None},
        )
        if session and session.study.settings.masked:  # The items can be graders' names.
            self.reference_combobox.clear()
        self.frame_metrics, self.eye_summary = Metrics(), EyeSummary()
        self.profile_plot.clear()
        self._update_table()
        self._update_frame()
        self._update_eye()

    def _on_frames_changed(self, frame_indices: list[int]) -> None:
        if self._controller.frame_index in frame_indices:
            self._update_frame()
        self._update_eye()

    def _on_graph_clicked(self, is_checked: bool) -> None:
        if is_checked:
            self._frame_job.request()
        elif manager := self._controller.layer_manager:
            set_graph_overlays(manager, None)

    def _on_plot_clicked(self, frame_number: float) -> None:
        if session := self._controller.session:
            self._controller.go_to_frame(int(np.clip(round(frame_number), 1, len(session))) - 1)

    def _on_save_clicked(self) -> None:
        approved = self.approved_checkbox.isChecked()
        save_output(
            self._controller,
            _MEASUREMENTS,
            lambda study, progress: study.measure_eyes(approved=approved, progress=progress),
        )

    def _on_compare_clicked(self) -> None:
        reference = self._controller.grader.name
        save_output(
            self._controller,
            _COMPARISON,
            lambda study, progress: study.compare_readers(reference=reference, progress=progress),
        )

    def _update_frame(self) -> None:
        self._update_differences()
        self._frame_job.request()

    def _update_eye(self) -> None:
        self._is_eye_summary_stale = True
        self._eye_job.request()

    def _create_frame_function(self) -> JobFunction | None:
        session, frame_index = self._controller.session, self._controller.frame_index
        if session is None or not (self.isVisible() or self.graph_checkbox.isChecked()):
            return None
        return lambda job: self._metrics_cache.analyze_frame(session, frame_index)

    def _create_eye_function(self) -> JobFunction | None:
        session, frame_keys = self._controller.session, self._controller.selection.frame_keys
        if session is None or not self.isVisible():
            return None

        def summarize_eye(job: Job) -> _SummaryAndPlot:
            from subbasal.reports.plots import draw_profile  # Imports matplotlib, which is slow.

            summary = self._metrics_cache.summarize_eye(session, frame_keys, job.report_progress)
            return summary, lambda axes: draw_profile(
                axes, summary.layer_fractions, summary.nerve_lengths, summary.selected_indices
            )

        return summarize_eye

    def _on_frame_analyzed(self, analysis: FrameAnalysis) -> None:
        self.frame_metrics = analysis.metrics
        self._update_table()
        if (manager := self._controller.layer_manager) and self.graph_checkbox.isChecked():
            set_graph_overlays(manager, analysis)

    def _on_eye_summarized(self, result: _SummaryAndPlot) -> None:
        self.eye_summary, draw_axes = result
        self._is_eye_summary_stale = False
        self.profile_plot.redraw(draw_axes)
        self._update_table()

    def _update_table(self) -> None:
        session, summary = self._controller.session, self.eye_summary
        rows = [
            (
                info.title,
                format_number(getattr(self.frame_metrics, name)),
                format_number(getattr(summary.metrics, name)),
                info.unit,
            )
            for name, info in METRIC_INFO.items()
        ]
        controls.set_table_rows(self.metrics_table, rows)
        self.summary_label.setText(
            f"Eye: {summary.frame_count} ★ frames, {summary.approved_count} approved, "
            f"at {session.um_per_px:.4g} µm a pixel."
            if session
            else controls.NO_SESSION_MESSAGE
        )

    def _update_differences(self) -> None:
        """List the labels that this frame can be compared with, and overlay the selected ones."""
        session, manager = self._controller.session, self._controller.layer_manager
        if session is None or manager is None:
            return
        frame_index = self._controller.frame_index
        references = session.get_comparison_labels(frame_index)
        # The selected name stays in the list on a frame that lacks those labels.
        selected_name = self.reference_combobox.currentText() or _NO_REFERENCE
        self.reference_combobox.clear()
        self.reference_combobox.addItems(
            list(dict.fromkeys([_NO_REFERENCE, *references, selected_name]))
        )
        self.reference_combobox.setCurrentText(selected_name)
        difference_map = None
        if reference := references.get(selected_name):
            labels = session.states[frame_index].decode_labels()
            difference_map = compute_difference_map(labels, reference.decode_labels())
        set_difference_overlay(manager, difference_map)
