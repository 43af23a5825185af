"""The commands. Each parses its options, calls `subbasal.Study`, and reports the result."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import subbasal
from subbasal.cli.console import print_message, report_result, run_with_progress
from subbasal.cli.options import (
    DeviceOption,
    GraderOption,
    NamesOption,
    OutputDirectoryOption,
    OutputStudyOption,
    PixelSizeOption,
    SchedulerOption,
    StudiesArgument,
    StudyArgument,
    VariadicOptionsCommand,
)
from subbasal.core.errors import InputError
from subbasal.core.results import pluralize

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Show the version.")] = False,
) -> None:
    """Segment, correct and measure corneal confocal microscopy. Alone, it opens a sample scan."""
    if version:
        print_message(subbasal.__version__)
        raise typer.Exit
    if context.invoked_subcommand is None:
        view_scans()


@app.command("view")
def view_scans(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="Scans, or a study.", exists=True)
    ] = None,
) -> None:
    """Open scans or a study in napari, with the panel."""
    from subbasal.cli.window import open_window

    open_window(paths or [])


@app.command("segment")
def segment_scans(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Directories or files of frames.")
    ],
    study_path: OutputStudyOption,
    model: Annotated[
        str | None, Option(help="A model's name or directory. By default the study's own.")
    ] = None,
    um_per_px: PixelSizeOption = None,
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Segment scans into a study. Run it again to resume after a stop."""
    with run_with_progress("Segmenting") as progress:
        result = subbasal.Study(study_path).segment_scans(
            paths,
            model=model,
            um_per_px=um_per_px,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
    report_result(result, result.format_summary(f"segmented in {study_path}"))


@app.command("export")
def export_labels(
    study_path: StudyArgument,
    output_directory: OutputDirectoryOption,
    include_unapproved: Annotated[
        bool, Option("--all", help="Every frame, not only the approved.")
    ] = False,
    names: Annotated[bool, Option("--names", help="Names in place of codes.")] = False,
    neuronj: Annotated[bool, Option("--neuronj", help="Write NeuronJ tracings too.")] = False,
    grader: GraderOption = None,
) -> None:
    """Export approved frames with their labels, as PNG files."""
    with run_with_progress("Exporting") as progress:
        result = subbasal.Study.open(study_path).export_labels(
            output_directory,
            include_unapproved=include_unapproved,
            names=names,
            neuronj=neuronj,
            grader=grader,
            progress=progress,
        )
    report_result(result, result.format_summary(f"exported to {output_directory}"))


@app.command("import")
def import_labels(
    images: Annotated[
        Path,
        Argument(help="Frames, a subbasal export, or directories named after layers.", exists=True),
    ],
    study_path: OutputStudyOption,
    masks: Annotated[
        Path | None, Option(help="Masks or NeuronJ tracings, named like the frames.", exists=True)
    ] = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Whose labels these are.")] = None,
    um_per_px: PixelSizeOption = None,
) -> None:
    """Import labelled frames into a study, as approved."""
    with run_with_progress("Importing") as progress:
        result = subbasal.Study(study_path).import_labels(
            images, masks=masks, grader=grader, um_per_px=um_per_px, progress=progress
        )
    report_result(result, result.format_summary(f"imported into {study_path}"))


@app.command("assign")
def assign_metadata(
    study_path: StudyArgument,
    sheet: Annotated[
        Path,
        Argument(
            help="A CSV or .xlsx file with the columns stack, patient, eye, visit, diagnosis."
        ),
    ],
    template: Annotated[bool, Option("--template", help="Write SHEET, to be filled in.")] = False,
) -> None:
    """Assign each stack's patient, eye, visit and diagnosis."""
    with run_with_progress("Assigning"):
        study = subbasal.Study.open(study_path)
        result = study.write_metadata_template(sheet) if template else study.assign_metadata(sheet)
    verb = f"listed in {sheet}" if template else "assigned"
    report_result(result, f"{pluralize(result.stack_count, 'stack')} {verb}")


@app.command("remove")
def remove_stacks(
    study_path: StudyArgument,
    stacks: Annotated[list[str], Argument(metavar="STACK...", help="Stacks' names or ids.")],
    restore: Annotated[bool, Option("--restore", help="Bring removed stacks back.")] = False,
) -> None:
    """Take stacks out of a study. Their readings are kept, and return with --restore."""
    with run_with_progress("Removing"):
        study = subbasal.Study.open(study_path)
        result = study.restore_stacks(stacks) if restore else study.remove_stacks(stacks)
    verb = "restored" if restore else "removed"
    report_result(result, f"{pluralize(result.stack_count, 'stack')} {verb}")


@app.command("measure")
def measure_eyes(
    study_path: StudyArgument,
    output_directory: OutputDirectoryOption,
    approved: Annotated[
        bool, Option("--approved", help="Leave out frames that are not approved.")
    ] = False,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Pool all of an eye's frames, not its selection.")
    ] = False,
    names: NamesOption = True,
    grader: GraderOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write frames.csv, eyes.csv and report.html."""
    with run_with_progress("Measuring") as progress:
        subbasal.MeasurementResult.check_output_directory(output_directory)
        result = subbasal.Study.open(study_path).measure_eyes(
            approved=approved,
            every_frame=every_frame,
            grader=grader,
            names=names,
            scheduler=scheduler,
            progress=progress,
        )
        result.write(output_directory)
    report_result(
        result.batch_result, result.batch_result.format_summary(f"measured in {output_directory}")
    )


@app.command("compare", cls=VariadicOptionsCommand)
def compare_readers(
    study_paths: StudiesArgument,
    output_directory: OutputDirectoryOption,
    readers: Annotated[
        list[str] | None,
        Option(
            metavar="A B...",
            help="Graders, models or studies, the reference first. A+B is what both traced.",
        ),
    ] = None,
    names: NamesOption = None,
) -> None:
    """Compare graders, models or studies with the first, on the frames that they share.

    A masked study gets codes unless --names is given.
    """
    with run_with_progress("Comparing") as progress:
        subbasal.ComparisonResult.check_output_directory(output_directory)
        study, *other_studies = map(subbasal.Study.open, study_paths)
        result = study.compare_readers(
            readers or (), other_studies=other_studies, names=names, progress=progress
        )
        result.write(output_directory)
    report_result(
        result.batch_result, result.batch_result.format_summary(f"compared in {output_directory}")
    )


@app.command("train", cls=VariadicOptionsCommand)
def train_model(
    study_paths: StudiesArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="MODEL", help="The directory of the new model.")
    ],
    recipe: Annotated[Literal["finetune", "paper", "tracer", "screening"], Option()] = "finetune",
    model: Annotated[
        str | None, Option(metavar="START", help="The model to start from. By default the study's.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="N", help="Cross-validate by patient.")] = None,
    grader: GraderOption = None,
    device: DeviceOption = None,
    length: Annotated[
        float | None, Option(help="A factor on the recipe's number of steps.")
    ] = None,
    seed: Annotated[int | None, Option(help="The seed of the split and of the training.")] = None,
    members: Annotated[
        int | None, Option(help="The paper's recipe: networks for each stage.")
    ] = None,
    width: Annotated[
        int | None, Option(help="The paper's recipe: the first block's channels.")
    ] = None,
    weights: Annotated[
        Path | None, Option(help="Screening: a local file of ImageNet weights.", exists=True)
    ] = None,
    positive: Annotated[
        list[str] | None,
        Option(metavar="DIAGNOSIS...", help="Screening: the diagnoses that count as positive."),
    ] = None,
) -> None:
    """Train a model on approved frames. Run it again to resume after a stop."""
    options = {
        "recipe": recipe,
        "folds": folds,
        "length": length,
        "seed": seed,
        "members": members,
        "width": width,
        "weights": weights,
    }
    with run_with_progress("Training") as progress:
        from subbasal.workflows.training import check_model_directory, parse_settings

        try:
            settings = parse_settings(
                {name: value for name, value in options.items() if value is not None}
            )
        except InputError as error:
            raise typer.BadParameter(str(error)) from error
        check_model_directory(output_directory)
        study, *other_studies = map(subbasal.Study.open, study_paths)
        plan = study.plan_training(
            other_studies=other_studies,
            model=model,
            grader=grader,
            device=device,
            positive_diagnoses=positive or (),
            **dict(settings),
        )
        print_message(plan.description)
        result = plan.run(output_directory, progress)
    locations = f"The model is in {output_directory}, and its report in {result.report_path}"
    report_result(plan.batch_result, f"{result.summary}\n{locations}")


@app.command("screen")
def screen_frames(
    study_path: StudyArgument,
    output_directory: OutputDirectoryOption,
    model: Annotated[
        str | None, Option(help="A trained classifier, or a segmentation model.")
    ] = None,
    confidence: Annotated[
        float, Option(min=0.5, max=1, help="Frames under this are set aside for a person.")
    ] = 0.9,
    names: NamesOption = True,
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Rank frames and patients by presumed microneuromas, in two tables and a report."""
    with run_with_progress("Screening") as progress:
        subbasal.ScreeningResult.check_output_directory(output_directory)
        result = subbasal.Study.open(study_path).screen_frames(
            model,
            confidence=confidence,
            names=names,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
        result.write(output_directory)
    summary = result.batch_result.format_summary(f"screened in {output_directory}")
    report_result(result.batch_result, f"{result.scorer.description}\n{summary}")


@app.command("simulate")
def simulate_frames(
    output_directory: OutputDirectoryOption,
    frame_count: Annotated[int, Option("--frames", metavar="N", min=1)] = 20,
    seed: Annotated[int, Option(metavar="S", min=0)] = 0,
    kind: Annotated[
        Literal["frames", "sequence", "volume"], Option(help="Unrelated frames, or one eye's scan.")
    ] = "frames",
) -> None:
    """Write simulated frames with their labels, in the export's layout."""
    with run_with_progress("Simulating") as progress:
        from subbasal.workflows.simulation import simulate_export

        result = simulate_export(
            output_directory, frame_count=frame_count, seed=seed, kind=kind, progress=progress
        )
    report_result(result, result.format_summary(f"simulated in {output_directory}"))
