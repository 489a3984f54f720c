"""ONNX Runtime's InferenceSession, over the native session."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import Location, thread_count
from ._options import SessionOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

PROVIDER = "CPUExecutionProvider"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[Any]
    """For each axis its extent, its symbolic name, or None. Empty if the rank is unknown."""


class InferenceSession:
    """A compiled ONNX or TFLite model. Many threads may run it at once, as may a forked child."""

    def __init__(
        self,
        path_or_bytes: Location | bytes | bytearray | memoryview | _native.GraphBuilder,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[Any, Any]]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        threads: int | None = None,
        weights_cache: Location | None = None,
        native_f16: bool = False,
        **kwargs: object,
    ) -> None:
        """Loads and compiles a model.

        `threads` overrides `sess_options.intra_op_num_threads`; the default is one for each core
        that may be used. `weights_cache` is a file that keeps the packed weights for later starts.
        `native_f16` trades accuracy for speed on CPUs with f16 arithmetic only.
        `provider_options` and other keywords are ignored. Raises UnsupportedError, listing every
        node that cannot be run, or Error.
        """
        self._options = sess_options or SessionOptions()
        threads = thread_count(self._options.intra_op_num_threads if threads is None else threads)
        cache = None if weights_cache is None else os.fspath(weights_cache)
        for provider in providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != PROVIDER:
                warnings.warn(f"{name} is not available; using {PROVIDER}", stacklevel=2)

        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._session = _native.Session.from_bytes(
                bytes(path_or_bytes), threads, cache, native_f16
            )
        elif isinstance(path_or_bytes, _native.GraphBuilder):
            self._session = _native.Session.from_graph(path_or_bytes, threads, cache, native_f16)
        else:
            self._session = _native.Session.from_file(
                os.fspath(path_or_bytes), threads, cache, native_f16
            )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: "Mapping[str, ArrayLike]",
        run_options: _native.RunOptions | None = None,
    ) -> "list[NDArray[Any]]":
        """Gives the named outputs, or all of them for None, as new arrays.

        An array must have its input's element type. Lists and Python numbers are converted to it.
        """
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list, such as [{output_names!r}], or None")
        names = [] if output_names is None else list(output_names)
        return self._session.run(names, dict(input_feed), run_options)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(*description) for description in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(*description) for description in self._session.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: every initializer is compiled in as a constant."""
        return []

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_session_options(self) -> SessionOptions:
        return self._options

    def release_memory(self) -> None:
        """Frees the workspaces that no run is using. The weights stay."""
        self._session.release_memory()

    @property
    def threads(self) -> int:
        """How many threads work on a run, the calling one included."""
        return self._session.threads


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: nothing is logged."""
