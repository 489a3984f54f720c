"""Bad requests to every API, and clients that leave."""

import contextlib
import http.client
import json
import random
import re

import anthropic
import gguf
import openai
import pytest
from anthropic.types.shared import ErrorResponse
from openai.types.responses import ResponseFailedEvent
from openai.types.shared import ErrorObject

from api_clients import CONTEXT, FUNCTIONS, NAME, SCHEMA, conforming, serve_with_clients, user
from scripted_model import write_scripted_gguf
from servers import serving, wait_for

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
HI = {"messages": [user("Hi")]}
GOOD = {CHAT: HI, TEXT: {"prompt": "Hi"}, RESPONSES: {"input": "Hi"}, MESSAGES: HI}
TOOL = {"type": "function", "function": FUNCTIONS[0]}
UNENFORCEABLE = {"type": "array", "uniqueItems": True}
STRICT = {"name": "f", "strict": True}
STRICT_SCHEMA = {"type": "object", "properties": {"a": UNENFORCEABLE}}
SEARCH = {"type": "web_search"}
GROUP = {"type": "namespace", "name": "a", "tools": [{"type": "function", "name": "f"}]}
LONG_NAME = "f" * 257
LONG_USE = {"type": "tool_use", "id": "a", "name": LONG_NAME}

LARGE_CALL = {"function": {"name": "f", "arguments": '{"a":[' + "0," * 500_000 + "0]}"}}

BAD_FIELDS = [
    (CHAT, {"messages": [{"role": "assistant", "tool_calls": [LARGE_CALL]}] * 2}, "messages[1]"),
    (
        CHAT,
        {"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": LONG_NAME}}]}]},
        "messages[0].tool_calls[0].function.name",
    ),
    (CHAT, {"messages": None}, "messages"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": "Hi"}, "messages"),
    (CHAT, {"messages": [user("")] * 16385}, "messages"),
    (CHAT, {"messages": [user("a"), 1]}, "messages[1]"),
    (CHAT, {"messages": [{"role": "robot", "content": ""}]}, "messages[0].role"),
    (CHAT, {"messages": [user("a"), user("b"), user(3)]}, "messages[2].content"),
    (CHAT, {"messages": [user([{"type": "image_url"}])]}, "messages[0].content[0].type"),
    (CHAT, {"temperature": -1}, "temperature"),
    (CHAT, {"top_p": "1"}, "top_p"),
    (CHAT, {"max_tokens": 1.5}, "max_tokens"),
    (CHAT, {"max_completion_tokens": -2}, "max_completion_tokens"),
    (CHAT, {"seed": 2**64}, "seed"),
    (CHAT, {"n": 0}, "n"),
    (CHAT, {"n": 129}, "n"),
    (CHAT, {"stream": "yes"}, "stream"),
    (CHAT, {"stop": ["a"] * 65}, "stop"),
    (CHAT, {"stop": ["a", "b" * 1025]}, "stop[1]"),
    (CHAT, {"top_logprobs": 21}, "top_logprobs"),
    (CHAT, {"logit_bias": {"99999": 1}}, "logit_bias"),
    (CHAT, {"logit_bias": {"1": 101}}, "logit_bias.1"),
    (CHAT, {"modalities": ["text", "audio"]}, "modalities[1]"),
    (CHAT, {"functions": FUNCTIONS}, "functions"),
    (CHAT, {"web_search_options": {}}, "web_search_options"),
    (CHAT, {"guided_regex": "a+"}, "guided_regex"),
    (CHAT, {"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
    (CHAT, {"tools": [TOOL] * 513}, "tools"),
    (CHAT, {"tools": [TOOL, TOOL]}, "tools[1].function.name"),
    (CHAT, {"tools": [{"type": "custom"}]}, "tools[0].type"),
    (CHAT, {"tool_choice": "required"}, "tool_choice"),
    (CHAT, {"tools": [TOOL], "tool_choice": TOOL | {"function": {"name": "f"}}}, "tool_choice"),
    (
        CHAT,
        {"response_format": {"type": "json_schema", "json_schema": {"schema": UNENFORCEABLE}}},
        "response_format.json_schema.schema",
    ),
    (TEXT, {"prompt": ""}, "prompt"),
    (TEXT, {"prompt": [[1], []]}, "prompt[1]"),
    (TEXT, {"prompt": [1, 99999]}, "prompt[1]"),
    (TEXT, {"prompt": ["a"] * 129}, "prompt"),
    (TEXT, {"prompt": ["a"] * 65, "n": 2}, "n"),
    (TEXT, {"suffix": "a"}, "suffix"),
    (TEXT, {"best_of": 2}, "best_of"),
    (TEXT, {"echo": True, "logprobs": 0}, "echo"),
    (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
    (RESPONSES, {"background": True}, "background"),
    (RESPONSES, {"input": [{"id": "msg_1"}]}, "input[0]"),
    (RESPONSES, {"input": [{"type": "web_search_call"}]}, "input[0].type"),
    (RESPONSES, {"input": [user([{"type": "input_image"}])]}, "input[0].content[0].type"),
    (RESPONSES, {"tools": [{"type": "file_search"}]}, "tools[0].type"),
    (RESPONSES, {"tools": [SEARCH], "tool_choice": SEARCH}, "tool_choice.type"),
    (RESPONSES, {"tools": [SEARCH], "tool_choice": "required"}, "tool_choice"),
    (RESPONSES, {"tools": [GROUP | {"name": LONG_NAME}]}, "tools[0].tools[0].name"),
    (RESPONSES, {"tools": [GROUP, GROUP]}, "tools[1].tools[0].name"),
    (RESPONSES, {"tools": [GROUP | {"tools": GROUP["tools"] * 512}, GROUP]}, "tools[1].tools[0]"),
    (
        RESPONSES,
        {"input": [{"type": "function_call", "call_id": "a", "name": LONG_NAME}]},
        "input[0].name",
    ),
    (
        RESPONSES,
        {"tools": [STRICT | {"type": "function", "parameters": STRICT_SCHEMA}]},
        "tools[0].parameters",
    ),
    (MESSAGES, {"messages": [user([{"type": "image"}])]}, "messages[0].content[0].type"),
    (MESSAGES, {"messages": [], "system": "Hi"}, "messages"),
    (MESSAGES, {"system": 1}, "system"),
    (
        MESSAGES,
        {"messages": [{"role": "assistant", "content": [LONG_USE]}]},
        "messages[0].content[0].name",
    ),
    (MESSAGES, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools[0].type"),
    (MESSAGES, {"tools": [STRICT | {"input_schema": STRICT_SCHEMA}]}, "tools[0].input_schema"),
    (MESSAGES, {"tool_choice": {"type": "tool"}}, "tool_choice.name"),
    (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
    (
        MESSAGES,
        {"output_config": {"format": {"type": "json_schema", "schema": UNENFORCEABLE}}},
        "output_config.format.schema",
    ),
]


def refusal(path, response):
    assert response.status == 400, response.body
    body = json.loads(response.body)
    if path == MESSAGES:
        error = conforming(ErrorResponse, body).error
    else:
        error = conforming(ErrorObject, body["error"])
    assert error.type == "invalid_request_error"
    return error


@pytest.mark.parametrize(
    ("path", "fields", "field"), BAD_FIELDS, ids=[f"{row[0]}:{row[2]}" for row in BAD_FIELDS]
)
def test_a_bad_field_is_named_before_a_stream_begins(api, path, fields, field):
    error = refusal(path, api.post(path, GOOD[path] | {"stream": True} | fields))
    assert error.message.startswith(field + ": ")
    assert path == MESSAGES or error.param == field


@pytest.mark.parametrize("path", [CHAT, MESSAGES])
def test_a_bad_body_is_refused(api, path):
    for body, words in [
        (b"", "not JSON"),
        (b'{"messages": [', "not JSON"),
        (b'{"messages": "\xff"}', "UTF-8"),
        (b'{"messages": "\\ud800"}', "UTF-8"),
        (b'{"n": 1e999}', "not JSON"),
        (b"[]", "a JSON object"),
        (b'{"a":' * 100_000, "64 deep"),
        (dict.fromkeys(range(4097)), "4096 keys"),
        (b'{"a": [' + b"0," * 1_000_000 + b"0]}", "1000000 keys and values"),
        # The message quotes the start of this, and so cuts a character in two.
        ({"messages": [{"role": "界" * 99}]}, "\ufffd..."),
    ]:
        assert words in refusal(path, api.post(path, body)).message


def test_a_byte_order_mark_and_a_repeated_key_are_read_as_elsewhere(api):
    body = b'\xef\xbb\xbf{"prompt": "a", "max_tokens": 9,\r\n"max_tokens": 1}'
    assert json.loads(api.post(TEXT, body).body)["choices"][0]["text"] == "Hello"


@pytest.mark.parametrize("size", [CONTEXT, 1_000_000])
def test_an_overlong_prompt_is_refused_with_its_length(api, size):
    request = {"model": NAME, "max_tokens": 1, "messages": [user("x" * size)], "stream": True}
    with pytest.raises(openai.BadRequestError) as refused:
        api.openai.chat.completions.create(**request)
    assert (refused.value.code, refused.value.param) == ("context_length_exceeded", "messages")
    assert f"maximum context length is {CONTEXT} tokens" in refused.value.message
    with pytest.raises(anthropic.BadRequestError) as refused:
        api.anthropic.messages.create(**request)
    counts = re.search(r"prompt is too long: (\d+) tokens > (\d+) maximum", refused.value.message)
    assert (int(counts[1]), int(counts[2])) == (pytest.approx(size, rel=0.02), CONTEXT)
    assert ("estimated" in refused.value.message) == (size > CONTEXT)
    assert refusal(TEXT, api.post(TEXT, {"prompt": "x" * (size + 1)})).param == "prompt"


def test_a_value_of_any_type_in_any_place_is_answered_or_refused(api):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    rich = {
        CHAT: {
            "messages": [
                user([{"type": "text", "text": "a"}]),
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "content": "a"},
            ],
            "tools": [TOOL],
            "tool_choice": TOOL,
            "logit_bias": {"1": 1},
            "stream_options": {"include_usage": True},
        },
        TEXT: {"prompt": [[1, 2], "a"], "echo": True, "stop": ["a"], "n": 2},
        RESPONSES: {
            "input": [user("a"), {"type": "function_call", "call_id": "a", "name": "f"}],
            "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
        },
        MESSAGES: {
            "messages": [
                user("a"),
                {"role": "assistant", "content": [use]},
                user([{"type": "tool_result", "tool_use_id": "a", "content": "a"}]),
            ],
            "tools": [{"name": "f", "input_schema": SCHEMA, "strict": True}],
            "thinking": {"type": "adaptive"},
        },
    }

    def changed(value):
        yield from chance.sample([None, True, -1, 0.5, "", "a", [], [None], {}, {"a": 1}], 3)
        if isinstance(value, dict):
            yield from (value | {key: new} for key in value for new in changed(value[key]))
        elif isinstance(value, list):
            for i, item in enumerate(value):
                yield from ([*value[:i], new, *value[i + 1 :]] for new in changed(item))

    chance = random.Random(1)
    for path, body in rich.items():
        assert api.post(path, body | {"max_tokens": 1, "max_output_tokens": 1}).status == 200
        for variant in changed(body):
            if isinstance(variant, dict):
                response = api.post(path, variant | {"max_tokens": 1, "max_output_tokens": 1})
                assert response.status in (200, 400), (variant, response.body)


def test_a_failure_after_a_stream_has_begun_is_an_event(idaten_path, tmp_path):
    model = write_scripted_gguf(tmp_path / "model.gguf", context=CONTEXT)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(model, "r+").tensors}
    tensors["output_norm.weight"].data[:] = float("nan")
    request = {"model": NAME, "max_tokens": 9} | HI
    with serve_with_clients(idaten_path, model) as api:
        chunks = api.openai.chat.completions.create(**request, stream=True)
        with pytest.raises(openai.APIError, match="finite"):
            list(chunks)
        events = api.anthropic.messages.create(**request, stream=True)
        with pytest.raises(anthropic.APIStatusError, match="finite"):
            list(events)
        last = conforming(ResponseFailedEvent, api.events(RESPONSES, GOOD[RESPONSES])[-1])
        assert "finite" in last.response.error.message
        with pytest.raises(openai.InternalServerError, match="finite"):
            api.openai.chat.completions.create(**request)


def test_waiting_clients_are_kept_alive_and_those_that_leave_are_cancelled(idaten_path, tmp_path):
    model = write_scripted_gguf(tmp_path / "model.gguf")
    endless = {"messages": [user("[endless]")]}
    options = ["--parallel", 1, "--queue", 17, "--threads", 1]
    with serving(idaten_path, model, *options) as server, contextlib.ExitStack() as connections:

        def start(path, body):
            connection = http.client.HTTPConnection(*server.address, timeout=60)
            connections.callback(connection.close)
            connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            return connection

        # A million tokens, one at a time. One request's choices would let the streams in between.
        for _ in range(16):
            start(CHAT, endless)
        wait_for(lambda: server.metrics()["idaten_answers_waiting"] == 15)
        streams = [
            start(path, endless | {"stream": True}).getresponse() for path in (CHAT, MESSAGES)
        ]
        full = start(CHAT, HI).getresponse()
        assert (full.status, full.headers["Retry-After"]) == (429, "1")
        assert json.loads(full.read())["error"]["type"] == "rate_limit_error"
        for stream, keep_alive in zip(streams, [b": keep-alive\n", b"event: ping\n"], strict=True):
            assert keep_alive in [stream.readline() for _ in range(4)]
            stream.close()
        connections.close()
        wait_for(lambda: server.log.count("finish=") == 18)
        assert server.log.count("cancelled") > 2  # The streams, and the answers not yet finished.
        assert start(CHAT, HI).getresponse().status == 200
