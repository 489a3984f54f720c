"""LiteRT's Interpreter, over the native session."""

import enum
import os
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import Location, thread_count
from ._subgraph import Settings, Source, Subgraph

_STILL_VIEWED = "an array from tensor() is still in use; keep the function, not what it returns"


class OpResolverType(enum.Enum):
    """Accepted for LiteRT's sake. There is one set of kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _Loan:
    """The base of a view from `Interpreter.tensor`. It lives as long as any slice of that does."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__


class SignatureRunner:
    """Runs one signature on keyword arguments, whose shapes may change from call to call."""

    def __init__(self, graph: Subgraph, inputs: dict[str, int], outputs: dict[str, int]) -> None:
        self._graph = graph
        self._inputs = dict(sorted(inputs.items()))
        self._outputs = dict(sorted(outputs.items()))

    def __call__(self, /, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, not {sorted(inputs)}")
        graph = self._graph
        for name, value in inputs.items():
            if not graph.has_shape(self._inputs[name], value.shape):
                graph.resize(self._inputs[name], value.shape, strict=False)
        graph.allocate()
        for name, value in inputs.items():
            graph.write(self._inputs[name], value)
        graph.invoke()
        return {name: graph.array(number).copy() for name, number in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._graph.details(number) for name, number in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._graph.details(number) for name, number in self._outputs.items()}


class Interpreter:
    """A TFLite model with arrays for its inputs and outputs. One thread may use it at a time."""

    def __init__(
        self,
        model_path: Location | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        *,
        weights_cache: Location | None = None,
        native_f16: bool = False,
        **experimental: object,
    ) -> None:
        """Loads a .tflite file, a .task bundle's model, or the bytes of either.

        The default for `num_threads` is one for each core that may be used. `weights_cache` and
        `native_f16` are as in InferenceSession. LiteRT's `experimental_` options have no effect.
        Raises UnsupportedError, listing every node that cannot be run, or ValueError.
        """
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter() got an unexpected keyword argument {unknown[0]!r}")
        if bool(model_path) == bool(model_content):
            raise ValueError("give either model_path or model_content")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads is {num_threads!r}; it must be None or an int from 1 up")
        if experimental_delegates:
            warnings.warn("delegates are not available; using the CPU", stacklevel=2)
        origin = os.fsdecode(model_path) if model_path else bytes(memoryview(model_content or b""))
        cache = None if weights_cache is None else os.fspath(weights_cache)
        try:
            self._settings = Settings(thread_count(num_threads or 0), cache, native_f16)
            model = _native.TfliteModel.load(origin, "", [])
        except _native.UnsupportedError:
            raise
        except _native.Error as error:
            raise ValueError(str(error)) from None
        self._source = Source(origin)
        self._signatures = dict(sorted(model.signatures().items()))
        self._main = Subgraph(model, self._source, "", self._settings)
        self._subgraphs = {0: self._main}
        self._loans: set[weakref.ref[_Loan]] = set()

    def allocate_tensors(self) -> None:
        """Compiles the model and plans for the inputs' shapes, unless that has been done."""
        if self._loans:
            raise _native.Error(_STILL_VIEWED)
        self._main.allocate()

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._main.details(tensor.number) for tensor in self._main.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._main.details(tensor.number) for tensor in self._main.outputs]

    def get_tensor_details(self) -> list[dict[str, Any]]:
        """Of the inputs and outputs only, as the rest are fused or packed."""
        numbers = {tensor.number for tensor in self._main.inputs + self._main.outputs}
        return [self._main.details(number) for number in sorted(numbers)]

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        """With `strict`, only axes that are -1 in the `shape_signature` may change."""
        if self._loans:
            raise _native.Error(_STILL_VIEWED)
        self._main.resize(input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies a value, which must have the tensor's type and shape."""
        self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an input or an output."""
        if (graph := self._subgraphs.get(subgraph_index)) is None:
            raise ValueError(f"subgraph {subgraph_index} is not that of a signature runner")
        return graph.array(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives a view of the tensor. Drop each view before the next invoke."""

        def view() -> NDArray[Any]:
            loan = _Loan(self._main.array(tensor_index))
            self._loans.add(weakref.ref(loan, self._loans.discard))
            return np.asarray(loan)

        return view

    def invoke(self) -> None:
        if self._loans:
            raise _native.Error(_STILL_VIEWED)
        self._main.invoke()

    def reset_all_variables(self) -> None:
        """Zeroes the state of the LSTMs. As in LiteRT, resource variables keep their values."""
        self._main.reset_lstms()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(inputs), "outputs": sorted(outputs)}
            for key, (_, inputs, outputs) in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has just one signature."""
        keys = list(self._signatures)
        key = keys[0] if signature_key is None and len(keys) == 1 else signature_key
        if key is None or key not in keys:
            raise ValueError(f"signature_key is {key!r}, but the model's signatures are {keys}")
        number, inputs, outputs = self._signatures[key]
        if number not in self._subgraphs:
            model = self._source.load(key, [])
            self._subgraphs[number] = Subgraph(model, self._source, key, self._settings)
        return SignatureRunner(self._subgraphs[number], inputs, outputs)
