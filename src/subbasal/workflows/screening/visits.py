"""Screened frames, grouped by patient and visit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from subbasal.screening.scoring import compute_patient_score
from subbasal.study.records import FrameRecord, StackRecord


@dataclass(frozen=True)
class ScreenedFrame:
    """A frame with the probability that it holds a microneuroma.

    Attributes
    ----------
    is_confirmed
        A grader's decision, or None if there is none.
    patient
        The name from `infer_patients`.
    """

    stack: StackRecord
    frame: FrameRecord
    frame_number: int
    probability: float
    is_confirmed: bool | None
    patient: str


@dataclass(frozen=True)
class PatientVisitResult:
    """One patient's frames at one visit, or one unassigned stack's, by descending probability."""

    frames: Sequence[ScreenedFrame]

    @property
    def score(self) -> float:
        """The mean of the highest probabilities."""
        return compute_patient_score([frame.probability for frame in self.frames])


def group_by_visit(frames: Sequence[ScreenedFrame]) -> list[PatientVisitResult]:
    """Return the visits by descending score."""
    groups = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: -frame.probability):
        key = (frame.patient, frame.stack.visit) if frame.patient else frame.stack.id
        groups[key].append(frame)
    return sorted(map(PatientVisitResult, groups.values()), key=lambda visit: -visit.score)
