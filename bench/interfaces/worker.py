"""One way of doing a job, in a fresh Python: a JSON request in, an Outcome's fields out.

Importing is never timed. Idaten is imported by name, because linting does not build it.
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.graphs import runners
from bench.graphs.worker import FEWEST_PASSES, time_passes
from bench.interfaces.table import Outcome

Call = Callable[[list[str]], Any]


def time_stages(open_model: Callable[[], Call], stages: dict[str, list[str]]) -> Outcome:
    """The first stage includes loading, and is timed once. The last one's result is returned."""
    (first, texts), *rest = stages.items()
    start = time.perf_counter()
    call = open_model()
    call(texts)
    seconds = {first: time.perf_counter() - start}
    for feature, texts in rest:
        seconds[feature] = statistics.median(time_passes(partial(call, texts), 0.3, 1))
    return Outcome(seconds, np.asarray(call(texts)).tolist())


def answers(model: str, requests: dict[str, dict[str, Any]]) -> Outcome:
    idaten = importlib.import_module("idaten")
    start = time.perf_counter()
    llm = idaten.LLM(model, draft="off")
    seconds, texts = {}, {}
    for feature, request in requests.items():
        prompts = request["prompts"]
        options = {"max_tokens": request["tokens"], "temperature": 0}
        options["json_schema"] = request["schema"] or None
        if len(prompts) == 1:
            texts[feature] = ["".join(llm.stream(prompts[0], **options))]
        else:
            texts[feature] = llm.generate(prompts, **options)
        seconds[feature] = time.perf_counter() - start
        start = time.perf_counter()
    return Outcome(seconds, texts)


def idaten_logits(feature: str, model: str, tokens: list[int]) -> Outcome:
    idaten = importlib.import_module("idaten")
    start = time.perf_counter()
    idaten.LLM(model).logits(tokens)
    return Outcome({feature: time.perf_counter() - start})


def llama_cpp_logits(feature: str, model: str, tokens: list[int], threads: int) -> Outcome:
    from bench.llama_cpp_model import LlamaCppModel, Settings

    start = time.perf_counter()
    with LlamaCppModel(Path(model), Settings(len(tokens), threads)) as peer:
        peer.logits(tokens)
        return Outcome({feature: time.perf_counter() - start})


def llama_cpp_quantize(feature: str, source: str, target: str, mix: str, threads: int) -> Outcome:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{mix.upper()}")
    settings.nthread = threads
    start = time.perf_counter()
    if llama_cpp.llama_model_quantize(source.encode(), target.encode(), settings) != 0:
        raise RuntimeError(f"llama.cpp cannot quantise {source}")
    return Outcome({feature: time.perf_counter() - start})


def tokenizer(engine: str, folder: str, stages: dict[str, list[str]]) -> Outcome:
    from tokenizers import Tokenizer

    def open_model() -> Call:
        if engine == "idaten":
            llm = importlib.import_module("idaten").LLM(folder)
            return lambda texts: llm.tokenize(texts[0])
        peer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        # Its quickest call, which keeps no offsets.
        return lambda texts: peer.encode_batch_fast(texts, add_special_tokens=False)[0].ids

    return time_stages(open_model, stages)


def idaten_encoder(folder: str, query: str, stages: dict[str, list[str]]) -> Outcome:
    idaten = importlib.import_module("idaten")
    if query:
        return time_stages(lambda: partial(idaten.Reranker(folder).score, query), stages)
    return time_stages(lambda: idaten.Embedder(folder).embed, stages)


def sentence_transformers(folder: str, query: str, stages: dict[str, list[str]]) -> Outcome:
    from sentence_transformers import CrossEncoder, SentenceTransformer

    def open_model() -> Call:
        if not query:
            return partial(SentenceTransformer(folder, device="cpu").encode)
        peer = CrossEncoder(folder, device="cpu")
        return lambda texts: peer.predict([(query, text) for text in texts])

    return time_stages(open_model, stages)


def exported_encoder(
    engine: str, folder: str, graph: str, threads: int, query: str, stages: dict[str, list[str]]
) -> Outcome:
    """`tokenizers` and a graph engine, on batches of texts of one length, which need no padding."""
    from tokenizers import Tokenizer

    load = runners.ENGINES[engine].start()

    def pooled(output: Any) -> Any:
        if query:
            return output[:, 0].copy()
        means = output.mean(1)
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    def open_model() -> Call:
        words = Tokenizer.from_file(f"{folder}/tokenizer.json")
        words.no_padding()
        words.no_truncation()
        run = load(Path(graph), threads)

        def encode(texts: list[str]) -> Any:
            rows = words.encode_batch_fast([(query, text) for text in texts] if query else texts)
            results: dict[int, Any] = {}
            for length in set(map(len, rows)):
                places = [place for place, row in enumerate(rows) if len(row) == length]
                ids = np.array([rows[place].ids for place in places])
                kinds = np.array([rows[place].type_ids for place in places])
                masks = {"attention_mask": np.ones_like(ids), "token_type_ids": kinds}
                (output,) = run({"input_ids": ids, **masks}).values()
                results.update(zip(places, pooled(output), strict=True))
            return [results[place] for place in range(len(texts))]

        return encode

    return time_stages(open_model, stages)


def executorch(feature: str, folder: str, name: str, backend: str, threads: int) -> Outcome:
    from executorch.extension.pybindings import portable_lib

    from bench.graphs import under_executorch, zoo

    importlib.import_module("executorch_idaten")
    portable_lib._unsafe_reset_threadpool(threads)
    program = under_executorch.load(under_executorch.program_files(Path(folder), name)[backend])
    run = partial(program, zoo.MODELS[name].inputs(0))
    time_passes(run, 0.15, 1)
    seconds = statistics.median(time_passes(run, 0.5, FEWEST_PASSES))
    others = program(zoo.MODELS[name].inputs(1))["output"].tolist()
    return Outcome({feature: seconds}, [run()["output"].tolist(), others])


if __name__ == "__main__":
    function, *arguments = json.load(sys.stdin)
    json.dump(asdict(globals()[function](*arguments)), sys.stdout)
