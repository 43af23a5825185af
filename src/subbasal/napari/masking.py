"""Keeps a masked study's names out of the layer list and out of messages."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from subbasal.core.errors import StudyError
from subbasal.core.results import pluralize
from subbasal.napari.layer_sources import ScanLayerSource, StackLayerSource, get_layer_source
from subbasal.napari.layer_visibility import list_scan_layers
from subbasal.study.store import StudyStore

REDACTED_TEXT = "[masked]"


def remove_named_layers(viewer: Any, graded_layer: Any, stack_code: str) -> None:
    """Remove the image layers whose name or tooltip shows a file or a stack.

    An image that exists only in memory is the user's only copy, so it stays. If it is the
    ``graded_layer``, it is renamed after ``stack_code``.
    """
    for layer in list_scan_layers(viewer):
        layer_source = get_layer_source(layer)
        if layer.source.path or isinstance(layer_source, ScanLayerSource | StackLayerSource):
            viewer.layers.remove(layer)
        elif layer is graded_layer:
            layer.name = f"source of {stack_code}"


def summarize_errors(errors: Sequence[str]) -> list[str]:
    """Return one line that replaces ``errors``, whose texts name stacks, frames and graders."""
    summary = (
        f"{pluralize(len(errors), 'problem')} with disputed, damaged or unsegmented frames or "
        "stacks. The details hold names, and are shown when the study is not masked."
    )
    return [summary] if errors else []


def redact_error(study: StudyStore, message: str) -> str:
    """Return an error ``message`` without the study's path and names."""
    # A workflow's message lists the errors of single inputs first, and ends with its cause.
    *input_errors, cause = message.splitlines() or [""]
    replacements = {str(study.path): "<study>", study.path.name: "<study>"}
    with suppress(OSError, StudyError):
        for record in study.list_records():
            for name in (record.patient, record.hrt_prefix, record.visit, record.diagnosis):
                # One or two digits are more likely a count, and identify nobody.
                if not re.fullmatch(r"\d{0,2}", name):
                    replacements[name] = REDACTED_TEXT
            replacements[record.name] = record.id
    alternatives = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    cause = re.sub(rf"(?<!\w)({alternatives})(?!\w)", lambda match: replacements[match[0]], cause)
    return "\n".join([*summarize_errors(input_errors), cause])
