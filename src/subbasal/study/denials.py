"""Applies a denied microneuroma to a frame's labels.

A denial is an annotation of the frame. It takes effect when labels are read and changes no stored
prediction or reading, so it holds for every grader, keeps each approval, and can be withdrawn.
"""

from typing import TypeVar

from subbasal.editing.neuromas import has_neuromas, remove_neuromas
from subbasal.study.label_files import Reading, StoredPrediction
from subbasal.study.records import FrameAnnotations

StoredLabels = TypeVar("StoredLabels", Reading, StoredPrediction)


def apply_denial(
    stored: StoredLabels, annotations: FrameAnnotations, um_per_px: float
) -> StoredLabels:
    """Return ``stored`` without neuromas if ``annotations`` deny them, and otherwise unchanged.

    Parameters
    ----------
    stored
        A reading or a prediction of one frame.
    annotations
        That frame's annotations.
    um_per_px
        The pixel size in µm.
    """
    if annotations.microneuroma is not False or not has_neuromas(stored.decode_labels()):
        return stored
    labels = remove_neuromas(stored.decode_labels(), um_per_px)
    if isinstance(stored, Reading):
        return Reading.from_labels(stored.record, labels, stored.decode_initial_labels())
    return StoredPrediction.from_labels(
        stored.record, labels, stored.decode_uncertain_mask(), stored.decode_fold_mask()
    )
