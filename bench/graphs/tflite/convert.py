"""Translates a frozen ONNX graph into the operators and fusions that XNNPACK runs best.

It covers the forms that the zoo's models and the operators' cases take. Tests check the outputs.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from bench.engines import BenchError
from bench.graphs.samples import Array
from bench.graphs.tflite.writer import (
    Shape,
    Value,
    Writer,
    channels_last_order,
    integers,
    permuted,
    plain_order,
)

NHWC = channels_last_order(4)
Activation = schema.ActivationFunctionType


@dataclass(frozen=True)
class Node:
    kind: str
    inputs: list[Any]  # Each is a Value, a constant array, or None.
    attributes: dict[str, Any]
    shape: Shape  # Of the first output.
    activation: int  # To fuse into the operator.

    def operands(self, count: int) -> list[Any]:
        return self.inputs + [None] * (count - len(self.inputs))


def _result(
    w: Writer, node: Node, order: Shape, name: str, inputs: list[Any], options: Any
) -> Value:
    return Value(w.emit(name, inputs, permuted(node.shape, order), options), node.shape, order)


def _window(w: Writer, x: int, node: Node, kernel: Shape) -> tuple[int, dict[str, int]]:
    """Pads explicitly where SAME would differ. XNNPACK folds that into a convolution."""
    strides = [1, *node.attributes["strides"]][-2:]
    pads = np.zeros((4, 2), np.int32)
    given = np.reshape(node.attributes["pads"], (2, -1)).T
    pads[3 - len(given) : 3] = given
    totals = [
        max(size - 1 - (length - 1) % stride, 0)
        for length, size, stride in zip(w.shape(x)[1:3], kernel, strides, strict=True)
    ]
    same = pads[1:3].tolist() == [[total // 2, total - total // 2] for total in totals]
    if not same and pads.any():
        x = w.emit("PAD", [x, pads], (pads.sum(axis=1) + w.shape(x)).tolist())
    padding = schema.Padding.SAME if same and pads.any() else schema.Padding.VALID
    return x, {"padding": padding, "strideH": strides[0], "strideW": strides[1]}


def _convolution(w: Writer, node: Node) -> Value:
    x, weights, bias = node.operands(3)
    order = channels_last_order(len(x.shape))
    shape = permuted(node.shape, order)
    source = w.arranged(x, order)
    if len(order) == 3:
        source = w.reshape(source, (1, *w.shape(source)))
        weights, shape = weights[:, :, None], (1, *shape)
    dilation = node.attributes.get("dilations", [1])[-1]
    reach = tuple((size - 1) * dilation + 1 for size in weights.shape[2:])
    source, window = _window(w, source, node, reach)
    window |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
    window["fusedActivationFunction"] = node.activation
    if node.attributes["group"] == 1 or weights.shape[1] > 1:
        name, weights, options = "CONV_2D", weights.transpose(NHWC), schema.Conv2DOptionsT(**window)
    else:
        name, weights = "DEPTHWISE_CONV_2D", weights.transpose(1, 2, 3, 0)
        options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **window)
    bias = np.zeros(shape[-1], np.float32) if bias is None else bias
    return Value(w.emit(name, [source, weights, bias], shape, options), node.shape, order)


def _transposed_convolution(w: Writer, node: Node) -> Value:
    """Without padding."""
    x, weights, bias = node.inputs
    shape = integers(permuted(node.shape, NHWC))
    height, width = node.attributes["strides"]
    options = schema.TransposeConvOptionsT(schema.Padding.VALID, width, height)
    inputs = [shape, weights.transpose(1, 2, 3, 0), w.arranged(x, NHWC), bias]
    return _result(w, node, NHWC, "TRANSPOSE_CONV", inputs, options)


def _pool(w: Writer, node: Node) -> Value:
    """Explicit padding is with zeros, which is right after a ReLU."""
    height, width = node.attributes["kernel_shape"]
    source, window = _window(w, w.arranged(node.inputs[0], NHWC), node, (height, width))
    options = schema.Pool2DOptionsT(filterHeight=height, filterWidth=width, **window)
    name = "MAX_POOL_2D" if node.kind == "MaxPool" else "AVERAGE_POOL_2D"
    return _result(w, node, NHWC, name, [source], options)


def _spatial_mean(w: Writer, node: Node) -> Value:
    inputs = [w.arranged(node.inputs[0], NHWC), integers([1, 2])]
    return _result(w, node, NHWC, "MEAN", inputs, schema.ReducerOptionsT(keepDims=True))


def _reduce(w: Writer, node: Node) -> Value:
    x, axes = node.inputs
    name = {"ReduceMax": "REDUCE_MAX", "ReduceMean": "MEAN", "ReduceSum": "SUM"}[node.kind]
    stored = integers([x.order.index(axis % len(x.shape)) for axis in axes])
    inputs = [w.arranged(x, x.order), stored]
    return _result(w, node, x.order, name, inputs, schema.ReducerOptionsT(keepDims=True))


def _rows(w: Writer, x: Value) -> int:
    """A tensor with the rows of `x`, however they are grouped."""
    order = plain_order(len(x.shape))
    x = w.ordered(x, order)
    return x.tensor if w.shape(x.tensor)[-1] == x.shape[-1] else w.arranged(x, order)


def _matmul(w: Writer, node: Node) -> Value:
    a, b, bias = node.operands(3)
    order = plain_order(len(node.shape))
    if isinstance(b, Value):
        swapped = b.order[-1] == order[-2]
        b_order = (*order[:-2], order[-1], order[-2]) if swapped else order
        inputs = [w.arranged(a, order), w.arranged(b, b_order)]
        options = schema.BatchMatMulOptionsT(adjY=swapped)
        return _result(w, node, order, "BATCH_MATMUL", inputs, options)
    rows = _rows(w, a)
    inputs = [rows, b if node.attributes.get("transB") else b.T, -1 if bias is None else bias]
    options = schema.FullyConnectedOptionsT(node.activation, keepNumDims=True)
    shape = (*w.shape(rows)[:-1], node.shape[-1])
    return Value(w.emit("FULLY_CONNECTED", inputs, shape, options), node.shape, order)


def _widest_order(node: Node) -> Shape:
    values = [each for each in node.inputs if isinstance(each, Value)]
    return max(values, key=lambda value: (len(value.shape), np.prod(value.shape))).order


def _binary(w: Writer, node: Node) -> Value:
    order = _widest_order(node)
    inputs = [w.arranged(each, order) for each in node.inputs]
    if name := {"Max": "MAXIMUM", "PRelu": "PRELU"}.get(node.kind):
        return _result(w, node, order, name, inputs, None)
    options = getattr(schema, f"{node.kind}OptionsT")(node.activation)
    return _result(w, node, order, node.kind.upper(), inputs, options)


def _unary(name: str) -> Callable[[Writer, Node], Value]:
    def translate(w: Writer, node: Node) -> Value:
        x: Value = node.inputs[0]
        is_leaky = name == "LEAKY_RELU"
        options = schema.LeakyReluOptionsT(node.attributes["alpha"]) if is_leaky else None
        return replace(x, tensor=w.emit(name, [x.tensor], w.shape(x.tensor), options))

    return translate


def _hard_sigmoid(w: Writer, node: Node) -> Value:
    x: Value = node.inputs[0]
    three, sixth = np.array([[3], [1 / 6]], np.float32)
    shape = w.shape(x.tensor)
    clamped = w.emit("ADD", [x.tensor, three], shape, schema.AddOptionsT(Activation.RELU6))
    return replace(x, tensor=w.emit("MUL", [clamped, sixth], shape, schema.MulOptionsT()))


def _softmax(w: Writer, node: Node) -> Value:
    x: Value = node.inputs[0]
    axis = node.attributes["axis"] % len(x.shape)
    order = (*(each for each in plain_order(len(x.shape)) if each != axis), axis)
    rows = _rows(w, x) if axis == len(x.shape) - 1 else w.arranged(x, order)
    result = w.emit("SOFTMAX", [rows], w.shape(rows), schema.SoftmaxOptionsT(1.0))
    return Value(result, x.shape, order)


def _layer_norm(w: Writer, node: Node) -> Value:
    """LiteRT has no such operator, so its converters decompose it too."""
    value, scale, bias = node.inputs
    x = _rows(w, value)
    full = w.shape(x)
    thin = (*full[:-1], 1)

    def mean(tensor: int) -> int:
        axes = integers([len(full) - 1])
        return w.emit("MEAN", [tensor, axes], thin, schema.ReducerOptionsT(keepDims=True))

    add, multiply = schema.AddOptionsT(), schema.MulOptionsT()
    epsilon = np.array([node.attributes["epsilon"]], np.float32)
    x = w.emit("SUB", [x, mean(x)], full, schema.SubOptionsT())
    variance = w.emit("ADD", [mean(w.emit("SQUARE", [x], full)), epsilon], thin, add)
    x = w.emit("MUL", [x, w.emit("RSQRT", [variance], thin)], full, multiply)
    x = w.emit("ADD", [w.emit("MUL", [x, scale], full, multiply), bias], full, add)
    return Value(x, node.shape, plain_order(len(node.shape)))


def _reshape(w: Writer, node: Node) -> Value:
    x: Value = node.inputs[0]
    if x.shape == node.shape:
        return x
    tensor = w.ordered(x, plain_order(len(x.shape))).tensor
    return Value(tensor, node.shape, plain_order(len(node.shape)))


def _transpose(_: Writer, node: Node) -> Value:
    x: Value = node.inputs[0]
    return Value(x.tensor, node.shape, tuple(map(node.attributes["perm"].index, x.order)))


def _concat(w: Writer, node: Node) -> Value:
    order = _widest_order(node)
    options = schema.ConcatenationOptionsT(order.index(node.attributes["axis"] % len(order)))
    inputs = [w.arranged(each, order) for each in node.inputs]
    return _result(w, node, order, "CONCATENATION", inputs, options)


def _part(w: Writer, x: Value, axis: int, start: int, size: int) -> Value:
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    stored = permuted(shape, x.order)
    begin = integers([start if each == axis else 0 for each in x.order])
    tensor = w.emit("SLICE", [w.arranged(x, x.order), begin, integers(stored)], stored)
    return Value(tensor, shape, x.order)


def _slice(w: Writer, node: Node) -> Value:
    x, (start,), _, (axis,) = node.inputs[:4]
    return _part(w, x, axis, start, node.shape[axis])


def _split(w: Writer, node: Node) -> list[Value]:
    x, sizes = node.inputs
    parts = zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True)
    return [_part(w, x, node.attributes["axis"], start, size) for start, size in parts]


def _gather(w: Writer, node: Node) -> Value:
    x, indices = node.inputs
    if isinstance(x, Value):
        part = _part(w, x, node.attributes["axis"], int(indices), 1)
        return _reshape(w, replace(node, inputs=[part]))
    order = plain_order(len(node.shape))
    return _result(w, node, order, "GATHER", [x, indices.tensor], schema.GatherOptionsT())


def _pad(w: Writer, node: Node) -> Value:
    x, pads = node.inputs
    inputs = [w.arranged(x, x.order), integers(pads.reshape(2, -1).T[list(x.order)])]
    return _result(w, node, x.order, "PAD", inputs, None)


def _depth_to_space(w: Writer, node: Node) -> Value:
    options = schema.DepthToSpaceOptionsT(node.attributes["blocksize"])
    return _result(w, node, NHWC, "DEPTH_TO_SPACE", [w.arranged(node.inputs[0], NHWC)], options)


def _resize(w: Writer, node: Node) -> Value:
    if node.attributes["mode"] == b"nearest":
        return _upsample(w, node)
    inputs = [w.arranged(node.inputs[0], NHWC), integers(node.shape[2:])]
    options = schema.ResizeBilinearOptionsT(halfPixelCenters=True)
    return _result(w, node, NHWC, "RESIZE_BILINEAR", inputs, options)


def _upsample(w: Writer, node: Node) -> Value:
    """Repeats pixels and then rows, since XNNPACK does not take a nearest-neighbour resize."""
    batch, channels, height, width = node.inputs[0].shape
    factor = node.shape[-1] // width
    x = w.arranged(node.inputs[0], NHWC)
    for rows, length in ((height * width, channels), (height, width * factor * channels)):
        copies = [w.reshape(x, (batch, rows, length))] * factor
        shape = (batch, rows, length * factor)
        x = w.emit("CONCATENATION", copies, shape, schema.ConcatenationOptionsT(2))
    return Value(x, node.shape, NHWC)


TRANSLATIONS: dict[str, Callable[[Writer, Node], Value | list[Value]]] = {
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Max", "PRelu"], _binary),
    **dict.fromkeys(["Gemm", "MatMul"], _matmul),
    **dict.fromkeys(["AveragePool", "MaxPool"], _pool),
    **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceSum"], _reduce),
    **{
        kind: _unary(kind.upper())
        for kind in ("Cast", "Elu", "Exp", "Gelu", "Relu", "Sqrt", "Tanh")
    },
    **dict.fromkeys(["Flatten", "Reshape", "Unsqueeze"], _reshape),
    "Concat": _concat,
    "Conv": _convolution,
    "ConvTranspose": _transposed_convolution,
    "DepthToSpace": _depth_to_space,
    "Gather": _gather,
    "GlobalAveragePool": _spatial_mean,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _unary("HARD_SWISH"),
    "LayerNormalization": _layer_norm,
    "LeakyRelu": _unary("LEAKY_RELU"),
    "Pad": _pad,
    "Resize": _resize,
    "Sigmoid": _unary("LOGISTIC"),
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "Transpose": _transpose,
}
CLAMPS = {"Relu": Activation.RELU, "Clip": Activation.RELU6}


def _fused(graph: onnx.GraphProto) -> list[tuple[onnx.NodeProto, int]]:
    """Each node with its activation. A node that absorbs the next one takes over its output."""
    uses = Counter(name for node in graph.node for name in node.input)
    producers = {node.output[0]: node for node in graph.node}
    activations = {}
    for node in graph.node:
        source = producers.get(node.input[-1 if node.op_type == "Mul" else 0])
        if source is None or uses[source.output[0]] > 1:
            continue
        if node.op_type in CLAMPS and source.op_type in ("Conv", "Add"):
            activations[node.output[0]] = CLAMPS[node.op_type]
        elif node.op_type == "Mul" and source.op_type == "HardSigmoid":
            if source.input[0] != node.input[0]:
                continue
            source.op_type = "HardSwish"
        else:
            continue
        source.output[0], node.op_type = node.output[0], ""
    return [(n, activations.get(n.output[0], Activation.NONE)) for n in graph.node if n.op_type]


def _outer_order(shape: Shape) -> Shape:
    return NHWC if len(shape) == 4 else plain_order(len(shape))


def convert(graph: onnx.GraphProto) -> Writer:
    """Inputs and outputs of rank 4 become channels-last."""
    nodes = _fused(graph)
    if unknown := {node.op_type for node, _ in nodes}.difference(TRANSLATIONS):
        raise BenchError(f"no translation to LiteRT for {', '.join(sorted(unknown))}")
    shapes = {
        each.name: tuple(dimension.dim_value for dimension in each.type.tensor_type.shape.dim)
        for each in (*graph.input, *graph.value_info, *graph.output)
    }
    values: dict[str, Value | Array] = {
        each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer
    }
    w = Writer()
    for each in graph.input:
        shape = shapes[each.name]
        order = _outer_order(shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        tensor = w.tensor(permuted(shape, order), dtype.name)
        values[each.name] = Value(tensor, shape, order)
        w.graph.inputs.append(tensor)
        w.graph.tensors[tensor].name = each.name
    for proto, activation in nodes:
        inputs = [values.get(name) for name in proto.input]
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in proto.attribute}
        node = Node(proto.op_type, inputs, attributes, shapes[proto.output[0]], activation)
        result = TRANSLATIONS[node.kind](w, node)
        results = result if isinstance(result, list) else [result]
        values.update(zip(proto.output, results, strict=True))
    for each in graph.output:
        tensor = w.arranged(values[each.name], _outer_order(shapes[each.name]))
        w.graph.outputs.append(tensor)
        w.graph.tensors[tensor].name = each.name
    return w
