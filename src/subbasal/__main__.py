"""Runs the command line as ``python -m subbasal``."""

from subbasal.cli import app

if __name__ == "__main__":
    app(prog_name="subbasal")
