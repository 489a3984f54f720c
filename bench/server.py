"""Times `idaten serve` from its clients' side, against what the same model does without it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.engines import BenchError, run_for_json
from bench.measure import Sample
from bench.server_client import Client, serving
from bench.speculation import PROMPTS, TEXT
from bench.workload import Workload

ANSWER_LENGTH = 128
CONVERSATION_LENGTH = 4000
BOOK = {
    "title": {"type": "string"},
    "author": {"type": "string"},
    "year": {"type": "integer", "minimum": 1000, "maximum": 2100},
    "kind": {"enum": ["novel", "poetry", "history"]},
    "in_print": {"type": "boolean"},
}


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    rules = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **rules}


def long_message(client: Client) -> list[dict[str, str]]:
    """The longest that keeps the prompt within CONVERSATION_LENGTH, to the word."""
    words = TEXT.split() * CONVERSATION_LENGTH
    low, high = 1, CONVERSATION_LENGTH
    while high - low > 1:
        middle = (low + high) // 2
        count = client.count_tokens([user(" ".join(words[:middle]))])
        low, high = (middle, high) if count <= CONVERSATION_LENGTH else (low, middle)
    return [user(" ".join(words[:low]))]


@dataclass(frozen=True)
class ServerTests:
    """Each method times one round, in a fresh server."""

    idaten: Path
    work: Workload  # That of the clients that decode together.
    time_engines: Callable[[], list[Sample]]  # The same work in `idaten bench` and the peers.

    def fresh_server(self, *flags: str) -> AbstractContextManager[Client]:
        return serving(self.idaten, self.work.model, self.work.threads, "--draft", "off", *flags)

    def sample(self, test: str, speed: float, other: str, its_speed: float) -> Sample:
        return Sample(
            model=self.work.model.stem,
            test=test,
            threads=self.work.threads,
            speed=speed,
            is_time=False,
            peers={other: (its_speed, "")},
            report={},
        )

    def one_stream(self) -> list[Sample]:
        prompt, model, threads = PROMPTS["Free prose"], self.work.model, self.work.threads
        with self.fresh_server() as client:
            reply = client.chat([user(prompt)], max_tokens=ANSWER_LENGTH)
        options = ["-n", ANSWER_LENGTH, "--temp", 0, "-t", threads, "--draft", "off", "--json"]
        direct = run_for_json([self.idaten, "run", model, "-p", prompt, *options])
        if reply.text.strip() != direct["text"].strip():
            raise BenchError(f"{model}: the server's answer is not that of `idaten run`")
        speed = direct["timings"]["decode_tps"]
        return [self.sample("One stream", reply.decode_rate, "`idaten run`", speed)]

    def many_clients(self) -> list[Sample]:
        """The first round warms up, the second fills the cache, and the third reuses its pages."""
        clients, length = self.work.parallel, self.work.decode
        budget = ["--kv-tokens", str(2 * clients * length)]
        options = {"max_tokens": length, "ignore_eos": True}
        speeds = []
        with self.fresh_server(*budget) as client:
            for first in range(0, 3 * clients, clients):
                bodies = [{"prompt": [100 + first + i], **options} for i in range(clients)]
                replies = client.stream("/v1/completions", bodies)
                tokens = sum(reply.usage["completion_tokens"] for reply in replies)
                speeds.append(tokens / max(reply.times[-1] for reply in replies))
        _, growing, full = speeds
        (direct,) = self.time_engines()
        ours = ("`idaten bench`", direct["speed"])
        peers = [(f"{name} `{flags}`", rate) for name, (rate, flags) in direct["peers"].items()]
        return [
            self.sample(f"{clients} clients, full cache", full, *ours),
            *(
                self.sample(f"{clients} clients, growing cache", growing, *other)
                for other in [ours, *peers]
            ),
        ]

    def follow_up(self) -> list[Sample]:
        with self.fresh_server() as client:
            messages = long_message(client)
            first = client.chat(messages, max_tokens=16)
            messages += [{"role": "assistant", "content": first.text}, user("Who kept the logs?")]
            second = client.chat(messages, max_tokens=16)
        rates = [1 / reply.first_token_seconds for reply in (second, first)]
        test = f"First token of a follow-up to {CONVERSATION_LENGTH} tokens"
        sample = self.sample(test, rates[0], "The first turn", rates[1])
        sample["is_time"] = True
        return [sample]

    def schema(self) -> list[Sample]:
        messages = [user(f"List twenty books in JSON, each with its {', '.join(BOOK)}.")]
        books = {"type": "array", "items": closed_object(BOOK), "minItems": 20}
        schema = {"name": "books", "strict": True, "schema": closed_object({"books": books})}
        form = {"type": "json_schema", "json_schema": schema}
        with self.fresh_server() as client:
            bound = client.chat(messages, max_tokens=ANSWER_LENGTH, response_format=form)
            free = client.chat(messages, max_tokens=ANSWER_LENGTH, ignore_eos=True)
        if not "".join(bound.text.split()).startswith('{"books":[{"title":"'):
            raise BenchError(f"{self.work.model}: the answer breaks its schema: {bound.text!r}")
        return [self.sample("A JSON schema", bound.decode_rate, "No schema", free.decode_rate)]
