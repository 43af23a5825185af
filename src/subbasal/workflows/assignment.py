"""Assigns each stack's patient, eye, visit and diagnosis: from a sheet, or one at a time."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subbasal.core.errors import InputError
from subbasal.core.results import BatchResult
from subbasal.io.files import normalize_name
from subbasal.io.sheets import (
    SHEET_FIELDS,
    SheetRow,
    is_site_header,
    is_visit_header,
    normalize_fields,
    read_sheet,
)
from subbasal.io.tables import write_table
from subbasal.study.patients import infer_patients
from subbasal.study.record_files import copy_validated
from subbasal.study.records import StackRecord
from subbasal.study.stack_index import normalize_stack_name, select_records
from subbasal.study.store import StudyStore
from subbasal.workflows.results import create_dataframe

if TYPE_CHECKING:
    import pandas as pd

_Changes = dict[str, dict[str, Any]]
logger = logging.getLogger(__name__)


def tabulate_stacks(study: StudyStore) -> "pd.DataFrame":
    """Return one row for each stack. See `subbasal.Study.list_stacks`."""
    records = study.list_records()
    fields = ("id", *SHEET_FIELDS, "frame_count", "um_per_px")
    metadata_columns = [column for record in records for column in record.metadata]
    rows = [
        {**record.metadata, **record.model_dump(include=set(fields)), "stack": record.name}
        for record in records
    ]
    return create_dataframe(list(dict.fromkeys(("stack", *fields, *metadata_columns))), rows)


def write_template(study: StudyStore, sheet: Path) -> BatchResult:
    """Write a sheet that lists the stacks with what is known of them."""
    if sheet.suffix.lower() == ".xlsx":
        raise InputError(f"{sheet}: the template is a CSV file. Name it .csv; Excel opens that.")
    if sheet.exists():
        raise InputError(f"{sheet} already exists. Choose another name for the template.")
    records = study.list_records()
    patients = infer_patients(records)
    metadata_columns = dict.fromkeys(column for record in records for column in record.metadata)
    rows = [
        {
            **record.metadata,
            **record.model_dump(include=set(SHEET_FIELDS)),
            "stack": record.name,
            "patient": patients[record.id],
        }
        for record in records
    ]
    write_table(sheet, ("stack", *SHEET_FIELDS, *metadata_columns), rows)
    return BatchResult(stack_count=len(rows))


def assign_from_sheet(study: StudyStore, sheet: Path) -> BatchResult:
    """Assign the stacks that ``sheet`` lists.

    Fields that the sheet has no column for are unchanged. A bad row is reported and skipped.

    Raises
    ------
    InputError
        Before anything is changed, if the sheet is malformed or could pool different visits.
    """
    rows = read_sheet(sheet)
    batch_result = BatchResult()
    records = {record.id: record for record in study.list_records()}
    changes = _collect_changes(sheet, rows, records, batch_result)
    _unify_spellings(records.values(), changes)
    _check_pooling(
        sheet,
        [copy_validated(record, **changes.get(record.id, {})) for record in records.values()],
        changes,
    )
    study.update_stacks(changes)
    if columns := dict.fromkeys(
        name for row in rows for name, cell in row.metadata.items() if cell
    ):
        logger.warning("Kept as metadata, with no effect on pooling: %s.", ", ".join(columns))
    batch_result.stack_count = len(changes)
    return batch_result


def assign_fields(
    study: StudyStore, fields_by_stack: Mapping[str, Mapping[str, str]]
) -> BatchResult:
    """Assign fields by stack name or id: all of them, or none if one is invalid."""
    records = study.list_records()
    changes: _Changes = {}
    for stack, fields in fields_by_stack.items():
        for field, value in fields.items():
            if field not in SHEET_FIELDS or not isinstance(value, str):
                raise InputError(
                    f"metadata must map {', '.join(SHEET_FIELDS)} to text, got {field}={value!r}."
                )
        (record,) = select_records(records, [stack])
        changes[record.id] = normalize_fields(fields)
    _unify_spellings(records, changes)
    study.update_stacks(changes)
    return BatchResult(stack_count=len(changes))


def _collect_changes(
    sheet: Path, rows: list[SheetRow], records: dict[str, StackRecord], batch_result: BatchResult
) -> _Changes:
    by_name = records | {normalize_stack_name(record.name): record for record in records.values()}
    changes: _Changes = {}
    contradicted_ids = set()
    for row in rows:
        with batch_result.collect_errors(str(sheet), f"row {row.row_number}"):
            if (record := by_name.get(normalize_stack_name(row.stack))) is None:
                raise InputError(_describe_unknown_stack(row.stack, records.values()))
            metadata = {
                name: cell for name, cell in (record.metadata | row.metadata).items() if cell
            }
            values = {**normalize_fields(row.fields), "metadata": metadata}
            if changes.setdefault(record.id, values) != values:
                contradicted_ids.add(record.id)
                raise InputError(
                    f"'{record.name}' is listed twice with other values, and is unchanged."
                )
    return {id_: values for id_, values in changes.items() if id_ not in contradicted_ids}


def _describe_unknown_stack(name: str, records: Iterable[StackRecord]) -> str:
    suffix = f"/{normalize_stack_name(name)}"
    similar = [
        f"'{record.name}'"
        for record in records
        if normalize_stack_name(record.name).endswith(suffix)
    ]
    hint = f" Write its whole name, such as {' or '.join(similar[:3])}." if similar else ""
    return f"the study has no stack '{name}'.{hint}"


def _unify_spellings(records: Iterable[StackRecord], changes: _Changes) -> None:
    """Give names that differ only in letter case the spelling that came first."""
    records = list(records)
    for field in ("patient", "visit", "diagnosis"):
        unchanged = (
            getattr(record, field) for record in records if field not in changes.get(record.id, {})
        )
        spellings = {normalize_name(name): name for name in unchanged}
        for values in changes.values():
            if field in values:
                values[field] = spellings.setdefault(normalize_name(values[field]), values[field])


def _check_pooling(sheet: Path, records: list[StackRecord], changes: _Changes) -> None:
    """Raise `InputError` if the sheet would pool stacks that its other cells tell apart."""
    stacks_by_patient = defaultdict(list)
    for record in (record for record in records if record.patient):
        stacks_by_patient[record.patient].append(record)
    for stacks in stacks_by_patient.values():
        has_visits = any(stack.visit for stack in stacks)
        for first, second in combinations(stacks, 2):
            is_changed = first.id in changes or second.id in changes
            if is_changed and (reason := _find_contradiction(first, second, has_visits)):
                raise InputError(
                    f"{sheet}: '{first.name}' and '{second.name}' {reason} Nothing was assigned."
                )


def _find_contradiction(first: StackRecord, second: StackRecord, has_visits: bool) -> str | None:
    """Return why two stacks of one patient may not be what they are assigned as, with a remedy."""
    columns = [
        column
        for column in first.metadata | second.metadata
        if _strip_time(first.metadata.get(column, ""))
        != _strip_time(second.metadata.get(column, ""))
    ]
    filled_columns = [
        column for column in columns if column in first.metadata and column in second.metadata
    ]
    if site_column := next(filter(is_site_header, filled_columns), None):
        return f"have one patient but differ in column '{site_column}'. Make patients unique."
    if (first.eye, first.visit) != (second.eye, second.visit):
        return None
    if first.eye and first.diagnosis and second.diagnosis not in ("", first.diagnosis):
        return "are one eye at one visit but differ in their diagnosis. Correct one."
    remedy = "Give each its own visit, or the same one if they are one visit."
    if first.visit:
        visit_column = next(filter(is_visit_header, filled_columns), None)
        return (
            f"have one visit but differ in column '{visit_column}'. Correct one."
            if visit_column
            else None
        )
    if columns:
        return f"have no visit but differ in column '{columns[0]}'. {remedy}"
    return (
        f"have no visit, but their patient's other stacks have one. {remedy}"
        if has_visits
        else None
    )


def _strip_time(cell: str) -> str:
    return re.sub(r"[ T]\d{1,2}:\d\d.*", "", cell)
