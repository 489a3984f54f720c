"""Writes an operator's case in both formats. The int8 ones take and give codes."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.graphs import onnx_variants
from bench.graphs.operator_cases import Case, Weights
from bench.graphs.samples import Tensors, channels_last
from bench.graphs.subjects import write_beside
from bench.graphs.tflite import variants
from bench.graphs.tflite.convert import convert
from bench.graphs.tflite.freeze import OPSET

FLOAT = onnx.TensorProto.FLOAT
LIMIT = 3  # Of the inputs' magnitude.


def _model_and_inputs(case: Case) -> tuple[onnx.ModelProto, Tensors]:
    rng = np.random.default_rng(0)
    names = ["" if each is None else f"x{index}" for index, each in enumerate(case.operands)]
    inputs: Tensors = {}
    constants = []
    for name, operand in zip(names, case.operands, strict=True):
        if isinstance(operand, tuple):
            low = 0.1 if case.positive else -LIMIT
            inputs[name] = rng.uniform(low, LIMIT, operand).astype(np.float32)
        elif isinstance(operand, Weights):
            weights = rng.normal(0, 0.1, operand.shape).astype(np.float32)
            constants.append(numpy_helper.from_array(weights, name))
        elif name:
            constants.append(numpy_helper.from_array(operand, name))
    graph = helper.make_graph(
        [helper.make_node(case.operator, names, ["y"], "operator", **case.attributes)],
        "operator",
        [helper.make_tensor_value_info(name, FLOAT, x.shape) for name, x in inputs.items()],
        [helper.make_tensor_value_info("y", FLOAT, None)],
        constants,
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return onnx.shape_inference.infer_shapes(model, strict_mode=True), inputs


def _codes(inputs: Tensors, dtype: type) -> Tensors:
    rng = np.random.default_rng(1)
    return {name: rng.integers(0, 256, x.shape).astype(dtype) for name, x in inputs.items()}


def write_case(case: Case, is_int8: bool, onnx_path: Path, tflite_path: Path) -> None:
    model, inputs = _model_and_inputs(case)
    onnx.save(model, onnx_path)
    writer = convert(model.graph)
    if is_int8:
        onnx_variants.int8_throughout(onnx_path, onnx_path, [inputs])
        variants.int8_throughout(writer, [channels_last(inputs)])
    tflite_path.write_bytes(writer.serialised())
    # Quantising renames the ONNX model's inputs.
    names = [each.name for each in onnx.load(onnx_path).graph.input]
    values = (_codes(inputs, np.uint8) if is_int8 else inputs).values()
    write_beside(onnx_path, dict(zip(names, values, strict=True)))
    write_beside(tflite_path, channels_last(_codes(inputs, np.int8) if is_int8 else inputs))
