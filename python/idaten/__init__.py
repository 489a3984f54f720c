"""Runs neural networks on the CPU.

`LLM` runs a language model, `InferenceSession` runs an ONNX model as ONNX Runtime does, and `Graph`
builds a network from NumPy arrays.
"""

from ._graph import Graph, Value
from ._llm import LLM, SamplingOptions, Stream
from ._native import ContextOverflowError, Error, RunOptions, UnsupportedError, __version__
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, SessionOptions
from ._session import (
    InferenceSession,
    NodeArg,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "LLM",
    "ContextOverflowError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SamplingOptions",
    "SessionOptions",
    "Stream",
    "UnsupportedError",
    "Value",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
