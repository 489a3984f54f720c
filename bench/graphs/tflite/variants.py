"""Rewrites an f32 .tflite model in the other forms that LiteRT's converter writes.

The scales follow LiteRT's quantisation specification. ai-edge-quantizer would choose the same
ones, but it requires an older LiteRT than the one that is timed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from bench.graphs.samples import Array, Tensors
from bench.graphs.tflite.writer import Writer

Type = schema.TensorType

# For the operators with weights: the operands that are the input and the bias, and the weights'
# axis of output channels. The weights are always operand 1.
LAYERS = {
    "CONV_2D": (0, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 2, 3),
    "FULLY_CONNECTED": (0, 2, 0),
    "TRANSPOSE_CONV": (2, 3, 0),
}
KEEP_THE_SCALE = {
    *("AVERAGE_POOL_2D", "CONCATENATION", "MAX_POOL_2D", "DEPTH_TO_SPACE", "PAD", "RESHAPE"),
    *("RESIZE_BILINEAR", "SLICE", "TRANSPOSE"),
}
FIXED_RANGES = {"LOGISTIC": (0, 255 / 256), "SOFTMAX": (0, 255 / 256), "TANH": (-1, 127 / 128)}


def _operators(w: Writer, *names: str) -> Iterator[Any]:
    return (each for each in list(w.graph.operators) if w.name(each) in names)


def _set_scales(w: Writer, index: int, kind: int, scales: Any, zero: int, axis: int = 0) -> None:
    tensor, scales = w.graph.tensors[index], np.ravel(scales).astype(np.float32)
    tensor.type = kind
    tensor.quantization = schema.QuantizationParametersT(
        scale=scales, zeroPoint=np.full(scales.size, zero, np.int64), quantizedDimension=axis
    )


def _quantise_weights(w: Writer, index: int, axis: int) -> NDArray[np.float32]:
    weights = w.floats(index)
    others = tuple(each for each in range(weights.ndim) if each != axis)
    scales = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-6) / np.float32(127)
    w.store(index, np.rint(weights / scales).astype(np.int8))
    _set_scales(w, index, Type.INT8, scales, 0, axis)
    return np.asarray(scales, np.float32).ravel()


def _ranges(w: Writer, samples: list[Tensors]) -> dict[int, tuple[float, float]]:
    """Of every f32 tensor, constants included. Each range holds zero."""
    interpreter = Interpreter(
        model_content=w.serialised(),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    ranges = {i: (0.0, 0.0) for i, each in enumerate(w.graph.tensors) if each.type == Type.FLOAT32}
    for sample in samples:
        for each in interpreter.get_input_details():
            interpreter.set_tensor(each["index"], sample[each["name"]])
        interpreter.invoke()
        for index, (low, high) in ranges.items():
            values = interpreter.get_tensor(index)
            ranges[index] = min(low, float(values.min())), max(high, float(values.max()))
    for operator in _operators(w, *FIXED_RANGES):
        ranges[operator.outputs[0]] = FIXED_RANGES[w.name(operator)]

    groups = {index: {index} for index in ranges}
    for operator in _operators(w, *KEEP_THE_SCALE):
        ends = [each for each in (*operator.inputs, *operator.outputs) if each in groups]
        joined = set().union(*(groups[each] for each in ends))
        groups.update(dict.fromkeys(joined, joined))
    return {
        index: (min(ranges[each][0] for each in group), max(ranges[each][1] for each in group))
        for index, group in groups.items()
    }


def int8_throughout(w: Writer, samples: list[Tensors]) -> None:
    """The inputs and outputs are codes too."""
    ranges = _ranges(w, samples)
    steps = {index: max(high - low, 1e-6) / 255 for index, (low, high) in ranges.items()}
    for operator in _operators(w, *LAYERS):
        source, bias, axis = LAYERS[w.name(operator)]
        inputs = operator.inputs
        scales = _quantise_weights(w, inputs[1], axis) * np.float32(steps[inputs[source]])
        if inputs[bias] >= 0:
            codes = np.rint(w.floats(inputs[bias]) / scales).clip(-(2**30), 2**30)
            w.store(inputs[bias], codes.astype(np.int32))
            _set_scales(w, inputs[bias], Type.INT32, scales, 0)
    for index, (low, _) in ranges.items():
        if w.graph.tensors[index].type != Type.FLOAT32:
            continue
        zero = round(-128 - low / steps[index])
        if w.graph.tensors[index].buffer:
            codes = np.rint(w.floats(index) / steps[index]) + zero
            w.store(index, codes.clip(-128, 127).astype(np.int8))
        _set_scales(w, index, Type.INT8, steps[index], zero)


def int8(w: Writer, samples: list[Tensors]) -> None:
    """Takes and gives floats, as the QDQ form in ONNX does."""
    int8_throughout(w, samples)
    tensors = w.graph.tensors
    for ends in (w.graph.inputs, w.graph.outputs):
        for position, codes in enumerate(ends):
            ends[position] = floats = w.tensor(w.shape(codes))
            tensors[floats].name, tensors[codes].name = tensors[codes].name, None
            if ends is w.graph.inputs:
                w.graph.operators.insert(0, w.operator("QUANTIZE", [floats], codes))
            else:
                w.graph.operators.append(w.operator("DEQUANTIZE", [codes], floats))


def dynamic(w: Writer, _: list[Tensors]) -> None:
    """Dynamic range: int8 weights, and activations that are quantised as the model runs."""
    for operator in _operators(w, "FULLY_CONNECTED"):
        _quantise_weights(w, operator.inputs[1], 0)
        operator.builtinOptions.asymmetricQuantizeInputs = True


def _compute(w: Writer, index: int, name: str, stored: int) -> None:
    """Makes a constant the result of an operator on another."""
    w.store(index, np.zeros(0))
    w.graph.tensors[index].buffer = 0
    w.graph.operators.insert(0, w.operator(name, [stored], index))


def f16(w: Writer, _: list[Tensors]) -> None:
    """Only the constants are f16."""
    limit = np.finfo(np.float16).max
    for index, tensor in enumerate(list(w.graph.tensors)):
        if tensor.buffer and tensor.type == Type.FLOAT32:
            halves = w.floats(index).clip(-limit, limit).astype(np.float16)
            _compute(w, index, "DEQUANTIZE", w.constant(halves))


def _compressed_rows(matrix: Array) -> Any:
    kind = schema.SparseIndexVector.Int32Vector
    ends = np.cumsum([0, *np.count_nonzero(matrix, axis=1)]).astype(np.int32)
    columns = np.nonzero(matrix)[1].astype(np.int32)
    vectors = kind, schema.Int32VectorT(ends), kind, schema.Int32VectorT(columns)
    return schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, *vectors)


def sparse(w: Writer, _: list[Tensors]) -> None:
    """Stores pointwise weights without their zeros, which has XNNPACK try its sparse kernels."""
    for operator in _operators(w, "CONV_2D"):
        weights = w.floats(operator.inputs[1])
        if weights.shape[1:3] != (1, 1):
            continue
        stored = w.constant(weights[weights != 0])
        dense = [schema.DimensionMetadataT(denseSize=size) for size in weights.shape[:3]]
        dimensions = [*dense, _compressed_rows(weights[:, 0, 0])]
        w.graph.tensors[stored].shape = list(weights.shape)
        w.graph.tensors[stored].sparsity = schema.SparsityParametersT([0, 1, 2, 3], [], dimensions)
        _compute(w, operator.inputs[1], "DENSIFY", stored)
