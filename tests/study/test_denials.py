import pytest
from helpers import draw_disc, open_session

from subbasal import Structure
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.core.results import BatchResult
from subbasal.editing.neuromas import has_neuromas
from subbasal.editing.painting import paint_structures
from subbasal.study.labelled_frames import iter_frame_refs
from subbasal.study.records import Status
from subbasal.workflows.comparison.label_sources import find_label_sources


@pytest.mark.parametrize(("denying_grader", "expected_neuroma"), [("A", False), ("B", True)])
def test_find_label_sources_applies_only_own_denial(study, denying_grader, expected_neuroma):
    mask = draw_disc((30, 30), 6)
    with open_session(study, "A") as session:
        session.edit_labels(
            [0],
            lambda labels, _: paint_structures(labels, mask, Structure.NEUROMA, NATIVE_UM_PER_PX),
        )
        session.set_status(0, Status.APPROVED)
    with open_session(study, denying_grader) as session:
        session.annotate_frames([0], microneuroma=False, microneuroma_by=denying_grader)
    frame_ref = next(iter_frame_refs(study, study.list_stacks(), BatchResult()))
    source, _ = find_label_sources([study], ["A", "model"])
    resolved = source.load_labels([frame_ref])
    assert has_neuromas(resolved.labels) == expected_neuroma
