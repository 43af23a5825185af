"""Results that consist of tables and a report. Computing one writes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from subbasal.core.results import BatchResult
from subbasal.io.output_directory import check_output_directory, replace_output
from subbasal.io.tables import Row, write_table
from subbasal.reports.pages import REPORT_FILE, write_report
from subbasal.study.pseudonyms import NameFormatter

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class TabularResult(ABC):
    """The base class of results with pandas tables.

    Attributes
    ----------
    batch_result
        The number of frames behind the tables, and the inputs that were skipped.
    """

    KIND: ClassVar[str]
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]]

    batch_result: BatchResult
    name_formatter: NameFormatter

    def __repr__(self) -> str:
        tables = (f"{name}: {len(rows)} rows" for name, rows in self._rows.items())
        return f"<{type(self).__name__} {', '.join(tables)}; {len(self.errors)} errors>"

    @property
    def errors(self) -> list[str]:
        """One message for each frame or stack that was skipped, with its cause."""
        return self.batch_result.errors

    @classmethod
    def check_output_directory(cls, output_directory: str | Path) -> None:
        """Raise `InputError` if `write` would refuse ``output_directory``."""
        check_output_directory(Path(output_directory), cls.KIND, cls._list_file_names())

    def write(self, output_directory: str | Path) -> Path:
        """Write a CSV file for each table, and an HTML report.

        The files hold the computed values, whatever has been done to the DataFrames since.

        Parameters
        ----------
        output_directory
            An earlier result of the same kind in it is replaced, as a whole or not at all.

        Returns
        -------
        Path
            The report.

        Raises
        ------
        InputError
            If a file that was edited, or that subbasal did not write, would be replaced.
        """
        output_directory = Path(output_directory)
        errors = self.name_formatter.format_errors(self.errors)
        with replace_output(
            output_directory, self.KIND, self._list_file_names()
        ) as staging_directory:
            write_report(
                staging_directory, self.KIND, errors=errors, **self._build_report_context()
            )
            for name, rows in self._rows.items():
                write_table(staging_directory / f"{name}.csv", self.COLUMNS[name], rows)
            self.name_formatter.save_key()
        return output_directory / REPORT_FILE

    @abstractmethod
    def _build_rows(self) -> dict[str, list[Row]]:
        """Return the rows of each table in `COLUMNS`."""

    @abstractmethod
    def _build_report_context(self) -> dict[str, object]:
        """Return the variables of the report's template."""

    @cached_property
    def _rows(self) -> dict[str, list[Row]]:
        return self._build_rows()

    @classmethod
    def _list_file_names(cls) -> list[str]:
        return [REPORT_FILE, *(f"{name}.csv" for name in cls.COLUMNS)]

    def _create_dataframe(self, name: str) -> "pd.DataFrame":
        return create_dataframe(self.COLUMNS[name], self._rows[name])


def create_dataframe(columns: Sequence[str], rows: Sequence[Row]) -> "pd.DataFrame":
    """Return ``rows`` as a DataFrame in which an undefined number is NaN."""
    import pandas as pd  # Imported on first use, since the command line never needs it.

    table = pd.DataFrame(list(rows), columns=list(columns))
    return table.astype(dict.fromkeys(table.columns[table.isna().all()], float)) if rows else table
