"""Writes CSV files that Excel opens correctly, and reads the CSV and workbook files it saves."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any

from subbasal.core.errors import InputError
from subbasal.io.files import write_atomically

Cell = str | int | float | bool | None
Row = Mapping[str, Cell]
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write a CSV file atomically, as UTF-8 with a byte-order mark.

    Parameters
    ----------
    path
        The file.
    columns
        The header, which selects and orders the cells of each row.
    rows
        Cells by column. Booleans become "yes" and "no", floats get 8 significant digits, and
        missing cells are empty.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_format_cell(row.get(column)) for column in columns] for row in rows)
    write_atomically(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def _format_cell(value: Cell) -> str | int | None:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.8g}"
    # Excel would evaluate such text as a formula; a leading apostrophe prevents that.
    return f"'{value}" if isinstance(value, str) and _FORMULA_PREFIX.match(value) else value


def read_table(
    path: Path, key_column: str, *, is_key: Callable[[str], bool] | None = None
) -> dict[int, dict[str, str]]:
    """Read a CSV or ``.xlsx`` file as text.

    Parameters
    ----------
    path
        The file. A CSV file is UTF-8, and delimited by commas, semicolons or tabs.
    key_column
        A lowercase column name. The header is the first row with this name, in any letter case,
        and at least one more.
    is_key
        A predicate on lowercase names, which replaces the comparison with ``key_column``.

    Returns
    -------
    dict
        The non-empty rows below the header by row number, from 1. Each maps headers to cells.

    Raises
    ------
    InputError
        If the file is malformed, or has no such header.
    """
    is_workbook = path.suffix.lower() == ".xlsx"
    tables = []
    for rows in _read_worksheets(path) if is_workbook else _read_csv_dialects(path):
        numbered_rows = enumerate(rows, start=1)
        if header := _find_header(numbered_rows, is_key or key_column.__eq__):
            tables.append(_parse_rows(path, header, numbered_rows))
            if not is_workbook:
                break
    if len(tables) > 1:
        raise InputError(f"{path} has several worksheets with a column '{key_column}'. Keep one.")
    if tables:
        return tables[0]
    raise InputError(
        f"{path} has no header row with a column '{key_column}' and at least one more."
    )


def _find_header(
    rows: Iterator[tuple[int, list[str]]], is_key: Callable[[str], bool]
) -> list[str] | None:
    with suppress(InputError):  # Quoted cells are malformed under the wrong delimiter.
        for _, row in rows:
            header = [cell.strip() for cell in row]
            if any(is_key(name.lower()) for name in header) and sum(map(bool, header)) > 1:
                return header
    return None


def _read_csv_dialects(path: Path) -> Iterator[Iterator[list[str]]]:
    """Yield the file's rows as split by each delimiter that spreadsheets write."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not a UTF-8 CSV file. In Excel, save it as "CSV UTF-8" or as .xlsx.'
        ) from error
    for delimiter in ",;\t":
        yield _split_csv(path, text, delimiter)


def _split_csv(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    row_count = 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            row_count += 1
            yield row
    except csv.Error as error:
        raise InputError(
            f"{path}, row {row_count + 1}: a quotation mark is misplaced or not closed ({error})."
        ) from error


def _read_worksheets(path: Path) -> Iterator[Iterator[list[str]]]:
    import openpyxl

    content = io.BytesIO(path.read_bytes())
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of unsupported features.
            workbook = openpyxl.load_workbook(content, data_only=True)
    except Exception as error:  # The zip and XML parsers raise many error classes.
        raise InputError(f"{path} is damaged, or is not an Excel workbook ({error}).") from error
    for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
        rows = [[_format_workbook_cell(cell) for cell in row] for row in sheet.iter_rows()]
        for merged_range in sheet.merged_cells.ranges:
            column_index = merged_range.min_col - 1
            for row in rows[merged_range.min_row : merged_range.max_row]:
                row[column_index] = rows[merged_range.min_row - 1][column_index]
        yield iter(rows)


def _format_workbook_cell(cell: Any) -> str:
    """Return a cell as Excel displays it: dates without a time, and codes with leading zeros."""
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return f"{value:0{len(cell.number_format)}d}"
    return "" if value is None else str(value)


def _parse_rows(
    path: Path, header: list[str], rows: Iterable[tuple[int, list[str]]]
) -> dict[int, dict[str, str]]:
    names = [name.lower() for name in header if name]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named '{duplicates[0]}'.")
    table = {}
    for row_number, row in rows:
        cells = list(zip_longest(header, (cell.strip() for cell in row), fillvalue=""))
        if any(cell and not name for name, cell in cells[len(header) :]):
            raise InputError(f"{path}, row {row_number}: there are more cells than the header has.")
        if any(cell for _, cell in cells):
            table[row_number] = {
                name or f"column {index}": _unescape_formula(cell)
                for index, (name, cell) in enumerate(cells[: len(header)], start=1)
            }
    return table


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell
