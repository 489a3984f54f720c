from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

__version__: str
MAX_THREADS: int

_Description: TypeAlias = tuple[str, str, list[int | str | None]]

class Error(RuntimeError): ...
class UnsupportedError(Error): ...

class RunOptions:
    terminate: bool
    logid: str
    log_severity_level: int
    log_verbosity_level: int
    def __init__(self) -> None: ...

class Session:
    @staticmethod
    def from_file(path: str, threads: int, /) -> Session: ...
    @staticmethod
    def from_bytes(model: bytes, threads: int, /) -> Session: ...
    @property
    def threads(self) -> int: ...
    def inputs(self) -> list[_Description]: ...
    def outputs(self) -> list[_Description]: ...
    def run(
        self, output_names: list[str], feed: dict[str, ArrayLike], options: RunOptions | None
    ) -> list[NDArray[Any]]: ...
