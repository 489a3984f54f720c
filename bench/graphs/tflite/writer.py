"""Builds a .tflite flatbuffer. Reshapes and transposes are put off until an operator needs them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from bench.graphs.samples import Array

Shape = tuple[int, ...]


def permuted(shape: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(shape[axis] for axis in order)


def plain_order(rank: int) -> Shape:
    return tuple(range(rank))


def channels_last_order(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def integers(values: Any) -> Array:
    return np.array(values, np.int32)


@dataclass(frozen=True)
class Value:
    """An ONNX value. The tensor holds its elements with the axes in `order`, under any shape."""

    tensor: int
    shape: Shape
    order: Shape


class Writer:
    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self._buffers = [schema.BufferT()]
        self._names: list[str] = []
        self._arranged: dict[tuple[Value, Shape], int] = {}

    def shape(self, tensor: int) -> Shape:
        return tuple(self.graph.tensors[tensor].shape)

    def tensor(self, shape: Sequence[int], dtype: str = "float32", buffer: int = 0) -> int:
        kind = getattr(schema.TensorType, dtype.upper())
        self.graph.tensors.append(schema.TensorT(list(shape), kind, buffer))
        return len(self.graph.tensors) - 1

    def constant(self, array: Array) -> int:
        self._buffers.append(schema.BufferT())
        tensor = self.tensor(array.shape, array.dtype.name, len(self._buffers) - 1)
        self.store(tensor, array)
        return tensor

    def store(self, constant: int, array: Array) -> None:
        buffer = self._buffers[self.graph.tensors[constant].buffer]
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)

    def floats(self, constant: int) -> NDArray[np.float32]:
        data = self._buffers[self.graph.tensors[constant].buffer].data
        return np.frombuffer(data, np.float32).reshape(self.shape(constant))

    def name(self, operator: Any) -> str:
        return self._names[int(operator.opcodeIndex)]

    def operator(self, name: str, inputs: list[int], result: int) -> Any:
        if name not in self._names:
            self._names.append(name)
        return schema.OperatorT(self._names.index(name), inputs, [result])

    def emit(
        self, name: str, inputs: Sequence[int | Array], shape: Sequence[int], options: Any = None
    ) -> int:
        """Adds an operator with one f32 result."""
        operands = [each if isinstance(each, int) else self.constant(each) for each in inputs]
        result = self.tensor(shape)
        operator = self.operator(name, operands, result)
        if options:
            table = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = options
        self.graph.operators.append(operator)
        return result

    def reshape(self, tensor: int, shape: Shape) -> int:
        if self.shape(tensor) == shape:
            return tensor
        return self.emit("RESHAPE", [tensor, integers(shape)], shape)

    def ordered(self, value: Value, order: Shape) -> Value:
        """The same value, with its elements moved into `order`."""
        long_axes = [[a for a in each if value.shape[a] > 1] for each in (value.order, order)]
        if long_axes[0] == long_axes[1]:
            return replace(value, order=order)
        source = self.reshape(value.tensor, permuted(value.shape, value.order))
        moves = integers([value.order.index(axis) for axis in order])
        moved = self.emit("TRANSPOSE", [source, moves], permuted(value.shape, order))
        return Value(moved, value.shape, order)

    def arranged(self, value: Value | Array, order: Shape) -> int:
        """A tensor whose axes are those of `value` in `order`. A lower rank is padded in front."""
        missing = len(order) - len(value.shape)
        shape = (1,) * missing + value.shape
        if not isinstance(value, Value):
            return self.constant(value.reshape(shape).transpose(order))
        value = Value(value.tensor, shape, (*range(missing), *(a + missing for a in value.order)))
        if (value, order) not in self._arranged:
            tensor = self.ordered(value, order).tensor
            self._arranged[value, order] = self.reshape(tensor, permuted(shape, order))
        return self._arranged[value, order]

    def serialised(self) -> bytes:
        numbers = [getattr(schema.BuiltinOperator, name) for name in self._names]
        # The older of the two fields for an operator's code has 7 bits.
        codes = [schema.OperatorCodeT(min(code, 127), builtinCode=code) for code in numbers]
        model = schema.ModelT(3, codes, [self.graph], buffers=self._buffers)
        builder = flatbuffers.Builder(sum(len(each.data) for each in self._buffers[1:]) + 2**20)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
