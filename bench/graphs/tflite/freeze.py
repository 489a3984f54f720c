"""Reduces a model to few operators with known shapes, all in the spelling of one opset."""

import tempfile
from pathlib import Path

import onnx

from bench.graphs.runners import import_onnx_runtime
from bench.graphs.samples import Tensors

# The first with Gelu, so that ONNX Runtime's portable passes recognise its decomposition.
OPSET = 20


def frozen_graph(path: Path, inputs: Tensors) -> onnx.GraphProto:
    model = onnx.version_converter.convert_version(onnx.load(path), OPSET)
    del model.graph.value_info[:]
    for value in model.graph.input:
        sizes = inputs[value.name].shape
        for dimension, size in zip(value.type.tensor_type.shape.dim, sizes, strict=True):
            dimension.dim_value = size
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")

    onnxruntime = import_onnx_runtime()
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch, "frozen.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        model = onnx.load(options.optimized_model_filepath)
    return onnx.shape_inference.infer_shapes(model).graph
