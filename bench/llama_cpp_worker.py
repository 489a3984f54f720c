"""One job for llama.cpp in a fresh process: a JSON request on stdin, a JSON reply on stdout."""

import json
import random
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.llama_cpp_model import LlamaCppModel, Settings, system_info
from bench.logits import token_logprobs
from bench.workload import Speeds, Workload

# A first pass also touches the buffers for the first time, which only a long one can hide.
LONG_PASS_SECONDS = 2.0
# A deeper context is made of copies of this many tokens' keys and values, as `idaten bench` does.
FILLED_TOKENS = 512


def random_tokens(model: LlamaCppModel, count: int) -> list[int]:
    return random.choices(range(model.vocabulary_size), k=count)


def time_pass(model: LlamaCppModel, work: Workload, test: str) -> float:
    model.truncate(work.depth)
    batches = [random_tokens(model, work.parallel) for _ in range(work.decode)]
    prompt = random_tokens(model, work.prefill)
    start = time.perf_counter()
    if test == "prefill":
        model.append(prompt)
    else:
        for position, batch in enumerate(batches, work.depth):
            model.append_to_each(batch, position)
    return time.perf_counter() - start


def tokens_per_second(model: LlamaCppModel, work: Workload, test: str) -> float:
    first = time_pass(model, work, test)
    seconds = [first] if first > LONG_PASS_SECONDS else []
    seconds += [time_pass(model, work, test) for _ in range(work.repeats - len(seconds))]
    tokens = work.prefill if test == "prefill" else work.decode * work.parallel
    return tokens / statistics.median(seconds)


def starts_per_second(work: Workload, flags: dict[str, Any]) -> float:
    """Without the start of Python, and without freeing the model."""
    start = time.perf_counter()
    with LlamaCppModel(work.model, Settings(1, work.threads, **flags)) as model:
        model.append(model.tokenize("a"))
        return 1 / (time.perf_counter() - start)


def copied_context(work: Workload, settings: Settings) -> bytes:
    """It is made apart, as the spare sequence that copying needs slows decoding."""
    with LlamaCppModel(work.model, replace(settings, has_spare=True)) as model:
        model.append(random_tokens(model, FILLED_TOKENS))
        model.repeat(FILLED_TOKENS, work.depth // FILLED_TOKENS - 1)
        return model.save()


def measure(work: Workload, flags: dict[str, Any]) -> Speeds:
    if work.start:
        return {"start": starts_per_second(work, flags)}
    if work.depth and work.parallel > 1:
        raise ValueError("several sequences are timed only from an empty context")
    is_copied = work.depth > FILLED_TOKENS and work.depth % FILLED_TOKENS == 0
    context = work.parallel * (work.depth + max(work.prefill, work.decode))
    settings = Settings(context, work.threads, work.parallel, **flags)
    with LlamaCppModel(work.model, settings) as model:
        if is_copied:
            model.restore(copied_context(work, settings))
        elif work.depth:
            model.append(random_tokens(model, work.depth))
        # This pages the weights in.
        model.append(random_tokens(model, 1))
        return {test: tokens_per_second(model, work, test) for test in work.tests}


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
            return measure(Workload(Path(model), **work), flags)
        case {"job": "score", "model": model, **arguments}:
            return answer_logprobs(Path(model), **arguments)
    raise ValueError(f"unknown request {request}")


if __name__ == "__main__":
    json.dump(serve(json.load(sys.stdin)), sys.stdout)
