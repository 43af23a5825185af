"""The writer contribution: File > Save exports the approved frames of the open stack."""

from pathlib import Path

from subbasal.core.errors import SubbasalError
from subbasal.napari.convert import LayerData

EXPORTER_KEY = "subbasal_export"
"""The key in a label layer's metadata of the function that exports its stack to a directory."""


def write_export(path: str, layers: list[LayerData]) -> list[str]:
    """Export the stack that one of ``layers`` labels to the directory ``path``, and return that.

    Raises
    ------
    SubbasalError
        If none of ``layers`` belongs to an open stack, or the export fails.
    """
    for _, options, _ in layers:
        if export_stack := options.get("metadata", {}).get(EXPORTER_KEY):
            export_stack(Path(path))
            return [path]
    raise SubbasalError("Select the 'structures' layer that subbasal made, and save again.")
