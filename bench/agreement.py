"""Checks Idaten's output against llama.cpp's, since a fast wrong answer is no result."""

import statistics
from pathlib import Path

from bench.engines import BenchError, ask_llama_cpp, run_for_json

PROMPT = "The ferry left the harbour at dawn, and by the time the fog had lifted we could see"
ANSWER_LENGTH = 16
# In nats. Rounding alone moves llama.cpp by about 0.1 between its own settings; a wrong
# computation picks tokens that are several nats less likely.
TOLERANCE = 0.4


def checked_logprob_difference(idaten: Path, model: Path, threads: int) -> float:
    """The mean difference of log-probabilities over Idaten's greedy answer to a fixed prompt."""
    options = ["--raw", "--temp", 0, "-n", ANSWER_LENGTH, "-t", threads, "--json"]
    ours = run_for_json([idaten, "run", model, "-p", PROMPT, *options])
    theirs = ask_llama_cpp(
        "score", model=model, threads=threads, prompt=ours["prompt_tokens"], answer=ours["tokens"]
    )
    difference = statistics.fmean(abs(a - b) for a, b in zip(ours["logprobs"], theirs, strict=True))
    if not difference <= TOLERANCE:  # Also catches NaN.
        raise BenchError(
            f"{model}: log-probabilities differ from llama.cpp's by {difference:.2f} nats on "
            f"average, over the limit of {TOLERANCE}"
        )
    return difference
