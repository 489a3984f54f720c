"""How far one engine's outputs are from another's, and how far they may be."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from bench.graphs.samples import Tensors

TOLERANCE = 1e-4

Floats = NDArray[np.float64]


class Precision(Enum):
    """Each value is the largest error that passes, in the unit that `disagreement` gives it."""

    FLOAT = TOLERANCE
    HALF = 0.03
    # One code that rounds the other way moves many in the next layer, so right engines end up
    # about as far from each other as from the f32 model: up to 0.17 in the zoo.
    QUANTISED = 0.3
    # Two engines may each be a step from the exact result.
    ONE_QUANTISED_OPERATOR = 2


def _worst(
    actual: Tensors, expected: Tensors, measure: Callable[[str, Floats, Floats], float]
) -> float:
    worst = 0.0
    for name, theirs in expected.items():
        ours = actual.get(name)
        if ours is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return math.inf
        if not np.array_equal(ours, theirs):
            with np.errstate(all="ignore"):
                error = float(measure(name, ours.astype(np.float64), theirs.astype(np.float64)))
            worst = max(worst, math.inf if math.isnan(error) else error)
    return worst


def relative_error(actual: Tensors, expected: Tensors) -> float:
    """The worst difference, as a share of the largest magnitude in the same expected output."""
    return _worst(actual, expected, lambda _, a, b: np.abs(a - b).max() / np.abs(b).max())


def share_of_contrast(actual: Tensors, expected: Tensors, contrast: Tensors) -> float:
    """The distance from `expected`, as a share of that of `contrast`, another input's outputs.

    Most of a classifier's output is the same for every input, so its magnitude would excuse an
    engine that ignored the input. Here such an engine scores about 1.
    """

    def share(name: str, ours: Floats, theirs: Floats) -> float:
        other = contrast[name].astype(np.float64)
        return float(np.linalg.norm(ours - theirs) / np.linalg.norm(other - theirs))

    return _worst(actual, expected, share)


def disagreement(
    precision: Precision, actual: Tensors, expected: Tensors, contrast: Callable[[], Tensors]
) -> float:
    """As a share of what is allowed, so that 1 or less passes."""
    if precision is Precision.FLOAT:
        error = relative_error(actual, expected)
    elif precision is Precision.ONE_QUANTISED_OPERATOR:
        error = _worst(actual, expected, lambda _, a, b: np.abs(a - b).max())
    else:
        error = share_of_contrast(actual, expected, contrast())
    return error / float(precision.value)
