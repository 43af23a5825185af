"""Renders HTML reports from their templates."""

import math
from datetime import date
from pathlib import Path

import jinja2

from subbasal._version import __version__
from subbasal.io.files import write_atomically

REPORT_FILE = "report.html"


def write_report(output_directory: Path, kind: str, **context: object) -> None:
    """Render the template ``kind`` with the variables ``context`` into `REPORT_FILE`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("subbasal.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = format_number
    page = environment.get_template(f"{kind}.html").render(
        kind=kind, version=__version__, today=date.today(), **context
    )
    write_atomically(output_directory / REPORT_FILE, page.encode(errors="replace"))


def format_number(value: float | None) -> str:
    """Return three significant digits, or a dash for an undefined value."""
    if value is None or not math.isfinite(value):
        return "–"
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), 4) if value else 0
    return f"{value:.{decimals}f}"
