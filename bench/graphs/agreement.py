"""How far one engine's outputs are from another's."""

import math

import numpy as np

from bench.graphs.samples import Tensors

TOLERANCE = 1e-4


def relative_error(actual: Tensors, expected: Tensors) -> float:
    """The worst difference, as a share of the largest magnitude in the same expected output."""
    worst = 0.0
    for name, theirs in expected.items():
        ours = actual.get(name)
        if ours is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return math.inf
        error = float(np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max())
        worst = max(worst, math.inf if math.isnan(error) else error)
    return worst
