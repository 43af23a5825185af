"""A magicgui form generated from `TrainingSettings`."""

import math
import sys
from collections.abc import Mapping
from typing import Any

from magicgui.widgets import Container, Widget, create_widget

from subbasal.training.settings import Recipe, TrainingSettings

_FIELD_NAMES = ("recipe", "length", "folds", "members", "width", "seed")
_RECIPE_TITLES: dict[Recipe, str] = {
    "finetune": "fine-tune the study's model",
    "paper": "the paper's, from scratch",
    "tracer": "the log-Gabor tracer",
    "screening": "the screening classifier",
}
_FLOAT_STEP = 0.25


def create_settings_form() -> Container:
    """Return a form whose defaults, limits and tooltips are those of `TrainingSettings`."""
    schemas = TrainingSettings.model_json_schema()["properties"]
    form = Container(widgets=[_create_field(name, schemas[name]) for name in _FIELD_NAMES])
    form.margins = (0, 0, 0, 0)
    # magicgui aligns the labels before napari's style sheet makes their font larger.
    form.native.setStyleSheet("QLabel { min-width: 4.5em; }")
    return form


def read_settings(form: Container) -> TrainingSettings:
    """Return the settings in a form from `create_settings_form`."""
    values = {name: form[name].value for name in _FIELD_NAMES}
    if values["folds"] == form["folds"].min:
        values["folds"] = None
    return TrainingSettings(**values)


def _create_field(name: str, schema: Mapping[str, Any]) -> Widget:
    """Return the widget for a field's JSON ``schema``: a choice, a number or an optional int."""
    value, options = schema["default"], {"label": schema["title"], "tooltip": schema["description"]}
    if "enum" in schema:
        options["choices"] = [(_RECIPE_TITLES[choice], choice) for choice in schema["enum"]]
        return create_widget(value, name=name, options=options)

    limits = schema
    if "anyOf" in schema:  # The integer below the minimum stands for None.
        value = schema["anyOf"][0]["minimum"] - 1
        limits = {**schema["anyOf"][0], "minimum": value}
        options["tooltip"] += f" {value} for none."
    field = create_widget(value, name=name, options=options | {"step": 1})
    if isinstance(value, float):
        field.native.setDecimals(math.ceil(-math.log10(limits["minimum"])))
        field.step = _FLOAT_STEP
    field.range = (limits["minimum"], limits.get("maximum", sys.maxsize))
    return field
