"""Loads the library, and calls it."""

import ctypes
import importlib
import importlib.metadata
from pathlib import Path
from typing import Any


def _load() -> ctypes.CDLL:
    folder = Path(__file__).parent
    built_for = (folder / "host_version.txt").read_text()
    installed = importlib.metadata.version("executorch")
    if installed.split(".")[:2] != built_for.split("."):
        raise ImportError(
            f"executorch-idaten was built for ExecuTorch {built_for}, but {installed} is installed;"
            f" install executorch=={built_for}.*, or build executorch-idaten again"
        )
    importlib.import_module("executorch.runtime")  # Loads the registry that the backend joins.
    return ctypes.CDLL(str(folder / "libidaten_executorch.so"))


_library = _load()


def _call(function: Any, blob: bytes, *arguments: Any) -> str:
    text = ctypes.c_char_p()
    function.restype = ctypes.c_bool
    succeeded = function(blob, ctypes.c_size_t(len(blob)), ctypes.byref(text), *arguments)
    message = (text.value or b"").decode(errors="replace")
    if not succeeded:
        raise ValueError(f"Idaten: {message}")
    return message


def plan(blob: bytes, nodes: int) -> tuple[list[int], str]:
    """Each node's partition, counted from 1 with 0 for the host, and the report."""
    places = (ctypes.c_int64 * nodes)()
    report = _call(_library.idaten_executorch_plan, blob, places)
    return list(places), report


def check(blob: bytes) -> None:
    """Raises ValueError unless the backend can load it."""
    _call(_library.idaten_executorch_check, blob)
