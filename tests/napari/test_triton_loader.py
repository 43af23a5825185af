import subprocess
import sys
from importlib.util import find_spec

import pytest

IMPORT_TRITON_AFTER_DRAWING_SCRIPT = """
from subbasal.napari.launch import open_viewer

viewer = open_viewer([])
viewer.screenshot(flash=False)
viewer.layers.clear()
import triton
viewer.close()
"""


@pytest.mark.skipif(find_spec("triton") is None, reason="triton is not installed")
def test_preload_triton_keeps_triton_importable_after_drawing():
    command = [sys.executable, "-c", IMPORT_TRITON_AFTER_DRAWING_SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
