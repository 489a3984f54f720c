"""Graphs built from NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _native
from ._arguments import Location, whole_number
from ._session import InferenceSession

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

Operand: TypeAlias = "Value | ArrayLike"
Setting: TypeAlias = "ArrayLike | str | Graph"


def _arithmetic(op: str, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return self.graph.apply(op, *((other, self) if reflected else (self, other)))

    return method


class Value:
    """A tensor of a graph. + - * / ** and @ add nodes, and broadcast as in NumPy."""

    # So that `array + value` comes here, and NumPy does not loop over the array.
    __array_ufunc__ = None

    def __init__(self, graph: Graph, handle: int) -> None:
        self.graph = graph
        self._handle = handle

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """None stands for an extent, or a rank, that is not known until a run."""
        extents = self.graph._builder.shape(self._handle)
        return None if extents is None else tuple(extents)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.graph._builder.dtype(self._handle))

    def __repr__(self) -> str:
        return f"Value(shape={self.shape}, dtype={self.dtype})"

    def __neg__(self) -> Value:
        return self.graph.apply("negate", self)

    __add__ = _arithmetic("add")
    __radd__ = _arithmetic("add", reflected=True)
    __sub__ = _arithmetic("subtract")
    __rsub__ = _arithmetic("subtract", reflected=True)
    __mul__ = _arithmetic("multiply")
    __rmul__ = _arithmetic("multiply", reflected=True)
    __truediv__ = _arithmetic("divide")
    __rtruediv__ = _arithmetic("divide", reflected=True)
    __pow__ = _arithmetic("pow")
    __rpow__ = _arithmetic("pow", reflected=True)
    __matmul__ = _arithmetic("matmul")
    __rmatmul__ = _arithmetic("matmul", reflected=True)


class Graph:
    """A network under construction. Each operator is a method, with its attributes as keywords:

        graph = idaten.Graph()
        x = graph.input("image", (None, 3, 32, 32))
        graph.output("features", graph.relu(graph.convolution(x, weight, strides=2)))
        (features,) = graph.compile().run(None, {"image": images})

    An input may be an array or a number, which becomes a constant, or None if it is optional.
    """

    def __init__(self) -> None:
        self._builder = _native.GraphBuilder()

    def input(self, name: str, shape: Iterable[int | None], dtype: DTypeLike = np.float32) -> Value:
        """An extent of None may change from run to run."""
        extents = [None if size is None else whole_number("an extent", size) for size in shape]
        return Value(self, self._builder.add_input(name, extents, np.dtype(dtype).name))

    def output(self, name: str, value: Value) -> None:
        """Makes a value one of the results of a run."""
        self._builder.add_output(name, self._value(value, None)._handle)

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Copies an array. Without a `dtype` it keeps its own; Python's floats become float32."""
        array = np.asarray(values, dtype)
        if dtype is None and array.dtype == np.float64 and not hasattr(values, "dtype"):
            array = array.astype(np.float32)
        return Value(self, self._builder.add_constant(array, array.dtype.name))

    def weights(
        self, data: bytes | np.ndarray[Any, Any], format: str, shape: Iterable[int]
    ) -> Value:
        """A float32 constant whose bytes are in one of GGUF's formats, such as "F16" or "Q4_0".

        `linear` and `embedding` keep it in that format.
        """
        stored = np.frombuffer(
            data if isinstance(data, bytes) else np.ascontiguousarray(data), "u1"
        )
        extents = [whole_number("an extent", size) for size in shape]
        return Value(self, self._builder.add_weights(format, extents, stored))

    def apply_all(self, op: str, /, *inputs: Operand | None, **attributes: Setting) -> list[Value]:
        """Adds an operator by its name, and gives all its results."""
        if op == "concat" and len(inputs) == 1 and isinstance(inputs[0], list | tuple):
            inputs = tuple(inputs[0])
        if op == "dynamic_linear" and len(inputs) > 1 and isinstance(inputs[1], np.ndarray):
            # The codes keep their own type, which says whether they are signed.
            inputs = (inputs[0], self.constant(inputs[1]), *inputs[2:])
        handles = [
            0 if x is None else self._value(x, dtype)._handle
            for x, dtype in zip(inputs, _constant_types(op, inputs), strict=True)
        ]
        settings = {name: _read_setting(name, value) for name, value in attributes.items()}
        return [Value(self, result) for result in self._builder.add_node(op, handles, settings)]

    def apply(self, op: str, /, *inputs: Operand | None, **attributes: Setting) -> Value:
        """Adds an operator by its name, and gives its first result."""
        return self.apply_all(op, *inputs, **attributes)[0]

    def compile(
        self, *, threads: int = 0, weights_cache: Location | None = None, native_f16: bool = False
    ) -> InferenceSession:
        """Optimises the graph and packs its weights. Later changes do not affect the session."""
        return InferenceSession(
            self._builder, threads=threads, weights_cache=weights_cache, native_f16=native_f16
        )

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op not in _native.OPERATORS:
            raise AttributeError(f"there is no operator {op!r}", name=op, obj=self)
        return functools.partial(self.apply, op)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_native.OPERATORS]

    def _value(self, operand: Operand, dtype: np.dtype[Any] | None) -> Value:
        """A constant takes the given type, unless that would lose a fraction or change a flag."""
        if isinstance(operand, Value):
            return operand
        own = np.asarray(operand).dtype
        if own.kind == "f" and (dtype is None or dtype.kind != "f"):
            dtype = np.dtype(np.float32)
        return self.constant(operand, dtype if own.kind in "iuf" else None)


def _constant_types(op: str, inputs: Sequence[Operand | None]) -> list[np.dtype[Any] | None]:
    """Indices have the type that the operator wants, and data that of the values beside it."""
    wanted = [_native.index_type(op, place) for place in range(len(inputs))]
    data = [x for x, index in zip(inputs, wanted, strict=True) if index is None]
    like = next((x.dtype for x in data if isinstance(x, Value) and x.dtype != bool), None)
    return [like if index is None else np.dtype(index) for index in wanted]


def _read_setting(name: str, value: Setting) -> str | list[float] | _native.GraphBuilder:
    if isinstance(value, Graph):
        return value._builder
    if isinstance(value, str):
        return value
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"the attribute {name} must be numbers, a str or a Graph, not {value!r}")
    return [float(number) for number in numbers.flat]
