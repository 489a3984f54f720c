"""Runs ONNX models on the CPU, through the same interface as ONNX Runtime."""

from ._native import Error, RunOptions, UnsupportedError, __version__
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, SessionOptions
from ._session import (
    InferenceSession,
    NodeArg,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
