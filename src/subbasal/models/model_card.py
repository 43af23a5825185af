"""The schema of ``card.json`` in a model directory. Field names are the stored keys."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from subbasal.core.labels import ALL_CLASSES, NATIVE_UM_PER_PX, LabelClass

MODEL_FORMAT = 3
Stage = Literal["layers", "structures"]
STAGES: tuple[Stage, ...] = ("layers", "structures")


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class UNetConfig(_FrozenModel):
    """The architecture of one `GaborUNet`.

    Attributes
    ----------
    widths
        The channel counts of the four encoder blocks and the bottleneck.
    stride
        The side, in pixels, of the blocks that the U-Net takes as its input cells.
    smooth
        If true, the head predicts once per block and interpolates, which suits regions. If false,
        it predicts each pixel, which suits thin lines.
    brightness
        The fraction of the local mean brightness that is kept in the input. At 0 the network
        receives only contrast.
    gabor_filters, gabor_size
        The number of Gabor filters, and their kernel size in pixels.
    fold_output
        Whether a fifth output, after the four classes, is the logit of a compression fold.
    """

    widths: Annotated[
        tuple[Annotated[int, Field(ge=1, le=2048)], ...], Field(min_length=5, max_length=5)
    ]
    stride: Literal[1, 2, 4]
    smooth: bool
    brightness: float = Field(default=0, ge=0, le=1)
    gabor_filters: int = Field(ge=1, le=256)
    gabor_size: int = Field(ge=7, le=15)
    fold_output: bool = False


class PostprocessingConfig(_FrozenModel):
    """The thresholds that convert probabilities to objects, in pixels at the model's scale.

    Attributes
    ----------
    nerve_probability
        The minimum probability of nerve against background.
    smallest_nerve, smallest_neuroma, smallest_immune_cell
        The minimum area of an object of each class.
    clear_nerve
        In Zemborain et al. (2023), a cell absorbs any smaller nerve that touches it. A nerve
        component with at least this area is exempt. None exempts no nerve.
    gap_probability, max_gap_length
        A gap in a nerve is bridged if its nerve probability is at least ``gap_probability``
        throughout, and it spans at most ``max_gap_length``. A length of 0 disables bridging.
    min_fragment_length
        An isolated nerve that spans less than this is removed after bridging. 0 disables removal.
    """

    nerve_probability: float = Field(default=0.5, gt=0, lt=1)
    smallest_nerve: int = 20
    smallest_neuroma: int = 30
    smallest_immune_cell: int = 12
    clear_nerve: int | None = Field(default=None, ge=1)
    gap_probability: float = Field(default=0.25, gt=0, lt=1)
    max_gap_length: int = Field(default=0, ge=0)
    min_fragment_length: int = Field(default=0, ge=0)


class TracerConfig(_FrozenModel):
    """The hysteresis thresholds on ridge strength, and the names of the SVM's input features."""

    low: float = Field(gt=0)
    high: float = Field(gt=0)
    features: tuple[str, ...]


class ModelCard(_FrozenModel):
    """The architecture, postprocessing and provenance of a segmentation model.

    Attributes
    ----------
    um_per_px
        The pixel size at which the networks run.
    designs
        The architecture of each stage.
    members
        The number of networks in each stage's ensemble.
    tracer
        If set, the log-Gabor tracer replaces the structure stage.
    neuroma_calibration
        The slope and offset that map the logit of a frame's strongest neuroma to the logit that the
        frame contains a neuroma.
    classes
        The classes that the model predicts.
    parent
        The model from which this one was fine-tuned.
    """

    format: int = MODEL_FORMAT
    name: str
    um_per_px: float = Field(default=NATIVE_UM_PER_PX, gt=0)
    designs: dict[Stage, UNetConfig]
    members: int = Field(default=1, ge=1, le=32)
    clean_up: PostprocessingConfig = PostprocessingConfig()
    tracer: TracerConfig | None = None
    neuroma_calibration: tuple[float, float] = (1.0, 0.0)
    classes: tuple[LabelClass, ...] = ALL_CLASSES
    parent: str | None = None
    recipe: str
    seed: int
    scores: dict[str, float] = {}

    @model_validator(mode="after")
    def _validate_stages(self) -> "ModelCard":
        if "layers" not in self.designs or ("structures" in self.designs) == bool(self.tracer):
            raise ValueError(
                "designs must have 'layers', and exactly one of designs['structures'] and tracer "
                f"must be set, got stages {list(self.designs)} and tracer={self.tracer}"
            )
        if "structures" in self.designs and self.designs["structures"].fold_output:
            raise ValueError("fold_output must be false for the structure stage")
        return self
