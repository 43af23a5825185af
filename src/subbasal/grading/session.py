"""The grading session: one grader's edits to one stack."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal

from subbasal.core.errors import InputError
from subbasal.core.frame_store import EditableFrameStore
from subbasal.core.labels import Labels
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.editing.neuromas import has_neuromas
from subbasal.editing.painting import apply_painted_edits
from subbasal.grading.frame_state import FrameState, InitialLabels, create_reading
from subbasal.grading.grader import Grader
from subbasal.grading.stack_loading import create_displayed_images, load_frame_states, open_images
from subbasal.grading.undo import MAX_UNDO_STEPS, UndoHistory, UndoStep
from subbasal.grading.write_queue import WriteQueue
from subbasal.study.grader_state import read_grader_state, update_grader_state
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.record_files import copy_validated
from subbasal.study.records import FrameAnnotations, FrameRecord, GraderState, ReadingStatus, Status
from subbasal.study.stack import StoredStack
from subbasal.study.store import StudyStore

NO_LABELS_MESSAGE = "This frame has no labels yet. Segment it first."
LabelEdit = Callable[[Labels, int], Labels]
"""Returns new labels, given a frame's labels and its index."""


class GradingSession:
    """One grader's work on one stack. Each change is one undo step, and is saved at once.

    The session locks the grader's readings of the stack until `close`. Change it from one thread
    only; other threads may read `states` and `images`.

    Parameters
    ----------
    study
        The study that holds ``stack``.
    stack
        The stack to grade.
    grader
        Whose readings are loaded and written.
    frames
        The frames to load, by default all of the stack's.
    progress
        Called with the number of loaded frames and the total.

    Attributes
    ----------
    states
        The state of each frame. All edits are held here, so no cache eviction can lose one.
    images
        The stored images (n, h, w). Reading one that is damaged raises `StudyError`.
    displayed_images
        The images for a viewer: black where unreadable, and in a masked study without text.
    structures, layers
        The displayed labels (n, h, w), decoded on demand. A viewer paints on them, and then calls
        `commit_painting`.
    frame_indices
        The index of each frame, by its id.
    load_result
        Names the damaged files that were skipped.
    on_change
        Called with the indices of the frames that have changed.

    Raises
    ------
    StudyError
        If the stack is already open under this grader's name.
    """

    def __init__(
        self,
        study: StudyStore,
        stack: StoredStack,
        grader: Grader,
        *,
        frames: Sequence[FrameRecord] | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.study, self.stack, self.grader = study, stack, grader
        self.on_change: Callable[[Sequence[int]], object] = lambda indices: None
        self.load_result = BatchResult()
        self.grader_state = read_grader_state(study, grader.reader_id)
        self._undo_steps = deque[UndoStep](maxlen=MAX_UNDO_STEPS)
        self._redo_steps = deque[UndoStep]()
        self._reader_lock = stack.lock_reader(grader.reader_id)
        try:
            self._load_frames(frames or stack.frames, progress)
        except BaseException:
            self._reader_lock.close()
            raise
        self.write_queue = WriteQueue(study.path)

    def _load_frames(self, frames: Sequence[FrameRecord], progress: ProgressCallback) -> None:
        self.images = open_images(self.stack, frames)
        self.displayed_images = create_displayed_images(
            self.stack, self.images, masked=self.study.settings.masked
        )
        self.states = states = load_frame_states(
            self.stack,
            frames,
            self.images,
            self.grader,
            starts_blank=self.grader_state.start_from == "blank",
            batch_result=self.load_result,
            progress=progress,
        )
        self.frame_indices = {frame.id: index for index, frame in enumerate(frames)}
        self._indices_by_status = {status: set[int]() for status in Status}
        for index, state in enumerate(states):
            self._indices_by_status[state.status].add(index)
        # States are immutable, so this cache needs no invalidation.
        decode_labels = lru_cache(maxsize=2)(FrameState.decode_labels)
        shape = self.images.shape
        self.structures = EditableFrameStore(
            lambda index: decode_labels(states[index]).structures, shape
        )
        self.layers = EditableFrameStore(lambda index: decode_labels(states[index]).layers, shape)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def um_per_px(self) -> float:
        """The pixel size in µm."""
        return self.stack.record.um_per_px

    def close(self) -> None:
        """Save all edits and unlock the stack.

        Raises
        ------
        UnsavedEditsError
            If an edit cannot be saved. The stack is unlocked nevertheless.
        """
        with self._reader_lock:
            try:
                self.commit_painting()
                self.write_queue.flush()
            finally:
                self.write_queue.shutdown()

    def refresh_record(self) -> None:
        """Read the stack's metadata again. The pixel size stays that of the loaded labels."""
        record = self.study.find_stack(self.stack.record.id).record
        self.stack.record = copy_validated(record, um_per_px=self.um_per_px)

    # Commands. Each commits pending painting first, so that it acts on what is displayed.

    def commit_painting(self) -> bool:
        """Make one undo step of all that was assigned to `structures` and `layers`.

        Values that are no class are discarded. Return whether any frame had been modified.
        """
        indices = sorted(self.structures.modified_indices | self.layers.modified_indices)

        def apply_painting(labels: Labels, index: int) -> Labels:
            structures, layers = self.structures[index], self.layers[index]
            return apply_painted_edits(labels, structures, layers, self.um_per_px)

        step = self._create_edit_step(indices, apply_painting)
        for index in indices:
            self.structures.release_frame(index)
            self.layers.release_frame(index)
        self._push_step(step)
        return bool(indices)

    def edit_labels(self, indices: Iterable[int], edit: LabelEdit) -> bool:
        """Apply ``edit`` to the frames at ``indices``, and return whether any of them changed."""
        self.commit_painting()
        return self._push_step(self._create_edit_step(indices, edit))

    def set_status(self, index: int, status: ReadingStatus) -> None:
        """Approve or reject a frame, or reopen it with `Status.CORRECTED`.

        Raises
        ------
        InputError
            If a frame without labels is approved.
        StudyError
            If a frame is approved whose image cannot be read, and so cannot have been seen.
        """
        self.commit_painting()
        state = self.states[index]
        if status == Status.APPROVED:
            if not state.has_labels:
                raise InputError(NO_LABELS_MESSAGE)
            self.images[index]  # Raises if the image is unreadable.
        if status == Status.CORRECTED and not state.has_labels:
            self.revert_to_prediction(index)
        elif state.status != status:
            self._push_step({index: self._create_state(index, status, state.decode_labels())})

    def revert_to_prediction(self, index: int) -> None:
        """Remove the grader's reading of a frame. It is kept in the history."""
        self.restore_reading(index, None)

    def restore_reading(self, index: int, reading: Reading | None) -> None:
        """Replace the grader's reading of a frame, such as with one from `read_history`."""
        self.commit_painting()
        self._push_step({index: replace(self.states[index], reading=reading)})

    def start_from_colleague(self, index: int, colleague_reading: Reading) -> None:
        """Start the adjudication of a frame again, from a grader's labels."""
        self.commit_painting()
        initial = InitialLabels.from_colleague(colleague_reading)
        state = self._create_state(index, Status.CORRECTED, initial.labels, initial)
        self._push_step({index: state})

    def annotate_frames(self, indices: Iterable[int], **changes: object) -> None:
        """Set fields of the `FrameAnnotations` of the frames at ``indices``."""
        self.commit_painting()
        step = {}
        for index in indices:
            state = self.states[index]
            step[index] = replace(state, annotations=copy_validated(state.annotations, **changes))
        self._push_step(step)

    def undo(self) -> list[int]:
        """Revert the latest step, and return the indices of its frames."""
        return self._replay_step(self._undo_steps, self._redo_steps)

    def redo(self) -> list[int]:
        """Apply the latest reverted step again, and return the indices of its frames."""
        return self._replay_step(self._redo_steps, self._undo_steps)

    def get_undo_history(self) -> UndoHistory:
        """Return the undo steps, for a later session on this stack to continue."""
        steps = tuple(self._undo_steps)
        final_states = {index: self.states[index] for step in steps for index in step}
        return UndoHistory(self.study.path, self.stack.record.id, self.grader, steps, final_states)

    def adopt_undo_history(self, history: UndoHistory) -> None:
        """Insert an earlier session's undo steps before this one's.

        Raises
        ------
        InputError
            If a frame in ``history`` was changed after that session.
        """
        if not history.can_continue(self.states):
            raise InputError("Nothing was undone: these frames were changed elsewhere since.")
        self._undo_steps = deque([*history.steps, *self._undo_steps], MAX_UNDO_STEPS)

    def set_prediction(self, index: int, prediction: StoredPrediction) -> None:
        """Replace a frame's prediction. It is displayed unless the frame has a reading."""
        if prediction == self.states[index].prediction:
            return
        # A stroke in progress on another frame must remain one undo step.
        if index in self.structures.modified_indices | self.layers.modified_indices:
            self.commit_painting()
        self._set_state(index, replace(self.states[index], prediction=prediction))
        self.on_change([index])

    def set_initial_labels(self, start_from: Literal["prediction", "blank"]) -> None:
        """Choose what this grader's frames without a reading display, in the whole study."""
        self.commit_painting()
        self._update_grader_state(partial(copy_validated, start_from=start_from))
        for index, state in enumerate(self.states):
            self._set_state(index, replace(state, starts_blank=start_from == "blank"))
        self.on_change(range(len(self)))

    def save_position(self, index: int) -> None:
        """Record the frame at which the grader will resume, and the number of approved frames."""
        stack_id, frame_id = self.stack.record.id, self.states[index].frame.id
        approved_count = self.count_frames(Status.APPROVED)

        def set_position(grader_state: GraderState) -> GraderState:
            return copy_validated(
                grader_state,
                stack=stack_id,
                frames=grader_state.frames | {stack_id: frame_id},
                approved=grader_state.approved | {stack_id: approved_count},
            )

        if set_position(self.grader_state) != self.grader_state:
            self._update_grader_state(set_position)

    # Queries

    def find_saved_position(self) -> int | None:
        """Return the index that `save_position` recorded, if that frame is loaded."""
        return self.frame_indices.get(self.grader_state.frames.get(self.stack.record.id, ""))

    def get_indices(self, status: Status) -> Set[int]:
        """Return the indices of the frames that have ``status``."""
        return self._indices_by_status[status]

    def count_frames(self, status: Status) -> int:
        """Return the number of frames that have ``status``."""
        return len(self.get_indices(status))

    def get_selection_key(self) -> object:
        """Return a value that changes whenever the eye's frame selection could.

        It is None while a frame has no labels.
        """
        if self.count_frames(Status.UNSEGMENTED):
            return None
        whorl_indices = {
            index for index, state in enumerate(self.states) if state.annotations.whorl
        }
        has_readings = self.count_frames(Status.PREDICTED) < len(self)
        return whorl_indices | self.get_indices(Status.REJECTED), has_readings

    def read_history(self, index: int) -> list[Reading]:
        """Return the grader's earlier readings of a frame, the newest first."""
        self.write_queue.flush()
        return self.stack.read_history(self.states[index].frame, self.grader.reader_id)

    def get_colleague_readings(self, index: int) -> dict[str, Reading]:
        """Return the readings to adjudicate, by grader name or, in a masked study, by number."""
        readings = self.states[index].displayed_colleague_readings
        return {
            f"grader {number}" if self.study.settings.masked else reading.record.grader: reading
            for number, reading in enumerate(readings, start=1)
        }

    def get_comparison_labels(self, index: int) -> dict[str, StoredPrediction | Reading]:
        """Return the other labels of a frame that this grader may see, by display name."""
        state = self.states[index]
        labels: dict[str, StoredPrediction | Reading] = {**self.get_colleague_readings(index)}
        if state.prediction and not state.starts_blank:
            labels["the prediction"] = state.prediction
        return labels

    def _update_grader_state(self, update: Callable[[GraderState], GraderState]) -> None:
        self.grader_state = update(self.grader_state)
        reader_id = self.grader.reader_id
        self.write_queue.submit(partial(update_grader_state, self.study, reader_id, update))

    def _create_edit_step(self, indices: Iterable[int], edit: LabelEdit) -> UndoStep:
        step = {}
        for index in indices:
            labels = self.states[index].decode_labels()
            if not (edited_labels := edit(labels, index)).equals(labels):
                step[index] = self._create_state(index, Status.CORRECTED, edited_labels)
        return step

    def _create_state(
        self,
        index: int,
        status: ReadingStatus,
        labels: Labels,
        initial_labels: InitialLabels | None = None,
    ) -> FrameState:
        """Return the state of a frame with a new reading."""
        state = self.states[index]
        reading = create_reading(
            self.grader.name,
            status,
            labels,
            initial_labels or state.decode_initial_labels(),
            self.study.settings.classes,
        )
        annotations = state.annotations
        if annotations.microneuroma is False and has_neuromas(labels):
            # Denied neuromas are not displayed, so this one is new, and withdraws the denial.
            annotations = copy_validated(annotations, microneuroma=None, microneuroma_by="")
        return replace(state, reading=reading, annotations=annotations)

    def _push_step(self, step: UndoStep) -> bool:
        """Apply ``step`` as a new undo step, and return whether it changed anything."""
        step = {index: state for index, state in step.items() if state != self.states[index]}
        if step:
            self._redo_steps.clear()
            self._undo_steps.append({index: self.states[index] for index in step})
            self._apply_step(step)
        return bool(step)

    def _replay_step(self, source: deque[UndoStep], target: deque[UndoStep]) -> list[int]:
        self.commit_painting()
        if not source:
            return []
        step = source.pop()
        target.append({index: self.states[index] for index in step})
        self._apply_step(step)
        return list(step)

    def _apply_step(self, step: UndoStep) -> None:
        """Set and save the readings and annotations of ``step``. Its predictions may be stale."""
        annotation_changes = {}
        for index, new in step.items():
            old = self.states[index]
            self._set_state(index, replace(old, reading=new.reading, annotations=new.annotations))
            if new.reading != old.reading:
                self._save_reading(old, new.reading)
            if new.annotations != old.annotations:
                annotation_changes[old.frame] = _diff_annotations(old.annotations, new.annotations)
        if annotation_changes:
            self.write_queue.submit(partial(self.stack.update_annotations, annotation_changes))
        self.on_change(list(step))

    def _save_reading(self, old_state: FrameState, reading: Reading | None) -> None:
        previous = old_state.reading
        is_continuation = previous and reading and previous.record.start == reading.record.start
        self.write_queue.submit(
            partial(
                self.stack.write_reading,
                old_state.frame,
                self.grader.reader_id,
                reading,
                archive_previous=not is_continuation or old_state.hides_own_neuromas,
            )
        )

    def _set_state(self, index: int, state: FrameState) -> None:
        self._indices_by_status[self.states[index].status].remove(index)
        self._indices_by_status[state.status].add(index)
        self.states[index] = state


def _diff_annotations(old: FrameAnnotations, new: FrameAnnotations) -> dict[str, object]:
    """Return the changed fields. Only these are written, so that a colleague's others stay."""
    return {name: value for name, value in new if value != getattr(old, name)}
