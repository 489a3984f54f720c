"""Jobs of any size, each with a size that is large for real use."""

import json
import string
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from bench.limits.graphs import chain, fan, separable
from bench.limits.jobs import Job, request, tiny_model, written


def words(count: int) -> list[str]:
    random = Random(0)
    return ["".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(count)]


def tokenize(folder: Path, size: int, separator: str) -> Job:
    return Job(["tokenize", tiny_model(folder)], body=separator.join(words(size // 8)))


def layers(folder: Path, tensors: int) -> Job:
    return Job(["run", tiny_model(folder, tensors // 11), "--raw", "-p", "a", "-n", 1])


def prompt(folder: Path, size: int) -> Job:
    file = written(folder / "prompt.txt", " ".join(words(size // 8)))
    return Job(["run", tiny_model(folder), "--raw", "-f", file, "-n", 1])


def messages(folder: Path, count: int) -> Job:
    turns = [
        {"role": ("user", "assistant")[index % 2], "content": f"{word} " * 20}
        for index, word in enumerate(words(count | 1))
    ]
    return request(folder, "messages/count_tokens", {"messages": turns})


def tools(folder: Path, count: int) -> Job:
    properties = {word: {"type": "string"} for word in words(8)}
    listed = [{"name": name, "input_schema": {"properties": properties}} for name in words(count)]
    body = {"messages": [{"role": "user", "content": "a"}], "tools": listed}
    return request(folder, "messages/count_tokens", body)


def with_schema(folder: Path, schema: object) -> Job:
    file = written(folder / "schema.json", json.dumps(schema))
    return Job(["run", tiny_model(folder), "-p", "a", "-n", 8, "--json-schema", file])


def properties(folder: Path, count: int) -> Job:
    return with_schema(folder, {"properties": {word: {"type": "integer"} for word in words(count)}})


def enumeration(folder: Path, count: int) -> Job:
    return with_schema(folder, {"enum": words(count)})


GROWTH: dict[str, tuple[Callable[[Path, int], Job], int]] = {
    "Nodes of a residual CNN": (lambda f, n: chain(f, n, "Conv", 8, 8, 3, 3, pads=[1] * 4), 3000),
    "Nodes of a residual MLP": (lambda f, n: chain(f, n, "MatMul", 6, 6), 3000),
    "Layers of a separable CNN": (separable, 1000),
    "Outputs of a graph": (partial(fan, joiner=None), 1000),
    "Inputs of a Concat": (partial(fan, joiner="Concat"), 1000),
    "Inputs of a Sum": (partial(fan, joiner="Sum"), 1000),
    "Tensors of a language model": (layers, 1100),
    "Bytes to tokenize": (partial(tokenize, separator=" "), 1_000_000),
    "Bytes of one word": (partial(tokenize, separator=""), 1_000_000),
    "Bytes of a prompt": (prompt, 8000),
    "Messages": (messages, 1000),
    "Tools": (tools, 50),
    "Properties of a schema": (properties, 200),
    "Values of an enum": (enumeration, 2000),
}
