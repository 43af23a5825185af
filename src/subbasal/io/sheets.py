"""Reads spreadsheets that assign a patient, an eye, a visit and a diagnosis to each stack."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from subbasal.core.errors import InputError
from subbasal.io.files import normalize_name
from subbasal.io.tables import read_table

SHEET_FIELDS = ("patient", "eye", "visit", "diagnosis")
EYE_SYNONYMS: dict[str, Literal["OD", "OS"]] = {
    **dict.fromkeys(("od", "r", "re", "right", "right eye"), "OD"),
    **dict.fromkeys(("os", "l", "le", "left", "left eye"), "OS"),
}
_IDENTIFIER = "(id|code|no|nr|number|name)?"
_HEADER_PATTERNS = {
    "stack": re.compile(f"stack{_IDENTIFIER}"),
    "patient": re.compile(f"(patient|subject|participant){_IDENTIFIER}"),
    "eye": re.compile("eye(side)?|laterality|side|odos"),
    "visit": re.compile(
        f"(visit|timepoint|session){_IDENTIFIER}|(visit|exam|scan)?date|dateofvisit"
    ),
    "diagnosis": re.compile("diagnos[ie]s|dx"),
}
_SPREADSHEET_ERROR = re.compile(r"#+|#[A-Z/0]+[!?]?|\d[.,]\d*E\+\d+")
_PLACEHOLDER = re.compile(
    r"\W+|n[./]? ?a\.?|nan|null|none|unknown|not known|missing|tb[cd]", re.IGNORECASE
)
_FORMAT_HINT = re.compile(r"\([^)]*(/|yy|#)[^)]*\)")
_SITE_HEADER = re.compile(f"(study|trial)?(site|centre|center|clinic|hospital){_IDENTIFIER}")


@dataclass(frozen=True)
class SheetRow:
    """One row of a sheet.

    Attributes
    ----------
    row_number
        Its number in the file, from 1.
    stack
        The name or the id of its stack.
    fields
        Its cells in the columns of `SHEET_FIELDS` that the sheet has.
    metadata
        Its cells in the other columns, by header.
    """

    row_number: int
    stack: str
    fields: dict[str, str]
    metadata: dict[str, str]


def read_sheet(path: Path) -> list[SheetRow]:
    """Read a CSV or Excel sheet whose headers are `SHEET_FIELDS` or their common synonyms.

    Raises
    ------
    InputError
        If the file is malformed, or two columns could be the same field.
    """
    table = read_table(path, "stack", is_key=lambda header: _get_field(header) == "stack")
    if not table:
        raise InputError(f"{path} has no rows below its header.")
    headers = _assign_headers(path, list(next(iter(table.values()))))
    if headers.keys().isdisjoint(SHEET_FIELDS):
        raise InputError(f"{path} has none of the columns {', '.join(SHEET_FIELDS)}.")
    return [
        SheetRow(
            row_number,
            cells[headers["stack"]],
            {field: cells[headers[field]] for field in SHEET_FIELDS if field in headers},
            {header: cell for header, cell in cells.items() if header not in headers.values()},
        )
        for row_number, cells in table.items()
    ]


def normalize_fields(fields: Mapping[str, str]) -> dict[str, str]:
    """Return ``fields`` with single spaces, and the eye as OD or OS.

    Raises
    ------
    InputError
        If the eye is invalid, or the patient or visit is a placeholder, which would pool stacks.
    """
    values = {field: " ".join(value.split()) for field, value in fields.items()}
    for field in ("patient", "visit"):
        value = values.get(field, "")
        if _SPREADSHEET_ERROR.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
            raise InputError(
                f"'{value}' identifies no {field}. Enter one, or leave the cell empty."
            )
    if values.get("eye"):
        if (eye := EYE_SYNONYMS.get(values["eye"].lower().replace(".", ""))) is None:
            raise InputError(
                f"'{values['eye']}' is not an eye. Enter OD, R or right, or OS, L or left."
            )
        values["eye"] = eye
    return values


def is_visit_header(header: str) -> bool:
    """Return whether a column of this name tells visits apart."""
    return _get_field(header) == "visit"


def is_site_header(header: str) -> bool:
    """Return whether a column of this name tells sites apart, whose patient codes may repeat."""
    return bool(_SITE_HEADER.fullmatch(_normalize_header(header)))


def _normalize_header(header: str) -> str:
    return re.sub(r"[\W_]", "", _FORMAT_HINT.sub("", normalize_name(header)))


def _get_field(header: str) -> str | None:
    letters = _normalize_header(header)
    return next(
        (field for field, pattern in _HEADER_PATTERNS.items() if pattern.fullmatch(letters)), None
    )


def _assign_headers(path: Path, headers: list[str]) -> dict[str, str]:
    """Return the header of each field. The field's own name takes precedence over synonyms."""
    headers_by_field = {}
    for field in _HEADER_PATTERNS:
        matches = [header for header in headers if normalize_name(header) == field] or [
            header for header in headers if _get_field(header) == field
        ]
        if len(matches) > 1:
            raise InputError(
                f"{path}: '{matches[0]}' and '{matches[1]}' could both be the {field}. "
                f"Rename the correct one to '{field}'."
            )
        if matches:
            headers_by_field[field] = matches[0]
    return headers_by_field
