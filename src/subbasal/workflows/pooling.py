"""Pools frames into an eye's metrics. Tables, comparisons and the window all use this rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from subbasal.metrics.record import Metrics, pool_metrics
from subbasal.study.records import Status

Region = Literal["central", "whorl"]


@dataclass(frozen=True, kw_only=True)
class FrameMetrics:
    """A frame's metrics, with what decides whether they count for its eye."""

    metrics: Metrics
    digest: str
    status: Status
    is_whorl: bool
    is_selected: bool


FrameMetricsT = TypeVar("FrameMetricsT", bound=FrameMetrics)


@dataclass(frozen=True)
class PooledMetrics(Generic[FrameMetricsT]):
    """The metrics of one region of an eye, and the frames that they pool."""

    metrics: Metrics
    frames: list[FrameMetricsT]

    @property
    def approved_count(self) -> int:
        """The number of pooled frames that are approved."""
        return sum(frame.status == Status.APPROVED for frame in self.frames)


def pool_eye(
    frames: Iterable[FrameMetricsT], region: Region = "central"
) -> PooledMetrics[FrameMetricsT]:
    """Pool the frames of one eye at one visit.

    Parameters
    ----------
    frames
        The eye's frames. Rejected ones never count.
    region
        "central" pools the selected frames that are not marked as whorl. "whorl" pools each
        distinct frame that is.
    """
    usable = [frame for frame in frames if frame.status != Status.REJECTED]
    if region == "whorl":
        pooled = list({frame.digest: frame for frame in usable if frame.is_whorl}.values())
    else:
        pooled = [frame for frame in usable if frame.is_selected and not frame.is_whorl]
    return PooledMetrics(pool_metrics([frame.metrics for frame in pooled]), pooled)
