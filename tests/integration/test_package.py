import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

from subbasal.models.registry import BUNDLED_MODELS_DIRECTORY

REPOSITORY_ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.smoke


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        (
            "import subbasal; subbasal.segment, subbasal.measure, subbasal.read_stack",
            {"torch", "qtpy", "napari"},
        ),
        ("import subbasal; subbasal.Study", {"torch", "matplotlib", "pandas", "qtpy"}),
        ("import subbasal.cli", {"numpy", "rich", "pydantic"}),
        ("import subbasal.napari.main_widget", {"torch", "matplotlib", "sklearn"}),
    ],
)
def test_import_defers_heavy_libraries(statement, absent):
    program = f"import sys; {statement}; print(*sys.modules)"
    loaded_modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not absent & set(loaded_modules.split())


@pytest.mark.parametrize("file", ["napari.yaml", "sample_data/scan.tif"])
def test_installed_manifest_matches_repository(file):
    assert (resources.files("subbasal_manifest") / file).read_bytes() == (
        REPOSITORY_ROOT / file
    ).read_bytes()


def test_bundled_models_are_small_and_hold_no_pickle():
    files = [path for path in BUNDLED_MODELS_DIRECTORY.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert sum(path.stat().st_size for path in files) < 10_000_000
