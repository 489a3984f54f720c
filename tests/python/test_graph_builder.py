"""idaten.Graph, and with it the operator table that C and C++ share."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import idaten
from small_graphs import onnx_runtime_session, port

RANDOM = np.random.default_rng(5)


def floats(*shape, low=-2.0, high=2.0):
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def integers(*values):
    return np.array(values, np.int64)


def compute(op, first, *others, **attributes):
    graph = idaten.Graph()
    x = graph.input("x", first.shape, first.dtype)
    for index, result in enumerate(graph.apply_all(op, x, *others, **attributes)):
        graph.output(f"y{index}", result)
    return graph.compile(threads=1).run(None, {"x": first})


def onnx(op, *inputs, outputs=1, **attributes):
    """What ONNX Runtime makes of one node."""
    feed = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = [f"y{i}" for i in range(outputs)]
    sources = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    graph = helper.make_graph(
        [helper.make_node(op, sources, names, **attributes)],
        "one",
        [port(name, x.dtype, x.shape) for name, x in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in names],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return onnx_runtime_session(model).run(None, feed)


X, Y = floats(3, 8), floats(3, 8)
UNIT, POSITIVE = floats(3, 8, low=-0.9, high=0.9), floats(3, 8, low=1.1, high=4)
BITS, SHIFTS = np.arange(24, dtype=np.uint32).reshape(3, 8), np.arange(8, dtype=np.uint32)
ODD = np.array([1, np.inf, np.nan], np.float32)
IMAGE, FILTERS, BIAS = floats(2, 4, 7, 6), floats(4, 2, 3, 2), floats(4)
GRID, TABLE = floats(2, 3, 3, 2, low=-1.2, high=1.2), floats(5, 8)
POOLED, PLACES = onnx("MaxPool", IMAGE[:, :, :6], outputs=2, kernel_shape=[2, 2], strides=[2, 2])
PICKS, PAIRS = RANDOM.integers(0, 8, (3, 2)), integers([2, 1], [0, 7])
HEADS, ANGLES = floats(3, 2, 8), np.arange(3)[:, None] * UNIT[0, :4]
TURNS = np.stack([np.tile(np.cos(ANGLES), 2), np.c_[-np.sin(ANGLES), np.sin(ANGLES)]], 1)
SEQUENCE = floats(4, 2, 3)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def recurrent(gates, onnx_name, outputs, ours, theirs):
    inputs = (SEQUENCE, floats(2, gates * 5, 3), floats(2, gates * 5, 5), floats(2, gates * 10))
    theirs |= {"direction": "bidirectional", "hidden_size": 5, "outputs": outputs}
    return inputs, ours | {"direction": "both"}, lambda: onnx(onnx_name, *inputs, **theirs)


def like(function, *inputs, **attributes):
    return inputs, attributes, lambda: function(*inputs)


def as_onnx(name, *inputs, **attributes):
    """For an operator whose attributes are spelled alike."""
    return inputs, attributes, lambda: onnx(name, *inputs, **attributes)


# For each operator: its inputs, its attributes, and its results by NumPy or ONNX Runtime.
CASES = {
    **{
        name: like(getattr(np, name), X)
        for name in [
            "abs",
            "cbrt",
            "ceil",
            "cos",
            "cosh",
            "exp",
            "floor",
            "round",
            "sign",
            "sin",
            "sinh",
            "square",
            "tan",
            "tanh",
        ]
    },
    **{name: like(getattr(np, name), POSITIVE) for name in ("log", "reciprocal", "sqrt")},
    **{f"a{n}": like(getattr(np, f"arc{n}"), UNIT) for n in ["cos", "sin", "sinh", "tan", "tanh"]},
    **{
        name: like(getattr(np, name), X, Y)
        for name in ["add", "divide", "less", "maximum", "minimum", "multiply", "subtract"]
    },
    **{
        f"bitwise_{n}": like(getattr(np, f"bitwise_{n}"), BITS, SHIFTS)
        for n in ("and", "or", "xor")
    },
    **{
        f"reduce_{name}": like(lambda x, f=function: f(x, axis=1), X, axes=1)
        for name, function in {
            "sum": np.sum,
            "mean": np.mean,
            "product": np.prod,
            "minimum": np.min,
            "maximum": np.max,
        }.items()
    },
    "acosh": like(np.arccosh, POSITIVE),
    "arg_maximum": like(lambda x: x.argmax(0, keepdims=True), X, axis=0, keep_axis=True),
    "arg_maximum_pool": like(lambda _: [POOLED, PLACES], IMAGE[:, :, :6], window=2, strides=2),
    "arg_minimum": like(lambda x: x.argmin(-1), X),
    "atan2": like(np.arctan2, X, Y),
    "attention": like(lambda q, k, v: softmax(q @ k / np.sqrt(8)) @ v, X, TABLE.T, TABLE),
    "average_pool": like(
        lambda x: onnx("AveragePool", x, kernel_shape=[3, 2], pads=[1] * 4, count_include_pad=1),
        IMAGE,
        window=(3, 2),
        pads=1,
        count_padding=True,
    ),
    "bitwise_not": like(np.invert, BITS),
    "cast": like(lambda x: x.astype(np.int16), X, to="i16"),
    "clamp": like(lambda x: x.clip(-0.5, 1), X, low=-0.5, high=1),
    "concat": like(lambda *parts: np.concatenate(parts, 1), X, Y, X, axis=1),
    "convolution": like(
        lambda *x: onnx("Conv", *x, group=2, strides=[2, 1], dilations=[1, 2], pads=[0, 1, 2, 3]),
        *(IMAGE, FILTERS, BIAS),
        groups=2,
        strides=(2, 1),
        dilations=(1, 2),
        pads=(0, 1, 2, 3),
    ),
    "copy_sign": like(np.copysign, X, Y),
    "cumulative_sum": like(lambda x: x[:, ::-1].cumsum(1)[:, ::-1], X, axis=1, reverse=True),
    "elu": as_onnx("Elu", X, alpha=0.5),
    "equal": like(np.equal, BITS, SHIFTS),
    "erf": as_onnx("Erf", X),
    "expand": like(lambda x: np.stack([x, x]), X, extents=(2, 1, 1)),
    "gather": like(lambda x, i: x[:, i], X, 5, axis=1),
    "gather_elements": as_onnx("GatherElements", X, PICKS, axis=1),
    "gather_nd": as_onnx("GatherND", X, PAIRS),
    "gelu": as_onnx("Gelu", X),
    "gelu_tanh": like(lambda x: onnx("Gelu", x, approximate="tanh"), X),
    "grid_sample": like(
        lambda *x: onnx("GridSample", *x, padding_mode="border", align_corners=1),
        *(IMAGE, GRID),
        border="edge",
        align_corners=True,
    ),
    "group_norm": like(
        lambda *x: onnx("GroupNormalization", *x, num_groups=2), IMAGE, BIAS, -BIAS, groups=2
    ),
    "gru": recurrent(3, "GRU", 2, {"linear_before_reset": True}, {"linear_before_reset": 1}),
    "hard_sigmoid": as_onnx("HardSigmoid", X, beta=0.3),
    "hard_swish": as_onnx("HardSwish", X),
    "identity": like(np.copy, X),
    "is_inf": like(np.isinf, ODD),
    "is_nan": like(np.isnan, ODD),
    "layer_norm": as_onnx("LayerNormalization", X, Y[0], Y[1], epsilon=0.1),
    "leaky_relu": as_onnx("LeakyRelu", X),
    "less_or_equal": like(np.less_equal, BITS, SHIFTS),
    "linear": like(lambda x, w, b: x @ w.T + b, X, TABLE, TABLE[:, 0]),
    "log_softmax": as_onnx("LogSoftmax", X),
    "lstm": recurrent(4, "LSTM", 3, {}, {}),
    "matmul": like(np.matmul, X, TABLE.T),
    "maximum_pool": like(
        lambda x: onnx("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        IMAGE,
        window=2,
        strides=2,
        ceil_mode=True,
    ),
    "modulus": like(np.mod, X, Y),
    "negate": like(np.negative, X),
    "non_zero": as_onnx("NonZero", X > 0),
    "pad": like(
        lambda x: np.pad(x, [(1, 0), (2, 3)], constant_values=0.5),
        X,
        amounts=(1, 2, 0, 3),
        value=0.5,
    ),
    "pow": like(np.power, POSITIVE, Y),
    "prelu": as_onnx("PRelu", X, Y),
    "quantise": like(
        lambda x: (np.rint(x / np.float32(0.01)) + 3).clip(-128, 127).astype(np.int8),
        X,
        to="i8",
        scale=0.01,
        zero=3,
    ),
    "dynamic_linear": like(
        lambda x, codes, scales: x @ codes.T * scales,
        np.float32(X > 0),
        np.int8(TABLE * 60),
        Y[0, :5],
    ),
    "dequantise": like(
        lambda codes, scales: (codes - 200.0) * scales[:, None],
        np.uint8([[0, 255], [7, 200]]),
        np.float32([0.5, 3]),
        zero=200,
    ),
    "range": like(np.arange, np.array(2), 11, 3),
    "relu": as_onnx("Relu", X),
    "remainder": like(np.fmod, X, Y),
    "reshape": like(lambda x: x.reshape(4, -1), X, extents=(4, -1)),
    "resize": like(
        lambda x: onnx(
            "Resize",
            *(x, None, np.float32([1.5, 2])),
            axes=[2, 3],
            mode="linear",
            coordinate_transformation_mode="asymmetric",
        ),
        IMAGE,
        scales=(1.5, 2),
        axes=(2, 3),
        interpolation="linear",
        coordinates="asymmetric",
    ),
    "rms_norm": like(lambda x, s: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * s, X, Y[0]),
    "rnn": recurrent(1, "RNN", 2, {}, {}),
    "rope": like(lambda x, t: x * t[:, :1] + np.roll(x, 4, -1) * t[:, 1:], HEADS, TURNS),
    "rotary_table": like(lambda *_: TURNS, np.arange(3, dtype=np.int32), UNIT[0, :4]),
    "rsqrt": like(lambda x: x**-0.5, POSITIVE),
    "scatter_elements": like(
        lambda *x: onnx("ScatterElements", *x, axis=1, reduction="max"),
        *(X, PICKS, Y[:, :2]),
        axis=1,
        combine="maximum",
    ),
    "scatter_nd": as_onnx("ScatterND", X, PAIRS, BIAS[:2]),
    "select": like(np.where, X > 0, X, Y),
    "shape_of": like(lambda x: np.array(x.shape), X),
    "shift_left": like(np.left_shift, BITS, SHIFTS),
    "shift_right": like(np.right_shift, BITS, SHIFTS),
    "sigmoid": as_onnx("Sigmoid", X),
    "silu": like(lambda x: x / (1 + np.exp(-x)), X),
    "slice": like(lambda x: x[:, 1::3], X, starts=1, ends=np.inf, axes=1, steps=3),
    "softmax": like(lambda x: softmax(x, 0), X, axis=0),
    "softplus": as_onnx("Softplus", X),
    "squared_difference": like(lambda x, y: (x - y) ** 2, X, Y),
    "squeeze": like(np.squeeze, X[:, None]),
    "top_k": like(lambda x: onnx("TopK", x, integers(3), outputs=2, largest=0), X, k=3, largest=0),
    "transpose": like(lambda x: x.transpose(0, 2, 3, 1), IMAGE, permutation=(0, 2, 3, 1)),
    "transposed_convolution": like(
        lambda *x: onnx("ConvTranspose", *x, strides=[2, 2], output_padding=[1, 0]),
        *(IMAGE, FILTERS),
        strides=2,
        output_padding=(1, 0),
    ),
    "truncate": like(np.trunc, X),
    "unpool": like(
        lambda *x: onnx("MaxUnpool", *x, kernel_shape=[2, 2], strides=[2, 2]),
        *(POOLED, PLACES),
        window=2,
        strides=2,
    ),
    "unsqueeze": like(lambda x: x[:, None], X, axes=1),
}
OWN_TESTS = {"conditional", "embedding", "loop"}


@pytest.mark.parametrize("op", CASES)
def test_operator(op):
    inputs, attributes, oracle = CASES[op]
    expected = oracle()
    expected = expected if isinstance(expected, list) else [expected]
    for result, wanted in zip(compute(op, *inputs, **attributes), expected, strict=True):
        assert (result.shape, result.dtype.kind) == (wanted.shape, wanted.dtype.kind)
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5)


def test_every_operator_is_tested_and_documented():
    operators = set(dir(idaten.Graph())) - set(dir(idaten.Graph)) - {"_builder"}
    assert operators == set(CASES) | OWN_TESTS
    page = (Path(__file__).parents[2] / "docs/graph-operators.md").read_text()
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) >= operators


def test_arithmetic_takes_arrays_and_numbers_on_either_side():
    def formula(x):
        return (1 - Y.astype(np.float64) * x) / 2 @ TABLE.T + -(x**2) @ np.ones((8, 1))

    graph = idaten.Graph()
    result = formula(graph.input("x", (None, 8)))
    assert (result.shape, result.dtype) == ((3, 5), np.float32)
    graph.output("y", result)
    np.testing.assert_allclose(graph.compile().run(None, {"x": X})[0], formula(X), atol=1e-5)


def test_constants_take_the_types_that_their_places_need():
    graph = idaten.Graph()
    x = graph.input("x", (3, 8))
    results = {
        "sum": (graph.reduce_sum(x, 1), X.sum(1)),
        "scaled": (x * np.int64(2) + list(range(8)), X * 2 + np.arange(8)),
        "rows": (graph.embedding(np.eye(6), [1, 2]), np.eye(6)[[1, 2]]),
        "joined": (graph.concat([x, Y]), np.concatenate([X, Y])),
        "turned": (graph.transpose(x, permutation=(-1, -2)), X.T),
        "chosen": (graph.select(graph.less(x, 0), 0, x), X.clip(0)),
        "plain": (Y, Y),
    }
    for name, (value, _) in results.items():
        graph.output(name, value)
    found = graph.compile().run(None, {"x": X})
    for result, (_, expected) in zip(found, results.values(), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_weights_stay_in_their_format():
    from gguf import GGMLQuantizationType, quants

    stored = quants.quantize(floats(6, 64), GGMLQuantizationType.Q4_0)
    graph = idaten.Graph()
    table = graph.weights(stored, "Q4_0", (6, 64))
    graph.output("rows", graph.embedding(table, graph.input("ids", (None,), np.int32)))
    (rows,) = graph.compile().run(None, {"ids": [4, 0]})
    assert np.array_equal(rows, quants.dequantize(stored, GGMLQuantizationType.Q4_0)[[4, 0]])


def test_a_loop_with_a_conditional_counts_collatz_steps():
    def branch(step):
        graph = idaten.Graph()
        graph.output("next", step(graph.input("n", (), np.int64)))
        return graph

    body = idaten.Graph()
    body.input("iteration", (), np.int64)
    body.input("go_on", (), bool)
    n = body.input("n", (), np.int64)
    is_even = body.equal(body.modulus(n, 2), 0)
    halve, triple = branch(lambda n: n / 2), branch(lambda n: 3 * n + 1)
    n = body.conditional(is_even, n, then_branch=halve, else_branch=triple)
    for name, value in {"go_on": body.less(1, n), "n": n, "path": n}.items():
        body.output(name, value)
    graph = idaten.Graph()
    start = graph.input("n", (), np.int64)
    graph.output("path", graph.apply_all("loop", None, True, start, body=body, carried=1)[1])
    assert graph.compile().run(None, {"n": 6})[0].tolist() == [3, 10, 5, 16, 8, 4, 2, 1]


def test_nesting_has_a_limit():
    graph = idaten.Graph()
    graph.output("y", graph.input("x", (), bool))
    leaf = graph
    with pytest.raises(idaten.UnsupportedError, match="nested more than 16"):
        for _ in range(17):
            inner, graph = graph, idaten.Graph()
            x = graph.input("x", (), bool)
            graph.output("y", graph.conditional(x, x, then_branch=inner, else_branch=leaf))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda g, x: g.rellu(x), AttributeError, "no operator 'rellu'"),
        (lambda g, x: g.softmax(x, dim=1), idaten.Error, "no attribute dim; .* axis"),
        (lambda g, x: g.softmax(x, axis=None), TypeError, "axis must be numbers"),
        (lambda g, x: x + np.ones(7, np.float32), idaten.Error, r"\[3, 8\].*\[7\]"),
        (lambda g, x: x + idaten.Graph().input("x", (1,)), idaten.Error, "of this graph"),
        (lambda g, x: g.input("z", (-1, 3)), idaten.Error, "extent is -1"),
        (lambda g, x: g.constant(["text"]), idaten.UnsupportedError, "type str"),
        (lambda g, x: g.weights(b"abc", "Q4_0", (1, 32)), idaten.Error, "18 bytes"),
        (lambda g, x: g.clamp(x, 0, 1), idaten.Error, "^clamp: .*1 inputs, not 3"),
        (lambda g, x: g.cast(x, to="i32") * 0.5, idaten.Error, "^multiply: .*i32, not f32"),
        (lambda g, x: g.compile(), idaten.Error, "no outputs"),
    ],
)
def test_a_mistake_is_named_and_the_graph_stays_usable(mistake, error, words):
    graph = idaten.Graph()
    x = graph.input("x", (3, 8))
    with pytest.raises(error, match=words):
        mistake(graph, x)
    graph.output("y", -x)
    assert np.array_equal(graph.compile().run(None, {"x": X})[0], -X)


def test_native_f16_rounds_only_on_a_cpu_that_has_it():
    x, weight = floats(9, 40), floats(24, 40)
    graph = idaten.Graph()
    graph.output("y", graph.linear(graph.input("x", x.shape, x.dtype), weight))
    (plain,) = graph.compile().run(None, {"x": x})
    (native,) = graph.compile(native_f16=True).run(None, {"x": x})
    np.testing.assert_allclose(native, x @ weight.T, atol=0.1)
    if platform.machine() in ("x86_64", "AMD64"):
        np.testing.assert_array_equal(native, plain)
