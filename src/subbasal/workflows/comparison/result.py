"""The tables and the report of a comparison between readers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from subbasal.core.labels import FloatArray
from subbasal.io.tables import Row
from subbasal.metrics.agreement import CentrelineMatch, ConfusionCounts, compute_weighted_scores
from subbasal.metrics.record import METRIC_COLUMNS, METRIC_INFO, Metrics
from subbasal.metrics.statistics import compute_bland_altman, compute_icc, compute_wilcoxon_p_value
from subbasal.workflows.comparison.frames import ComparedFrame
from subbasal.workflows.pooling import Region, pool_eye
from subbasal.workflows.results import TabularResult

if TYPE_CHECKING:
    import pandas as pd

_Level = Literal["frame", "eye"]
_LEVELS: tuple[_Level, ...] = ("frame", "eye")
_ICC_COLUMNS, _LIMIT_COLUMNS = ("icc", "icc_low", "icc_high"), ("bias", "limit_low", "limit_high")


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResult(TabularResult):
    """The agreement of readers with the first, the reference. `write` saves it."""

    KIND = "compare"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "classes": ("reader", "class", "dice", "sensitivity", "specificity", "frames"),
        "centrelines": ("reader", "sensitivity", "fdr"),
        "wilcoxon": ("reader", "other", "class", "p", "frames"),
        "metrics": ("reader", "level", "metric", "n", *_ICC_COLUMNS, *_LIMIT_COLUMNS),
        "frames": ("stack", "frame", "reader", "nerve_dice", *METRIC_COLUMNS),
    }

    readers: Sequence[str]
    compared_frames: Sequence[ComparedFrame]
    notes: Sequence[str] = ()

    @cached_property
    def classes(self) -> "pd.DataFrame":
        """Dice, sensitivity and specificity of each reader and class."""
        return self._create_dataframe("classes")

    @cached_property
    def centrelines(self) -> "pd.DataFrame":
        """Centreline sensitivity and false discovery rate of each reader."""
        return self._create_dataframe("centrelines")

    @cached_property
    def wilcoxon(self) -> "pd.DataFrame":
        """For each pair of readers, a test of whether the first is nearer to the reference."""
        return self._create_dataframe("wilcoxon")

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        """ICC, bias and limits of agreement of each clinical metric, by frame and by eye."""
        return self._create_dataframe("metrics")

    @cached_property
    def frames(self) -> "pd.DataFrame":
        """Every reader's metrics on every frame."""
        return self._create_dataframe("frames")

    def _build_rows(self) -> dict[str, list[Row]]:
        return {
            "classes": list(self._iter_class_rows()),
            "centrelines": list(self._iter_centreline_rows()),
            "wilcoxon": list(self._iter_wilcoxon_rows()),
            "metrics": [row for key in self._paired_values for row in self._iter_metric_rows(*key)],
            "frames": list(self._iter_frame_rows()),
        }

    def _build_report_context(self) -> dict[str, object]:
        pair_counts = Counter(
            pair for frame in self.compared_frames for pair in frame.dependent_pairs
        )
        dependence_notes = [
            f"On {count} frames {self.readers[first]} and {self.readers[second]} started from the "
            "same labels, which inflates their agreement."
            for (first, second), count in sorted(pair_counts.items())
        ]
        return {
            "reference": self.readers[0],
            "frame_count": len(self.compared_frames),
            "eye_count": len({frame.stack.eye_key for frame in self.compared_frames}),
            "notes": [*self.notes, *dependence_notes],
            "tables": self._rows,
            "sections": [self._build_section(*key) for key in self._paired_values],
            "metrics": METRIC_INFO,
        }

    @property
    def _reader_indices(self) -> range:
        """The indices of all readers but the reference."""
        return range(1, len(self.readers))

    def _get_confusion_counts(self, reader_index: int) -> list[dict[str, ConfusionCounts]]:
        return [frame.scores[reader_index].confusion_counts for frame in self.compared_frames]

    def _list_classes(self, reader_index: int) -> list[str]:
        frame_counts = self._get_confusion_counts(reader_index)
        return list(dict.fromkeys(name for counts in frame_counts for name in counts))

    def _iter_class_rows(self) -> Iterator[Row]:
        for index in self._reader_indices:
            for name in self._list_classes(index):
                counts = [
                    count[name] for count in self._get_confusion_counts(index) if name in count
                ]
                yield {
                    "reader": self.readers[index],
                    "class": name,
                    "frames": sum(map(_has_reference_pixels, counts)),
                    **compute_weighted_scores(counts)._asdict(),
                }

    def _iter_centreline_rows(self) -> Iterator[Row]:
        for index in self._reader_indices:
            scores = (frame.scores[index] for frame in self.compared_frames)
            if matches := [score.centreline_match for score in scores if score.centreline_match]:
                pooled = CentrelineMatch.from_matches(matches)
                yield {
                    "reader": self.readers[index],
                    "sensitivity": pooled.sensitivity,
                    "fdr": pooled.false_discovery_rate,
                }

    def _iter_wilcoxon_rows(self) -> Iterator[Row]:
        for index, other_index in permutations(self._reader_indices, 2):
            pairs = list(zip(*map(self._get_confusion_counts, (index, other_index)), strict=True))
            for name in self._list_classes(index):
                dice = [
                    (first[name].dice, second[name].dice)
                    for first, second in pairs
                    if name in first and name in second and _has_reference_pixels(first[name])
                ]
                if dice:
                    yield {
                        "reader": self.readers[index],
                        "other": self.readers[other_index],
                        "class": name,
                        "p": compute_wilcoxon_p_value(*np.array(dice).T),
                        "frames": len(dice),
                    }

    def _iter_frame_rows(self) -> Iterator[Row]:
        for frame in self.compared_frames:
            for reader, scores in zip(self.readers, frame.scores, strict=True):
                nerve_counts = scores.confusion_counts.get("nerve")
                yield {
                    "stack": self.name_formatter.format_stack(frame.stack),
                    "frame": self.name_formatter.format_frame(frame.frame, frame.frame_number),
                    "reader": reader,
                    "nerve_dice": nerve_counts.dice if nerve_counts else None,
                    **asdict(scores.metrics),
                }

    def _collect_metrics(self, reader_index: int, level: _Level) -> list[Metrics]:
        """Return a reader's metrics for each frame, or for each region of each eye."""
        if level == "frame":
            return [frame.scores[reader_index].metrics for frame in self.compared_frames]
        groups = defaultdict(list)
        for frame in self.compared_frames:
            scores = frame.scores[reader_index]
            region: Region = "whorl" if scores.is_whorl else "central"
            groups[frame.stack.eye_key, region].append(scores)
        return [pool_eye(group, region).metrics for (_, region), group in groups.items()]

    @cached_property
    def _paired_values(self) -> dict[tuple[int, _Level], dict[str, FloatArray]]:
        """For each reader, level and metric: (n, 2) values by the reader and by the reference."""
        paired_values: dict[tuple[int, _Level], dict[str, FloatArray]] = defaultdict(dict)
        for index in self._reader_indices:
            for level in _LEVELS:
                columns = self._collect_metrics(index, level), self._collect_metrics(0, level)
                for name in METRIC_INFO:
                    values = np.array(
                        [[getattr(metrics, name) for metrics in column] for column in columns],
                        float,
                    ).T
                    paired_values[index, level][name] = values[~np.isnan(values).any(axis=1)]
        return dict(paired_values)

    def _iter_metric_rows(self, reader_index: int, level: _Level) -> Iterator[Row]:
        undefined = (None, None, None)
        for name, values in self._paired_values[reader_index, level].items():
            yield {
                "reader": self.readers[reader_index],
                "level": level,
                "metric": name,
                "n": len(values),
                **dict(zip(_ICC_COLUMNS, compute_icc(values) or undefined, strict=True)),
                **dict(
                    zip(_LIMIT_COLUMNS, compute_bland_altman(*values.T) or undefined, strict=True)
                ),
            }

    def _build_section(self, reader_index: int, level: _Level) -> dict[str, object]:
        from subbasal.reports.plots import plot_bland_altman_grid

        panels = {}
        for name, values in self._paired_values[reader_index, level].items():
            if limits := compute_bland_altman(*values.T):
                title = ", ".join(filter(None, (METRIC_INFO[name].title, METRIC_INFO[name].unit)))
                panels[title] = values[:, 0], values[:, 1], limits
        return {
            "reader": self.readers[reader_index],
            "level": level,
            "rows": list(self._iter_metric_rows(reader_index, level)),
            "plot": plot_bland_altman_grid(panels) if panels else None,
        }


def _has_reference_pixels(counts: ConfusionCounts) -> bool:
    return counts.true_positives + counts.false_negatives > 0
