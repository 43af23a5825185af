import numpy as np
import pytest
from helpers import (
    approve_frames,
    compute_dice,
    draw_band,
    draw_disc,
    generate_noise,
    open_session,
    read_files,
    read_rows,
    render_frame,
    run_cli,
    save_frames,
    simulate_plexus_sequence,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage.morphology import skeletonize

from subbasal import Layer, measure
from subbasal.core.labels import STRUCTURE_COLOURS, Labels
from subbasal.io.export import open_export_writer
from subbasal.study.label_resolution import LabelResolver
from subbasal.study.records import Status
from subbasal.study.store import StudyStore

NERVE_MASK = draw_band([(50, 20), (200, 180), (220, 360)], 5)
CLASS_MASK = np.select(
    [draw_disc((300, 90), 6), draw_disc((200, 180), 8), NERVE_MASK], [3, 2, 1]
).astype(np.uint8)
COLOURS = np.array(list(STRUCTURE_COLOURS.values()), np.uint8)
WHITE_MASK = NERVE_MASK * np.uint8(255)


def create_palette_image(values, palette):
    image = Image.fromarray(values)
    image.putpalette(palette)
    return image


@pytest.fixture
def image_directory(tmp_path):
    return save_frames(tmp_path / "images", [render_frame(NERVE_MASK)], ["x.TIF"])


def import_masks(image_directory, masks, *, exit_code=0):
    result = run_cli(
        "import",
        image_directory,
        "--masks",
        masks,
        "--out",
        image_directory.parent / "study",
        exit_code=exit_code,
    )
    return result.stderr if exit_code else resolve_labels(image_directory.parent / "study")[0]


def resolve_labels(path):
    return [
        LabelResolver(stack).resolve_frame(frame)
        for stack in StudyStore(path).list_stacks()
        for frame in stack.frames
    ]


def save_mask(image_directory, mask, name="x.png"):
    (directory := image_directory.parent / "annotations").mkdir(exist_ok=True)
    (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(directory / name)
    return directory


@pytest.mark.parametrize(
    ("mask", "name"),
    [
        (NERVE_MASK.view(np.uint8), "x.png"),
        (WHITE_MASK, "X_mask.PNG"),
        (NERVE_MASK, "x.png"),
        (WHITE_MASK, "x.jpg"),
        (np.dstack([WHITE_MASK] * 3), "x.bmp"),
    ],
    ids=["0 and 1", "0 and 255", "1-bit", "JPEG", "RGB"],
)
def test_import_binary_mask_annotates_only_nerves(image_directory, mask, name):
    resolved = import_masks(image_directory, save_mask(image_directory, mask, name))
    assert np.array_equal(resolved.labels.structures == 1, NERVE_MASK)
    assert (resolved.status, resolved.classes) == (Status.APPROVED, ("nerve",))
    assert resolved.predicted_classes == ("neuroma", "immune cell", "layers")


@pytest.mark.parametrize(
    "mask",
    [
        CLASS_MASK,
        COLOURS[CLASS_MASK],
        create_palette_image(CLASS_MASK, [9, 9, 9, 200, 0, 90, 0, 90, 200, 90, 200, 0]),
        create_palette_image(3 - CLASS_MASK, COLOURS[::-1].tobytes()),
    ],
    ids=["grey", "RGB", "our values", "our colours"],
)
def test_import_reads_class_values_and_colours(image_directory, mask):
    resolved = import_masks(image_directory, save_mask(image_directory, mask))
    assert np.array_equal(resolved.labels.structures, CLASS_MASK)
    assert resolved.classes == ("nerve", "neuroma", "immune cell")


def test_import_widens_centrelines_to_nerve(image_directory):
    assert (
        compute_dice(
            import_masks(
                image_directory, save_mask(image_directory, skeletonize(NERVE_MASK))
            ).labels.structures
            == 1,
            NERVE_MASK,
        )
        > 0.88
    )


def test_import_finds_masks_among_images(image_directory):
    Image.fromarray(WHITE_MASK).save(image_directory / "x_mask.png")
    assert np.array_equal(
        import_masks(image_directory, image_directory).labels.structures == 1, NERVE_MASK
    )
    assert len(resolve_labels(image_directory.parent / "study")) == 1


def test_import_adds_plexus_around_structure(tmp_path):
    image_directory = save_frames(tmp_path / "images", [np.zeros((384, 384), np.uint8)], ["x.png"])
    labels = import_masks(image_directory, save_mask(image_directory, WHITE_MASK)).labels
    assert np.array_equal(labels.structures == 1, NERVE_MASK)
    assert labels.layers[380, 5] == Layer.OTHER


@pytest.mark.parametrize(
    ("mask", "name", "cause"),
    [
        (NERVE_MASK * np.uint8(7), "x.png", "the values 7"),
        (COLOURS[CLASS_MASK] // 2, "x.png", "the colour"),
        (WHITE_MASK[:200], "x.png", "384 x 200 px, but its image is 384 x 384"),
        (~WHITE_MASK, "x.png", "mostly white"),
        (np.dstack([0 * WHITE_MASK] * 3 + [WHITE_MASK]), "x.png", "black on transparent"),
        (COLOURS[CLASS_MASK], "x.jpg", "black and white"),
        (WHITE_MASK, "y.png", "no image has this name"),
    ],
)
def test_import_names_unreadable_mask_and_cause(image_directory, mask, name, cause):
    message = import_masks(image_directory, save_mask(image_directory, mask, name), exit_code=1)
    assert name in message
    assert cause in message


def test_import_labels_layer_directories(tmp_path):
    for seed, name in enumerate(("Epithelium", "SNP", "stroma")):
        save_frames(tmp_path / "layers" / name, [generate_noise(seed)])
    run_cli("import", tmp_path / "layers", "--out", tmp_path / "study")
    actual = [
        (np.unique(resolved.labels.layers).tolist(), resolved.classes)
        for resolved in resolve_labels(tmp_path / "study")
    ]
    assert actual == [([1], ("layers",)), ([2], ("layers",)), ([3], ("layers",))]


def test_import_keeps_existing_readings(scan, study, tmp_path):
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    masks, before = (
        save_frames(tmp_path / "masks", [WHITE_MASK]),
        read_files(study.list_stacks()[0].directory / "readings"),
    )
    assert (
        "already has other labels"
        in run_cli(
            "import", scan, "--masks", masks, "--out", study.path, "--grader", "A", exit_code=1
        ).stderr
    )
    assert read_files(study.list_stacks()[0].directory / "readings") == before
    for _ in range(2):
        run_cli("import", scan, "--masks", masks, "--out", study.path, "--grader", "B")
    assert [record.frame_count for record in study.list_records()] == [6]


def test_import_round_trips_export(study, tmp_path):
    study.update_stacks(
        {
            study.list_records()[0].id: {
                "patient": "007",
                "eye": "OS",
                "visit": "2",
                "diagnosis": "pain",
            }
        }
    )
    approve_frames(study, "A", [0], cell_centre=(30, 30))
    with open_session(study) as session:
        session.set_status(1, Status.REJECTED)
        session.annotate_frames([2], whorl=True, microneuroma=False)
    run_cli("export", study.path, "--all", "--names", "--out", tmp_path / "first")
    run_cli("import", tmp_path / "first", "--out", tmp_path / "again")
    run_cli("export", tmp_path / "again", "--all", "--names", "--out", tmp_path / "second")
    first_id, second_id = (
        read_rows(tmp_path / name / "frames.csv")[0]["study_id"] for name in ("first", "second")
    )
    expected = {
        path: content.replace(first_id.encode(), second_id.encode())
        for path, content in read_files(tmp_path / "first").items()
    }
    assert read_files(tmp_path / "second") == expected


@settings(max_examples=12)
@given(
    names=st.lists(
        st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Z"]), min_size=1),
        min_size=2,
        max_size=2,
    ),
    seed=st.integers(0, 99),
)
def test_import_round_trips_any_labels_and_names(tmp_path_factory, names, seed):
    directory = tmp_path_factory.mktemp("round trip")
    labels = Labels(*np.random.default_rng(seed).integers(4, size=(2, 20, 30), dtype=np.uint8))
    with open_export_writer(directory / "export", ()) as export:
        row = {
            "status": "approved",
            "classes": "nerve+neuroma+immune cell+layers",
            "um_per_px": 0.5,
        }
        export.write_frame(*names, generate_noise(seed, (20, 30)), labels, row)
    run_cli("import", directory / "export", "--out", directory / "study")
    (stack,), (resolved,) = (
        StudyStore(directory / "study").list_stacks(),
        resolve_labels(directory / "study"),
    )
    assert [stack.record.name, stack.frames[0].name] == names
    assert resolved.labels.equals(Labels(labels.structures, labels.layers))


def test_import_rejects_path_outside_export(study, tmp_path):
    run_cli("export", study.path, "--all", "--names", "--out", tmp_path / "out")
    table = tmp_path / "out" / "frames.csv"
    table.write_bytes(table.read_bytes().replace(b"scan/images/OD1", b"../scan/images/OD1"))
    assert (
        "outside the export"
        in run_cli("import", tmp_path / "out", "--out", tmp_path / "again", exit_code=1).stderr
    )


def test_import_names_unknown_status(study, tmp_path):
    run_cli("export", study.path, "--all", "--names", "--out", tmp_path / "out")
    table = tmp_path / "out" / "frames.csv"
    table.write_bytes(table.read_bytes().replace(b",predicted,", b",done,", 1))
    message = run_cli("import", tmp_path / "out", "--out", tmp_path / "again", exit_code=1).stderr
    assert "row 2, status: Input should be 'predicted', 'corrected'" in " ".join(message.split())


def test_import_keeps_length_of_neuronj_tracings(scan, study, tmp_path):
    run_cli("export", study.path, "--all", "--names", "--neuronj", "--out", tmp_path / "out")
    run_cli("import", scan, "--masks", tmp_path / "out/scan/tracings", "--out", tmp_path / "traced")
    before, after = (
        sum(
            measure(resolved.labels.structures).nerve_length_mm for resolved in resolve_labels(path)
        )
        for path in (study.path, tmp_path / "traced")
    )
    assert after == pytest.approx(before, rel=0.02)
    assert len(read_rows(tmp_path / "out" / "frames.csv")) == len(simulate_plexus_sequence())


def test_import_of_old_export_keeps_annotations_and_names(study, tmp_path):
    with open_session(study) as session:
        session.annotate_frames([0], whorl=True)
        session.write_queue.flush()
        run_cli("export", study.path, "--all", "--out", tmp_path / "out")
        session.annotate_frames([0], whorl=False)
    run_cli("import", tmp_path / "out", "--out", study.path)
    with open_session(study) as session:
        assert (session.states[0].frame.name, session.states[0].annotations.whorl) == ("OD1", False)
