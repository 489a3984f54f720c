"""Chat completions, completions and models, through OpenAI's client."""

import json
import warnings

import jsonschema
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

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
from scripted_model import (
    AFTER_TOOLS,
    CALLS,
    CONCLUSION,
    IDS,
    PLAIN,
    THOUGHT,
    TOKENS,
    UNREASONED,
)

CHAT = "/v1/chat/completions"
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
# Barred from its script, the model would otherwise reason without end.
GREEDY = {"temperature": 0, "reasoning_effort": "none", "max_tokens": 200}
NOISE_OPTIONS = ["--temp", 500, "--top-k", 0, "--top-p", 1, "--min-p", 0]


def chat(api, messages, **fields):
    """The whole reply, once the client has put the same one together from a stream."""
    messages = [user(messages)] if isinstance(messages, str) else messages
    request = {"model": "any name", "messages": messages, "extra_body": fields}
    raw = api.openai.chat.completions.with_raw_response.create(**request)
    whole = conforming(ChatCompletion, raw.http_response.json())
    with api.openai.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        for event in stream:
            if event.type == "chunk":
                conforming(ChatCompletionChunk, event.chunk.to_dict())
        streamed = stream.current_completion_snapshot

    def essence(completion):
        choices = [choice.to_dict(exclude_none=True) for choice in completion.choices]
        for choice in choices:
            for call in choice["message"].get("tool_calls", []):
                call.pop("index", None)
        return without_ids(choices), completion.usage.to_dict() | {"prompt_tokens_details": None}

    assert essence(streamed) == essence(whole)
    return whole


def complete(api, prompt, **fields):
    """The whole reply, once it is known to equal the streamed one."""
    body = {"prompt": prompt} | fields
    whole = conforming(Completion, json.loads(api.post("/v1/completions", body).body))
    texts, reasons, tokens = ([start] * len(whole.choices) for start in ("", None, ()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        chunks = api.openai.completions.create(model="", prompt="", stream=True, extra_body=body)
    for chunk in chunks:
        (choice,) = chunk.choices
        texts[choice.index] += choice.text
        reasons[choice.index] = choice.finish_reason
        tokens[choice.index] += tuple(choice.logprobs.tokens if choice.logprobs else ())
    assert texts == [choice.text for choice in whole.choices]
    assert reasons == [choice.finish_reason for choice in whole.choices]
    assert tokens == [tuple(c.logprobs.tokens if c.logprobs else ()) for c in whole.choices]
    return whole


def calls_of(choice):
    calls = choice.message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def test_any_name_is_the_one_model(api):
    (model,) = api.openai.models.list()
    assert (model.id, model.max_model_len) == (NAME, CONTEXT)
    assert api.openai.models.retrieve("some/other").id == NAME


def test_a_reply_has_whole_characters_and_counts_its_tokens(api, idaten):
    reply = chat(api, "Hi")
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == (PLAIN.text, "stop")
    alone = json.loads(idaten("run", api.model, "-p", "Hi", "--json").stdout)
    assert reply.usage.prompt_tokens == len(alone["prompt_tokens"])
    assert reply.usage.completion_tokens == len(PLAIN.pieces) + 1
    last = api.events(CHAT, {"messages": [user("Hi")]})[-1]
    assert last["timings"]["predicted_n"] == len(PLAIN.pieces) + 1


def test_a_repeated_prompt_is_cached(api):
    body = {"messages": [user("only this test says so " * 20)]}
    first, second = (json.loads(api.post(CHAT, body).body)["usage"] for _ in range(2))
    assert first["prompt_tokens_details"]["cached_tokens"] < 20
    assert 400 < second["prompt_tokens_details"]["cached_tokens"] < second["prompt_tokens"]


def test_a_salt_keeps_cached_prompts_apart(api):
    def cached(**salt):
        body = {"messages": [user("only its owner says so " * 20)]} | salt
        return json.loads(api.post(CHAT, body).body)["usage"]["prompt_tokens_details"][
            "cached_tokens"
        ]

    assert cached(cache_salt="one") == cached(cache_salt="two") == 0
    assert cached() < 20
    assert cached(cache_salt="one") > 400


def test_what_front_ends_add_changes_nothing(api):
    plain = chat(api, [{"role": "system", "content": "Be\nbrief."}, user("Hi")])
    parts = [{"type": "text", "text": text, "cache_control": {}} for text in ("Be", "brief.")]
    nulls = ["tools", "tool_choice", "stop", "n", "seed", "response_format", "audio", "logit_bias"]
    dressed = chat(
        api,
        [{"role": "developer", "content": parts}, user("Hi") | {"name": None}],
        **dict.fromkeys(nulls),
        max_tokens=10**30,
        top_k=-1,
        metadata={"a": "b"},
        store=True,
        user="someone",
        modalities=["text"],
        functions=[],
        not_invented_yet={"a": [1]},
    )
    assert (dressed.choices, dressed.usage.total_tokens) == (
        plain.choices,
        plain.usage.total_tokens,
    )


@pytest.mark.parametrize(
    ("fields", "content", "reason"),
    [
        ({"stop": "d d"}, "Hello, 世界! Goo", "stop"),
        ({"stop": ["day. Not quite", "界?"]}, PLAIN.text, "stop"),
        ({"stop": "Hello"}, "", "stop"),
        ({"max_tokens": 2}, "Hello, \ufffd", "length"),
        ({"max_tokens": 9, "max_completion_tokens": 1}, "Hello", "length"),
        ({"max_tokens": 0}, "", "length"),
        ({"max_tokens": 8, "ignore_eos": True}, PLAIN.text + "Hello", "length"),
        ({"max_tokens": 1, "logit_bias": {IDS[b"x"]: 100}}, "x", "length"),
    ],
)
def test_options_shape_the_reply(api, fields, content, reason):
    (choice,) = chat(api, "Hi", **fields).choices
    assert (choice.message.content, choice.finish_reason) == (content, reason)


def test_a_reply_ends_with_the_context(api):
    reply = chat(api, "[endless]" + "x" * (CONTEXT - 40), max_tokens=10 * CONTEXT)
    assert reply.choices[0].finish_reason == "length"
    assert reply.usage.total_tokens == CONTEXT + 1  # The last token needs no position.


def test_seeded_choices_differ_and_the_first_is_that_of_the_command_line(api, idaten):
    fields = NOISE | {"n": 3, "seed": 7, "max_tokens": 24, "logprobs": True, "top_logprobs": 3}
    reply = chat(api, "Hi", **fields)
    assert len({choice.message.content for choice in reply.choices}) == 3
    options = [*NOISE_OPTIONS, "--seed", 7, "--max-tokens", 24, "--json"]
    alone = json.loads(idaten("run", api.model, "-p", "Hi", *options).stdout)
    assert reply.usage.prompt_tokens == len(alone["prompt_tokens"])
    assert reply.choices[0].message.content == alone["text"]
    entries = reply.choices[0].logprobs.content
    assert [entry.logprob for entry in entries] == alone["logprobs"]
    assert [bytes(entry.bytes) for entry in entries] == [TOKENS[i] for i in alone["tokens"]]
    assert entries[0].top_logprobs[0].token == "Hello"
    for entry in entries:
        values = [alternative.logprob for alternative in entry.top_logprobs]
        assert len(values) == 3
        assert values == sorted(values, reverse=True)


@pytest.mark.parametrize(
    ("field", "option", "value"),
    [
        ("top_k", "--top-k", 3),
        ("top_p", "--top-p", 0.02),
        ("min_p", "--min-p", 0.9),
        ("repetition_penalty", "--repeat-penalty", 1000),
        ("presence_penalty", "--presence-penalty", -1000),
        ("frequency_penalty", "--frequency-penalty", -1000),
    ],
)
def test_sampling_options_are_those_of_the_command_line(api, idaten, field, option, value):
    body = NOISE | {"prompt": PLAIN.text, "seed": 1, "max_tokens": 60}
    body["top_k"] = 0 if field != "repetition_penalty" else 2
    without, reply = (
        json.loads(api.post("/v1/completions", body | change).body)["choices"][0]["text"]
        for change in ({}, {field: value})
    )
    options = {"--temp": 500, "--top-k": body["top_k"], "--top-p": 1, "--min-p": 0}
    options |= {"--seed": 1, "--max-tokens": 60, option: value}
    spelled = [f"{name}={setting}" for name, setting in options.items()]
    alone = idaten("run", api.model, "--raw", "-p", PLAIN.text, "--json", *spelled)
    assert reply == json.loads(alone.stdout)["text"]
    assert reply != without


def test_reasoning_has_its_own_field_and_is_taken_back(api):
    reply = chat(api, "[think]")
    message = reply.choices[0].message
    assert (message.reasoning_content, message.content) == (THOUGHT, CONCLUSION)
    assert reply.usage.completion_tokens_details.reasoning_tokens == 4
    with_it, without = (
        chat(api, [user("Hi"), past, user("Hi")]).usage.prompt_tokens
        for past in (message.to_dict(), {"role": "assistant", "content": CONCLUSION})
    )
    assert with_it > without + len(THOUGHT)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_effort": "none"},
        {"reasoning_effort": "high", "chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_reasoning_can_be_turned_off(api, fields):
    assert chat(api, "[think]", **fields).choices[0].message.content == UNREASONED.text


def test_a_tool_loop(api):
    messages = [user("[tools]")]
    (choice,) = chat(api, messages, tools=TOOLS).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert calls_of(choice) == CALLS
    ids = [call.id for call in choice.message.tool_calls]
    assert len(set(ids)) == 2
    messages.append(choice.message.model_dump())
    messages += [{"role": "tool", "tool_call_id": id_, "content": "done"} for id_ in ids]
    (choice,) = chat(api, messages, tools=TOOLS).choices
    assert (choice.finish_reason, choice.message.content) == ("stop", AFTER_TOOLS.text)


@pytest.mark.parametrize(("stop", "reason"), [("Paris", "stop"), ("</tool_call>", "tool_calls")])
def test_only_a_whole_call_ends_a_reply_as_tool_calls(api, stop, reason):
    assert chat(api, "[tools]", tools=TOOLS, stop=stop).choices[0].finish_reason == reason


@pytest.mark.parametrize("arguments", ["", "null", None, {}, '{"city": "Par'])
def test_any_past_arguments_are_taken_back(api, arguments):
    call = {"id": "a", "function": {"name": "get_weather", "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "a", "content": ""}
    reply = chat(api, [user("Hi"), {"role": "assistant", "tool_calls": [call]}, result])
    assert reply.choices[0].message.content == AFTER_TOOLS.text


def test_tool_choice_is_enforced(api):
    def names(prompt, **fields):
        (choice,) = chat(api, prompt, tools=TOOLS, **GREEDY, **fields).choices
        return [name for name, _ in calls_of(choice)]

    get_time = {"type": "function", "function": {"name": "get_time"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [get_time]}}
    assert names("Hi") == []
    assert names("[tools]", tool_choice="none") == []
    assert names("[tools]", parallel_tool_calls=False) == ["get_weather"]
    assert names("Hi", tool_choice="required") != []
    assert names("Hi", tool_choice=get_time) == ["get_time"]
    assert set(names("Hi", tool_choice=allowed)) == {"get_time"}


def test_a_strict_tool_gets_valid_arguments(api):
    tool = {"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}
    fields = NOISE | {"seed": 1, "parallel_tool_calls": False, "reasoning_effort": "none"}
    ((_, arguments),) = calls_of(
        chat(api, "Hi", tools=[tool], tool_choice="required", **fields).choices[0]
    )
    jsonschema.validate(arguments, SCHEMA)


def test_structured_output(api):
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
    fields = NOISE | {"n": 4, "seed": 1, "reasoning_effort": "none"}
    for choice in chat(api, "Hi", response_format=schema, **fields).choices:
        jsonschema.validate(json.loads(choice.message.content), SCHEMA)
    (choice,) = chat(api, "Hi", response_format={"type": "json_object"}, **GREEDY).choices
    assert isinstance(json.loads(choice.message.content), dict)
    parsed = api.openai.chat.completions.parse(
        model=NAME, messages=[user("[json]")], response_format=Trip
    )
    assert parsed.choices[0].message.parsed == Trip(city="Kyoto", days=3)


def test_completions_take_texts_token_ids_and_lists_of_them(api):
    def texts(prompt, **fields):
        return [choice.text for choice in complete(api, prompt, **fields).choices]

    tick, good = IDS[b" tick"], IDS[b" Good"]
    assert texts("[endless]") == [" tick tock" * 8]
    assert texts([tick, good], echo=True) == [" tick Good day."]
    assert texts([[good], [tick]], n=2, max_tokens=1) == [" day.", " day.", " tock", " tock"]
    assert texts(["a", "b"], echo=True, max_tokens=1) == ["aHello", "bHello"]
    assert complete(api, ["a", "bc"], n=2).usage.prompt_tokens == 3


def test_completions_have_log_probabilities(api, idaten):
    logprobs = complete(api, "a", logprobs=2).choices[0].logprobs
    alone = json.loads(idaten("run", api.model, "--raw", "-p", "a", "--json").stdout)
    assert logprobs.token_logprobs == alone["logprobs"][:-1]
    assert logprobs.tokens[:3] == ["Hello", r"bytes:\x2c\x20\xe4\xb8", r"bytes:\x96\xe7"]
    assert logprobs.text_offset == [0, 5, 7, 8, 10, 15]
    assert [len(likeliest) for likeliest in logprobs.top_logprobs] == [2] * len(PLAIN.pieces)
