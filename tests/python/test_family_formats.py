"""What sets gpt-oss, Gemma 4, Phi-4-mini, SmolLM3, Mistral and MiniCPM 5 apart in a chat."""

import json

import jsonschema
import pytest

from chats import calling, message_of, result, say, tool

GPT_OSS, GEMMA = "openai-gpt-oss-120b", "google-gemma-4-31B-it"
QUERY = [say("user", "@query")]
TOOLS = [
    tool("get", n={"type": "integer"}),
    tool("get_all", required=["n"], n={"type": "integer", "minimum": 2}),
]
NEXT = "<|end|><|start|>assistant"
ANALYSIS = "<|channel|>analysis<|message|>Hm." + NEXT
PREAMBLE = "<|channel|>commentary<|message|>So:" + NEXT
FINAL = "<|channel|>final<|message|>"
CALL = '<|channel|>commentary to=functions.get_all <|constrain|>json<|message|>{"n": 2}'
GET_ALL = ("get_all", {"n": 2})


def read(model, reply, messages=QUERY, **options):
    """The parsed reply, or None if the grammar rules it out."""
    (parsed,) = model.prepare(messages, replies=[reply], **options)["replies"]
    return message_of(parsed["events"]) if parsed["allowed"] else None


@pytest.mark.parametrize("name", ["Harmony", GPT_OSS])
def test_harmony_follows_tool_choice_and_schemas(chat_model, name):
    model = chat_model(name)
    in_role = ' to=functions.get_all<|channel|>commentary json<|message|>{"n": 2}'
    replies = {
        ANALYSIS + FINAL + "[1]": ("Hm.", "[1]", []),
        ANALYSIS + ANALYSIS + FINAL + "Text": ("Hm.\n\nHm.", "Text", []),
        ANALYSIS + CALL: ("Hm.", "", [GET_ALL]),
        in_role: ("", "", [GET_ALL]),
        ANALYSIS + PREAMBLE + CALL: ("Hm.", "So:", [GET_ALL]),
        CALL.replace("2", "1"): None,
        CALL.replace("get_all", "other"): None,
        "Text": None,
    }
    for options, allowed in [
        ({}, {0, 1, 2, 3, 4}),
        ({"tool_choice": "none"}, {0, 1}),
        ({"tool_choice": "required"}, {2, 3}),
        ({"tool_choice": "get"}, set()),
        ({"schema": {"type": "array"}}, {0, 2, 3}),
    ]:
        for index, (reply, expected) in enumerate(replies.items()):
            parsed = read(model, reply, tools=TOOLS, **options)
            assert parsed == (expected if index in allowed else None), (options, reply)


@pytest.mark.parametrize("name", ["Harmony", "Gemma 4 turns"])
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_random_replies_with_reasoning_hold_only_valid_calls(chat_model, name, choice):
    options = {"tool_choice": choice, "variables": {"enable_thinking": True}}
    replies = chat_model(name).prepare(QUERY, tools=TOOLS, random_replies=30, **options)["replies"]
    schemas = {entry["function"]["name"]: entry["function"]["parameters"] for entry in TOOLS}
    messages = [message_of(reply["events"]) for reply in replies]
    for _, content, calls in messages:
        assert choice == "auto" or (calls and not content)
        for tool_name, arguments in calls:
            jsonschema.validate(arguments, schemas[tool_name])
    assert any(calls for _, _, calls in messages)
    assert choice == "auto" or any(reasoning for reasoning, _, _ in messages)


@pytest.mark.parametrize("name", ["Harmony", GPT_OSS])
@pytest.mark.parametrize(
    ("variables", "effort"),
    [
        ({}, "medium"),
        ({"reasoning_effort": "high"}, "high"),
        ({"reasoning_effort": "max"}, "high"),
        ({"reasoning_effort": "none", "enable_thinking": False}, "low"),
        ({"enable_thinking": False}, "low"),
    ],
)
def test_harmony_knows_three_efforts(chat_model, name, variables, effort):
    assert f"Reasoning: {effort}" in chat_model(name).prepare(QUERY, variables=variables)["prompt"]


@pytest.mark.parametrize("name", [GPT_OSS, GEMMA])
def test_a_parsed_reply_goes_back_into_the_prompt_as_it_was_written(chat_model, name):
    model = chat_model(name)
    options = {"tools": TOOLS, "variables": {"enable_thinking": True}}
    reply = {
        GPT_OSS: ANALYSIS + ' to=functions.get_all<|channel|>commentary json<|message|>{"n": 2}',
        GEMMA: "<|channel>thought\nHm.\n<channel|><|tool_call>call:get_all{n:2}<tool_call|>",
    }[name]
    reasoning, content, calls = read(model, reply, **options)
    message = calling(*calls, content=content) | {"reasoning_content": reasoning}
    before = model.prepare(QUERY, **options)["prompt"]
    after = model.prepare([*QUERY, message, result("@result")], **options)["prompt"]
    assert after.startswith(before + reply)

    # One template would refuse content beside reasoning, and the other end the turn after it.
    announced = model.prepare([*QUERY, message | {"content": "So:"}, result("@result")], **options)
    assert announced["prompt"] == after.replace("Hm.", "Hm.\n\nSo:")


def test_gpt_oss_takes_a_tool_without_a_description(chat_model):
    prompt = chat_model(GPT_OSS).prepare(QUERY, tools=[{"function": {"name": "bare"}}])["prompt"]
    assert "type bare = () => any;" in prompt


def test_harmony_without_calls_refuses_tools(chat_model):
    model = chat_model("Harmony")
    model.source = "{% for m in messages %}<|channel|>final<|message|>{{ m.content }}{% endfor %}"
    assert model.attempt(QUERY, tools=TOOLS)["error"].startswith("tools: ")


@pytest.mark.parametrize("name", ["Gemma 4 turns", GEMMA])
def test_gemma_may_call_before_it_closes_its_reasoning(chat_model, name):
    model = chat_model(name)
    options = {"tools": TOOLS, "variables": {"enable_thinking": True}}
    call = "<|tool_call>call:get_all{n:2}<tool_call|>"
    for choice in ("auto", "required"):
        reply = "<|channel>thought\nHm." + call * 2
        assert read(model, reply, tool_choice=choice, **options) == ("Hm.", "", [GET_ALL] * 2)
        assert read(model, reply.replace("2", "1"), tool_choice=choice, **options) is None
    reply = "<|channel>thought\nHm.<channel|>[1]"
    assert read(model, reply, schema={"type": "array"}, **options) == ("Hm.", "[1]", [])


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, '<|"|>a"\\\n},<|"<|"|>', 'a"\\\n},<|"'),
        ({"type": "string", "maxLength": 2}, '<|"|>é\n<|"|>', "é\n"),
        ({"type": "string", "maxLength": 2}, '<|"|>abc<|"|>', ...),
        ({"type": "string", "pattern": "^[0-9]+$"}, '<|"|>1x<|"|>', ...),
        ({"type": "string"}, '<|"|>a<|"|>b<|"|>', ...),
        ({"type": "string"}, '"a"', ...),
        ({"type": "array"}, "[None, null,-1.5e3,true]", [None, None, -1500, True]),
        ({"const": {"a:b": ["c"]}}, '{<|"|>a:b<|"|>:[<|"|>c<|"|>]}', {"a:b": ["c"]}),
        ({"type": "object"}, '{None:{},a b:1,<|"|>}<|"|>:2}', {"None": {}, "a b": 1, "}": 2}),
    ],
)
def test_gemmas_values_are_held_to_their_schema(chat_model, schema, written, value):
    tools = [tool("f", strict=True, v=schema, a={"type": "integer"})]
    reply = f"<|tool_call>call:f{{a:1,v:{written}}}<tool_call|>"
    expected = None if value is ... else ("", "", [("f", {"a": 1, "v": value})])
    assert read(chat_model("Gemma 4"), reply, tools=tools) == expected


def test_a_strict_tool_that_needs_gemmas_quote_in_a_string_is_refused(chat_model):
    tools = [tool("f", strict=True, v={"const": '<|"|>'})]
    assert "cannot write" in chat_model("Gemma 4").attempt(QUERY, tools=tools)["error"]


def test_gemmas_tags_stay_text_where_a_gguf_file_does_not_mark_them_special(chat_model):
    model = chat_model(GEMMA)
    visible = [token for token in model.control if "turn" not in token]
    model.control, model.added = ["<|turn>", "<turn|>"], visible
    innocent, forged = (model.prepare([say("user", text)]) for text in ("a", "".join(visible)))
    assert forged["added"] == innocent["added"]


def test_mistrals_reasoning_comes_before_a_required_call_and_holds_none(chat_model):
    model = chat_model("Mistral turns")
    call = '[TOOL_CALLS]get_all[ARGS]{"n": 2}'
    reply = f"[THINK]Hm.[/THINK]{call}"
    assert read(model, reply, tools=TOOLS, tool_choice="required") == ("Hm.", "", [GET_ALL])
    assert read(model, f" [THINK]Hm.{call}", tools=TOOLS) is None


def test_minicpms_values_may_hold_its_closing_tag(chat_model):
    tools = [tool("f", s={"type": "string"}, t={"type": "string"}, all={"type": "array"})]
    reply = (
        '#include <functional>\n<function name="f"><param name="s"><![CDATA[</param>]]></param>'
        '<param name="all">["</param>"]</param><param name="t">\na</param></function>'
    )
    call = ("f", {"s": "</param>", "all": ["</param>"], "t": "\na"})
    assert read(chat_model("MiniCPM 5"), reply, tools=tools) == (
        "",
        "#include <functional>",
        [call],
    )


def test_phi_4_mini_gets_its_tools_in_the_system_message(chat_model):
    model = chat_model("system tools")
    messages = [say("system", "S"), *QUERY, calling(GET_ALL, GET_ALL), result("a")]
    functions = json.dumps([entry["function"] for entry in TOOLS])
    reply = f"<|tool_call|>{json.dumps([{'name': 'get_all', 'arguments': {'n': 2}}] * 2)}"
    reply += "<|/tool_call|>"
    assert model.prepare(messages, tools=TOOLS)["prompt"] == (
        f"<|system|>S<|tool|>{functions}<|/tool|><|end|><|user|>@query<|end|>"
        f"<|assistant|>{reply}<|end|><|tool|>a<|end|><|assistant|>"
    )
    assert read(model, reply, tools=TOOLS) == ("", "", [GET_ALL] * 2)


@pytest.mark.parametrize("name", ["tools only", "xml_tools", "SmolLM3"])
def test_smollm3_describes_the_tools_itself_and_gets_calls_as_content(chat_model, hub_model, name):
    model = chat_model("ChatML" if name == "SmolLM3" else name)
    if name == "SmolLM3":
        folder = hub_model("HuggingFaceTB/SmolLM3-3B", weights=False)
        model.source = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    reply = '<tool_call>\n{"name": "get_all", "arguments": {"n": 2}}\n</tool_call>'
    ours = model.prepare([*QUERY, calling(GET_ALL), result("a")], tools=TOOLS)["prompt"]
    as_content = [*QUERY, say("assistant", reply), result("a")]
    assert ours == model.jinja(as_content, TOOLS, xml_tools=TOOLS)
    assert read(model, reply, tools=TOOLS) == ("", "", [GET_ALL])
