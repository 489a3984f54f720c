"""Idaten as a backend of ExecuTorch. Importing this package registers it with the runtime."""

from typing import TYPE_CHECKING, Any

from executorch_idaten import _native as _native

if TYPE_CHECKING:
    from executorch_idaten.partitioner import IdatenPartitioner

__all__ = ["IdatenPartitioner"]


def __getattr__(name: str) -> Any:
    """ExecuTorch's exporter takes seconds to import, and running a program does not need it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from executorch_idaten import partitioner

    return getattr(partitioner, name)
