"""`Study`, through which the command line, napari and scripts work on a study."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from subbasal.core.errors import StudyError
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.core.results import BatchResult
from subbasal.grading import flush_open_sessions
from subbasal.study.store import StudyStore, is_study
from subbasal.workflows import assignment, export, importing, removal, segmentation
from subbasal.workflows.comparison import ComparisonResult, compare_readers
from subbasal.workflows.measurement import MeasurementOptions, MeasurementResult, measure_eyes
from subbasal.workflows.screening import ScreeningResult, screen_frames

if TYPE_CHECKING:
    import pandas as pd

    from subbasal.workflows.training import TrainingPlan, TrainingResult

StrPath = str | PathLike[str]


class Study:
    """A directory that holds a trial's frames, predictions and graders' work.

    A `Study` is only a handle: each method reads the directory's current state, after saving the
    pending edits of any window in this process. Bad input raises `InputError`, and any other
    problem that a user can correct raises `SubbasalError`. Methods that process many frames
    skip the bad ones, and list them in the result's ``errors``.

    Each slow method takes ``progress``, a function that receives the completed and the total
    number of steps.

    Parameters
    ----------
    path
        The study's directory. It is not checked: `add_scans`, `segment_scans` and `import_labels`
        create the study if it does not exist. Use `open` or `create` to fail early.

    Examples
    --------
    >>> study = subbasal.Study.create("trial")
    >>> study.add_scans(["scans"])
    >>> study.segment_stacks()
    >>> study.measure_eyes().write("numbers")
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @classmethod
    def create(cls, path: StrPath) -> "Study":
        """Create an empty study in the new or empty directory ``path``."""
        if is_study(Path(path)):
            raise StudyError(f"{path} is already a study. Use Study.open to open it.")
        return cls(StudyStore.open_or_create(Path(path)).path)

    @classmethod
    def open(cls, path: StrPath) -> "Study":
        """Open the study in ``path``, and migrate it if it has an earlier format."""
        return cls(StudyStore(Path(path)).path)

    def list_stacks(self) -> "pd.DataFrame":
        """Return each stack's name, id, patient, eye, visit, diagnosis, size and other metadata."""
        return assignment.tabulate_stacks(self._open_store())

    def list_diagnoses(self) -> list[str]:
        """Return the distinct diagnoses of the stacks, sorted."""
        return sorted({record.diagnosis for record in StudyStore(self.path).list_records()} - {""})

    def add_scans(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        um_per_px: float | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> BatchResult:
        """Copy scans into the study. One that the study already has is recognised by its pixels.

        Parameters
        ----------
        paths
            Files, or directories that are searched recursively.
        um_per_px
            The pixel size in µm, for scans of one frame size. A 384 px frame is 400 µm by default.
        progress
            Receives the frames copied.
        """
        flush_open_sessions(self.path)
        return segmentation.copy_scans(_list_paths(paths), self.path, um_per_px, progress)

    def segment_stacks(
        self,
        stacks: Sequence[str] | None = None,
        *,
        model: str | Path | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> BatchResult:
        """Segment the frames that have no prediction yet. Graders' work never changes.

        Parameters
        ----------
        stacks
            Names or ids; all stacks by default.
        model
            A model's name or directory. It becomes the study's model, for all stacks.
        device
            "cuda", "mps" or "cpu"; by default the fastest that works.
        scheduler
            The address of a Dask scheduler to distribute the stacks over.
        progress
            Receives the frames segmented.
        """
        return segmentation.segment_stacks(
            self._open_store(),
            stacks,
            model=model,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )

    def segment_scans(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        um_per_px: float | None = None,
        model: str | Path | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> BatchResult:
        """Run `add_scans`, then `segment_stacks` on those scans, with the same parameters.

        With a ``model``, or with the study's own directory among ``paths``, all stacks are
        segmented. A bad model or device fails before anything is written.
        """
        flush_open_sessions(self.path)
        return segmentation.segment_scans(
            _list_paths(paths),
            self.path,
            model=model,
            um_per_px=um_per_px,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )

    def import_labels(
        self,
        images: StrPath,
        *,
        masks: StrPath | None = None,
        grader: str | None = None,
        um_per_px: float | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> BatchResult:
        """Import labelled frames as approved. A grader's existing labels are never replaced.

        Parameters
        ----------
        images
            Frames; or, without ``masks``, an export or directories named after the layers.
        masks
            Masks or NeuronJ tracings, named like the frames.
        grader
            Whose labels these are; by default the export's graders, or "imported".
        um_per_px
            As for `add_scans`.
        progress
            Receives the steps completed.
        """
        flush_open_sessions(self.path)
        return importing.import_labels(
            Path(images),
            self.path,
            masks=None if masks is None else Path(masks),
            grader=grader,
            um_per_px=um_per_px,
            progress=progress,
        )

    def assign_metadata(self, metadata: StrPath | Mapping[str, Mapping[str, str]]) -> BatchResult:
        """Set the stacks' patient, eye, visit and diagnosis. Omitted fields are unchanged.

        Parameters
        ----------
        metadata
            A CSV or ``.xlsx`` sheet, or the fields by stack name or id, such as
            ``{"P1/OD": {"patient": "P1", "eye": "right"}}``.
        """
        if isinstance(metadata, Mapping):
            return assignment.assign_fields(self._open_store(), metadata)
        return assignment.assign_from_sheet(self._open_store(), Path(metadata))

    def write_metadata_template(self, path: StrPath) -> BatchResult:
        """Write a new CSV sheet that lists the stacks, to be filled in for `assign_metadata`."""
        return assignment.write_template(self._open_store(), Path(path))

    def remove_stacks(self, stacks: Sequence[str]) -> BatchResult:
        """Take out ``stacks``, by name or id. Their readings are kept for `restore_stacks`."""
        return removal.remove_stacks(self._open_store(), stacks)

    def restore_stacks(self, stacks: Sequence[str]) -> BatchResult:
        """Bring back removed ``stacks``, given by name or id."""
        return removal.restore_stacks(self._open_store(), stacks)

    def measure_eyes(
        self,
        *,
        approved: bool = False,
        every_frame: bool = False,
        grader: str | None = None,
        names: bool | None = None,
        scheduler: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> MeasurementResult:
        """Compute the clinical metrics of each frame and eye. Rejected frames are left out.

        Parameters
        ----------
        approved
            Leave out the frames that are not approved.
        every_frame
            Pool all of an eye's frames, not only its selection.
        grader
            Use only this grader's readings.
        names
            Whether the result has names or pseudonyms; by default pseudonyms in a masked study.
        scheduler
            The address of a Dask scheduler to distribute the eyes over.
        progress
            Receives the frames measured.

        Returns
        -------
        MeasurementResult
            The tables ``frames`` and ``eyes``.
        """
        options = MeasurementOptions(approved, grader, every_frame)
        return measure_eyes(
            self._open_store(), options, names=names, scheduler=scheduler, progress=progress
        )

    def compare_readers(
        self,
        readers: Sequence[str] = (),
        *,
        other_studies: Sequence["Study"] = (),
        reference: str = "",
        names: bool | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> ComparisonResult:
        """Compare each reader with the first, on the frames that all have labels for.

        Parameters
        ----------
        readers
            Graders, "adjudication", "model", other models, or studies; "A+B" is what both traced.
            By default the studies or, with one study, its graders and its model.
        other_studies
            Studies whose frames are matched with this one's by their pixels.
        reference
            A reader to put first, if there is one of that name.
        names
            As for `measure_eyes`.
        progress
            Receives the frames compared.
        """
        stores = [study._open_store() for study in (self, *other_studies)]
        return compare_readers(
            stores, readers=readers, reference=reference, names=names, progress=progress
        )

    def screen_frames(
        self,
        model: str | Path | None = None,
        *,
        confidence: float = 0.9,
        names: bool | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> ScreeningResult:
        """Give each frame the probability that it holds a presumed microneuroma.

        Parameters
        ----------
        model
            A trained classifier or a segmentation model; by default the study's model.
        confidence
            Frames for which ``max(p, 1 - p)`` is lower are set aside for a person.
        names
            As for `measure_eyes`.
        device, scheduler
            As for `segment_stacks`.
        progress
            Receives the frames scored.
        """
        return screen_frames(
            self._open_store(),
            model,
            confidence=confidence,
            names=names,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )

    def export_labels(
        self,
        output_directory: StrPath,
        *,
        include_unapproved: bool = False,
        names: bool = False,
        neuronj: bool = False,
        grader: str | None = None,
        stacks: Sequence[str] | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> BatchResult:
        """Write the approved frames and their labels as PNG files, with a table.

        Parameters
        ----------
        output_directory
            A new or empty directory, or one that holds an unchanged export of these stacks.
        include_unapproved
            Export every frame that has labels.
        names
            Write names in place of pseudonyms, and leave burnt-in text in the images.
        neuronj
            Write the nerves as NeuronJ tracings too.
        grader
            Use only this grader's readings.
        stacks
            Names or ids; all stacks by default.
        progress
            Receives the frames read.
        """
        return export.export_labels(
            self._open_store(),
            Path(output_directory),
            include_unapproved=include_unapproved,
            names=names,
            neuronj=neuronj,
            grader=grader,
            stacks=stacks,
            progress=progress,
        )

    def plan_training(
        self,
        *,
        other_studies: Sequence["Study"] = (),
        model: str | Path | None = None,
        grader: str | None = None,
        device: str | None = None,
        positive_diagnoses: Sequence[str] = (),
        progress: ProgressCallback = ignore_progress,
        **settings: Any,
    ) -> "TrainingPlan":
        """Collect the approved frames and estimate the training time, without training yet.

        Parameters
        ----------
        other_studies
            Studies whose approved frames are used too.
        model
            The model to start from; by default the study's.
        grader
            Use only this grader's readings.
        device
            As for `segment_stacks`.
        positive_diagnoses
            For the recipe "screening": the diagnoses that count as positive. Without any,
            patients are not scored.
        progress
            Receives the steps of the planning.
        **settings
            ``recipe``, ``length``, ``seed``, ``folds``, ``members``, ``width`` and ``weights``,
            as for ``subbasal train``.
        """
        from subbasal.workflows.training import parse_settings, plan_training  # Imports torch.

        return plan_training(
            [study._open_store() for study in (self, *other_studies)],
            parse_settings(settings),
            initial_model=model,
            grader=grader,
            device=device,
            positive_diagnoses=positive_diagnoses,
            progress=progress,
        )

    def train_model(
        self,
        output_directory: StrPath,
        *,
        progress: ProgressCallback = ignore_progress,
        **options: Any,
    ) -> "TrainingResult":
        """Train a model on the approved frames. The study keeps the model that it has.

        Parameters
        ----------
        output_directory
            A new or empty directory for the model. The report is written beside it.
        progress
            Receives the training steps completed.
        **options
            The parameters of `plan_training`.
        """
        return self.plan_training(**options).run(Path(output_directory), progress)

    def _open_store(self) -> StudyStore:
        flush_open_sessions(self.path)
        return StudyStore(self.path)


def _list_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
