"""ONNX models written as calls, and the engines that their results are compared with."""

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import idaten
from bench.graphs.runners import import_onnx_runtime
from small_graphs import port


class Net:
    """`net.Conv(x, w, pads=...)` adds a node, and `net.ms_Gelu(x)` one of com.microsoft.

    An array becomes an initializer, and the last node gives the model's outputs.
    """

    def __init__(self, opset=21):
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.feed, self.constants, self.nodes = {}, [], []

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def codes(self, dtype, *shape):
        """Both ends of the range are among them."""
        limits = np.iinfo(dtype)
        values = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        values.flat[:2] = limits.min, limits.max
        return values

    def scales(self, typical, *shape):
        return np.float32(typical * self.random.uniform(0.5, 1.5, shape))

    def input(self, values):
        self.feed[name := f"x{len(self.feed)}"] = np.asarray(values)
        return name

    def constant(self, values, name=None):
        name = name or f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [
                x if isinstance(x, str) else "" if x is None else self.constant(x) for x in inputs
            ]
            wanted = [True] * outputs if isinstance(outputs, int) else outputs
            label = f"n{len(self.nodes)}"
            results = [f"{label}_{index}" if used else "" for index, used in enumerate(wanted)]
            kind = operator.removeprefix("ms_")
            domain = "com.microsoft" if kind != operator else None
            self.nodes.append(
                helper.make_node(kind, names, results, label, domain=domain, **attributes)
            )
            return results[0] if outputs == 1 else results

        return add

    def model(self, dynamic_axes=0):
        inputs = [
            port(name, x.dtype, [None if i < dynamic_axes else n for i, n in enumerate(x.shape)])
            for name, x in self.feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(y) for y in self.nodes[-1].output if y]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self, dynamic_axes=0):
        model = self.model(dynamic_axes).SerializeToString()
        return idaten.InferenceSession(model, threads=1).run(None, self.feed)

    def run_reference(self):
        return ReferenceEvaluator(self.model()).run(None, self.feed)

    def run_onnx_runtime(self):
        """Standard operators run one by one. Contributed ones need a pass to keep sums exact."""
        runtime = import_onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        # The pass makes weights unsigned, and signed activations have no kernels for those.
        if not any(x.dtype == np.int8 for x in self.feed.values()):
            options.add_session_config_entry("session.x64quantprecision", "1")
        if not any(node.domain for node in self.nodes):
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return runtime.InferenceSession(self.model().SerializeToString(), options).run(
            None, self.feed
        )


def assert_agrees(net, expected, tolerance=1e-5, dynamic_axes=(0, 1)):
    """Codes may be one step apart, and floats by a share of the largest. Other integers may not."""
    for count in dynamic_axes:
        for ours, theirs in zip(net.run(count), expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            wide = theirs.astype(np.float64)
            if theirs.dtype.kind == "f":
                allowed = tolerance * np.abs(wide).max(initial=0)
            elif allowed := int(theirs.itemsize <= 2):
                assert np.unique(theirs).size > min(theirs.size // 4, 12), "the case saturates"
            np.testing.assert_allclose(ours.astype(np.float64), wide, rtol=0, atol=allowed)
