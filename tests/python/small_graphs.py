"""Small ONNX models for the tests of the interfaces."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.graphs.runners import import_onnx_runtime


def port(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, outputs, **constants):
    initializers = [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def onnx_runtime_session(model):
    return import_onnx_runtime().InferenceSession(model.SerializeToString())


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max(), strict=True)


def identity(dtype, shape=None, outputs=("y",)):
    nodes = [helper.make_node("Identity", ["x"], [name]) for name in outputs]
    return make_model(nodes, [port("x", dtype, shape)], [port(n, dtype, shape) for n in outputs])


def classifier(first_node="stem"):
    """Takes an image of any size, and gives ten logits and the features that they come from."""
    nodes = [
        helper.make_node("Conv", ["image", "w1"], ["a"], first_node),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "w2"], ["c"], "body", pads=[1] * 4),
        helper.make_node("GlobalAveragePool", ["c"], ["d"], "pool"),
        helper.make_node("Flatten", ["d"], ["features"]),
        helper.make_node("Gemm", ["features", "w3"], ["logits"], "head"),
    ]
    return make_model(
        nodes,
        [port("image", "f4", ["batch", 3, "height", None])],
        [port("logits", "f4", ["batch", 10]), port("features", "f4", ["batch", 16])],
        w1=random_floats(8, 3, 3, 3, seed=1) / 5,
        w2=random_floats(16, 8, 3, 3, seed=2) / 8,
        w3=random_floats(16, 10, seed=3) / 2,
    )


def difference():
    ports = [port(name, "f4", ["rows", 3]) for name in "aby"]
    return make_model([helper.make_node("Sub", ["a", "b"], ["y"])], ports[:2], ports[2:])


def lookup():
    """Gives ten times an index from 0 to 3."""
    nodes = [helper.make_node("Gather", ["table", "x"], ["y"])]
    ports = [port("x", "i8", ["count"]), port("y", "f4", ["count"])]
    return make_model(nodes, ports[:1], ports[1:], table=np.float32([0, 10, 20, 30]))


def nonzero():
    """One output's shape follows from the input's, and the other's from its values."""
    nodes = [helper.make_node("Neg", ["x"], ["y"]), helper.make_node("NonZero", ["y"], ["where"])]
    outputs = [port("y", "f4", ["count"]), port("where", "i8", [1, None])]
    return make_model(nodes, [port("x", "f4", ["count"])], outputs)


def counter():
    """Adds 1 to `start`, `trips` times."""
    body = helper.make_graph(
        [helper.make_node("Add", ["sum", "one"], ["next"])],
        "body",
        [port("trip", "i8", []), port("go", "?", []), port("sum", "f4", [1])],
        [port("go", "?", []), port("next", "f4", [1])],
    )
    nodes = [helper.make_node("Loop", ["trips", "", "start"], ["total"], body=body)]
    inputs = [port("trips", "i8", []), port("start", "f4", [1])]
    return make_model(nodes, inputs, [port("total", "f4", [1])], one=np.float32([1]))
