"""Seeded random QDQ networks, against ONNX Runtime with its optimisations off."""

import numpy as np
import pytest
from onnx import helper

import idaten
from bench.graphs.runners import import_onnx_runtime
from onnx_nodes import Net


class Network:
    """Images of four axes. Each scale is calibrated by running what comes before it."""

    def __init__(self, seed):
        self.net = Net()
        self.random = self.net.random = np.random.default_rng(seed)
        self.shapes, self.steps, self.codings, self.spare_outputs = {}, {}, {}, []
        shape = self.pick(1, 2, 3), self.pick(1, 3, 8, 17, 32), self.pick(4, 7), self.pick(4, 6, 9)
        self.shapes[x := self.net.input(self.net.floats(*shape))] = shape
        self.values = [self.requantised(x)]
        makers = [self.convolution, self.matmul, self.binary, self.unary, self.window, self.move]
        for _ in range(self.pick(3, 5, 8)):
            x = self.values[-1] if self.chance(0.7) else self.pick(*self.values)
            y = self.pick(self.convolution, self.binary, *makers)(x)
            y = self.activation(y) if self.chance(0.3) else y
            self.values.append(self.requantised(y, like=x))
        unread = set(self.values) - {name for node in self.net.nodes for name in node.input}
        spare = {y for y in self.spare_outputs if self.chance(0.1)}
        self.outputs = sorted({self.values[-1]} | unread | spare)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share

    def model(self, outputs, dynamic_axes=0):
        model = self.net.model(dynamic_axes)
        del model.graph.output[:]
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return model.SerializeToString()

    def expected(self, outputs):
        runtime = import_onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return runtime.InferenceSession(self.model(outputs), options).run(None, self.net.feed)

    def coding_for(self, values):
        dtype = self.pick(np.int8, np.uint8)
        low, high = min(values.min(), 0), max(values.max(), 0.1)
        scale = np.float32((high - low) / 255 * self.random.uniform(0.8, 1.3))
        return scale, dtype(np.iinfo(dtype).min + min(round(-low / scale), 255))

    def requantised(self, x, like=None):
        (values,) = (
            [self.net.feed[x]] if x in self.net.feed else self.expected([self.net.Identity(x)])
        )
        if like and self.chance(0.12):
            self.shapes[x] = values.shape
            return x
        shares = like in self.codings and self.chance(0.25)
        coding = self.codings[like] if shares else self.coding_for(values)
        codes = self.net.QuantizeLinear(x, *coding)
        y = self.net.DequantizeLinear(codes, *coding)
        self.shapes[y], self.codings[y] = values.shape, coding
        self.steps |= {codes: 1, y: coding[0]}
        self.spare_outputs += [codes, y, x] if like else [codes, y]
        return y

    def weight(self, shape, axis):
        dtype = self.pick(np.int8, np.int8, np.uint8)
        count = self.pick((), (shape[axis],))
        scale = self.net.scales(0.01 / np.sqrt(np.prod(shape) / shape[axis]), *count)
        offsets = self.random.integers(-9, 9, count) * self.chance(0.3)
        zero = dtype(offsets + 128 * (dtype == np.uint8))
        codes = self.random.integers(0, 256, shape).astype(dtype)
        return self.net.DequantizeLinear(codes, scale, zero, axis=axis), scale

    def bias(self, x, weight_scale, count):
        if x not in self.codings or self.chance(0.3):
            return self.net.floats(count)
        scale = weight_scale * self.codings[x][0] * np.float32(self.pick(1, 1, 1, 1.7))
        codes = self.random.integers(-9000, 9000, count, np.int32)
        return self.net.DequantizeLinear(codes, scale, axis=0)

    def convolution(self, x):
        depth, size = self.shapes[x][1], self.pick(1, 1, 3, 3, 2, 5)
        groups = self.pick(1, 1, depth, 2 - depth % 2)
        outputs = self.pick(depth, depth, groups * self.pick(1, 2, 5))
        pads = [(size - 1) // 2] * 2 + [size // 2] * 2
        settings = {"group": groups, "strides": [self.pick(1, 1, 1, 2)] * 2, "pads": pads}
        if self.chance(0.15) and self.shapes[x][2] < 9:
            weight, _ = self.weight((depth, outputs // groups, size, size), 1)
            return self.net.ConvTranspose(x, weight, self.net.floats(outputs), **settings)
        weight, scale = self.weight((outputs, depth // groups, size, size), 0)
        bias = self.bias(x, scale, outputs) if self.chance(0.8) else None
        return self.net.Conv(x, weight, bias, **settings)

    def matmul(self, x):
        if self.chance(0.25):
            return self.net.MatMul(x, self.net.Transpose(self.partner(x), perm=[0, 1, 3, 2]))
        depth = self.shapes[x][3]
        columns = self.pick(depth, depth, 1, 5, 18)
        weight, scale = self.weight((depth, columns), self.pick(1, 1, 1, 0))
        y = self.net.MatMul(x, weight)
        has_bias = scale.shape in ((), (columns,)) and self.chance(0.7)
        return self.net.Add(y, self.bias(x, scale, columns)) if has_bias else y

    def partner(self, x):
        return self.pick(*(y for y in self.values if self.shapes[y] == self.shapes[x]))

    def binary(self, x):
        other, form = self.partner(x), self.random.random()
        if form < 0.2:
            shape = [size if self.chance(0.5) else 1 for size in (1, *self.shapes[x][1:])]
            other, _ = self.weight(shape[self.pick(0, 1, 3) :], -1)
        elif form < 0.3:
            other = self.net.floats()
        elif form < 0.45:
            axes = np.int64(self.pick([2, 3], [1], [3], [0]))
            other = self.requantised(self.net.ReduceMean(other, axes), other)
        kind = self.pick("Add", "Add", "Add", "Sub", "Mul", "Max", "Min")
        return getattr(self.net, kind)(*self.pick((x, other), (other, x)))

    def activation(self, x):
        if self.chance(0.4):
            return self.net.Clip(x, np.float32(self.pick(0, -0.7, 0.2)), np.float32(1.9))
        return getattr(self.net, self.pick("Relu", "Relu", "HardSwish", "LeakyRelu", "Sigmoid"))(x)

    def unary(self, x):
        if self.chance(0.2):
            return self.net.Mul(x, self.net.Sigmoid(x))
        if self.chance(0.2):
            return self.net.PRelu(x, self.weight((self.shapes[x][1], 1, 1), 0)[0])
        kind = self.pick("Identity", "Tanh", "Abs", "Neg", "Gelu", "Softmax", "HardSigmoid")
        return getattr(self.net, kind)(x)

    def window(self, x):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick(1, 2)] * 2}
        scales, mode = np.float32([1, 1, 2, 1.5]), self.pick("nearest", "linear")
        return self.pick(
            lambda: self.net.MaxPool(x, **window),
            lambda: self.net.MaxPool(x, outputs=2, **window)[0],
            lambda: self.net.AveragePool(x, count_include_pad=self.pick(0, 1), **window),
            lambda: self.net.GlobalAveragePool(x),
            lambda: self.net.ReduceMax(x, np.int64([self.pick(1, 2, 3)])),
            lambda: self.net.ReduceSum(x, np.int64([self.pick(1, 2, 3)])),
            lambda: self.net.Resize(x, None, scales, mode=mode),
        )()

    def move(self, x):
        _, depth, height, width = self.shapes[x]
        pads, axis = np.int64([0, 0, 1, 0, 0, self.pick(0, 2), 1, 2]), self.pick(1, 2, 3)
        return self.pick(
            lambda: self.net.Transpose(x, perm=[0, *self.random.permutation([1, 2, 3]).tolist()]),
            lambda: self.net.Reshape(x, np.int64([0, height, width, depth])),
            lambda: self.net.Concat(x, self.partner(x), axis=axis),
            lambda: self.net.Pad(x, pads, self.pick(None, np.float32(0), np.float32(0.4))),
            lambda: self.net.Pad(x, pads, mode="edge"),
            lambda: self.net.Slice(x, *np.int64([[-1], [-999], [axis], [self.pick(-1, -2)]])),
            lambda: self.net.Gather(x, np.int64([0, -1, 0]), axis=axis),
        )()


def check(seed):
    network = Network(seed)
    expected = network.expected(network.outputs)
    for dynamic_axes, threads in ((0, 1), (1, 2), (4, 1)):
        model = network.model(network.outputs, dynamic_axes)
        found = idaten.InferenceSession(model, threads=threads).run(None, network.net.feed)
        for name, ours, theirs in zip(network.outputs, found, expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"seed {seed}, {name}"
            step = network.steps.get(name, (np.abs(theirs).max() + 0.01) / 100)
            errors = np.abs(np.float64(ours) - theirs) / step
            # A rounding that falls the other way spreads to a few later elements.
            assert np.mean(errors > 1.01) < 0.03, f"seed {seed}, {name}"
            assert errors.mean() < 0.4, f"seed {seed}, {name}"


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_networks_agree_with_onnx_runtime(first):
    for seed in range(first, first + 20):
        check(seed)
