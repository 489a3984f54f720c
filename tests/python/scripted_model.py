"""Writes a tiny GGUF model whose answers are known text, in the chat format of Qwen3.

Each piece of a script is a token that leads to the next. One attention head finds the last cue in
the context, such as `[tools]`, which chooses the first piece. Without a cue the script is PLAIN.
The margins are so wide that sampling at a temperature of 1 gives the same answers.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from gguf import GGUFWriter, TokenType

from bench.vocabulary import END_OF_TEXT, END_OF_TURN, SPECIAL_TOKENS, byte_tokens

CONTEXT = 65536
TEMPLATE = r"""
{%- if tools %}
  {{- '<|im_start|>system\nFunctions:\n<tools>\n' }}
  {%- for tool in tools %}{{ tool | tojson }}{{ '\n' }}{% endfor %}
  {{- '</tools>\nCall one like this:\n<tool_call>\n' }}
  {{- '{"name": NAME, "arguments": OBJECT}\n</tool_call><|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>\n' + message.content + '\n</tool_response>' }}
  {%- else %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.reasoning_content %}
      {{- '<think>\n' + message.reasoning_content + '\n</think>\n\n' }}
    {%- endif %}
    {{- message.content or '' }}
    {%- for call in message.tool_calls or [] %}
      {%- if message.content or not loop.first %}{{ '\n' }}{% endif %}
      {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
      {{- call.function.arguments | tojson }}
      {{- '}\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if enable_thinking is defined and not enable_thinking %}
    {{- '<think>\n\n</think>\n\n' }}
  {%- endif %}
{%- endif %}"""
MARKERS = [
    f"<{slash}{name}>" for name in ("think", "tool_call", "tool_response") for slash in ("", "/")
]


@dataclass(frozen=True)
class Script:
    cue: str
    pieces: list[bytes]  # No piece is in two places, since it has one successor.
    endless: bool = False

    @property
    def text(self):
        return b"".join(self.pieces).decode()


def cut(text):
    """Pieces end at a `¦`."""
    return [piece.encode() for piece in text.split("¦")]


# "Hello, 世界! Good day.", with each ideograph cut in two.
PLAIN = Script("[plain]", [b"Hello", b", \xe4\xb8", b"\x96\xe7", b"\x95\x8c!", b" Good", b" day."])

THOUGHT, CONCLUSION = "Two and two make four.", "The answer is 4."
REASONING = Script(
    "[think]", cut("<think>¦\nTwo and¦ two make¦ four.\n¦</think>¦\n\nThe¦ answer¦ is 4.")
)
# What it says under `enable_thinking=false`.
UNREASONED = Script(REASONING.cue, cut("It is¦ four."))

CALLS = [("get_weather", {"city": "Paris"}), ("get_time", {"zone": "Asia/Tokyo"})]
TOOL_CALLS = Script(
    "[tools]",
    cut(
        '<tool_call>¦\n{"name": "get_¦weather", "argu¦ments": {"city"¦: "Par¦is"}}\n</tool¦_call>\n'
        '<tool_¦call>\n{"name"¦: "get_time", ¦"arguments": {"zone": "Asia¦/Tokyo"}}\n¦</tool_call>'
    ),
)
AFTER_TOOLS = Script("<tool_response>", cut("Paris is¦ sunny, and¦ it is noon¦ in Tokyo."))
JSON = Script("[json]", cut('{"city¦": "Ky¦oto", "da¦ys": 3}'))

CODE = 'if a < b:\n    print("<b>&amp;</b>")'
MARKDOWN = Script(
    "[markdown]",
    cut(
        "# A ti¦tle\n\nSome **bo¦ld**, *slanted* and `inl¦ine` text.\n\n- one\n- t¦wo\n\n``¦`py¦"
        f"thon\n{CODE}\n`¦``\n\n<script>document.title = 'run'</scr¦ipt>\n"
        "<img src=x onerror=\"document.title = 'run'\">\n¦"
        "[bad](javascript:alert(1)) [good](http://127.0.0.1/a_b_c)"
    ),
)
# It repeats until the context is full.
ENDLESS = Script("[endless]", cut(" tick¦ tock"), endless=True)

SCRIPTS = [PLAIN, REASONING, TOOL_CALLS, AFTER_TOOLS, JSON, MARKDOWN, ENDLESS]
BLANK_LINE = b"\n\n"
PIECES = [piece for script in [*SCRIPTS, UNREASONED] for piece in script.pieces]
ADDED = {text.encode() for text in [*MARKERS, *(script.cue for script in SCRIPTS)]}
CONTROL = [text.encode() for text in SPECIAL_TOKENS]
BYTES = [bytes([byte]) for byte in range(256)]
TOKENS = list(dict.fromkeys([*BYTES, BLANK_LINE, *PIECES, *sorted(ADDED), *CONTROL]))
IDS = {token: index for index, token in enumerate(TOKENS)}

# The hidden state holds the token one-hot, a constant 1, and the last cue's script one-hot.
ONE = len(TOKENS)
CUES = ONE + 1
HIDDEN = CUES + len(SCRIPTS)
HEAD = 16
MARGIN = 25.0


def attention_weights():
    """A cue's score falls by 4 for each position back, and stays far above other tokens' 0.

    With this base, the pair of dimensions (8, 9) turns one radian over the whole context, and the
    pair (14, 15) hardly at all.
    """
    query, key, value = np.zeros((3, HEAD, HIDDEN), np.float32)
    output = np.zeros((HIDDEN, HEAD), np.float32)
    key_size = 256
    slope = 4 * CONTEXT * HEAD**0.5 / key_size
    query[9, ONE], query[14, ONE] = slope, 2 * slope
    for index, script in enumerate(SCRIPTS):
        cue = IDS[script.cue.encode()]
        key[[8, 14], cue] = key_size
        value[index, cue] = output[CUES + index, index] = 1
    return {"attn_q": query, "attn_k": key, "attn_v": value, "attn_output": output}


def output_weights():
    assert len(set(PIECES)) == len(PIECES)
    head = np.zeros((len(TOKENS), HIDDEN), np.float32)
    head[IDS[PLAIN.pieces[0]], ONE] = MARGIN
    for index, script in enumerate(SCRIPTS):
        head[IDS[script.pieces[0]], CUES + index] = 3 * MARGIN
    for script in [*SCRIPTS, UNREASONED]:
        after = script.pieces[0] if script.endless else END_OF_TURN.encode()
        for last, following in pairwise([*script.pieces, after]):
            head[IDS[following], IDS[last]] = 6 * MARGIN
    # A prompt ends in a blank line when the template has turned reasoning off.
    head[IDS[REASONING.pieces[0]], IDS[BLANK_LINE]] = -3 * MARGIN
    head[IDS[UNREASONED.pieces[0]], CUES + SCRIPTS.index(REASONING)] = 2 * MARGIN
    # Where a grammar forbids the script, the model closes whatever is open, and so ends.
    head[IDS[b'"'], IDS[b'"']] = 6 * MARGIN
    for rank, token in enumerate([b",", b'"', b"]", b"}", END_OF_TURN.encode()]):
        head[IDS[token], ONE] = 1 + rank
    return head


def add_tokenizer(writer, template):
    letters = byte_tokens()
    kinds = dict.fromkeys(ADDED, TokenType.USER_DEFINED) | dict.fromkeys(CONTROL, TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(["".join(letters[byte] for byte in token) for token in TOKENS])
    writer.add_token_types([kinds.get(token, TokenType.NORMAL) for token in TOKENS])
    writer.add_token_merges([" ".join(letters[byte] for byte in BLANK_LINE)])
    writer.add_bos_token_id(IDS[END_OF_TEXT.encode()])
    writer.add_eos_token_id(IDS[END_OF_TURN.encode()])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def write_scripted_gguf(path, context=CONTEXT, template=TEMPLATE):
    assert context <= CONTEXT
    writer = GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(context)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(1)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_rope_freq_base(float(CONTEXT) ** 2)
    writer.add_layer_norm_rms_eps(1e-9)
    add_tokenizer(writer, template)

    embedding = np.eye(len(TOKENS), HIDDEN, dtype=np.float32)
    embedding[:, ONE] = 1
    norm = np.full(HIDDEN, (2 / HIDDEN) ** 0.5, np.float32)  # Leaves an embedding as it is.
    row = np.zeros((1, HIDDEN), np.float32)
    layer = {"attn_norm": norm, "ffn_norm": norm, "ffn_gate": row, "ffn_up": row, "ffn_down": row.T}
    tensors = {"token_embd": embedding, "output_norm": norm, "output": output_weights()}
    tensors |= {f"blk.0.{name}": data for name, data in (layer | attention_weights()).items()}
    for name, data in tensors.items():
        writer.add_tensor(f"{name}.weight", data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
