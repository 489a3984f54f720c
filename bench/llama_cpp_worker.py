"""One job for llama.cpp in a fresh process: a JSON request on stdin, a JSON reply on stdout."""

import json
import random
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from bench.llama_cpp_model import LlamaCppModel, Settings, system_info
from bench.logits import token_logprobs
from bench.workload import Workload

# A first pass also touches the buffers for the first time, which only a long one can hide.
LONG_PASS_SECONDS = 15.0


def time_pass(model: LlamaCppModel, work: Workload) -> float:
    tokens = random.choices(range(model.vocabulary_size), k=work.tokens)
    batches = [[token] for token in tokens] if work.decode else [tokens]
    model.truncate(work.depth)
    start = time.perf_counter()
    for batch in batches:
        model.append(batch)
    return time.perf_counter() - start


def tokens_per_second(work: Workload, flags: dict[str, Any]) -> float:
    settings = Settings(work.depth + work.tokens, work.threads, **flags)
    with LlamaCppModel(work.model, settings) as model:
        # Even at depth 0, one token pages the weights in.
        model.append(random.choices(range(model.vocabulary_size), k=max(work.depth, 1)))
        first = time_pass(model, work)
        seconds = [first] if first > LONG_PASS_SECONDS else []
        seconds += [time_pass(model, work) for _ in range(work.repeats - len(seconds))]
    return work.tokens / statistics.median(seconds)


def answer_logprobs(path: Path, threads: int, prompt: list[int], answer: list[int]) -> list[float]:
    tokens = prompt + answer[:-1]
    with LlamaCppModel(path, Settings(len(tokens), threads)) as model:
        logits = model.logits(tokens)[len(prompt) - 1 :]
    return [float(value) for value in token_logprobs(logits, answer)]


def serve(request: dict[str, Any]) -> object:
    match request:
        case {"job": "describe"}:
            return system_info()
        case {"job": "time", "model": model, "flags": flags, **work}:
            return tokens_per_second(Workload(Path(model), **work), flags)
        case {"job": "score", "model": model, **arguments}:
            return answer_logprobs(Path(model), **arguments)
    raise ValueError(f"unknown request {request}")


if __name__ == "__main__":
    json.dump(serve(json.load(sys.stdin)), sys.stdout)
