"""Progress bars, messages and exit codes."""

import atexit
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from subbasal.core.errors import SubbasalError, format_error
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult

EXIT_INPUT_FAILED, EXIT_INTERRUPTED = 1, 130


@contextmanager
def run_with_progress(description: str) -> Iterator[ProgressCallback]:
    """Show a progress bar. If the block fails, exit with a message and no traceback."""
    import rich.console
    import rich.progress

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # The reader reports such files.
    atexit.register(gc.freeze)  # Saves 0.3 s of collecting torch's objects at exit.
    console = rich.console.Console(stderr=True)
    try:
        with rich.progress.Progress(
            console=console, transient=True, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task(description, total=None)
            yield lambda completed, total: bar.update(task, completed=completed, total=total)
    except (SubbasalError, OSError, MemoryError) as error:
        _exit_with_error(format_error(error))
    except KeyboardInterrupt:
        _exit_with_error("Stopped. Run the same command again to resume.", EXIT_INTERRUPTED)


def report_result(batch_result: BatchResult, summary: str) -> None:
    """Print the errors and ``summary``, and exit with code 1 if there are errors."""
    for error in batch_result.errors:
        typer.echo(error, err=True)
    print_message(summary)
    if batch_result.errors:
        raise typer.Exit(EXIT_INPUT_FAILED)


def print_message(text: str) -> None:
    """Print ``text``, with escapes for the characters that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def _exit_with_error(message: str, exit_code: int = EXIT_INPUT_FAILED) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(exit_code)
