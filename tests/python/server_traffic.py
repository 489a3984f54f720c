"""Seeded traffic for a server that the tests have started: good requests in every dialect, bad
ones, and clients that go away."""

import contextlib
import http.client
import json
import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, replace

from scripted_model import TEMPLATE
from servers import PATIENCE, wait_for
from tiny_models import FAMILIES, TEXT, write_model

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"


def write_random_model(folder, context=4096):
    """Its answers show any wrong key or value in the cache, and its template knows tools."""
    spec = FAMILIES["qwen3"].changed(max_position_embeddings=context)
    return write_model(folder, replace(spec, template=TEMPLATE))


def wait_until_idle(server):
    gauges = ("idaten_answers_running", "idaten_answers_waiting", "idaten_kv_pages_active")
    wait_for(lambda: not any(map(server.metrics().__getitem__, gauges)))


@dataclass(frozen=True)
class Request:
    path: str
    body: dict

    def changed(self, **fields):
        return Request(self.path, self.body | fields)

    def message(self, server):
        return http_message(server, f"POST {self.path}", json.dumps(self.body).encode())


def http_message(server, line, body, framing=None):
    framing = framing or f"Content-Length: {len(body)}"
    head = [f"{line} HTTP/1.1", f"Host: {server.url.removeprefix('http://')}", framing]
    return "\r\n".join([*head, "Content-Type: application/json", "", ""]).encode() + body


def connect(server):
    return socket.create_connection(server.address, PATIENCE)


def exchange(server, message):
    with connect(server) as link, http.client.HTTPResponse(link) as response:
        link.sendall(message)
        response.begin()
        return response.status, response.read().decode()


def ask(server, request):
    """The events of a stream, or the one object of a plain reply."""
    status, text = exchange(server, request.message(server))
    assert status == 200, (request, text)
    if not request.body.get("stream"):
        return [json.loads(text)]
    data = [line.removeprefix("data: ") for line in text.split("\n") if line.startswith("data: ")]
    events = [json.loads(item) for item in data if item != "[DONE]"]
    ends = ("message_stop", "response.completed", "response.incomplete")
    assert data[-1] == "[DONE]" or events[-1]["type"] in ends, (request, data[-1])
    assert not any(event.get("error") for event in events), (request, text)
    return events


# What the model chose, in any dialect. Ids, times and the counts of cached tokens may differ.
CHOSEN = {
    *("content", "text", "delta", "reasoning_content", "thinking"),
    *("name", "arguments", "partial_json", "token", "tokens", "logprob", "token_logprobs"),
    *("finish_reason", "stop_reason", "status", "completion_tokens", "output_tokens"),
}


def substance(events):
    """Joins the values of each chosen field, however the stream was cut into events."""
    fields = defaultdict(str)

    def visit(value, path):
        if isinstance(value, dict):
            place = (value.get("type"), value.get("index"), value.get("output_index"))
            for key, item in value.items():
                visit(item, (*path, place, key))
        elif isinstance(value, list):
            for item in value:
                visit(item, path)
        elif value not in (None, "") and (path[-1] in CHOSEN or "input" in path):
            fields[path] += value if isinstance(value, str) else f"{value} "

    visit(events, ())
    assert fields
    return dict(fields)


def words(random, most):
    return " ".join(random.choices(TEXT.split(), k=random.randint(1, most)))


def random_schema(random):
    kinds = [
        {"type": "boolean"},
        {"type": "integer", "minimum": 0, "maximum": random.randint(1, 999)},
        {"type": "string", "maxLength": random.randint(1, 12)},
        {"type": "array", "items": {"enum": [words(random, 1), None]}, "maxItems": 3},
    ]
    properties = {name: random.choice(kinds) for name in random.sample("abcdefgh", 2)}
    rules = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **rules}


def random_request(random):
    # Openings of several pages are shared, wholly or in part.
    opening = (TEXT * 2)[random.randrange(3) :][: random.choice([1, 150, 300, 500])]
    question = [{"role": "user", "content": words(random, 40)}]
    length, schema = random.randint(1, 120), random_schema(random)
    form = {"name": "form", "strict": True, "schema": schema}
    function = {"name": "note", "parameters": schema}
    greedy = {"temperature": 0, "stream": random.random() < 0.6}
    seeded = greedy | {"temperature": 1, "seed": random.randrange(2**31), "max_tokens": length}

    path = random.choice([CHAT, CHAT, COMPLETIONS, RESPONSES, MESSAGES])
    if path == CHAT:
        body = seeded | {"messages": [{"role": "system", "content": opening}, *question]}
        extras = [
            {"logprobs": True, "top_logprobs": 2},
            {"n": 3, "stop": ["ab", "e "], "frequency_penalty": 0.5},
            {"response_format": {"type": "json_object"}},
            {"response_format": {"type": "json_schema", "json_schema": form}},
            {"tools": [{"type": "function", "function": function}], "tool_choice": "required"},
            {"tools": [{"type": "function", "function": function}]},
        ]
    elif path == COMPLETIONS:
        body = seeded | {"prompt": opening + question[0]["content"]}
        extras = [{"logprobs": 0}, {"n": 2}]
    elif path == RESPONSES:
        body = greedy | {"instructions": opening, "input": question, "max_output_tokens": length}
        extras = [
            {"text": {"format": {"type": "json_schema", **form}}},
            {"tools": [{"type": "function", **function}], "tool_choice": "required"},
        ]
    else:
        body = greedy | {"system": opening, "messages": question, "max_tokens": length}
        tools = [{"name": "note", "input_schema": schema}]
        extras = [{"stop_sequences": ["ab"]}, {"tools": tools, "tool_choice": {"type": "any"}}]
    return Request(path, {"model": "tiny", **body, **random.choice([{}, *extras])})


def malformed_message(server, request, random):
    """The good `request`, spoiled in one way."""
    post, body = f"POST {request.path}", json.dumps(request.body).encode()
    prompt = {COMPLETIONS: "prompt", RESPONSES: "input"}.get(request.path, "messages")
    overlong = "9" * 5000 if prompt != "messages" else [{"role": "user", "content": "9" * 5000}]
    schema = {"name": "form", "strict": True, "schema": {"$ref": "#/$defs/absent"}}
    chat = Request(CHAT, {"messages": [{"role": "user", "content": "a"}]})
    return random.choice(
        [
            http_message(server, post, body[: random.randrange(len(body))]),
            http_message(server, post, body.replace(b"tiny", b"\xff\xfe")),
            http_message(server, post, b"[" * 5000 + b"]" * 5000),
            http_message(server, post, b"null"),
            http_message(server, post, b"", f"Content-Length: {2**40}"),
            http_message(server, post, b"", "Content-Length: minus one"),
            http_message(server, post, b"zz\r\n", "Transfer-Encoding: chunked"),
            http_message(server, f"{post}/nowhere", body),
            http_message(server, f"PUT {request.path}", body),
            http_message(server, "\x01 not a request", b""),
            request.changed(**{prompt: random.choice([None, 1.5, [True], {}])}).message(server),
            request.changed(**{prompt: overlong}).message(server),
            request.changed(temperature=random.choice([-1, "warm", []])).message(server),
            chat.changed(response_format={"type": "json_schema", "json_schema": schema}).message(
                server
            ),
        ]
    )


def abandon(server, request, random):
    """Leaves before, within or after the request, or within the reply; with a reset or without."""
    message = request.message(server)
    sent = random.choice([0, random.randrange(80), random.randrange(len(message)), *[None] * 6])
    with connect(server) as link:
        link.sendall(message[:sent])
        if sent is None:
            link.settimeout(random.choice([0.001, 0.01, 0.1, 1]))
            with contextlib.suppress(TimeoutError):
                for _ in range(random.choice([0, 1, 2, 5, 20])):
                    link.recv(256)
        if random.random() < 0.5:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
