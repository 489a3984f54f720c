"""The models that other systems' builds are tried on."""

import os

import numpy as np

from bench.random_model import TYPE_MIXES, Shape, write_header
from onnx_nodes import Net
from test_onnx_quantised import coded_input, coded_weight, coding


def float_cnn():
    net = Net()

    def weight(*shape):
        return net.floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)

    y = net.Relu(net.Conv(net.input(net.floats(1, 3, 33, 33)), weight(24, 3, 3, 3), strides=[2, 2]))
    wide = net.HardSwish(net.Conv(y, weight(72, 24, 1, 1), net.floats(72)))
    wide = net.Relu(net.Conv(wide, weight(72, 1, 3, 3), group=72, pads=[1] * 4))
    y = net.Add(y, net.Conv(wide, weight(24, 72, 1, 1)))
    y = net.MaxPool(net.Conv(y, weight(64, 24, 3, 3), pads=[1] * 4), kernel_shape=[2, 2])
    net.Softmax(net.Gemm(net.Flatten(net.GlobalAveragePool(y)), weight(10, 64), transB=1))
    return net


def integer_cnn():
    net = Net()

    def apply(operator, *operands, scale, **attributes):
        result = coding(np.uint8, scale, len(net.nodes) % 7)
        reals = [net.DequantizeLinear(*operand, axis=0) for operand in operands]
        return net.QuantizeLinear(getattr(net, operator)(*reals, **attributes), *result), *result

    def convolve(x, *shape, dtype=np.int8, **attributes):
        scale = float(x[1]) * 0.2 * np.prod(shape[1:]) ** 0.5
        weight = coded_weight(net, dtype, shape, 0, dtype == np.int8)
        return apply("Conv", x, weight, scale=scale, **attributes)

    y = convolve(coded_input(net, np.uint8, 1, 3, 33, 33), 24, 3, 3, 3, strides=[2, 2])
    wide = convolve(convolve(y, 72, 24, 1, 1), 72, 1, 3, 3, group=72, pads=[1] * 4)
    y = apply("Add", y, convolve(wide, 24, 72, 1, 1, dtype=np.uint8), scale=0.08)
    y = apply("HardSwish", convolve(y, 64, 24, 3, 3, pads=[1] * 4), scale=0.2)
    convolve(apply("AveragePool", y, scale=0.1, kernel_shape=[2, 2]), 19, 64, 1, 1)
    return net


def write_hollow_model(path, shape):
    """Its tensors are a hole, so that it takes no room."""
    writer = write_header(path, shape, TYPE_MIXES["q8_0"])
    size = sum(info.nbytes + 32 for info in writer.tensors[0].values())
    writer.close()
    os.truncate(path, path.stat().st_size + 32 + size)
    return path


TOO_LARGE = {
    "3.4 GB": Shape(15, 4096, 14336, 32, vocabulary=1000),
    "9 GB": Shape(40, 4096, 14336, 32, vocabulary=1000),
    "one tensor of 5 GB": Shape(1, 32768, 256, 8, vocabulary=150000),
}
