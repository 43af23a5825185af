"""The choice of the stack to grade."""

from qtpy.QtCore import QObject

from subbasal.grading.navigation import format_stack_title, order_stacks
from subbasal.napari.controllers.session_loader import SessionLoader
from subbasal.napari.controllers.viewer import ViewerController
from subbasal.napari.jobs import DebouncedJob, JobFunction
from subbasal.napari.widgets import controls
from subbasal.study.records import StackRecord


class StackSelector(QObject):
    """A combo box of the open study's stacks, which opens the selected one."""

    def __init__(self, controller: ViewerController, session_loader: SessionLoader) -> None:
        super().__init__(controller)
        self._controller = controller
        self._session_loader = session_loader
        self.combobox = controls.create_combobox(
            [], "The study's stacks, by patient, eye and visit.", self._on_stack_selected
        )
        self._list_job = DebouncedJob(
            controller.jobs, "Listing stacks", self._create_list_function, self._set_stacks
        )
        controller.session_changed.connect(self._on_session_changed)
        controller.stacks_changed.connect(self._list_job.request)

    def _on_session_changed(self) -> None:
        session = self._controller.session
        self._set_stacks([session.stack.record] if session else [])
        self._list_job.request()

    def _create_list_function(self) -> JobFunction | None:
        session = self._controller.session
        return (lambda job: order_stacks(session.study)) if session else None

    def _set_stacks(self, records: list[StackRecord]) -> None:
        self.combobox.clear()
        if (session := self._controller.session) is None:
            return
        open_stack_id = session.stack.record.id
        for record in records:
            title = format_stack_title(session.study, record)
            approved_count = session.grader_state.approved.get(record.id)
            if approved_count and record.id != open_stack_id:
                title += f" ({approved_count} approved)"
            self.combobox.addItem(title, record.id)
        self.combobox.setCurrentIndex(self.combobox.findData(open_stack_id))

    def _on_stack_selected(self, index: int) -> None:
        session, stack_id = self._controller.session, self.combobox.itemData(index)
        if session and stack_id != session.stack.record.id:
            self._session_loader.open_stack(session.study, stack_id)
