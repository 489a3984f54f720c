"""Conversations with tools, and the program that prepares them with any template."""

import contextlib
import json
import subprocess

from templates import CALLS, OWN, TAGS, control_tokens
from test_chat_template import JINJA, reference, request

# Publishers' templates, by the format in which they write calls.
NATIVE = {
    "Qwen-Qwen2.5-7B-Instruct": "Hermes",
    "Qwen-Qwen3-0.6B": "Hermes",
    "Qwen3-Coder": "Qwen3-Coder",
    "Qwen3.5-4B": "Qwen3-Coder",
    "google-gemma-4-31B-it": "Gemma 4",
    "meta-llama-Llama-3.2-3B-Instruct": "Llama 3",
    "mistralai-Mistral-Nemo-Instruct-2407": "Mistral",
    "openai-gpt-oss-120b": "Harmony",
} | {name: name for name in CALLS}
# Those in which Idaten writes the calls.
TAUGHT = [
    "ChatML",
    "HuggingFaceTB-SmolLM3-3B",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
    "google-gemma-2-2b-it",
    "microsoft-Phi-3.5-mini-instruct",
    "system tools",
    "xml_tools",
]


def tool(name, strict=None, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    function = {"name": name, "description": f"About {name}", "parameters": parameters}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*calls, content="", ids=("call00001", "call00002")):
    functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
    listed = [
        {"id": id_, "type": "function", "function": function}
        for id_, function in zip(ids, functions, strict=False)
    ]
    return say("assistant", content, tool_calls=listed)


def result(content, call_id="call00001"):
    return say("tool", content, tool_call_id=call_id)


class Model:
    """A template, with a vocabulary that has its control tokens and Qwen's tags."""

    def __init__(self, driver, name, source):
        self.driver, self.name, self.source = driver, name, source
        self.control, self.added = control_tokens(source), TAGS

    def attempt(self, messages, **options):
        fixed = {"template": self.source, "control": self.control, "added": self.added}
        self.driver.stdin.write(json.dumps(fixed | options | {"messages": messages}) + "\n")
        self.driver.stdin.flush()
        return json.loads(self.driver.stdout.readline())

    def prepare(self, messages, **options):
        answer = self.attempt(messages, **options)
        assert "error" not in answer, answer["error"]
        return answer

    def jinja(self, messages, tools=None, add_generation_prompt=True, **variables):
        inputs = request(messages, tools, add_generation_prompt, **variables)
        return reference(JINJA.from_string(self.source), inputs)


@contextlib.contextmanager
def models(build_dir, fixtures):
    """Gives a function from a template's name to its Model."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([build_dir / "prepare_chat"], **pipes) as driver:

        def load(name):
            if name in OWN:
                return Model(driver, name, OWN[name])
            path = fixtures.getfixturevalue("shared_data") / f"chat-templates/{name}.jinja"
            return Model(driver, name, path.read_text(encoding="utf-8"))

        yield load


def message_of(events):
    """The reasoning, the content and the calls of a parsed reply."""
    texts, calls = ["", ""], []
    for kind, text in events:
        if kind < 2:
            texts[kind] += text
        elif kind == 2:
            calls.append([text, ""])
        else:
            calls[-1][1] += text
    return *texts, [(name, json.loads(arguments)) for name, arguments in calls]
