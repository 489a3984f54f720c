"""ONNX graphs of any number of nodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.limits.jobs import Job

IMAGE = (1, 8, 6, 6)


def port(name: str, shape: Sequence[int] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def weights(count: int, *shape: int) -> list[onnx.TensorProto]:
    values = np.random.default_rng(0).normal(0, 0.1, (count, *shape)).astype("f")
    return [numpy_helper.from_array(value, f"w{index}") for index, value in enumerate(values)]


def bench_job(
    folder: Path,
    nodes: Sequence[onnx.NodeProto],
    outputs: Sequence[str],
    constants: Sequence[onnx.TensorProto] = (),
    functions: Sequence[onnx.FunctionProto] = (),
    shape: Sequence[int] = IMAGE,
) -> Job:
    """The one input is x0."""
    ports = [port(name) for name in outputs]
    graph = helper.make_graph(nodes, "graph", [port("x0", shape)], ports, constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, functions=functions), folder / "g.onnx"
    )
    return Job(["bench", folder / "g.onnx", "-r", 1])


def chain(folder: Path, count: int, operator: str, *shape: int, **attributes: object) -> Job:
    def layer(i: int) -> list[onnx.NodeProto]:
        return [
            helper.make_node(
                operator, [f"x{i}", f"w{i}"], [f"y{i}"], None, None, None, None, **attributes
            ),
            helper.make_node("Relu", [f"y{i}"], [f"z{i}"]),
            helper.make_node("Add", [f"z{i}", f"x{i}"], [f"x{i + 1}"]),
        ]

    layers = count // 3
    nodes = [node for index in range(layers) for node in layer(index)]
    return bench_job(folder, nodes, [f"x{layers}"], weights(layers, *shape))


def separable(folder: Path, count: int) -> Job:
    """Pointwise and depthwise layers by turns, which the compiler joins."""
    constants = weights(count, 8, 8, 1, 1)
    constants[1::2] = weights(count, 8, 1, 3, 3)[1::2]
    nodes = [
        helper.make_node(
            "Conv", [f"x{i}", f"w{i}"], [f"x{i + 1}"], pads=[i % 2] * 4, group=8 ** (i % 2)
        )
        for i in range(count)
    ]
    return bench_job(folder, nodes, [f"x{count}"], constants)


def fan(folder: Path, count: int, joiner: str | None) -> Job:
    """Branches that all live at once, as outputs or until one node joins them."""
    names = [f"y{index}" for index in range(count)]
    nodes = [helper.make_node("Mul", ["x0", f"w{i}"], [name]) for i, name in enumerate(names)]
    if joiner:
        axis = {"axis": 1} if joiner == "Concat" else {}
        nodes.append(helper.make_node(joiner, names, ["y"], None, None, None, None, **axis))
    return bench_job(folder, nodes, ["y"] if joiner else names, weights(count, 6))
