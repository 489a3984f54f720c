"""Models of one operator each, at a small, a large and an odd size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

Shape = tuple[int, ...]

IMAGES = {"small": (1, 32, 14, 14), "large": (1, 96, 56, 56), "odd": (1, 37, 29, 29)}
ROWS = {"small": (1, 16, 128), "large": (1, 384, 768), "odd": (1, 77, 203)}


@dataclass(frozen=True)
class Weights:
    """A random constant."""

    shape: Shape


@dataclass(frozen=True)
class Case:
    operator: str
    operands: list[Any]  # Each is an input's shape, Weights, a constant array, or None.
    attributes: dict[str, Any] = field(default_factory=dict)
    has_int8: bool = True
    positive: bool = False  # Whether the inputs must be.


def _convolution(
    x: Shape, outputs: int, kernel: int, stride: int = 1, group: int = 1, dilation: int = 1
) -> Case:
    operands = [x, Weights((outputs, x[1] // group, kernel, kernel)), Weights((outputs,))]
    pads = [kernel // 2 * dilation] * 4
    attributes = {"strides": [stride] * 2, "pads": pads, "dilations": [dilation] * 2}
    return Case("Conv", operands, attributes | {"group": group})


def _transposed(x: Shape, kernel: int) -> Case:
    operands = [x, Weights((x[1], x[1] // 2, kernel, kernel)), Weights((x[1] // 2,))]
    return Case("ConvTranspose", operands, {"strides": [2, 2]})


def _pool(operator: str, x: Shape, kernel: int, stride: int, pad: int = 0) -> Case:
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    return Case(operator, [x], window)


def _image_cases(x: Shape) -> dict[str, Case]:
    _, channels, height, width = x
    gate, doubling = (1, channels, 1, 1), np.array([1, 1, 2, 2], np.float32)
    fourfold = (1, channels // 4 * 4, height, width)
    return {
        "conv1x1": _convolution(x, 2 * channels, 1),
        "conv1x1_stride2": _convolution(x, 2 * channels, 1, 2),
        "conv3x3": _convolution(x, channels, 3),
        "conv3x3_stride2": _convolution(x, channels, 3, 2),
        "conv3x3_dilated": _convolution(x, channels, 3, dilation=2),
        "conv3x3_grouped": _convolution(fourfold, fourfold[1], 3, group=4),
        "conv5x5": _convolution(x, channels // 2, 5),
        "conv3x3_first": _convolution((1, 3, 4 * height, 4 * width), channels // 2, 3, 2),
        "conv7x7_first": _convolution((1, 3, 4 * height, 4 * width), channels // 2, 7, 2),
        "depthwise3x3": _convolution(x, channels, 3, 1, channels),
        "depthwise3x3_stride2": _convolution(x, channels, 3, 2, channels),
        "depthwise5x5": _convolution(x, channels, 5, 1, channels),
        "depthwise7x7": _convolution(x, channels, 7, 1, channels),
        "transposed2x2": _transposed(x, 2),
        "transposed3x3": _transposed(x, 3),
        "max_pool2x2": _pool("MaxPool", x, 2, 2),
        "max_pool3x3": _pool("MaxPool", x, 3, 1, 1),
        "average_pool2x2": _pool("AveragePool", x, 2, 2),
        "average_pool3x3": _pool("AveragePool", x, 3, 1, 1),
        "global_average_pool": Case("GlobalAveragePool", [x]),
        "resize_linear": Case("Resize", [x, None, doubling], {"mode": "linear"}),
        "resize_nearest": Case("Resize", [x, None, doubling], {"mode": "nearest"}),
        "depth_to_space": Case("DepthToSpace", [fourfold], {"blocksize": 2}),
        "pad": Case("Pad", [x, np.array([0, 0, 1, 1, 0, 3, 1, 1])]),
        "concat": Case("Concat", [x, x], {"axis": 1}),
        "slice": Case("Slice", [x, *np.array([[3], [channels // 2 + 3], [1]])]),
        "add": Case("Add", [x, x]),
        "add_channels": Case("Add", [x, gate]),
        "subtract": Case("Sub", [x, x]),
        "multiply": Case("Mul", [x, x]),
        "multiply_channels": Case("Mul", [x, gate]),
        "divide": Case("Div", [x, x], has_int8=False, positive=True),
        "maximum": Case("Max", [x, x], has_int8=False),
        "prelu": Case("PRelu", [x, Weights((channels, 1, 1))], has_int8=False),
        "relu": Case("Relu", [x], has_int8=False),
        "leaky_relu": Case("LeakyRelu", [x], {"alpha": 0.1}),
        "hard_swish": Case("HardSwish", [x]),
        "sigmoid": Case("Sigmoid", [x]),
        "tanh": Case("Tanh", [x]),
        "gelu": Case("Gelu", [x]),
        "elu": Case("Elu", [x], has_int8=False),
        "exp": Case("Exp", [x], has_int8=False),
        "sqrt": Case("Sqrt", [x], has_int8=False, positive=True),
    }


def _row_cases(x: Shape) -> dict[str, Case]:
    _, rows, width = x
    row, last = Weights((width,)), np.array([2])
    return {
        "linear": Case("MatMul", [x, Weights((width, width))]),
        "linear_one_row": Case("MatMul", [(1, width), Weights((width, 2 * width))]),
        "matmul": Case("MatMul", [(4, rows, width // 4), (4, width // 4, rows)]),
        "softmax": Case("Softmax", [x], {"axis": -1}),
        "layer_norm": Case("LayerNormalization", [x, row, row], {"epsilon": 1e-5}, has_int8=False),
        "mean_of_rows": Case("ReduceMean", [x, last]),
        "sum_of_columns": Case("ReduceSum", [x, np.array([1])], has_int8=False),
        "maximum_of_rows": Case("ReduceMax", [x, last], has_int8=False),
        "transpose": Case("Transpose", [x], {"perm": [0, 2, 1]}),
    }


# By names such as "int8-conv3x3-odd".
CASES = {
    f"{form}-{name}-{size}": case
    for size in IMAGES
    for name, case in (_image_cases(IMAGES[size]) | _row_cases(ROWS[size])).items()
    for form in (("f32", "int8") if case.has_int8 else ("f32",))
}
