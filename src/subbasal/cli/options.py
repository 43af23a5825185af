"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from subbasal.core.errors import InputError

_VARIADIC_OPTIONS = ("--readers", "--positive")


class VariadicOptionsCommand(TyperCommand):
    """Lets ``--readers A B`` stand for ``--readers A --readers B``, and ``--positive`` too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat a variadic option before each of its values."""
        expanded: list[str] = []
        for argument in args:
            option = expanded[-2] if len(expanded) > 1 else ""
            is_continuation = option in _VARIADIC_OPTIONS and not argument.startswith("-")
            expanded += [option, argument] if is_continuation else [argument]
        return super().parse_args(ctx, expanded)


def _validate_pixel_size(um_per_px: float | None) -> float | None:
    if um_per_px is not None:
        from subbasal.core.pixel_size import check_pixel_size

        try:
            check_pixel_size(um_per_px)
        except InputError as error:
            raise typer.BadParameter(str(error)) from error
    return um_per_px


StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="A study's directory.", exists=True)]
StudiesArgument = Annotated[
    list[Path], Argument(metavar="STUDY...", help="Studies' directories.", exists=True)
]
NamesOption = Annotated[
    bool | None, Option("--names/--no-names", help="Names, or codes in their place.")
]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to distribute the stacks over.")
]
OutputStudyOption = Annotated[
    Path, Option("--out", metavar="STUDY", help="The study to create, or to add to.")
]
OutputDirectoryOption = Annotated[
    Path, Option("--out", metavar="DIR", help="The directory to write to.")
]
GraderOption = Annotated[str | None, Option(metavar="NAME", help="Use only this grader's labels.")]
DeviceOption = Annotated[
    str | None, Option(metavar="D", help="cuda, mps or cpu. By default the fastest that works.")
]
PixelSizeOption = Annotated[
    float | None,
    Option(
        metavar="X",
        help="Pixel size in µm. A 384 px frame is 400 µm by default.",
        callback=_validate_pixel_size,
    ),
]
