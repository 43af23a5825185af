import pytest
from pydantic import ValidationError

from subbasal.napari.widgets.settings_form import create_settings_form, read_settings
from subbasal.training.settings import TrainingSettings


def test_create_settings_form_starts_at_defaults(qtbot):
    assert read_settings(create_settings_form()) == TrainingSettings()


@pytest.mark.parametrize("name", ["length", "members", "width", "seed"])
@pytest.mark.parametrize(("limit_name", "direction"), [("min", -1), ("max", 1)])
def test_create_settings_form_has_limits_of_model(qtbot, name, limit_name, direction):
    form = create_settings_form()
    limit = form[name].value = getattr(form[name], limit_name)
    assert getattr(read_settings(form), name) == limit
    step = 1 if isinstance(limit, int) else 0.00001
    with pytest.raises(ValidationError, match=name):
        TrainingSettings(**{name: limit + direction * step})


def test_read_settings_maps_lowest_fold_count_to_none(qtbot):
    form = create_settings_form()
    assert (form["folds"].value, read_settings(form).folds) == (1, None)
    form["folds"].native.stepUp()
    assert read_settings(form).folds == 2
