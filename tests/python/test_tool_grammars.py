"""What the grammar of a reply allows, and that the parser reads all of it as valid calls."""

import json

import jsonschema
import pytest

from chats import calling, message_of, say, tool
from templates import CALLS

QUERY = [say("user", "Go")]
PLACE = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
TOOLS = [
    tool("ping"),
    tool("ping_all", required=["n"], n={"type": "integer", "minimum": 2, "maximum": 40}),
    tool(
        "paint",
        required=["colour", "place"],
        colour={"enum": ["red", "dark blue", None]},
        place={"$ref": "#/$defs/place"},
        wet={"type": "boolean"},
        label={"type": ["string", "null"]},
    ),
]
TOOLS[2]["function"]["parameters"]["$defs"] = {"place": PLACE | {"additionalProperties": False}}
STRICT = [{"function": entry["function"] | {"strict": True}} for entry in TOOLS]
SCHEMAS = {entry["function"]["name"]: entry["function"]["parameters"] for entry in TOOLS}
PING, PING_ALL = ("ping", {}), ("ping_all", {"n": 7})


def written(model, *calls):
    """The calls as jinja2 writes them."""
    text = model.jinja([calling(*calls)], add_generation_prompt=False)
    return text.removeprefix("<|im_start|>assistant\n").removesuffix("<|im_end|>\n")


def allowed(model, replies, tools=TOOLS, **options):
    answer = model.prepare(QUERY, tools=tools, replies=replies, **options)
    return [reply["allowed"] for reply in answer["replies"]]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("tools", [TOOLS, STRICT], ids=["lenient", "strict"])
@pytest.mark.parametrize("choice", ["auto", "required", "paint"])
def test_random_replies_hold_only_valid_calls(chat_model, name, tools, choice):
    answer = chat_model(name).prepare(QUERY, tools=tools, tool_choice=choice, random_replies=20)
    called = set()
    for reply in answer["replies"]:
        _, content, calls = message_of(reply["events"])
        assert choice == "auto" or (calls and not content), reply["text"]
        for tool_name, arguments in calls:
            jsonschema.validate(arguments, SCHEMAS[tool_name])
            called.add(tool_name)
    assert len(answer["replies"]) >= 15
    assert called == {"paint"} if choice == "paint" else len(called) > 1


@pytest.mark.parametrize("name", CALLS)
def test_tool_choice_and_parallel_calls(chat_model, name):
    model = chat_model(name)
    replies = ["Text <tool", written(model, PING), written(model, PING_ALL, PING)]
    assert allowed(model, replies) == [True, True, True]
    assert allowed(model, replies, parallel=False) == [True, True, False]
    assert allowed(model, replies, tool_choice="required") == [False, True, True]
    assert allowed(model, replies, tool_choice="ping") == [False, True, False]
    assert allowed(model, replies, tool_choice="ping_all") == [False, False, False]


@pytest.mark.parametrize("name", CALLS)
def test_an_opened_call_is_constrained(chat_model, name):
    model = chat_model(name)
    wrong = [("pong", {}), ("ping_all", {}), ("ping_all", {"n": 1}), ("ping_all", {"n": "a"})]
    replies = [written(model, call) for call in wrong] + [written(model, PING)[:-1]]
    for lead in ("", "\n", "<think>a</think>\n\n"):
        assert not any(allowed(model, [lead + reply for reply in replies]))
        assert allowed(model, [lead + written(model, PING)]) == [True]
    assert allowed(model, [f"<think>{replies[0]}</think>Text"]) == [True]


@pytest.mark.parametrize("name", CALLS)
def test_none_gives_no_call(chat_model, name):
    model = chat_model(name)
    replies = [written(model, PING), "Text"]
    answer = model.prepare(QUERY, tools=TOOLS, tool_choice="none", replies=replies)
    call, text = answer["replies"]
    assert text["allowed"]
    assert message_of(call["events"]) == ("", replies[0], [])
    # Either the model does not learn of the tools, or it cannot open a call.
    assert ("About ping" in answer["prompt"]) == (not call["allowed"])
    assert call["allowed"] == (name in ("Llama 3", "MiniCPM 5"))


def test_a_schema_leaves_room_for_reasoning_and_calls(chat_model):
    model = chat_model("Hermes")
    schema = {"type": "array", "items": {"type": "string"}}
    content = json.dumps([written(model, PING)])
    replies = [content, f"<think>a</think>\n\n{content}", written(model, PING), "Text", "[1]"]
    assert allowed(model, replies, schema=schema) == [True, True, True, False, False]
    assert allowed(model, replies, None, schema=schema) == [True, True, False, False, False]
    answer = model.prepare(QUERY, tools=TOOLS, schema=schema, replies=replies[1:2])
    assert message_of(answer["replies"][0]["events"]) == ("a", content, [])


@pytest.mark.parametrize(
    ("name", "schema", "keyword"),
    [
        ("Hermes", {"if": {"type": "string"}, "then": False}, '"if"'),
        ("Qwen3-Coder", {"type": "integer", "not": {"const": 1}}, '"not"'),
        ("Qwen3-Coder", {"type": "string", "maxLength": 1}, '"maxLength"'),
    ],
)
def test_only_a_strict_tool_is_refused_a_keyword(chat_model, name, schema, keyword):
    model = chat_model(name)
    error = model.attempt(QUERY, tools=[tool("a"), tool("b", strict=True, v=schema)])["error"]
    assert error.startswith("tools[1].function.parameters: ")
    assert keyword in error
    assert allowed(model, [written(model, ("b", {"v": 2}))], [tool("b", v=schema)]) == [True]


def test_a_grammar_is_reused_only_for_the_same_rules(chat_model):
    model = chat_model("Hermes")
    earlier = {"messages": [say("user", "Earlier")], "tools": TOOLS}
    assert model.prepare(QUERY, tools=TOOLS, earlier=earlier)["same_grammar"]
    changes = [{"tools": STRICT}, {"parallel": False}, {"tool_choice": "ping"}, {"schema": {}}]
    for change in [*changes, {"scope": 1}]:
        assert not model.prepare(QUERY, earlier=earlier, **{"tools": TOOLS} | change)[
            "same_grammar"
        ]


@pytest.mark.parametrize("name", ["Hermes", "Qwen3-Coder", "Gemma 4"])
@pytest.mark.parametrize("count", [100, 1000])
def test_many_tools_are_taken(chat_model, name, count):
    model = chat_model(name)
    properties = {f"p{i}": {"type": ["string", "integer", "array"][i % 3]} for i in range(12)}
    tools = [tool(f"tool_{i}", required=["p1"], **properties) for i in range(count)]
    calls = [("tool_99", {"p1": 1}), ("tool_", {"p1": 1}), ("tool_99", {})]
    good, unknown, incomplete = allowed(model, [written(model, call) for call in calls], tools)
    assert good
    assert not unknown
    assert count > 100 or not incomplete
