"""Writes small TFLite models, and runs them in Idaten and on LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import idaten

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def codes(dtype, *shape, seed=0, symmetric=False):
    """Over the whole range of the type."""
    low, high = np.iinfo(dtype).min + symmetric, np.iinfo(dtype).max
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, dtype, endpoint=True)


def ints(values):
    return np.array(values, np.int32)


def options(table, **fields):
    return getattr(schema, f"{table}OptionsT")(**fields)


def scaled(scale, zero=0, axis=0):
    scales = np.atleast_1d(np.float32(scale))
    zeros = np.full(scales.shape, zero, np.int64)
    return schema.QuantizationParametersT(scale=scales, zeroPoint=zeros, quantizedDimension=axis)


def type_number(dtype):
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    return getattr(schema.TensorType, name.upper())


class Net:
    """One subgraph. Tensors are their indices, and `feed` has a value for each input."""

    def __init__(self, parent=None):
        empty = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])
        self.model = parent.model if parent else empty
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.feed = []

    def __getitem__(self, tensor):
        return self.graph.tensors[tensor]

    def tensor(self, dtype, shape=(), scaling=None, **fields):
        index = len(self.graph.tensors)
        fields |= {"name": f"t{index}", "quantization": scaling}
        self.graph.tensors.append(schema.TensorT(list(shape), type_number(dtype), **fields))
        return index

    def input(self, array, scaling=None, **fields):
        self.graph.inputs.append(self.tensor(array.dtype, array.shape, scaling, **fields))
        self.feed.append(array)
        return self.graph.inputs[-1]

    def constant(self, array, scaling=None, dtype=None, shape=None, **fields):
        self.model.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        shape = array.shape if shape is None else shape
        buffer = len(self.model.buffers) - 1
        return self.tensor(dtype or array.dtype, shape, scaling, buffer=buffer, **fields)

    def node(self, name, inputs, outputs, settings=None, version=1):
        """A name that no builtin has is a custom operator's, whose settings are bytes."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
        inputs = [each if isinstance(each, int) else self.constant(each) for each in inputs]
        node = schema.OperatorT(len(self.model.operatorCodes) - 1, inputs, list(outputs))
        table = type(settings).__name__.removesuffix("T")
        if isinstance(settings, bytes):
            node.customOptions = np.frombuffer(settings, np.uint8)
        elif hasattr(schema.BuiltinOptions2, table):
            node.builtinOptions2Type = getattr(schema.BuiltinOptions2, table)
            node.builtinOptions2 = settings
        elif settings:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            node.builtinOptions = settings
        self.graph.operators.append(node)
        return outputs

    def op(self, name, inputs, settings=None, dtype=np.float32, scaling=None, shape=(), version=1):
        return self.node(name, inputs, [self.tensor(dtype, shape, scaling)], settings, version)[0]

    def give(self, *outputs):
        self.graph.outputs = list(outputs)
        return self

    def sign(self, key, inputs, outputs):
        def ports(names, tensors):
            return [schema.TensorMapT(*pair) for pair in zip(names, tensors, strict=True)]

        named = ports(inputs, self.graph.inputs), ports(outputs, self.graph.outputs)
        self.model.signatureDefs.append(schema.SignatureDefT(*named, key, self.index))

    def serialised(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def in_litert(net, feed=None, resolver=OpResolverType.BUILTIN_REF):
    engine = Interpreter(model_content=net.serialised(), experimental_op_resolver_type=resolver)
    return run_interpreter(engine, net, feed)


def run_interpreter(engine, net, feed=None):
    feed = list(zip(net.graph.inputs, feed or net.feed, strict=True))
    for tensor, array in feed:
        engine.resize_tensor_input(tensor, ints(array.shape))
    engine.allocate_tensors()
    for tensor, array in feed:
        engine.set_tensor(tensor, array)
    engine.invoke()
    return [engine.get_tensor(tensor) for tensor in net.graph.outputs]


def run(source, feed):
    session = idaten.InferenceSession(source, threads=1)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, feed, strict=True)))


def in_idaten(net, feed=None):
    return run(net.serialised(), feed or net.feed)


def assert_close(found, expected, steps=0, tolerance=2e-5):
    """Floats may differ by a share of the largest, and integers by some steps."""
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        limit = tolerance * np.abs(theirs).max(initial=1) if ours.dtype.kind == "f" else steps
        np.testing.assert_allclose(np.float64(ours), np.float64(theirs), rtol=0, atol=limit)


def assert_agrees(net, feed=None, **limits):
    assert_close(in_idaten(net, feed), in_litert(net, feed), **limits)
