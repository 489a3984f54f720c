"""The jobs that take texts: tokenizing, embedding and reranking."""

import base64
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import run
from bench.graphs import zoo
from bench.graphs.worker import time_passes
from bench.interfaces.graphs import PEERS
from bench.interfaces.setting import Bench, hub_folder, in_python, time_process
from bench.interfaces.table import Job, Outcome, Way
from bench.prose import manual, sentences
from bench.server_client import serving

Stages = dict[str, list[str]]  # The first includes loading, the second is small, the third large.
QUESTION = "How does a server share its memory between several clients?"


def on_command_line(command: list[object], stages: Stages) -> Outcome:
    """A process always loads, so the large stage's time is what it adds to the first's."""
    first, _, large = stages
    seconds = {
        name: time_process(*command, stdin="\n".join(stages[name]))[0] for name in (first, large)
    }
    return Outcome({first: seconds[first], large: seconds[large] - seconds[first]})


def tokenizing(bench: Bench) -> Job:
    folder = hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct")
    stages = {"Load": [QUESTION], "Tokenize": [QUESTION], "Tokenize a book": [manual()]}
    features = list(stages)[1:]
    files = [bench.scratch / f"{feature}.txt" for feature in features]
    for feature, file in zip(features, files, strict=True):
        file.write_text(stages[feature][0], encoding="utf-8")

    def in_c() -> Outcome:
        fields = run([bench.c_driver, "tokens", folder, *files]).stdout.split(b"\0")[:-1]
        return Outcome(dict(zip(features, map(float, fields), strict=True)))

    ways: dict[str, Way] = {
        "Command line": partial(on_command_line, [bench.idaten, "tokenize", folder], stages),
        "C": in_c,
        "Python": in_python("tokenizer", "idaten", folder, stages),
        "tokenizers": in_python("tokenizer", "tokenizers", folder, stages),
    }
    return Job({name: f"SmolLM2, {len(stages[name][0]):,} characters" for name in features}, ways)


def on_server(bench: Bench, folder: Path, query: str, stages: Stages) -> Outcome:
    (first, first_texts), (small, small_texts), (large, large_texts) = stages.items()
    start = time.perf_counter()
    with serving(bench.idaten, folder, bench.threads) as client:

        def call(texts: list[str]) -> Any:
            if query:
                results = client.post("/v1/rerank", {"query": query, "documents": texts})["results"]
                return [r["relevance_score"] for r in sorted(results, key=lambda r: r["index"])]
            # As OpenAI's client asks for them.
            reply = client.post("/v1/embeddings", {"input": texts, "encoding_format": "base64"})
            return [np.frombuffer(base64.b64decode(d["embedding"]), "<f4") for d in reply["data"]]

        call(first_texts)
        seconds = {first: time.perf_counter() - start}
        for feature, texts in ((small, small_texts), (large, large_texts)):
            seconds[feature] = statistics.median(time_passes(partial(call, texts), 0.3, 1))
        return Outcome(seconds, call(large_texts))


def exported(bench: Bench, folder: Path, query: str) -> Path:
    if not query:
        return zoo.cached_file(bench.models / "onnx", zoo.MODELS["minilm"], ".onnx")
    from bench.graphs import exports  # Takes seconds.

    exports.cross_encoder(folder, bench.scratch / "reranker.onnx")
    return bench.scratch / "reranker.onnx"


def encoding(bench: Bench, verb: str, repository: str, query: str = "") -> Job:
    folder, texts = hub_folder(repository), sentences(200)
    stages = {
        f"Load, and {verb}": texts[:1],
        verb.title(): texts[:1],
        f"{verb.title()} many": texts,
    }
    command = [bench.idaten, "embed", folder, *["--rerank", query] * bool(query)]
    ways: dict[str, Way] = {
        "Command line": partial(on_command_line, command, stages),
        "Python": in_python("idaten_encoder", folder, query, stages),
        "Server": partial(on_server, bench, folder, query, stages),
        "sentence-transformers": in_python("sentence_transformers", folder, query, stages),
    }
    graph = exported(bench, folder, query)
    for engine in ("onnxruntime", "openvino"):
        arguments = (engine, folder, graph, bench.threads, query, stages)
        ways[PEERS[engine]] = in_python("exported_encoder", *arguments)
    counts = {name: f"{len(own)} text{'s' * (len(own) > 1)}" for name, own in stages.items()}
    inputs = {name: f"MiniLM-L6, {count}" for name, count in counts.items()}
    return Job(inputs, ways, partial(np.allclose, atol=1e-3))


def text_jobs(bench: Bench) -> Iterator[Job]:
    yield tokenizing(bench)
    yield encoding(bench, "embed", "sentence-transformers/all-MiniLM-L6-v2")
    yield encoding(bench, "rerank", "cross-encoder/ms-marco-MiniLM-L6-v2", QUESTION)
