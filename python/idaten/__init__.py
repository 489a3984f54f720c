"""Runs neural networks on the CPU.

`LLM` runs a language model, `Embedder` and `Reranker` turn texts into vectors and scores,
`InferenceSession` runs a graph as ONNX Runtime does, `Interpreter` runs a TFLite model as LiteRT
does, and `Graph` builds a network from NumPy arrays.
"""

from ._embeddings import Embedder, Reranker
from ._graph import Graph, Value
from ._interpreter import Interpreter, OpResolverType, SignatureRunner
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
    "Embedder",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Interpreter",
    "NodeArg",
    "OpResolverType",
    "Reranker",
    "RunOptions",
    "SamplingOptions",
    "SessionOptions",
    "SignatureRunner",
    "Stream",
    "UnsupportedError",
    "Value",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
