"""Idaten as a plugin execution provider for ONNX Runtime 1.24 or newer."""

from pathlib import Path

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """For `onnxruntime.register_execution_provider_library`."""
    return str(Path(__file__).absolute().with_name("libidaten_onnxruntime.so"))


def get_ep_name() -> str:
    """The `ep_name` of Idaten's entry in `onnxruntime.get_ep_devices()`."""
    return "IdatenExecutionProvider"


def get_ep_names() -> list[str]:
    """All the providers that the library holds."""
    return [get_ep_name()]
