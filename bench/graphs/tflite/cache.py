"""Keeps a .tflite file beside each model, and refuses one that would be unfair to XNNPACK."""

from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

from bench.engines import BenchError
from bench.graphs.samples import Tensors
from bench.graphs.tflite.convert import convert
from bench.graphs.tflite.freeze import frozen_graph

# XNNPACK has no kernel for an embedding lookup or a mask's conversion. Both are brief.
MAY_STAY_IN_LITERT = {"GATHER", "CAST"}


def undelegated_operators(content: bytes) -> set[str]:
    """LiteRT lists the replaced operators too, so this walks back from the outputs."""
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    # Delegates come last in the list, and so override the operators that they replace.
    producers = {out: each for each in interpreter._get_ops_details() for out in each["outputs"]}
    pending = [output["index"] for output in interpreter.get_output_details()]
    names = set()
    while pending:
        if operator := producers.pop(pending.pop(), None):
            names.add(operator["op_name"])
            pending.extend(operator["inputs"])
    return names - {"DELEGATE"}


def cached_tflite(onnx_path: Path, inputs: Tensors) -> Path:
    path = onnx_path.with_suffix(".tflite")
    if not path.exists():
        content = convert(frozen_graph(onnx_path, inputs))
        if slow := undelegated_operators(content) - MAY_STAY_IN_LITERT:
            raise BenchError(f"{path}: XNNPACK does not take {', '.join(sorted(slow))}")
        draft = path.with_suffix(".partial")
        draft.write_bytes(content)
        draft.replace(path)
    return path
