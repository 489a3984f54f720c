"""The Messages API, through Anthropic's client."""

import json

import jsonschema
import pytest
from anthropic.types import Message, ModelInfo, RawMessageStreamEvent

from api_clients import (
    CONTEXT,
    FUNCTIONS,
    NAME,
    NOISE,
    SCHEMA,
    Trip,
    conforming,
    user,
    without_ids,
)
from scripted_model import AFTER_TOOLS, CALLS, CONCLUSION, PLAIN, THOUGHT, UNREASONED

PATH = "/v1/messages"
TOOLS = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in FUNCTIONS]
THINKING = {"type": "enabled", "budget_tokens": 1024}


def send(api, messages, **fields):
    """The whole message, once the client has put the same one together from a stream."""
    messages = [user(messages)] if isinstance(messages, str) else messages
    request = {"model": "any name", "max_tokens": 500, "messages": messages}
    whole = conforming(Message, json.loads(api.post(PATH, request | fields).body))
    for event in api.events(PATH, request | fields):
        if event["type"] != "ping":
            conforming(RawMessageStreamEvent, event)
    with api.anthropic.messages.stream(**request, extra_body=fields) as stream:
        streamed = stream.get_final_message()

    def essence(message):
        return without_ids(message.to_dict(exclude_none=True)) | {
            "usage": (prompt_tokens(message), message.usage.output_tokens)
        }

    assert essence(streamed) == essence(whole)
    return whole


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def count(api, messages, **fields):
    return api.anthropic.messages.count_tokens(model=NAME, messages=messages, **fields).input_tokens


def test_the_model_is_listed(api):
    (model,) = api.anthropic.models.list()
    assert (model.id, model.max_input_tokens) == (NAME, CONTEXT)
    assert conforming(ModelInfo, api.anthropic.models.retrieve(NAME).to_dict(mode="json")) == model


def test_a_message_is_answered_and_cached_tokens_are_counted_apart(api):
    system = [{"type": "text", "text": "A rule. " * 40, "cache_control": {"type": "ephemeral"}}]
    message = send(api, "Hi", system=system, metadata={"user_id": "a"})
    assert (message.content[0].text, message.stop_reason) == (PLAIN.text, "end_turn")
    again = send(api, "Hi", system="A rule. " * 40)
    assert again.usage.cache_read_input_tokens > 250
    assert prompt_tokens(again) == prompt_tokens(message) == count(api, [user("Hi")], system=system)


def test_the_billing_line_of_claude_code_does_not_spoil_the_cache(api):
    rules = "Another rule. " * 40

    def ask(nonce):
        line = f"x-anthropic-billing-header: cc_entrypoint=cli; cch={nonce};"
        system = [{"type": "text", "text": text} for text in (line, rules)]
        request = {"model": NAME, "max_tokens": 1, "messages": [user("Hi")], "system": system}
        return api.anthropic.beta.messages.create(**request)

    assert prompt_tokens(ask("0a1b2")) == count(api, [user("Hi")], system=rules)
    assert ask("3c4d5").usage.cache_read_input_tokens > len(rules)


@pytest.mark.parametrize(
    ("prompt", "fields", "ending"),
    [
        ("Hi", {"stop_sequences": ["never", "! G"]}, ("stop_sequence", "! G")),
        ("Hi", {"max_tokens": 1}, ("max_tokens", None)),
        ("[endless]" + "x" * (CONTEXT - 40), {}, ("model_context_window_exceeded", None)),
    ],
    ids=["stop", "length", "context"],
)
def test_a_message_says_why_it_ended(api, prompt, fields, ending):
    message = send(api, prompt, **fields)
    assert (message.stop_reason, message.stop_sequence) == ending


def test_a_last_message_of_the_assistant_is_continued(api):
    begun = [user("Hi"), {"role": "assistant", "content": "So"}]
    # Neither the end of that turn nor the start of another is in the prompt.
    opening = count(api, [user("Hi")], thinking=THINKING)
    assert prompt_tokens(send(api, begun)) == opening + len("So")


def test_thinking_is_a_block_on_request_and_is_taken_back(api):
    assert [block.text for block in send(api, "[think]").content] == [UNREASONED.text]
    thinking, text = (block.to_dict() for block in send(api, "[think]", thinking=THINKING).content)
    assert (thinking["thinking"], text["text"]) == (THOUGHT, CONCLUSION)
    with_it, without = (
        count(api, [user("a"), {"role": "assistant", "content": blocks}, user("b")])
        for blocks in ([thinking, text], [text])
    )
    assert with_it > without + len(THOUGHT)


def test_a_tool_loop(api):
    message = send(api, "[tools]", tools=TOOLS)
    assert message.stop_reason == "tool_use"
    assert [(block.name, block.input) for block in message.content] == CALLS
    first, second = ({"type": "tool_result", "tool_use_id": b.id} for b in message.content)
    second["content"] = "no clock"
    results = [
        first | {"content": [{"type": "text", "text": "sunny"}]},
        second | {"is_error": True},
    ]
    past = {"role": "assistant", "content": [block.to_dict() for block in message.content]}
    answer = send(api, [user("[tools]"), past, user(results)], tools=TOOLS)
    assert (answer.content[0].text, answer.stop_reason) == (AFTER_TOOLS.text, "end_turn")
    unmarked = count(api, [user("[tools]"), past, user([results[0], second])], tools=TOOLS)
    assert prompt_tokens(answer) == unmarked + len("Error: ")


def test_tool_choice_is_enforced(api):
    def names(prompt, **choice):
        message = send(api, prompt, tools=TOOLS, tool_choice=choice, temperature=0)
        return [block.name for block in message.content if block.type == "tool_use"]

    assert names("[tools]", type="none") == []
    assert names("[tools]", type="auto", disable_parallel_tool_use=True) == ["get_weather"]
    assert names("Hi", type="any") != []
    assert names("Hi", type="tool", name="get_time") == ["get_time"]


def test_structured_output(api):
    schema = {"type": "json_schema", "schema": SCHEMA}
    for fields in ({"output_config": {"format": schema}}, {"output_format": schema}):
        message = send(api, "Hi", seed=1, **NOISE, **fields)
        jsonschema.validate(json.loads(message.content[0].text), SCHEMA)
    parsed = api.anthropic.messages.parse(
        model=NAME, max_tokens=99, messages=[user("[json]")], output_format=Trip
    )
    assert parsed.parsed_output == Trip(city="Kyoto", days=3)
