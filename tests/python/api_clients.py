"""The official clients on a server of the scripted model, and what the tests of the APIs share."""

import contextlib
import functools
import json
from dataclasses import dataclass
from pathlib import Path

import anthropic
import openai
import pydantic

from servers import Server, serving

CONTEXT = 2048
NAME = "scripted"
# At this temperature the scripted model writes random tokens, many of them invalid UTF-8.
NOISE = {"temperature": 500, "top_k": 0, "top_p": 1, "min_p": 0}


def parameters(name):
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


FUNCTIONS = [
    {"name": "get_weather", "description": "The weather now.", "parameters": parameters("city")},
    {"name": "get_time", "description": "The time now.", "parameters": parameters("zone")},
]
# The script knows nothing of this one, so only the token mask can satisfy it.
SCHEMA = {
    "type": "object",
    "properties": {"unit": {"enum": ["C", "F"]}, "valid": {"type": "boolean"}},
    "required": ["unit", "valid"],
    "additionalProperties": False,
}


class Trip(pydantic.BaseModel):
    city: str
    days: int


def user(content):
    return {"role": "user", "content": content}


@dataclass
class Api:
    model: Path
    server: Server
    openai: openai.OpenAI
    anthropic: anthropic.Anthropic

    def post(self, path, body):
        """`body` is JSON, or else bytes to send as they are."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.server.request("POST", path, data, {"Content-Type": "application/json"})

    def events(self, path, body):
        """The data of a stream's events, each of which has its type for a name if it has one."""
        response = self.post(path, body | {"stream": True})
        assert response.status == 200, response.body
        events = []
        for event in response.body.decode().removesuffix("\n\n").split("\n\n"):
            fields = dict(line.split(": ", 1) for line in event.split("\n"))
            if fields.get("data", "[DONE]") != "[DONE]":
                events.append(json.loads(fields["data"]))
                assert events[-1].get("type") == fields.get("event")
        return events


adapter = functools.cache(pydantic.TypeAdapter)


def conforming(kind, data):
    """Validates against a client's type, with no conversion between the types of JSON."""
    return adapter(kind).validate_json(json.dumps(data), strict=True)


def without_ids(value):
    if isinstance(value, dict):
        return {key: without_ids(item) for key, item in value.items() if not key.endswith("id")}
    return [without_ids(item) for item in value] if isinstance(value, list) else value


def connect(library, client, url):
    return client(
        base_url=url,
        api_key="none",
        max_retries=0,
        timeout=60,
        http_client=library.DefaultHttpxClient(trust_env=False),
    )


@contextlib.contextmanager
def serve_with_clients(idaten_path, model):
    with (
        serving(idaten_path, model, "--name", NAME, "--threads", 1) as server,
        connect(openai, openai.OpenAI, server.url + "/v1") as openai_client,
        connect(anthropic, anthropic.Anthropic, server.url) as anthropic_client,
    ):
        yield Api(model, server, openai_client, anthropic_client)
