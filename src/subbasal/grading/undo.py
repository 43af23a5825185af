"""The undo history of a grading session, which a later session can continue."""

from dataclasses import dataclass
from pathlib import Path

from subbasal.grading.frame_state import FrameState
from subbasal.grading.grader import Grader

MAX_UNDO_STEPS = 1000
UndoStep = dict[int, FrameState]
"""The states to restore, by frame index."""


@dataclass(frozen=True)
class UndoHistory:
    """A closed session's undo ``steps``, and the ``final_states`` of the frames that they touch."""

    study_path: Path
    stack_id: str
    grader: Grader
    steps: tuple[UndoStep, ...]
    final_states: UndoStep

    def can_continue(self, states: list[FrameState]) -> bool:
        """Return whether the frames that the steps touch are unchanged in ``states``."""
        return all(
            index < len(states) and _have_same_edits(states[index], final_state)
            for index, final_state in self.final_states.items()
        )


def _have_same_edits(actual: FrameState, expected: FrameState) -> bool:
    return (
        actual.frame == expected.frame
        and actual.reading == expected.reading
        and actual.annotations == expected.annotations
    )
