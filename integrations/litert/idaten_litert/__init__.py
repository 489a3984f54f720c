"""Idaten as an external delegate for LiteRT and TensorFlow Lite."""

from pathlib import Path

__all__ = ["get_library_path"]


def get_library_path() -> str:
    """For the host's `load_delegate`."""
    return str(Path(__file__).absolute().with_name("libidaten_litert.so"))
