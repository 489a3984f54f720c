"""Measures on rows of logits, for comparing one engine's output with another's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def log_softmax(logits: NDArray[Any]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def token_logprobs(logits: NDArray[Any], tokens: list[int]) -> NDArray[np.float64]:
    """The log-probability that row i gives to tokens[i]."""
    return log_softmax(logits)[np.arange(len(tokens)), tokens]


def kl_divergence(reference: NDArray[Any], other: NDArray[Any]) -> NDArray[np.float64]:
    """KL(reference || other) of each row, in nats."""
    log_p, log_q = log_softmax(reference), log_softmax(other)
    return np.asarray((np.exp(log_p) * (log_p - log_q)).sum(axis=-1))
