"""Errors whose message is written for the user and is shown without a traceback."""


class SubbasalError(Exception):
    """Base class of the errors that the user can resolve."""


class InputError(SubbasalError, ValueError):
    """A file, an array or an argument is invalid."""


class StudyError(SubbasalError):
    """A study cannot be opened or modified."""


class ModelError(SubbasalError):
    """A model cannot be found, loaded or run."""


def format_error(error: BaseException) -> str:
    """Return the user-facing message of ``error``. An unexpected error includes its class name."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error) if isinstance(error, SubbasalError) else f"{type(error).__name__}: {error}"
