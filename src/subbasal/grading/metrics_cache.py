"""Frame and eye metrics that are kept up to date as a grader edits."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from subbasal.core.labels import FloatArray, LabelImage, Labels, Layer, compute_layer_fractions
from subbasal.core.parallel import call_in_processes
from subbasal.core.progress import ProgressCallback
from subbasal.grading.frame_state import FrameState
from subbasal.grading.session import GradingSession
from subbasal.metrics.morphometry import FrameAnalysis, analyse_frame, compute_metrics
from subbasal.metrics.record import Metrics
from subbasal.study.label_resolution import LabelResolver
from subbasal.study.records import FrameKey
from subbasal.workflows.pooling import FrameMetrics, pool_eye


@dataclass(frozen=True)
class EyeSummary:
    """An eye's pooled metrics, and the profile of the open stack.

    Attributes
    ----------
    frame_count, approved_count
        How many frames were pooled, and how many of them are approved.
    layer_fractions
        Shape (n, 4): the fraction of each frame in each `Layer`.
    nerve_lengths
        Shape (n,): each frame's nerve length in mm/mm², or NaN if it is undefined.
    selected_indices
        The frames of the open stack that are in the eye's selection.
    """

    metrics: Metrics = field(default_factory=Metrics)
    frame_count: int = 0
    approved_count: int = 0
    layer_fractions: FloatArray = field(default_factory=lambda: np.zeros((0, len(Layer))))
    nerve_lengths: FloatArray = field(default_factory=lambda: np.zeros(0))
    selected_indices: tuple[int, ...] = ()


class _Measurement(NamedTuple):
    metrics: Metrics
    layer_fractions: FloatArray


class MetricsCache:
    """Caches metrics by frame state, so that after an edit only that frame is measured again.

    Its methods do not change the session, and can run on a worker thread.
    """

    def __init__(self) -> None:
        self._measurements: dict[FrameState, _Measurement] = {}

    def analyze_frame(self, session: GradingSession, index: int) -> FrameAnalysis:
        """Return the metrics, centreline graph and trunks of one frame's displayed labels."""
        state = session.states[index]
        return analyse_frame(
            state.decode_labels(),
            state.um_per_px,
            whorl=state.annotations.whorl,
            classes=state.get_annotated_classes(),
        )

    def summarize_eye(
        self, session: GradingSession, selection: Collection[FrameKey], progress: ProgressCallback
    ) -> EyeSummary:
        """Pool the frames in ``selection`` from this grader's labels, ignoring other graders'."""
        states, stack_id = list(session.states), session.stack.record.id
        measurements = self._measure_states(states, progress)
        keys = [(stack_id, state.frame.id) for state in states]
        selected_indices = tuple(index for index, key in enumerate(keys) if key in selection)
        frames = [
            FrameMetrics(
                metrics=measurements[index].metrics,
                digest=states[index].frame.digest,
                status=states[index].status,
                is_whorl=states[index].annotations.whorl,
                is_selected=True,
            )
            for index in selected_indices
        ]
        pooled = pool_eye(frames + _measure_stored_frames(session, set(selection) - set(keys)))
        return EyeSummary(
            metrics=pooled.metrics,
            frame_count=len(pooled.frames),
            approved_count=pooled.approved_count,
            layer_fractions=np.array([measurement.layer_fractions for measurement in measurements]),
            nerve_lengths=np.array(
                [measurement.metrics.cnfl_mm_per_mm2 for measurement in measurements], float
            ),
            selected_indices=selected_indices,
        )

    def _measure_states(
        self, states: Sequence[FrameState], progress: ProgressCallback
    ) -> list[_Measurement]:
        """Measure the states that are not cached, and evict all others."""
        cache = {
            state: self._measurements[state] for state in states if state in self._measurements
        }
        self._measurements = cache
        new_states = [state for state in states if state not in cache]
        results = call_in_processes(map(_create_measuring_call, new_states), len(new_states))
        for state, metrics in zip(new_states, results, strict=True):
            layer_fractions = compute_layer_fractions(state.decode_labels().layers)
            cache[state] = _Measurement(metrics, layer_fractions)
            progress(len(cache), len(states))
        return [cache[state] for state in states]


def compute_difference_map(labels: Labels, reference_labels: Labels) -> LabelImage:
    """Return an image (h, w) of where two label sets differ.

    It is 1 where only ``labels`` have a structure, 2 where only ``reference_labels`` have one, 3
    where the structure class or the layer differs, and 0 elsewhere.
    """
    structures, reference = labels.structures, reference_labels.structures
    conditions = [
        (structures > 0) & (reference == 0),
        (structures == 0) & (reference > 0),
        (structures != reference) | (labels.layers != reference_labels.layers),
    ]
    return np.select(conditions, [1, 2, 3]).astype(np.uint8)


def _create_measuring_call(state: FrameState) -> Callable[[], Metrics]:
    labels, classes = state.decode_labels(), state.get_annotated_classes()
    return partial(compute_metrics, labels, state.um_per_px, state.annotations.whorl, classes)


def _measure_stored_frames(
    session: GradingSession, keys: Collection[FrameKey]
) -> list[FrameMetrics]:
    """Measure selected frames that the session has not loaded, as in the eye's other stacks."""
    results = []
    for stack in map(session.study.find_stack, {stack_id for stack_id, _ in keys}):
        resolver = LabelResolver(stack, session.grader.name)
        for frame in stack.frames:
            if (stack.record.id, frame.id) in keys and (resolved := resolver.resolve_frame(frame)):
                metrics = compute_metrics(
                    resolved.labels, stack.record.um_per_px, False, resolved.all_classes
                )
                results.append(
                    FrameMetrics(
                        metrics=metrics,
                        digest=frame.digest,
                        status=resolved.status,
                        is_whorl=False,
                        is_selected=True,
                    )
                )
    return results
