"""Chat templates of our own in each family's format, so that no test needs a publisher's file."""

import re

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GEMMA_VALUE = (
    '{% macro value(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ "{" }}'
    '{% for k in v | sort %}{{ k }}:{{ value(v[k]) }}{{ "," if not loop.last }}{% endfor %}'
    '{{ "}" }}{% elif v is sequence %}[{% for item in v %}{{ value(item) }}'
    '{{ "," if not loop.last }}{% endfor %}]{% else %}{{ v | tojson }}{% endif %}{% endmacro %}'
)
# A call `c`, by the name of its format.
CALLS = {
    "Hermes": '<tool_call>\n{{ c.function | tojson }}\n</tool_call>{{ " " if not loop.last }}',
    "Qwen3-Coder": "<tool_call>\n<function={{ c.function.name }}>\n"
    "{% for k, v in c.function.arguments | items %}<parameter={{ k }}>\n"
    "{{ v if v is string else v | tojson }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
    "Mistral": '{{ "[TOOL_CALLS][" if loop.first }}{{ c.function | tojson }}'
    '{{ "]" if loop.last else ", " }}',
    "Mistral Small": "[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments | tojson }}",
    "Llama 3": '{{ {"name": c.function.name, "parameters": c.function.arguments} | tojson }}'
    '{{ "; " if not loop.last }}',
    "Gemma 4": "<|tool_call>call:{{ c.function.name }}{{ value(c.function.arguments) }}"
    "<tool_call|>",
    "MiniCPM 5": '<function name="{{ c.function.name }}">'
    '{% for k, v in c.function.arguments | items %}<param name="{{ k }}">'
    '{{ v | tojson if v is not string else "<![CDATA[" + v + "]]>" if "<" in v else v }}</param>'
    '{% endfor %}</function>{{ " " if not loop.last }}',
    "Phi-4-mini": '{{ "<|tool_call|>[" if loop.first }}{{ c.function | tojson }}'
    '{{ "]<|/tool_call|>" if loop.last else ", " }}',
}


def calls_in(name):
    return "{% for c in m.tool_calls %}" + CALLS[name] + "{% endfor %}"


def chatml_with_calls(name):
    turns = CHATML.replace("<|im_end|>", calls_in(name) + "<|im_end|>")
    return (GEMMA_VALUE if name == "Gemma 4" else "") + "{{ tools | tojson if tools }}" + turns


def tools_in(variable):
    """As SmolLM3's, it describes the tools and the Hermes format, but writes no calls."""
    lesson = '<tool_call>{"name": NAME, "arguments": OBJECT}</tool_call>'
    return "{% if TOOLS %}{{ TOOLS | tojson }}".replace("TOOLS", variable) + (
        lesson + "{% endif %}" + CHATML
    )


OWN = {name: chatml_with_calls(name) for name in CALLS} | {
    "ChatML": CHATML,
    "tools only": tools_in("tools"),
    "xml_tools": tools_in("xml_tools"),
    "system tools": "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}"
    "{% if m.tools %}<|tool|>{{ m.tools }}<|/tool|>{% endif %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}",
    # The prompt opens the reasoning, which past turns lack.
    "Qwen3.5": chatml_with_calls("Qwen3-Coder")
    + "{% if add_generation_prompt %}<think>\n"
    + "{{ '\\n</think>\\n\\n' if enable_thinking is false }}{% endif %}",
    "Gemma 3 turns": "{% for m in messages %}<start_of_turn>{{ m.role }}\n{{ m.content }}"
    "<end_of_turn>\n{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}",
    "Gemma 4 turns": GEMMA_VALUE
    + "{% if tools %}<|tool>{{ tools | tojson }}<tool|>{% endif %}"
    + "{% for m in messages %}<|turn>{{ m.role }}\n{{ m.content }}"
    + calls_in("Gemma 4")
    + "<turn|>\n{% endfor %}{% if add_generation_prompt %}<|turn>assistant\n"
    + "{{ '<|channel>thought\\n<channel|>' if not enable_thinking }}{% endif %}",
    # Roles alternate, no answer is empty, and only a query shows the system message.
    "Mistral turns": "{% set last = namespace(role='') %}{{ tools | tojson if tools }}"
    "Reason between [THINK] and [/THINK].{% for m in messages if m.role != 'system' %}"
    "{{ raise_exception('Roles') if m.role == 'user' and last.role in ['user', 'tool'] }}"
    "{{ raise_exception('Empty') if m.role == 'assistant' and not (m.content or m.tool_calls) }}"
    "{{ messages[0].content if loop.first and messages[0].role == 'system' }}"
    "{{ '[INST]' + m.content + '[/INST]' if m.role == 'user' else m.content }}"
    + calls_in("Mistral Small")
    + "{% set last.role = m.role %}{% endfor %}",
    "Harmony": "<|start|>system<|message|>Reasoning: {{ reasoning_effort | default('medium') }}"
    "{{ tools | tojson if tools }}<|end|>{% for m in messages %}{% if m.tool_calls %}"
    "{% if m.thinking %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>"
    "{% endif %}{% set f = m.tool_calls[0].function %}<|start|>assistant to=functions.{{ f.name }}"
    "<|channel|>commentary json<|message|>{{ f.arguments | tojson }}<|call|>{% else %}"
    "<|start|>{{ m.role }}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>"
    "{{ m.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}",
}

TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
CONTROL = re.compile(
    r'<\|/?[\w"]+\|>|<\|\w+>|<\w+\|>|<\uff5c\w+\uff5c>|\[/?[A-Z_]{4,}\]|<\w+_of_turn>'
)
# Models write these, though their templates do not.
UNWRITTEN = ["<|python_tag|>", "<|constrain|>", "<|tool_call|>", "<|/tool_call|>"]


def control_tokens(source):
    return sorted({*CONTROL.findall(source), *UNWRITTEN})
