"""The jobs of a language model: starting, reading a prompt, answering, scoring and quantising."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bench.cases import Case
from bench.engines import BenchError, Peer, llama_cpp, run, run_for_json, without_network
from bench.ik_llama_cpp import ik_llama_cpp
from bench.interfaces.setting import Bench, hub_folder, in_python, time_process
from bench.interfaces.table import Job, Outcome, Way
from bench.measure import choose_flags, time_peer
from bench.results import Results
from bench.server import BOOK, closed_object, user
from bench.server_client import Client, serving
from bench.speculation import TEXT
from bench.workload import Workload

START, PROMPT, TOKEN = "Start to first token", "Prompt", "A token of an answer"
SCHEMA, BATCH = "A token under a JSON schema", "A token of 8 answers at once"
ANSWER_TOKENS = 40


@dataclass(frozen=True)
class Model:
    name: str
    mix: str
    prompt_words: int

    def __str__(self) -> str:
        return f"{self.name}, {self.mix.upper()}"

    def file(self, bench: Bench) -> Path:
        path = bench.models / f"{self.name.lower()}-trained-{self.mix}.gguf"
        if not path.exists():
            folder = hub_folder(f"HuggingFaceTB/{self.name}-Instruct")
            run([bench.idaten, "quantize", folder, path, "--type", self.mix])
        return path

    @property
    def prompt(self) -> str:
        return " ".join((TEXT.split() * self.prompt_words)[: self.prompt_words])


SMALL, LARGE = Model("SmolLM2-135M", "f16", 35), Model("SmolLM2-1.7B", "q4_k_m", 550)


@dataclass(frozen=True)
class Request:
    prompts: list[str]
    tokens: int = 1
    schema: str = ""


def requests_for(model: Model) -> dict[str, Request]:
    books = {"type": "array", "items": closed_object(BOOK), "minItems": 3}
    return {
        START: Request(["a"]),
        PROMPT: Request([model.prompt]),
        TOKEN: Request(["Lighthouses"], ANSWER_TOKENS),
        SCHEMA: Request(["Books:"], ANSWER_TOKENS, json.dumps(books)),
        BATCH: Request([f"{number}." for number in range(8)], ANSWER_TOKENS),
    }


def run_command(bench: Bench, path: Path, request: Request, prompt: str) -> tuple[float, Any]:
    options = ["--raw", "-p", prompt, "-n", request.tokens, "--temp", 0, "--draft", "off", "--json"]
    options += ["--json-schema", request.schema] * bool(request.schema)
    seconds, output = time_process(bench.idaten, "run", path, *options)
    return seconds, json.loads(output)


def on_command_line(bench: Bench, path: Path, requests: dict[str, Request]) -> Outcome:
    seconds, texts = {}, {}
    for feature, request in requests.items():
        whole, reply = run_command(bench, path, request, request.prompts[0])
        passes = reply["timings"]["prefill_seconds"] + reply["timings"]["decode_seconds"]
        seconds[feature], texts[feature] = whole if feature == START else passes, [reply["text"]]
    return Outcome(seconds, texts)


def in_c(bench: Bench, path: Path, requests: dict[str, Request]) -> Outcome:
    words = [word for r in requests.values() for word in (r.prompts[0], r.tokens, r.schema)]
    fields = run([bench.c_driver, "answers", path, *words]).stdout.decode().split("\0")[:-1]
    texts = {feature: [text] for feature, text in zip(requests, fields[::2], strict=True)}
    return Outcome(dict(zip(requests, map(float, fields[1::2]), strict=True)), texts)


def time_with_schema(client: Client, request: Request) -> float:
    """Only a chat takes one, so its text is another. Its longer prompt is cached first."""
    messages = [user(request.prompts[0])]
    client.chat(messages, max_tokens=1)
    schema = {"name": "books", "schema": json.loads(request.schema)}
    form = {"type": "json_schema", "json_schema": schema}
    reply = client.chat(messages, max_tokens=request.tokens, response_format=form)
    if reply.usage["completion_tokens"] != request.tokens:
        raise BenchError("the answer under a schema ended early")
    return reply.times[-1]


def on_server(bench: Bench, path: Path, requests: dict[str, Request]) -> Outcome:
    seconds, texts = {}, {}
    start = time.perf_counter()
    with serving(bench.idaten, path, bench.threads, "--draft", "off") as client:
        for feature, request in requests.items():
            if request.schema:
                seconds[feature] = time_with_schema(client, request)
            else:
                bodies = [{"prompt": p, "max_tokens": request.tokens} for p in request.prompts]
                replies = client.stream("/v1/completions", bodies)
                seconds[feature] = time.perf_counter() - start
                texts[feature] = [reply.text for reply in replies]
            start = time.perf_counter()
    return Outcome(seconds, texts)


def peer_way(bench: Bench, peer: Peer, path: Path, features: list[str], prompt_tokens: int) -> Way:
    """It only evaluates: it neither samples, nor follows a schema, nor makes text."""
    one = Workload(path, bench.threads)
    works = {
        START: replace(one, start=True),
        PROMPT: replace(one, prefill=prompt_tokens),
        TOKEN: replace(one, decode=ANSWER_TOKENS),
        BATCH: replace(one, decode=ANSWER_TOKENS, parallel=8),
    }
    works = {feature: work for feature, work in works.items() if feature in features}
    tried = Results(bench.models / "interface-flags.json")
    flags = {name: choose_flags(peer, Case("", w, path, path), tried) for name, w in works.items()}

    def way() -> Outcome:
        seconds = {
            feature: (work.prefill or 1) / speed
            for feature, work in works.items()
            for speed in time_peer(peer, flags[feature][work.tests[0]], work).values()
        }
        return Outcome(seconds | ({SCHEMA: seconds[TOKEN]} if SCHEMA in features else {}))

    return way


def answering(bench: Bench, model: Model, features: list[str]) -> Job:
    path = model.file(bench)
    # The first request bears the loading, whether or not that is a row.
    requests = {f: r for f, r in requests_for(model).items() if f in (START, *features)}
    replies = {
        feature: [run_command(bench, path, request, prompt)[1] for prompt in request.prompts]
        for feature, request in requests.items()
    }
    counts = {name: sum(len(each["tokens"]) for each in own) for name, own in replies.items()}
    prompt_tokens = len(replies.get(PROMPT, replies[START])[0]["prompt_tokens"])

    def for_each_token(way: Way) -> Outcome:
        outcome = way()
        return replace(outcome, seconds={f: s / counts[f] for f, s in outcome.seconds.items()})

    singles = {feature: request for feature, request in requests.items() if feature != BATCH}
    ours: dict[str, Way] = {
        "Python": in_python("answers", path, {f: asdict(r) for f, r in requests.items()}),
        "Command line": partial(on_command_line, bench, path, singles),
        "C": partial(in_c, bench, path, singles),
        "Server": partial(on_server, bench, path, requests),
    }
    peers = [llama_cpp(), *([ik_llama_cpp(bench.ik_llama_bench)] if bench.ik_llama_bench else [])]
    return Job(
        {f: f"{model}, {prompt_tokens} tokens" if f == PROMPT else str(model) for f in features},
        {name: partial(for_each_token, way) for name, way in ours.items()}
        | {peer.name: peer_way(bench, peer, path, features, prompt_tokens) for peer in peers},
        lambda all_texts, texts: texts.items() <= all_texts.items(),
        # One stream waits for memory, whose bandwidth moves from second to second.
        effort=3 if TOKEN in features else 1,
    )


def scoring(bench: Bench, model: Model) -> Job:
    feature, path = "Load, and all logits", model.file(bench)
    text = " ".join(model.prompt.split()[:200])
    command = [bench.idaten, "perplexity", path, "--json"]
    (tokens,) = run_for_json(command, text)["windows"]
    ways: dict[str, Way] = {
        "Command line": lambda: Outcome({feature: time_process(*command, stdin=text)[0]}),
        "Python": in_python("idaten_logits", feature, path, tokens),
        "llama.cpp": in_python("llama_cpp_logits", feature, path, tokens, bench.threads),
    }
    return Job({feature: f"{model}, {len(tokens)} tokens"}, ways)


def quantising(bench: Bench, model: Model) -> Job:
    feature, target = "Quantise from F16", bench.scratch / "quantised.gguf"
    source = replace(model, mix="f16").file(bench)

    def command(*words: object) -> Way:
        return lambda: Outcome({feature: time_process(*words)[0]})

    ways = {
        "Command line": command(bench.idaten, "quantize", source, target, "--type", model.mix),
        "llama.cpp": in_python(
            "llama_cpp_quantize", feature, source, target, model.mix, bench.threads
        ),
    }
    if bench.ik_llama_bench:
        program = [*without_network(), bench.ik_llama_bench.with_name("llama-quantize")]
        ways["ik_llama.cpp"] = command(*program, source, target, model.mix, bench.threads)
    return Job({feature: str(model)}, ways, effort=1 / 3 if model == LARGE else 1)


def answer_jobs(bench: Bench) -> Iterator[Job]:
    yield from (answering(bench, model, [START, TOKEN, SCHEMA]) for model in (SMALL, LARGE))


def prompt_jobs(bench: Bench) -> Iterator[Job]:
    for model in (SMALL, LARGE):
        yield answering(bench, model, [BATCH, PROMPT])
        yield scoring(bench, model)


def quantising_jobs(bench: Bench) -> Iterator[Job]:
    yield from (quantising(bench, model) for model in (replace(SMALL, mix="q8_0"), LARGE))
