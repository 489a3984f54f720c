"""The state of one subgraph of a TFLite model: its shapes, its compiled form and its arrays."""

import math
import operator
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

CACHE_LINE = 64


class Tensor(NamedTuple):
    """An input or an output, as the file describes it."""

    number: int
    name: str
    dtype: str
    shape: list[int]
    shape_signature: list[int]
    scales: list[float]
    zero_points: list[int]
    quantised_axis: int

    def details(self, shape: Sequence[int]) -> dict[str, Any]:
        is_per_tensor = len(self.scales) == len(self.zero_points) == 1
        return {
            "name": self.name,
            "index": self.number,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(self.shape_signature, np.int32),
            "dtype": np.dtype(self.dtype).type,
            "quantization": (self.scales[0], self.zero_points[0]) if is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(self.scales, np.float32),
                "zero_points": np.array(self.zero_points, np.int32),
                "quantized_dimension": self.quantised_axis,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }


class Source:
    """Loads a model again, for other shapes or another signature, even if its file is gone."""

    def __init__(self, origin: str | bytes) -> None:
        self.variables: dict[str, NDArray[Any]] = {}  # Resource variables, which signatures share.
        self._origin = origin
        self._member: tuple[str, ...] = ()
        if isinstance(origin, str):
            # A path may go on into a bundle.
            path = Path(origin)
            file = next(each for each in (path, *path.parents) if each.exists())
            descriptor = os.open(file, os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            self._origin, self._member = f"/dev/fd/{descriptor}", path.relative_to(file).parts

    def load(self, signature: str, shapes: list[list[int]]) -> _native.TfliteModel:
        part = "/".join(filter(None, [*self._member, signature]))
        return _native.TfliteModel.load(self._origin, part, shapes)


class Settings(NamedTuple):
    threads: int
    weights_cache: str | None
    native_f16: bool


def _fits(shape: Sequence[int], pattern: Sequence[object]) -> bool:
    """In the pattern, -1 and None stand for any size."""
    return len(shape) == len(pattern) and all(
        each in (size, -1, None) for size, each in zip(shape, pattern, strict=True)
    )


def _aligned_zeros(shape: Sequence[int], dtype: str) -> NDArray[Any]:
    """NumPy aligns to 16 bytes, at which every 64-byte load and store splits a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


class Subgraph:
    """Tensors are named by their numbers in the file. Only inputs and outputs have arrays."""

    def __init__(
        self, model: _native.TfliteModel, source: Source, signature: str, settings: Settings
    ) -> None:
        self._source, self._signature, self._settings = source, signature, settings
        self._model: _native.TfliteModel | None = model  # Until it is compiled.
        self._session: _native.Session | None = None
        self._patterns: list[Sequence[object]] = []  # The input shapes that the session takes.
        self._bound: _native.BoundSession | None = None  # While the arrays suit the shapes.
        self._feed: dict[str, NDArray[Any]] = {}
        self._results: list[NDArray[Any]] = []
        self._arrays: dict[int, NDArray[Any]] = {}
        self.inputs = [Tensor(*each) for each in model.inputs()]
        self.outputs = [Tensor(*each) for each in model.outputs()]
        self._shapes = {tensor.number: tensor.shape for tensor in self.inputs}
        self._input_places = {tensor.number: place for place, tensor in enumerate(self.inputs)}
        self._initial_state = model.initial_state()
        self._lstm_state: dict[str, NDArray[Any]] = {}

    def _store_of(self, name: str) -> dict[str, NDArray[Any]]:
        return self._source.variables if name.startswith("variable ") else self._lstm_state

    def _state(self) -> dict[str, NDArray[Any]]:
        initial = self._initial_state.items()
        return {name: self._store_of(name).get(name, array) for name, array in initial}

    def reset_lstms(self) -> None:
        self._lstm_state.clear()

    def _find(self, number: int) -> Tensor:
        for tensor in self.inputs + self.outputs:
            if tensor.number == operator.index(number):
                return tensor
        numbers = [[tensor.number for tensor in each] for each in (self.inputs, self.outputs)]
        raise ValueError(f"tensor {number} is no input {numbers[0]} and no output {numbers[1]}")

    def details(self, number: int) -> dict[str, Any]:
        tensor, array = self._find(number), self._arrays.get(number)
        return tensor.details(
            self._shapes.get(number, tensor.shape if array is None else array.shape)
        )

    def has_shape(self, number: int, shape: Sequence[int]) -> bool:
        return self._shapes[number] == list(shape)

    def resize(self, number: int, sizes: ArrayLike, strict: bool) -> None:
        if number not in self._shapes:
            raise _native.Error(f"tensor {number} is not one of the inputs, {list(self._shapes)}")
        tensor, extents = self._find(number), np.array(sizes, np.int32)
        if extents.ndim != 1:
            raise ValueError(f"the shape of {tensor.name} must be a list of sizes, not {sizes!r}")
        shape: list[int] = extents.tolist()
        declared = tensor.shape_signature
        if strict and not _fits(shape, declared):
            raise _native.Error(f"{tensor.name} is {declared}, and strictly cannot become {shape}")
        if any(size < 0 for size in shape):
            raise _native.Error(f"{tensor.name} cannot have the negative sizes of {shape}")
        if shape != self._shapes[number]:
            self._shapes[number] = shape
            self._bound = None
            self._arrays.pop(number, None)

    def _session_for(self, shapes: list[list[int]]) -> _native.Session:
        """Compiles again only for shapes that the file's signatures do not allow."""
        if self._session is None or not all(map(_fits, shapes, self._patterns)):
            if all(map(_fits, shapes, (tensor.shape_signature for tensor in self.inputs))):
                model = self._model or self._source.load(self._signature, [])
            else:
                model = self._source.load(self._signature, shapes)
            self._model, self._session = None, model.compile(*self._settings)
            self._patterns = [shape for _, _, shape in self._session.inputs()]
        return self._session

    def allocate(self) -> None:
        if self._bound is not None:
            return
        shapes = [self._shapes[tensor.number] for tensor in self.inputs]
        session = self._session_for(shapes)
        self.reset_lstms()
        planned = _native.plan(session, shapes + [[*each.shape] for each in self._state().values()])
        self._results = [
            _aligned_zeros(tensor.shape if shape is None else shape, tensor.dtype)
            for tensor, shape in zip(self.outputs, planned, strict=False)
        ]
        for tensor, shape, (name, *_) in zip(self.inputs, shapes, session.inputs(), strict=False):
            if tensor.number not in self._arrays:
                self._arrays[tensor.number] = _aligned_zeros(shape, tensor.dtype)
            self._feed[name] = self._arrays[tensor.number]
        self._publish_results()
        self._bound = _native.BoundSession(session, self._feed | self._state(), self._results)

    def _publish_results(self) -> None:
        for tensor, array in zip(self.outputs, self._results, strict=True):
            if tensor.number not in self._shapes:  # An output may be an input itself.
                self._arrays[tensor.number] = array

    def array(self, number: int) -> NDArray[Any]:
        if (array := self._arrays.get(number)) is None:
            raise ValueError(f"{self._find(number).name} has no memory; call allocate_tensors()")
        return array

    def write(self, number: int, value: ArrayLike) -> None:
        place = self._input_places.get(number)
        if place is not None and self._bound is not None and self._bound.write(place, value):
            return
        given, array, name = np.asarray(value), self.array(number), self._find(number).name
        if not np.can_cast(given.dtype, array.dtype, "equiv"):
            raise ValueError(f"{name} is {array.dtype}, not {given.dtype}")
        if given.shape != array.shape:
            raise ValueError(
                f"{name} has the shape {array.shape}, not {given.shape}; "
                "resize_tensor_input() changes it"
            )
        array[...] = given

    def invoke(self) -> None:
        if self._session is None or (bound := self._bound) is None:
            raise _native.Error("the tensors have no memory; call allocate_tensors() first")
        if self._initial_state:
            # The state's arrays are new after each run.
            bound = _native.BoundSession(self._session, self._feed | self._state(), self._results)
        if results := bound.run():
            self._results = results[: len(self.outputs)]
            for name, array in zip(self._initial_state, results[len(self.outputs) :], strict=True):
                self._store_of(name)[name] = array
            self._publish_results()
