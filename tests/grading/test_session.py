import errno
import shutil

import numpy as np
import pytest
from helpers import (
    NATIVE_UM_PER_PX,
    approve_frames,
    draw_cell,
    draw_disc,
    open_session,
    read_png,
    read_rows,
    run_cli,
)

from subbasal import InputError, Layer, Structure
from subbasal.core.errors import StudyError
from subbasal.core.labels import ALL_CLASSES
from subbasal.editing.neuromas import has_neuromas
from subbasal.editing.painting import paint_layer, paint_structures
from subbasal.grading import Grader, UnsavedEditsError, flush_open_sessions
from subbasal.grading.navigation import order_frames
from subbasal.study.label_files import StoredPrediction
from subbasal.study.label_resolution import LabelResolver
from subbasal.study.records import Status
from subbasal.study.store import StudyStore


def draw_neuroma(session, index, centre=(30, 30)):
    mask = draw_disc(centre, 6)
    session.edit_labels(
        [index],
        lambda labels, _: paint_structures(labels, mask, Structure.NEUROMA, NATIVE_UM_PER_PX),
    )


def deny_microneuroma(study, grader_name, index):
    with open_session(study, grader_name) as session:
        session.annotate_frames([index], microneuroma=False, microneuroma_by=grader_name)


def test_init_rejects_second_session_of_same_grader(study):
    with (
        open_session(study, "B"),
        pytest.raises(StudyError, match="already open"),
        open_session(study, "b "),
    ):
        pass


def test_init_hides_readings_of_other_graders(study):
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    with open_session(study, "B") as session:
        assert session.states[0].status == Status.PREDICTED
        assert list(session.get_comparison_labels(0)) == ["the prediction"]


def test_init_reads_no_image_of_stack_that_exceeds_cache(study, single_frame_cache):
    shutil.rmtree(study.path / "images")
    with open_session(study) as session:
        assert session.load_result.errors == []
        assert session.structures[5].any()


def test_set_status_rejects_approval_of_unreadable_image(study):
    shutil.rmtree(study.path / "images")
    with open_session(study) as session:
        assert len(session.load_result.errors) == 6
        assert not session.displayed_images[0].any()
        with pytest.raises(StudyError, match="missing or damaged"):
            session.set_status(0, Status.APPROVED)
        assert session.count_frames(Status.APPROVED) == 0


def test_undo_and_redo_are_saved(study):
    with open_session(study) as session:
        predicted_structures = session.structures.copy()
        draw_cell(session, 0)
        session.edit_labels([1, 2], lambda labels, _: paint_layer(labels, Layer.STROMA))
        session.annotate_frames([3, 4], whorl=True)
        assert [session.undo() for _ in range(3)] == [[3, 4], [1, 2], [0]]
        assert session.redo() == [0]
    with open_session(study) as session:
        assert session.structures[0, 30, 30] == Structure.IMMUNE_CELL
        assert np.array_equal(session.structures[1:], predicted_structures[1:])
        assert session.get_indices(Status.PREDICTED) == {1, 2, 3, 4, 5}
        assert not any(state.annotations.whorl for state in session.states)


def test_restore_reading_recovers_approval_after_edit(study):
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    with open_session(study) as session:
        draw_cell(session, 0, (80, 80))
        assert session.states[0].status == Status.CORRECTED
        session.revert_to_prediction(0)
        assert session.states[0].status == Status.PREDICTED
    with open_session(study) as session:
        corrected_reading, approved_reading = session.read_history(0)
        session.restore_reading(0, approved_reading)
        assert corrected_reading.decode_labels().structures[80, 80] == Structure.IMMUNE_CELL
        assert session.states[0].status == Status.APPROVED
        assert session.structures[0, 30, 30] == Structure.IMMUNE_CELL


def test_commit_painting_discards_invalid_values(study):
    with open_session(study) as session:
        session.structures[0, :5, :5] = 9
        assert session.commit_painting()
        assert session.structures.max() <= max(Structure)
        assert session.states[0].status == Status.PREDICTED


def test_close_saves_uncommitted_painting_of_every_frame(study, single_frame_cache):
    with open_session(study) as session:
        for index in range(6):
            session.structures[index, 30, 30] = Structure.IMMUNE_CELL
            assert session.layers.any()  # Reads every frame, which evicts all cached ones.
    with open_session(study) as session:
        assert (session.structures[:, 30, 30] == Structure.IMMUNE_CELL).all()


def test_set_status_approves_uncommitted_painting(study):
    with open_session(study) as session:
        session.structures[0, 30, 30] = Structure.IMMUNE_CELL
        session.set_status(0, Status.APPROVED)
    with open_session(study) as session:
        assert session.states[0].status == Status.APPROVED
        assert session.structures[0, 30, 30] == Structure.IMMUNE_CELL


def test_set_prediction_keeps_uncommitted_painting(study):
    with open_session(study) as session:
        session.structures[0, 30, 30] = Structure.IMMUNE_CELL
        expected_structures = session.structures[0]
        session.set_prediction(0, session.states[5].prediction)
        assert session.states[0].status == Status.CORRECTED
        assert np.array_equal(session.structures[0], expected_structures)


def test_set_initial_labels_hides_predictions(study):
    with open_session(study) as session:
        session.set_initial_labels("blank")
    with open_session(study) as session:
        assert not session.structures.any()
        assert session.get_comparison_labels(0) == {}
        draw_cell(session, 0)
        record = session.states[0].reading.record
        assert (record.start.kind, record.classes) == ("nothing", ALL_CLASSES)


def test_set_status_records_ungraded_classes_as_predicted(study):
    study.update_settings(classes=("nerve",))
    with open_session(study) as session:
        session.set_status(0, Status.APPROVED)
        record = session.states[0].reading.record
    assert record.classes == ("nerve",)
    assert record.predicted_classes == ("neuroma", "immune cell", "layers")


def test_set_status_reopens_rejected_frame_with_later_prediction(study):
    (stack,) = study.list_stacks()
    prediction = stack.read_prediction(stack.frames[0])
    shutil.rmtree(stack.directory / "predictions")
    with open_session(study) as session:
        for index in (0, 1):
            session.set_status(index, Status.REJECTED)
        session.set_prediction(0, prediction)
        for index in (0, 1):
            session.set_status(index, Status.CORRECTED)
        assert session.states[0].reading.decode_labels().equals(prediction.decode_labels())
        assert session.states[1].status == Status.UNSEGMENTED


def test_edit_labels_is_saved_after_disk_full_error(study, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with open_session(study) as session:
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", raise_disk_full)
            draw_cell(session, 0)
            with pytest.raises(UnsavedEditsError, match="No space left"):
                flush_open_sessions(study.path)
            assert session.write_queue.error.errno == errno.ENOSPC
        flush_open_sessions(study.path)
    with open_session(StudyStore(study.path)) as session:
        assert session.structures[0, 30, 30] == Structure.IMMUNE_CELL
    assert not list(study.path.rglob("*.tmp"))


def test_start_from_colleague_resolves_disputed_frame(study, tmp_path):
    approve_frames(study, "A", [0, 1])
    approve_frames(study, "B", [0])
    approve_frames(study, "B", [1], cell_centre=(30, 30))
    result = run_cli("export", study.path, "--out", tmp_path / "disputed", exit_code=1)
    assert "scan, OD2: A and B differ" in result.stderr
    assert len(read_rows(tmp_path / "disputed" / "frames.csv")) == 1
    run_cli("export", study.path, "--out", tmp_path / "B", "--grader", "B")
    assert len(read_rows(tmp_path / "B" / "frames.csv")) == 2
    with open_session(study, "C", adjudicating=True) as session:
        assert order_frames(session) == [1]
        session.start_from_colleague(1, session.get_comparison_labels(1)["B"])
        session.set_status(1, Status.APPROVED)
    output_directory = tmp_path / "adjudicated"
    run_cli("export", study.path, "--names", "--out", output_directory)
    assert [row["grader"] for row in read_rows(output_directory / "frames.csv")] == ["A & B", "C"]
    assert read_png(output_directory / "scan/structures/OD2.png")[30, 30] == Structure.IMMUNE_CELL


def test_set_status_with_different_classes_creates_dispute(study, tmp_path):
    for grader_name, graded_class in (("A", "layers"), ("B", "nerve")):
        study.update_settings(classes=(graded_class,))
        approve_frames(study, grader_name, [0])
    result = run_cli("export", study.path, "--out", tmp_path / "export", exit_code=1)
    assert "A and B differ" in result.stderr


def test_edit_labels_without_approval_creates_no_dispute(study, tmp_path):
    approve_frames(study, "A", [0])
    for grader_name, centre in (("A", (30, 30)), ("B", (90, 90))):
        with open_session(study, grader_name) as session:
            draw_cell(session, 1, centre)
    assert run_cli("export", study.path, "--out", tmp_path / "export").stdout.startswith("1 frame ")


def test_denial_removes_predicted_neuroma_without_creating_reading(study):
    (stack,) = study.list_stacks()
    frame = stack.frames[0]
    prediction = stack.read_prediction(frame)
    mask, uncertain_mask = draw_disc((30, 30), 6), prediction.decode_uncertain_mask()
    labels = paint_structures(prediction.decode_labels(), mask, Structure.NEUROMA, NATIVE_UM_PER_PX)
    stack.write_prediction(
        frame, StoredPrediction.from_labels(prediction.record, labels, uncertain_mask)
    )
    deny_microneuroma(study, "A", 0)
    resolved = LabelResolver(stack).resolve_frame(frame)
    with open_session(study, "B") as session:
        assert np.array_equal(session.structures[0], resolved.labels.structures)
    assert (resolved.status, has_neuromas(resolved.labels)) == (Status.PREDICTED, False)


def test_denial_keeps_stored_readings_and_agreement(study):
    with open_session(study, "A") as session:
        draw_neuroma(session, 0)
        session.set_status(0, Status.APPROVED)
        reading = session.states[0].reading
    deny_microneuroma(study, "C", 0)
    with open_session(study, "B", adjudicating=True) as session:
        assert not has_neuromas(session.get_comparison_labels(0)["A"].decode_labels())
    (stack,) = study.list_stacks()
    assert stack.load_reading(stack.frames[0], Grader("A").reader_id) == reading
    for grader_name in (None, "A"):
        resolved = LabelResolver(stack, grader_name).resolve_frame(stack.frames[0])
        assert (resolved.status, has_neuromas(resolved.labels)) == (Status.APPROVED, False)


def test_denial_keeps_earlier_and_later_approvals_in_agreement(study):
    for grader_name in "AB":
        with open_session(study, grader_name) as session:
            draw_neuroma(session, 0)
    approve_frames(study, "A", [0])
    deny_microneuroma(study, "C", 0)
    approve_frames(study, "B", [0])
    (stack,) = study.list_stacks()
    assert LabelResolver(stack).resolve_frame(stack.frames[0]).graders == ("A", "B")
    with open_session(study, "B") as session:
        assert session.read_history(0)[0].decode_labels().structures[30, 30] == Structure.NEUROMA


def test_edit_labels_withdraws_denial_when_neuroma_is_drawn(study):
    deny_microneuroma(study, "A", 0)
    with open_session(study, "B") as session:
        draw_neuroma(session, 0)
        assert session.states[0].annotations.microneuroma is None
        assert session.structures[0, 30, 30] == Structure.NEUROMA
        session.undo()
        assert session.states[0].annotations.microneuroma is False
        assert session.states[0].reading is None


def test_adopt_undo_history_rejects_frames_changed_since(study):
    with open_session(study) as session:
        draw_cell(session, 0)
        history = session.get_undo_history()
    with open_session(study) as session:
        session.adopt_undo_history(history)
        assert (session.undo(), session.states[0].status) == ([0], Status.PREDICTED)
    with open_session(study) as session, pytest.raises(InputError, match="changed elsewhere"):
        session.adopt_undo_history(history)
