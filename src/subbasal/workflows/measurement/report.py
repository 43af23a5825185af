"""The content of the measurement report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from natsort import natsorted

from subbasal.core.errors import StudyError
from subbasal.core.labels import Layer
from subbasal.metrics.record import METRIC_INFO
from subbasal.registration.frame_selection import DEFAULT_FRAMES_PER_EYE
from subbasal.reports.images import draw_overlay, encode_image_url
from subbasal.reports.plots import plot_profile
from subbasal.study.label_resolution import LabelResolver
from subbasal.study.pseudonyms import NameFormatter
from subbasal.study.store import StudyStore
from subbasal.workflows.measurement.eyes import MeasuredEye, MeasurementOptions
from subbasal.workflows.measurement.tables import build_eye_rows
from subbasal.workflows.pooling import pool_eye

MAX_ILLUSTRATED_EYES = 40
MAX_PLOTS_PER_VISIT = 4
_MAX_UNSELECTED_OVERLAYS = 4
_SELECTION_RULE = (
    f"up to {DEFAULT_FRAMES_PER_EYE} sharp, flat plexus frames that overlap by at most 20%, "
    "or those that a grader chose"
)


def build_report_context(
    study: StudyStore,
    eyes: Sequence[MeasuredEye],
    options: MeasurementOptions,
    name_formatter: NameFormatter,
) -> dict[str, object]:
    """Return the template's variables: one section for each eye, with its visits side by side."""

    def get_sort_key(eye: MeasuredEye) -> tuple[str, ...]:
        record = eye.stacks[0]
        return name_formatter.format_patient(record.patient), record.eye, record.visit

    visits_by_eye: dict[tuple[str, ...], list[MeasuredEye]] = defaultdict(list)
    for eye in natsorted(eyes, key=get_sort_key):
        visits_by_eye[eye.stacks[0].eye_key[:2]].append(eye)
    sections = []
    for index, visits in enumerate(visits_by_eye.values()):
        rows = [row for visit in visits for row in build_eye_rows(visit, name_formatter)]
        patient, side = rows[0]["patient"], rows[0]["eye"]
        illustrated = visits if index < MAX_ILLUSTRATED_EYES else []
        sections.append(
            {
                "title": f"{patient}, {side}" if patient and side else rows[0]["stack"],
                "rows": rows,
                "images": [
                    overlay
                    for visit in illustrated
                    for overlay in _iter_overlays(study, visit, name_formatter, options.grader)
                ],
                "plots": [
                    plot for visit in illustrated for plot in _iter_profiles(visit, name_formatter)
                ],
            }
        )
    return {
        "eyes": sections,
        "metrics": METRIC_INFO,
        "pooling_rule": "all of its frames" if options.every_frame else _SELECTION_RULE,
        "unillustrated_count": max(len(sections) - MAX_ILLUSTRATED_EYES, 0),
    }


def _iter_overlays(
    study: StudyStore, eye: MeasuredEye, name_formatter: NameFormatter, grader: str | None
) -> Iterator[tuple[str, str]]:
    """Yield the caption and the data URL of the pooled frames, or of any if none is pooled."""
    central_frames = pool_eye(eye.frames).frames[:DEFAULT_FRAMES_PER_EYE]
    whorl_frames = pool_eye(eye.frames, "whorl").frames[:_MAX_UNSELECTED_OVERLAYS]
    for frame in central_frames + whorl_frames or eye.frames[:_MAX_UNSELECTED_OVERLAYS]:
        stack = study.open_stack(frame.stack)
        caption_parts = (
            name_formatter.format_visit(frame.stack.visit),
            name_formatter.format_stack(frame.stack),
            name_formatter.format_frame(frame.frame, frame.frame_number),
            "whorl" if frame.is_whorl else "",
            frame.status.value,
        )
        with suppress(StudyError):
            if resolved := LabelResolver(stack, grader).resolve_frame(frame.frame):
                overlay = draw_overlay(
                    *name_formatter.read_labelled_image(stack, frame.frame, resolved.labels)
                )
                yield ", ".join(filter(None, caption_parts)), encode_image_url(overlay)


def _iter_profiles(eye: MeasuredEye, name_formatter: NameFormatter) -> Iterator[tuple[str, str]]:
    """Yield the caption and the data URL of each stack's profile. Unmeasured frames are gaps."""
    for stack in [stack for stack in eye.stacks if stack.frame_count > 1][:MAX_PLOTS_PER_VISIT]:
        frames = {
            frame.frame_number - 1: frame for frame in eye.frames if frame.stack.id == stack.id
        }
        frame_count = max(stack.frame_count, max(frames, default=0) + 1)
        layer_fractions, cnfl = np.zeros((frame_count, len(Layer))), np.full(frame_count, np.nan)
        for index, frame in frames.items():
            layer_fractions[index], cnfl[index] = (
                frame.layer_fractions,
                frame.metrics.cnfl_mm_per_mm2,
            )
        selected_indices = [index for index, frame in frames.items() if frame.is_selected]
        caption = f"{name_formatter.format_stack(stack)}: layers and nerve length along the stack"
        yield caption, plot_profile(layer_fractions, cnfl, selected_indices)
