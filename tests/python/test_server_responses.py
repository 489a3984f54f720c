"""The Responses API, through OpenAI's client."""

import json

import jsonschema
from openai.types.responses import Response, ResponseStreamEvent

from api_clients import FUNCTIONS, NAME, NOISE, SCHEMA, Trip, conforming, user, without_ids
from scripted_model import AFTER_TOOLS, CALLS, CONCLUSION, PLAIN, THOUGHT, UNREASONED

PATH = "/v1/responses"
TOOLS = [{"type": "function"} | function for function in FUNCTIONS]


def respond(api, items, **fields):
    """The whole response, once a stream's deltas, items and last event have each given the same."""
    body = {"input": items} | fields
    whole = json.loads(api.post(PATH, body).body)
    events = api.events(PATH, body)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[-1]["type"] == "response." + whole["status"]
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]
    assert without_ids(done) == without_ids(whole["output"])
    for item in done:
        deltas = [event for event in events if "delta" in event and event["item_id"] == item["id"]]
        part = item["content"][0] if "content" in item else {"text": item["arguments"]}
        assert "".join(event["delta"] for event in deltas) == part["text"]
        logprobs = [entry for event in deltas for entry in event.get("logprobs", [])]
        assert logprobs == part.get("logprobs", [])
    for event in events:
        conforming(ResponseStreamEvent, event)
    return conforming(Response, whole)


def test_a_text_is_answered(api):
    response = respond(api, "Hi", instructions="Be brief.", store=True, metadata={"a": "b"})
    assert (response.output_text, response.status) == (PLAIN.text, "completed")
    assert (response.instructions, response.metadata) == ("Be brief.", {"a": "b"})
    messages = [{"role": "system", "content": "Be brief."}, user("Hi")]
    usage = api.openai.chat.completions.create(model=NAME, messages=messages).usage
    assert response.usage.input_tokens == usage.prompt_tokens
    assert response.usage.output_tokens == usage.completion_tokens


def test_a_response_that_is_cut_off_is_incomplete(api):
    response = respond(api, [user([{"type": "input_text", "text": "Hi"}])], max_output_tokens=1)
    assert (response.output_text, response.output[0].status) == ("Hello", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"


def test_reasoning_is_an_item_and_is_taken_back(api):
    response = respond(api, "[think]", include=["message.output_text.logprobs"], top_logprobs=1)
    reasoning, message = response.output
    assert (reasoning.content[0].text, response.output_text) == (THOUGHT, CONCLUSION)
    assert response.usage.output_tokens_details.reasoning_tokens == 4
    assert "".join(entry.token for entry in message.content[0].logprobs).strip() == CONCLUSION

    again = api.openai.responses.create(model=NAME, input=[user("a"), *response.output, user("b")])
    past = {"role": "assistant", "content": CONCLUSION, "reasoning_content": THOUGHT}
    chat = api.openai.chat.completions.create(model=NAME, messages=[user("a"), past, user("b")])
    assert again.usage.input_tokens == chat.usage.prompt_tokens
    assert respond(api, "[think]", reasoning={"effort": "none"}).output_text == UNREASONED.text


def test_a_tool_loop(api):
    items = [user("[tools]")]
    with api.openai.responses.stream(model=NAME, input=items, tools=TOOLS) as stream:
        calls = stream.get_final_response().output
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    assert len({call.call_id for call in calls}) == 2
    assert len(respond(api, items, tools=TOOLS, parallel_tool_calls=False).output) == 1
    items += [call.model_dump() for call in calls]
    items += [{"type": "function_call_output", "call_id": c.call_id, "output": "ok"} for c in calls]
    assert respond(api, items, tools=TOOLS).output_text == AFTER_TOOLS.text


def test_a_named_tool_is_called(api):
    choice = {"type": "function", "name": "get_time"}
    greedy = {"temperature": 0, "reasoning": {"effort": "none"}, "max_output_tokens": 200}
    (call,) = respond(api, "Hi", tools=TOOLS, tool_choice=choice, **greedy).output
    assert call.name == "get_time"
    jsonschema.validate(json.loads(call.arguments), FUNCTIONS[1]["parameters"])


def test_tools_as_codex_offers_them(api):
    group = {"type": "namespace", "name": "mcp__clock", "description": "", "tools": TOOLS[1:]}
    search = {"type": "web_search", "external_web_access": False}
    calls = respond(api, "[tools]", tools=[*TOOLS, group, search]).output
    assert [(call.namespace, call.name) for call in calls] == [(None, name) for name, _ in CALLS]

    greedy = {"temperature": 0, "reasoning": {"effort": "none"}, "max_output_tokens": 200}
    forced = greedy | {"tool_choice": "required", "parallel_tool_calls": False}
    (call,) = respond(api, "Hi", tools=[search, group], **forced).output
    assert (call.namespace, call.name) == ("mcp__clock", "get_time")

    def prompt_tokens(past_call, tools):
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}
        return respond(api, [user("Hi"), past_call, result], tools=tools).usage.input_tokens

    joined = {"name": "mcp__clock.get_time", "namespace": None}
    assert prompt_tokens(call.to_dict(), [search, group]) == prompt_tokens(
        call.to_dict() | joined, [TOOLS[1] | joined]
    )


def test_a_call_that_a_stop_string_cuts_is_incomplete(api):
    calls = respond(api, "[tools]", tools=TOOLS, stop="Tokyo").output
    assert [call.status for call in calls] == ["completed", "incomplete"]


def test_structured_output(api):
    text = {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}
    response = respond(api, "Hi", text=text, seed=1, reasoning={"effort": "none"}, **NOISE)
    jsonschema.validate(json.loads(response.output_text), SCHEMA)
    with api.openai.responses.stream(model=NAME, input="[json]", text_format=Trip) as stream:
        assert stream.get_final_response().output_parsed == Trip(city="Kyoto", days=3)
