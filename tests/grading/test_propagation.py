import pytest
from helpers import open_session

from subbasal import InputError, Layer
from subbasal.editing.painting import paint_layer
from subbasal.grading.propagation import compute_propagation
from subbasal.study.records import Status


def test_compute_propagation_requires_approved_overlapping_frame(study):
    with open_session(study) as session, pytest.raises(InputError, match="overlaps"):
        compute_propagation(session, 1)


def test_compute_propagation_returns_corrections_without_changing_session(study):
    with open_session(study) as session:
        session.edit_labels([0], lambda labels, _: paint_layer(labels, Layer.STROMA))
        session.set_status(0, Status.APPROVED)
        source_index, propagated_labels = compute_propagation(session, 1)
        assert (source_index, propagated_labels.layers[192, 192]) == (0, Layer.STROMA)
        assert session.states[1].status == Status.PREDICTED
        session.edit_labels([1], lambda *_: propagated_labels)
        assert session.states[1].status == Status.CORRECTED
        session.undo()
        assert session.states[1].status == Status.PREDICTED
