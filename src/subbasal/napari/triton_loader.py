"""Loads triton's native library so that it can share a process with Mesa."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def preload_triton() -> None:
    """Bind triton's library to its own LLVM, if triton is installed.

    torch's optimisers import triton. Once Mesa has drawn a window, a plain import resolves
    triton's LLVM symbols to Mesa's copy and crashes the process. ``RTLD_DEEPBIND`` makes the
    library prefer its own symbols, and triton stays importable for other plugins.
    """
    if sys.platform == "linux" and (spec := find_spec("triton")) and spec.origin:
        for library in Path(spec.origin).parent.glob("_C/libtriton*.so"):
            ctypes.CDLL(str(library), os.RTLD_DEEPBIND)
