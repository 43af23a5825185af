"""The readers of a comparison: a grader, a model, a study, or the intersection of several."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

from subbasal.core.errors import InputError, ModelError, StudyError
from subbasal.core.labels import sort_classes
from subbasal.core.progress import ProgressCallback
from subbasal.core.results import BatchResult, ProgressTracker
from subbasal.io.files import NameAllocator, normalize_name
from subbasal.metrics.agreement import intersect_labels
from subbasal.models.registry import DEFAULT_MODEL, find_model
from subbasal.study.denials import apply_denial
from subbasal.study.label_resolution import LabelResolver, ResolvedLabels
from subbasal.study.labelled_frames import FrameRef, iter_frame_refs, list_grader_names
from subbasal.study.pseudonyms import NameFormatter
from subbasal.study.records import ADJUDICATION, Status
from subbasal.study.stack import StoredStack, get_reader_id
from subbasal.study.store import StudyStore
from subbasal.workflows.prediction import Predictor

STUDY_MODEL = "model"
INTERSECTION_SEPARATOR = "+"
_BUILTIN_MODELS = (STUDY_MODEL, DEFAULT_MODEL, "tracer")


class LabelSource(ABC):
    """A reader whose labels can be compared."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def load_labels(self, frame_refs: Sequence[FrameRef]) -> ResolvedLabels | None:
        """Return the reader's labels of one frame, given every stack that holds it."""

    @abstractmethod
    def format_name(self, name_formatter: NameFormatter) -> str:
        """Return the name, or a pseudonym if it identifies a person, a study or a lab's model."""


class _GraderSource(LabelSource):
    def __init__(self, name: str, reader_id: str | None = None) -> None:
        super().__init__(name)
        self._reader_id = reader_id or get_reader_id(name)

    def load_labels(self, frame_refs: Sequence[FrameRef]) -> ResolvedLabels | None:
        for frame_ref in frame_refs:
            reading = frame_ref.stack.load_reading(frame_ref.frame, self._reader_id)
            if reading is None or reading.record.status != Status.APPROVED:
                continue
            # Agreement is between independent readings, so only the grader's own denial applies.
            annotations = frame_ref.annotations
            if get_reader_id(annotations.microneuroma_by) == get_reader_id(reading.record.grader):
                reading = apply_denial(reading, annotations, frame_ref.stack.record.um_per_px)
            return replace(ResolvedLabels.from_readings([reading]), predicted_classes=())
        return None

    def format_name(self, name_formatter: NameFormatter) -> str:
        is_person = self._reader_id != ADJUDICATION
        return name_formatter.format_grader(self.name) if is_person else self.name


class _StudySource(LabelSource):
    def __init__(self, study: StudyStore) -> None:
        super().__init__(study.path.name)
        self._study = study

    def load_labels(self, frame_refs: Sequence[FrameRef]) -> ResolvedLabels | None:
        for frame_ref in (ref for ref in frame_refs if ref.study is self._study):
            resolved = LabelResolver(frame_ref.stack).resolve_frame(frame_ref.frame)
            if resolved and resolved.status != Status.REJECTED:
                return replace(resolved, predicted_classes=()) if resolved.graders else resolved
        return None

    def format_name(self, name_formatter: NameFormatter) -> str:
        return name_formatter.format_text("study", self.name)


class _ModelSource(LabelSource):
    """The model in ``directory``, or each study's own. Missing predictions are computed."""

    def __init__(self, name: str, directory: Path | None = None) -> None:
        super().__init__(name)
        self._directory = directory
        self._predictors: dict[Path, Predictor] = {}

    def load_labels(self, frame_refs: Sequence[FrameRef]) -> ResolvedLabels | None:
        for frame_ref in frame_refs:
            stack, frame = frame_ref.stack, frame_ref.frame
            # An imported study holds the predictions of its model, but not the model.
            if self._directory is None and (stored := stack.read_prediction(frame)):
                return ResolvedLabels.from_prediction(stored)
            predictor = self._get_predictor(frame_ref.study)
            if predictions := dict(predictor.iter_predictions(stack, [frame], BatchResult())):
                return ResolvedLabels.from_prediction(predictions[frame])
        return None

    def format_name(self, name_formatter: NameFormatter) -> str:
        is_builtin = self.name in _BUILTIN_MODELS
        return self.name if is_builtin else name_formatter.format_text("model", self.name)

    def _get_predictor(self, study: StudyStore) -> Predictor:
        if study.path not in self._predictors:
            model = study.copy_model(self._directory) if self._directory else None
            self._predictors[study.path] = Predictor(study, model=model)
        return self._predictors[study.path]


class _IntersectionSource(LabelSource):
    def __init__(self, name: str, sources: Sequence[LabelSource]) -> None:
        super().__init__(name)
        self._sources = sources

    def load_labels(self, frame_refs: Sequence[FrameRef]) -> ResolvedLabels | None:
        if (operands := _load_all_labels(self._sources, frame_refs)) is None:
            return None
        intersect = partial(intersect_labels, um_per_px=frame_refs[0].stack.record.um_per_px)
        classes = set.intersection(*(set(operand.all_classes) for operand in operands))
        return replace(
            operands[0],
            labels=reduce(intersect, (operand.labels for operand in operands)),
            classes=sort_classes(classes),
            predicted_classes=(),
        )

    def format_name(self, name_formatter: NameFormatter) -> str:
        return INTERSECTION_SEPARATOR.join(
            source.format_name(name_formatter) for source in self._sources
        )


def find_label_sources(studies: Sequence[StudyStore], names: Sequence[str]) -> list[LabelSource]:
    """Return the readers called ``names``.

    With no ``names`` they are the studies or, for one study, its model and the graders who have
    approved frames.
    """
    stacks = [stack for study in studies for stack in study.list_stacks()]
    graders = list_grader_names(stacks)
    sources: list[LabelSource]
    if names:
        sources = [_parse_reader(name, studies, graders) for name in names]
    elif len(studies) > 1:
        sources = [_StudySource(study) for study in studies]
    else:
        sources = [_GraderSource(name) for name in graders if _has_approved_frames(stacks, name)]
        if studies[0].settings.model:
            sources.append(_ModelSource(STUDY_MODEL))
    if len(sources) < 2:
        raise InputError("Comparing needs two readers or more: graders, models or studies.")
    allocator = NameAllocator()
    for source in sources:
        source.name = allocator.allocate(source.name)
    return sources


def iter_shared_frames(
    studies: Sequence[StudyStore],
    sources: Sequence[LabelSource],
    batch_result: BatchResult,
    progress: ProgressCallback,
) -> Iterator[tuple[FrameRef, list[ResolvedLabels]]]:
    """Yield each frame that all ``sources`` have labels for. Frames are matched by their pixels."""
    refs_by_frame_id: dict[str, list[FrameRef]] = defaultdict(list)
    for study in studies:
        for frame_ref in iter_frame_refs(study, study.list_stacks(), batch_result):
            refs_by_frame_id[frame_ref.frame.id].append(frame_ref)
    tracker = ProgressTracker(progress, len(refs_by_frame_id))
    for frame_refs in refs_by_frame_id.values():
        with batch_result.collect_errors(*frame_refs[0].error_context):
            if resolved_labels := _load_all_labels(sources, frame_refs):
                yield frame_refs[0], resolved_labels
        tracker.advance()


def _load_all_labels(
    sources: Sequence[LabelSource], frame_refs: Sequence[FrameRef]
) -> list[ResolvedLabels] | None:
    """Return each source's labels, or None if one has none. Models, being slow, are tried last."""
    labels_by_source = {}
    for source in sorted(sources, key=lambda source: isinstance(source, _ModelSource)):
        if (resolved := source.load_labels(frame_refs)) is None:
            return None
        labels_by_source[source] = resolved
    return [labels_by_source[source] for source in sources]


def _has_approved_frames(stacks: Sequence[StoredStack], grader: str) -> bool:
    reader_id = get_reader_id(grader)
    for stack in (stack for stack in stacks if reader_id in stack.list_readers()):
        with suppress(StudyError):
            readings = (stack.load_reading(frame, reader_id) for frame in stack.frames)
            if any(reading and reading.record.status == Status.APPROVED for reading in readings):
                return True
    return False


def _parse_reader(name: str, studies: Sequence[StudyStore], graders: Sequence[str]) -> LabelSource:
    if normalize_name(name) in map(normalize_name, graders):
        return _GraderSource(name)
    if name == ADJUDICATION:
        return _GraderSource(name, ADJUDICATION)
    if name == STUDY_MODEL:
        return _ModelSource(name)
    for study in studies:
        if name == study.path.name or Path(name).absolute() == study.path:
            return _StudySource(study)
    with suppress(ModelError):
        return _ModelSource(name, find_model(name))
    if INTERSECTION_SEPARATOR in name.strip(INTERSECTION_SEPARATOR):
        parts = name.split(INTERSECTION_SEPARATOR)
        return _IntersectionSource(
            name, [_parse_reader(part.strip(), studies, graders) for part in parts]
        )
    raise InputError(
        f"There is no reader '{name}'. Choose from {', '.join([*graders, STUDY_MODEL])}, "
        "a model's name or directory, or a study."
    )
