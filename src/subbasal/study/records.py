"""Every record that a study stores. docs/formats.md describes them for users."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from subbasal.core.labels import ALL_CLASSES, LabelClass

STUDY_FORMAT = 2
ADJUDICATION = "adjudication"

Id = Annotated[str, Field(pattern=r"^[0-9a-z][0-9a-z-]{0,63}$")]
"""Only ids become paths. Names never do."""
Eye = Literal["", "OD", "OS"]


def get_utc_now() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


class Record(BaseModel):
    """The base class of stored records. An alias is a field's key on disk."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


class ModelRef(Record):
    """A model, identified by the digest of its card and weights."""

    id: Id
    name: str


class StudySettings(Record):
    """``study.json``. Exports hold ``id``; ``secret``, the key of the pseudonyms, stays here."""

    format: int = STUDY_FORMAT
    id: str = ""
    secret: str = ""
    model: ModelRef | None = None
    classes: tuple[LabelClass, ...] = ALL_CLASSES
    masked: bool = False


class ExportOrigin(Record):
    """A stack as another study exported it. ``local_patient`` is the name given to its patient."""

    study_id: str
    stack_id: str
    um_per_px: float
    patient: str = ""
    eye: Eye = ""
    visit: str = ""
    diagnosis: str = ""
    local_patient: str = ""


class StackRecord(Record):
    """``stack.json`` of a stack.

    Attributes
    ----------
    signature_digests
        The lowest digests of its frames, by which a scan is matched without its `FrameIndex`.
    metadata
        The sheet's other columns.
    position
        Its sort key among the study's stacks.
    source
        The scan's directory or file, relative to the study; empty if unknown.
    imported_from
        What the export said that it was last imported from.
    removed
        Why it is no longer part of the study. Its files stay.
    """

    id: Id
    name: str
    shape: tuple[int, int]
    frame_count: int
    um_per_px: float = Field(gt=0)
    signature_digests: tuple[Id, ...] = Field(default=(), alias="landmarks")
    hrt_prefix: str = ""
    patient: str = ""
    eye: Eye = ""
    visit: str = ""
    diagnosis: str = ""
    metadata: dict[str, str] = {}
    position: int = 0
    source: str = ""
    imported_from: ExportOrigin | None = None
    removed: Literal["", "manually", "superseded"] = ""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def eye_key(self) -> tuple[str, ...]:
        """The key that the stacks of one eye at one visit share; unique if unassigned."""
        return (self.patient, self.eye, self.visit) if self.patient and self.eye else (self.id,)


class StackList(Record):
    """``stacks.json``: a cache of every `StackRecord`."""

    stacks: tuple[StackRecord, ...] = ()


class FrameRecord(Record):
    """A ``removed`` frame was replaced in its scan or moved to another. Its files stay."""

    id: Id
    name: str
    digest: Id
    removed: bool = False


class FrameIndex(Record):
    """``frames.json`` of a stack, in order."""

    frames: tuple[FrameRecord, ...] = ()


class FrameAnnotations(Record):
    """A frame's flags, which all graders share. ``artifacts`` are outlines as (row, column)."""

    whorl: bool = False
    microneuroma: bool | None = None
    microneuroma_by: str = ""
    artifacts: tuple[tuple[tuple[float, float], ...], ...] = ()


class StackAnnotations(Record):
    """``marks.json`` of a stack, by frame id."""

    frames: dict[Id, FrameAnnotations] = {}


class PredictionRecord(Record):
    """The record in a prediction's PNG. ``neuroma_logit`` is that of its strongest neuroma."""

    model: ModelRef
    classes: tuple[LabelClass, ...]
    um_per_px: float
    uncertainty: float
    neuroma_logit: float | None = Field(default=None, alias="neuroma_odds")
    has_folds: bool = False
    excludes_non_tissue: bool = False


class Status(StrEnum):
    """How far a frame has come."""

    UNSEGMENTED = "not segmented"
    PREDICTED = "predicted"
    CORRECTED = "corrected"
    APPROVED = "approved"
    REJECTED = "rejected"


ReadingStatus = Literal[Status.CORRECTED, Status.APPROVED, Status.REJECTED]


class Provenance(Record):
    """The source of a reading's initial labels. ``model`` predicted those that were predicted."""

    kind: Literal["prediction", "colleague", "import", "nothing"]
    model: ModelRef | None = None
    grader: str = ""


class TrunkChoice(Record):
    """A grader's decision on the fibre through ``points`` (row, column), which outlives edits."""

    points: tuple[tuple[float, float], ...]
    is_trunk: bool


class ReadingRecord(Record):
    """The record in a reading's PNG.

    The grader annotated ``classes``. ``predicted_classes`` are present too, but unchecked.
    """

    grader: str
    status: ReadingStatus
    classes: tuple[LabelClass, ...]
    predicted_classes: tuple[LabelClass, ...] = ()
    start: Provenance
    at: datetime = Field(default_factory=get_utc_now)
    rejection_reason: str = ""
    trunk_choices: tuple[TrunkChoice, ...] = ()


class GraderState(Record):
    """``graders/<id>.json``: a grader's position, and their approved frames in each stack."""

    start_from: Literal["prediction", "blank"] = "prediction"
    stack: Id | None = None
    frames: dict[Id, Id] = {}
    approved: dict[Id, int] = {}


FrameKey = tuple[Id, Id]
"""A stack's id and a frame's."""


class Selection(Record):
    """``selections/<id>.json``: the frames that an eye's metrics are pooled from.

    A slot lists the frames drawn for it in turn; the first that is neither rejected nor whorl
    counts. A grader chose the ``added`` ones; ``declined`` ones are not drawn again. An incomplete
    selection is filled up when the eye no longer has ``eye_frame_count`` frames.
    """

    slots: tuple[tuple[FrameKey, ...], ...] = ()
    added: tuple[FrameKey, ...] = ()
    declined: tuple[FrameKey, ...] = ()
    eye_frame_count: int = Field(default=0, alias="frames_seen")


class ScreeningProbabilities(Record):
    """``screenings/<classifier id>.json`` of a stack, by frame id."""

    frames: dict[Id, float] = {}


class PseudonymTable(Record):
    """``codes.json``: the pseudonym of each name, by kind."""

    codes: dict[str, dict[str, str]] = {}


class AuditEvent(Record):
    """One line of a file in ``audit/``."""

    at: datetime = Field(default_factory=get_utc_now)
    user: str
    action: str
    stack: Id | None = None
    details: dict[str, JsonValue] = {}
