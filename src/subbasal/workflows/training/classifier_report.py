"""Evaluates a screening classifier on its held-out folds."""

from collections.abc import Sequence

import numpy as np

from subbasal.core.errors import InputError
from subbasal.io.files import normalize_name
from subbasal.metrics.statistics import Interval
from subbasal.screening.evaluation import bootstrap_metrics
from subbasal.study.store import StudyStore
from subbasal.workflows.screening.visits import ScreenedFrame, group_by_visit


def check_diagnoses(diagnoses: Sequence[str], studies: Sequence[StudyStore]) -> None:
    """Raise `InputError` for a diagnosis that no stack has, such as a misspelled one."""
    assigned = {record.diagnosis for study in studies for record in study.list_records()} - {""}
    for diagnosis in diagnoses:
        if normalize_name(diagnosis) not in map(normalize_name, assigned):
            raise InputError(
                f"No stack has the diagnosis '{diagnosis}'. The diagnoses are: "
                f"{', '.join(sorted(assigned)) or 'none'}."
            )


def score_patients(
    frames: Sequence[ScreenedFrame], positive_diagnoses: Sequence[str]
) -> dict[str, Interval]:
    """Return metrics over the visits that have a diagnosis; none without ``positive_diagnoses``."""
    visits = group_by_visit([frame for frame in frames if frame.stack.diagnosis])
    if not (visits and positive_diagnoses):
        return {}
    positives = set(map(normalize_name, positive_diagnoses))
    is_positive = [
        any(normalize_name(frame.stack.diagnosis) in positives for frame in visit.frames)
        for visit in visits
    ]
    patients = [visit.frames[0].patient or visit.frames[0].stack.id for visit in visits]
    scores = np.array([visit.score for visit in visits])
    return bootstrap_metrics(np.array(is_positive), scores, patients)


def format_auroc_comparison(auroc: Interval, baseline_auroc: float) -> str:
    """Return the conclusion from the classifier's AUROC and the baseline score's."""
    advice = "choose this one under Screen" if auroc.value > baseline_auroc else "keep to that"
    return (
        f"AUROC on held-out patients: {auroc.value:.3f} ({auroc.low:.3f} to {auroc.high:.3f}). "
        f"The baseline score has {baseline_auroc:.3f} on the same frames, so {advice}."
    )
