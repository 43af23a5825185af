"""Plans the import of a subbasal export."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ValidationError

from subbasal.core.errors import InputError
from subbasal.core.labels import GrayImage, LabelClass
from subbasal.core.results import BatchResult
from subbasal.io.export import CLASS_SEPARATOR, TABLE_FILE, get_exported_paths, read_export_table
from subbasal.io.images import read_header
from subbasal.io.masks import read_class_values
from subbasal.io.sheets import SHEET_FIELDS
from subbasal.study.pseudonyms import GRADER_SEPARATOR
from subbasal.study.records import ExportOrigin, Eye, ModelRef, Status
from subbasal.workflows.importing.plans import ImportedLabels, ImportPlan, LabelLoader

_Classes = Annotated[
    tuple[LabelClass, ...], BeforeValidator(lambda text: text.split(CLASS_SEPARATOR))
]
_MODEL_PATTERN = re.compile(r"(?:(?P<name>.*) \()?(?P<id>[0-9a-f]{12})\)?", re.DOTALL)


class _ExportRow(BaseModel):
    stack: str
    frame: str
    image: str
    status: Literal["predicted", "corrected", "approved", "rejected"]
    um_per_px: float
    grader: str = ""
    graded_at: datetime | None = None
    classes: _Classes = ()
    predicted_classes: _Classes = ()
    model: str = ""
    patient: str = ""
    eye: Eye = ""
    visit: str = ""
    diagnosis: str = ""
    whorl: bool = False
    microneuroma: bool | None = None
    stack_id: str = ""
    study_id: str = ""


def plan_export(directory: Path, batch_result: BatchResult) -> list[ImportPlan]:
    """Return a plan for each stack of the export in ``directory``."""
    stacks: dict[str, list[_ExportRow]] = defaultdict(list)
    for row_number, cells in read_export_table(directory).items():
        try:
            row = _ExportRow.model_validate(
                {column: cell for column, cell in cells.items() if cell}
            )
            stacks[row.stack].append(row)
        except ValidationError as error:
            details = error.errors()[0]
            batch_result.errors.append(
                f"{directory / TABLE_FILE}, row {row_number}, "
                f"{details['loc'][0]}: {details['msg']}."
            )
    # An export with no study id is taken as the only one of its study.
    stack_ids = sorted({(row.stack, row.stack_id) for rows in stacks.values() for row in rows})
    fallback_study_id = hashlib.sha256(repr(stack_ids).encode()).hexdigest()[:16]
    plans = []
    for name, rows in stacks.items():
        frames = _iter_frames(directory, rows, batch_result)
        if first_frame := next(frames, None):
            plans.append(
                ImportPlan(
                    name,
                    first_frame[1].shape,
                    len(rows),
                    chain([first_frame], frames),
                    rows[0].um_per_px,
                    origin=ExportOrigin(
                        study_id=rows[0].study_id or fallback_study_id,
                        **rows[0].model_dump(include={"stack_id", "um_per_px", *SHEET_FIELDS}),
                    ),
                )
            )
    return plans


def _iter_frames(
    directory: Path, rows: list[_ExportRow], batch_result: BatchResult
) -> Iterator[tuple[str, GrayImage, LabelLoader]]:
    shape = None
    for row in rows:
        with batch_result.collect_errors():
            image_path, *label_paths = get_exported_paths(directory, row.image)
            image = read_header(image_path).read_first_frame()
            if image.shape != (shape := shape or image.shape):
                raise InputError(f"{image_path}: its size differs from the stack's other frames.")
            yield row.frame, image, partial(_load_labels, row, label_paths)


def _load_labels(
    row: _ExportRow, label_paths: list[Path], image: GrayImage, um_per_px: float
) -> ImportedLabels:
    structures, layers = (read_class_values(path, image.shape) for path in label_paths)
    model_match = _MODEL_PATTERN.fullmatch(row.model)
    return ImportedLabels(
        row.classes,
        structures,
        layers,
        predicted_classes=row.predicted_classes,
        model=ModelRef(id=model_match["id"], name=model_match["name"] or model_match["id"])
        if model_match
        else None,
        status=Status(row.status),
        graders=row.grader.split(GRADER_SEPARATOR) if row.grader else (),
        graded_at=row.graded_at,
        annotations=row.model_dump(include={"whorl", "microneuroma"}, exclude_defaults=True),
    )
