"""The ``subbasal`` command. Workflows load inside each command, so that ``--help`` is instant."""

from subbasal.cli.commands import app

__all__ = ["app"]
