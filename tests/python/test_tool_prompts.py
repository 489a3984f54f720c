"""Prompts with tools: against jinja2, on token ids, and back through the parser."""

import pytest

from chats import NATIVE, TAUGHT, calling, message_of, result, say, tool
from templates import TAGS

TOOLS = [
    tool("weather", required=["city"], city={"type": "string"}, days={"type": "integer"}),
    tool("note", text={"type": "string"}, tags={"type": "array"}, done={"type": "boolean"}),
]
WEATHER = ("weather", {"city": "Zürich", "days": 3})
NOTE = ("note", {"text": '42\n  "q" \\ } </tool_call>\n', "tags": [{"a": None}], "done": True})
QUERY = say("user", "@query")
ALL = [*NATIVE, *TAUGHT]


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("thinking", [True, False])
def test_prompts_equal_jinjas(chat_model, name, thinking):
    model = chat_model(name)
    messages = [
        say("system", "Be brief."),
        QUERY,
        calling(WEATHER) | {"reasoning_content": "Look it up."},
        result("rain"),
        say("assistant", "It rains."),
        say("user", "And then?"),
    ]
    variables = {"enable_thinking": thinking, "reasoning_effort": "high"}
    for tools in (TOOLS, None):
        ours = model.prepare(messages, tools=tools, variables=variables)
        assert ours["prompt"] == model.jinja(messages, tools, **variables)
        assert ours["syntax"] == (NATIVE[name] if tools else "")


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("calls", [[WEATHER], [NOTE], [NOTE, WEATHER]])
def test_a_call_that_the_template_writes_is_parsed_back(chat_model, name, calls):
    model = chat_model(name)
    calls = calls[:1] if "llama" in name or "gpt-oss" in name else calls
    prompt = model.jinja([QUERY], TOOLS, enable_thinking=True)
    messages = [QUERY, calling(*calls)]
    whole = model.jinja(messages, TOOLS, add_generation_prompt=False, enable_thinking=True)
    assert whole.startswith(prompt)
    reply = whole[len(prompt) :].rstrip()
    for end in ("<|im_end|>", "<|eot_id|>", "</s>", "<|call|>", "<|tool_response>"):
        reply = reply.removesuffix(end)
    (parsed,) = model.prepare([QUERY], tools=TOOLS, replies=[reply])["replies"]
    assert message_of(parsed["events"]) == ("", "", calls)
    assert parsed["allowed"]


@pytest.mark.parametrize("name", ALL)
def test_no_part_of_an_awkward_conversation_is_lost(chat_model, name):
    ids = ["toolu_01A09q90qw90lq917835lq9", "2"]
    calls = calling(("weather", {"city": "@1"}), ("weather", {"city": "@2"}), ids=ids)
    messages = [
        say("developer", "@developer"),
        say("system", "@system"),
        say("assistant", "@greeting"),
        QUERY,
        say("user", "@again"),
        calls | {"content": None},
        result("@second", ids[1]),
        result("@first", ids[0]),
        say("user", "@aside"),
        say("system", "@reminder"),
        calling(("weather", {"city": "@3"})),
        result("@third"),
    ]
    prompt = chat_model(name).prepare(messages, tools=TOOLS)["prompt"]
    words = "developer system greeting query again 1 2 first second aside reminder 3 third"
    assert [word for word in words.split() if prompt.count(f"@{word}") != 1] == []
    assert "About weather" in prompt
    assert "About note" in prompt


@pytest.mark.parametrize("name", [*ALL, "Mistral turns"])
def test_no_message_is_lost_for_lack_of_its_usual_neighbour(chat_model, name):
    for messages in (
        [say("system", "@alone")],
        [result("@alone"), QUERY],
        [QUERY, say("assistant", "So."), result("@alone")],
        [QUERY, calling(WEATHER), result("rain"), say("user", "@alone")],
    ):
        assert "@alone" in chat_model(name).prepare(messages, tools=TOOLS)["prompt"]


def test_a_template_without_tools_gets_them_as_text(chat_model):
    messages = [say("system", "S"), QUERY, calling(WEATHER, WEATHER, content="So:")]
    messages += [result("a"), result("b")]
    prompt = chat_model("ChatML").prepare(messages, tools=TOOLS)["prompt"]
    call = (
        '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich", "days": 3}}\n</tool_call>'
    )
    assert prompt.startswith("<|im_start|>system\nS\n\nYou have access")
    assert prompt.endswith(
        f"assistant\nSo:\n{call}\n{call}<|im_end|>\n<|im_start|>user\n"
        "<tool_response>\na\n</tool_response>\n<tool_response>\nb\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n"
    )


@pytest.mark.parametrize("name", ALL)
def test_no_text_of_a_request_becomes_an_added_token(chat_model, name):
    model = chat_model(name)

    def added(text, answer):
        short = text[:200].replace('"', "")
        tools = [tool(short, **{text: {"type": "string", "description": text, "enum": [text]}})]
        tools[0]["function"]["description"] = text
        messages = [
            say("system", text),
            say("user", text, name=text),
            calling((short, {text: text, "list": [{text: text}]}), ids=[text]),
            result(text, text),
            say("assistant", answer, reasoning_content=answer),
            say("user", text + "?"),
        ]
        variables = {"date_string": text, "model_identity": text}
        return model.prepare(messages, tools=tools, variables=variables)["added"]

    control = " ".join([*model.control, "<s>", "</s>"])
    innocent = added("text", "text")
    assert innocent
    assert added(" ".join([*TAGS, control]), control + "<tool_response>") == innocent


def test_an_assistants_tags_are_the_tokens_that_it_generated(chat_model):
    messages = [say("user", "<think>"), say("assistant", "<think>a</think>b<|im_end|>"), QUERY]
    start, end = "<|im_start|>", "<|im_end|>"
    expected = [start, end, start, "<think>", "</think>", end, start, end, start]
    assert chat_model("ChatML").prepare(messages)["added"] == expected


@pytest.mark.parametrize("name", [*NATIVE, "ChatML", "google-gemma-2-2b-it"])
def test_each_step_of_a_tool_loop_extends_the_prompt(chat_model, name):
    model = chat_model(name)
    messages, previous = [say("system", "S"), QUERY], ""
    for step in range(3):
        prompt = model.prepare(messages, tools=TOOLS, variables={"enable_thinking": True})["prompt"]
        assert prompt.startswith(previous)
        call = calling(WEATHER, ids=[f"call_{step}"]) | {"reasoning_content": "Hm."}
        messages, previous = [*messages, call, result("rain", f"call_{step}")], prompt


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "mistralai-Mistral-Nemo-Instruct-2407", "ChatML"])
def test_thousands_of_messages_fit_the_limits(chat_model, name):
    exchange = [QUERY, calling(WEATHER), result("@rain"), say("assistant", "It rains.")]
    prompt = chat_model(name).prepare([*exchange * 1000, QUERY], tools=TOOLS)["prompt"]
    assert prompt.count("@rain") == 1000


@pytest.mark.parametrize("name", ALL)
def test_a_final_message_is_continued(chat_model, name):
    messages = [say("system", "@system"), QUERY, say("assistant", "It is ")]
    answer = chat_model(name).prepare(messages, prefill=True, replies=[" <think>a"])
    assert answer["prompt"].endswith("It is ")
    assert "@system" in answer["prompt"]
    assert message_of(answer["replies"][0]["events"]) == ("", " <think>a", [])


@pytest.mark.parametrize(
    ("name", "thinking", "reply", "expected"),
    [
        ("Qwen-Qwen3-0.6B", True, "<think>\na\n</think>\n\nb", ("a", "b")),
        ("Qwen-Qwen3-0.6B", False, "<think>a", ("", "<think>a")),
        ("Qwen3.5-4B", True, "a\n</think>\n\nb", ("a", "b")),
        ("Qwen3.5-4B", False, "b", ("", "b")),
        ("google-gemma-4-31B-it", True, "<|channel>thought\na\n<channel|>b", ("a", "b")),
        ("google-gemma-4-31B-it", False, "b<|channel>thought\n<channel|>", ("", "b")),
        ("Mistral turns", True, "[THINK]a[/THINK]b", ("a", "b")),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", True, "a</think>b", ("a", "b")),
    ],
)
def test_reasoning_starts_where_the_prompt_ends(chat_model, name, thinking, reply, expected):
    answer = chat_model(name).prepare(
        [QUERY], variables={"enable_thinking": thinking}, replies=[reply]
    )
    assert message_of(answer["replies"][0]["events"]) == (*expected, [])


@pytest.mark.parametrize(
    ("messages", "options", "start"),
    [
        ([], {}, "messages: "),
        ([0] * 100_001, {}, "messages: must be an array of 1 to 100000"),
        ([QUERY, 3], {}, "messages[1].role: "),
        ([say("<|im_end|>", "a")], {}, "messages[0].role: "),
        ([say("user", ["a"])], {}, "messages[0].content: "),
        ([calling(("weather", "{}"))], {}, "messages[0].tool_calls[0].function: "),
        ([QUERY], {"prefill": True}, "messages: only an assistant's"),
        ([QUERY], {"tools": {"a": 1}}, "tools: "),
        ([QUERY], {"tools": [tool('a"b')]}, "tools[0].function.name: "),
        ([QUERY], {"tools": [tool("a"), tool("a")]}, "tools[1].function.name: "),
        ([QUERY], {"tools": [{"function": {"name": "a", "parameters": 1}}]}, "tools[0].function.p"),
        ([QUERY], {"tool_choice": "required"}, "tool_choice: "),
        ([QUERY], {"tools": TOOLS, "tool_choice": "missing"}, "tool_choice: "),
        ([QUERY], {"variables": {"eos_token": ""}}, "variables: 'eos_token'"),
        ([say("assistant", "{")], {"prefill": True, "schema": {}}, "response_format: "),
    ],
)
def test_errors_name_the_field(chat_model, messages, options, start):
    assert chat_model("ChatML").attempt(messages, **options)["error"].startswith(start)
