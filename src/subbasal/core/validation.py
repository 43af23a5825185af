"""Argument validation for public functions."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from subbasal.core.errors import InputError


def check_type(value: object, expected_type: Any, parameter: str, description: str) -> None:
    """Raise `InputError` unless ``value`` is an instance of ``expected_type``.

    Parameters
    ----------
    value
        The argument to check.
    expected_type
        A class or a union of classes.
    parameter
        The name of the argument, for the error message.
    description
        The valid values, for the error message, such as "True or False".
    """
    if not isinstance(value, expected_type):
        raise InputError(f"{parameter} must be {description}, got {value!r}.")


def check_names(names: object, valid_names: Sequence[str], parameter: str) -> None:
    """Raise `InputError`, naming ``parameter``, unless ``names`` is a subset of ``valid_names``."""
    if (
        isinstance(names, str)
        or not isinstance(names, Collection)
        or not all(isinstance(name, str) and name in valid_names for name in names)
    ):
        raise InputError(f"{parameter} must be a list of names from {valid_names}, got {names!r}.")


def convert_to_array(values: ArrayLike, parameter: str) -> NDArray[Any]:
    """Return ``values`` as an array of real numbers, or raise `InputError` naming ``parameter``."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{parameter} must be an array of one shape: {error}") from error
    if array.dtype.kind not in "buif":
        raise InputError(
            f"{parameter} must be an array of real numbers, "
            f"got {type(values).__name__} with dtype {array.dtype}."
        )
    return array
