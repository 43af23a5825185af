"""The result of measuring a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from subbasal.io.tables import Row
from subbasal.study.store import StudyStore
from subbasal.workflows.measurement.eyes import MeasuredEye, MeasurementOptions
from subbasal.workflows.measurement.tables import (
    EYE_COLUMNS,
    FRAME_COLUMNS,
    build_eye_rows,
    build_frame_row,
)
from subbasal.workflows.results import TabularResult

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class MeasurementResult(TabularResult):
    """The clinical metrics of a study's frames and eyes. `write` saves them."""

    KIND = "measure"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {"frames": FRAME_COLUMNS, "eyes": EYE_COLUMNS}

    study: StudyStore
    options: MeasurementOptions
    measured_eyes: Sequence[MeasuredEye]

    @cached_property
    def frames(self) -> "pd.DataFrame":
        """One row for each frame that is not rejected."""
        return self._create_dataframe("frames")

    @cached_property
    def eyes(self) -> "pd.DataFrame":
        """One row for each eye and visit, and one for its whorl if frames are marked so."""
        return self._create_dataframe("eyes")

    def _build_rows(self) -> dict[str, list[Row]]:
        eyes, formatter = self.measured_eyes, self.name_formatter
        return {
            "frames": [build_frame_row(frame, formatter) for eye in eyes for frame in eye.frames],
            "eyes": [row for eye in eyes for row in build_eye_rows(eye, formatter)],
        }

    def _build_report_context(self) -> dict[str, object]:
        from subbasal.workflows.measurement.report import (
            build_report_context,  # Imports matplotlib.
        )

        return build_report_context(
            self.study, self.measured_eyes, self.options, self.name_formatter
        )
