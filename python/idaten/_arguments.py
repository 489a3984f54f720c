"""Checks of the arguments that several classes take."""

import operator
import os
from typing import TypeAlias

from . import _native

Location: TypeAlias = str | os.PathLike[str]


def whole_number(name: str, value: int) -> int:
    number = operator.index(value)
    if not 0 <= number < 2**64:
        raise _native.Error(f"{name} is {number}; it must be from 0 to 2**64 - 1")
    return number


def thread_count(threads: int) -> int:
    threads = operator.index(threads)
    if not 0 <= threads <= _native.MAX_THREADS:
        raise _native.Error(
            f"the thread count is {threads}; it must be from 1 to {_native.MAX_THREADS}, "
            "or 0 for the default"
        )
    return threads


def checked_text(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    text.encode()  # Names a lone surrogate, and where it is.
    return text
