"""Every family works with every feature, and no way of running it changes an answer.

Each family is run with one quantisation type by default, and with all of them under `-m full`.
"""

import functools
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gguf
import jsonschema
import numpy as np
import pytest

from chat_folders import give_template
from chats import result, say, tool
from commands import json_output, quantize, score, usual_error
from gguf_files import read_tensors
from servers import serving
from templates import OWN
from tiny_models import FAMILIES, TEXT, quantisable, write_model

TYPES = ["q4_0", "q8_0", "q4_k_m", "f16", "q6_k", "q5_k_m", "f32"]
# The bits of a tensor type's codes.
BITS = {"Q4_0": 4, "Q4_K": 4, "Q5_0": 5, "Q5_1": 5, "Q5_K": 5, "Q6_K": 6, "Q8_0": 8, "F16": 11}
# By a pattern for the family's name. Other families get a template without tools.
TEMPLATES = {
    "qwen35": "Qwen3.5",
    "qwen": "Hermes",
    "llama": "Llama 3",
    "mi[sx]tral": "Mistral",
    "gemma3": "Gemma 3 turns",
    "gemma4": "Gemma 4 turns",
    "gpt-oss": "Harmony",
    "phi": "system tools",
    "smollm3": "xml_tools",
    "minicpm": "MiniCPM 5",
}
PAGE = 64
SINGLE = ["-t", 1, "--numa", "off"]
PLAIN = [*SINGLE, "--draft", "off"]
SPREAD = ["-t", 3, "--numa", 2, "--prefill-chunk", 29]
# The experts' 96 columns are cut for two nodes, and placed whole for five.
NARROW = ["--numa", 5, "--prefill-chunk", 1]
SAMPLING = {"seed": 1, "temperature": 0.8}
TOOL = tool("f", True, ["to", "now"], to={"enum": ["sea", "shore"]}, now={"type": "boolean"})


def cases():
    for index, family in enumerate(FAMILIES):
        for place, type_name in enumerate(TYPES):
            is_quick = place == index % 4
            yield pytest.param(family, type_name, marks=[] if is_quick else [pytest.mark.full])


def post(server, route, **request):
    response = server.request("POST", f"/v1/{route}", json.dumps(SAMPLING | request))
    assert response.status == 200, response.body
    return json.loads(response.body)


def chat(server, messages, **options):
    options = {"max_tokens": 12, "ignore_eos": True, "logprobs": True} | options
    return post(server, "chat/completions", messages=messages, **options)


def essence(reply):
    """All of a reply's first choice but the ids of its calls, which are random."""
    choice = reply["choices"][0]
    calls = [call["function"] for call in choice["message"].get("tool_calls") or []]
    return choice | {"message": choice["message"] | {"tool_calls": calls}}


def logits_of(idaten, model, *options):
    return score(idaten, model, *(options or SINGLE)).logits


@dataclass
class Source:
    folder: Path
    stranger: Path  # Another model with the same vocabulary.
    ids: dict
    tensors: dict  # In f32.
    logits: np.ndarray
    byte_error: float  # Of the logits, when one operand of every product is rounded to Q8_0.


@pytest.fixture(scope="module")
def source_of(idaten, tmp_path_factory):
    @functools.lru_cache(maxsize=1)
    def make(family):
        path = tmp_path_factory.mktemp("family")
        template = next((TEMPLATES[name] for name in TEMPLATES if re.match(name, family)), "ChatML")
        folder = write_model(path / "source", quantisable(family))
        stranger = write_model(path / "stranger", FAMILIES["qwen3"])
        give_template(stranger, OWN[template])
        ids = give_template(folder, OWN[template])
        tensors = read_tensors(quantize(idaten, folder, path / "f32.gguf", "f32"))
        rounded = decoded(idaten, quantize(idaten, folder, path / "q8_0.gguf", "q8_0"))
        logits = logits_of(idaten, folder)
        error = usual_error(logits_of(idaten, rounded), logits)
        return Source(folder, stranger, ids, tensors, logits, error)

    return make


def decoded(idaten, file):
    return quantize(idaten, file, file.with_suffix(".decoded.gguf"), "f32")


def check_weights(source, file):
    tensors = read_tensors(file)
    assert set(tensors) == set(source.tensors)
    for name, tensor in tensors.items():
        exact = source.tensors[name].data.astype(np.float64)
        # A block of normal values spans about five deviations, and rounding loses a step over √12.
        step = 0 if tensor.tensor_type.name == "F32" else 5 / 2 ** BITS[tensor.tensor_type.name]
        error = gguf.dequantize(tensor.data, tensor.tensor_type) - exact
        assert np.linalg.norm(error) <= step / np.sqrt(12) * np.linalg.norm(exact), name


def check_logits(idaten, source, file, type_name, kv):
    plain = logits_of(idaten, file, *SINGLE, *kv)
    if type_name == "f32":
        assert np.array_equal(plain, source.logits)
    else:
        # Against the same weights in f32, all that differs is that the other operand is rounded to
        # bytes, and with q8_0 the cache. With f16 both may be rounded to words.
        in_f32 = logits_of(idaten, decoded(idaten, file))
        assert usual_error(plain, in_f32) <= source.byte_error * (
            1 / 16 if type_name == "f16" else 2
        )
        if type_name == "f16":
            exact = score(idaten, file, *SINGLE, env={"IDATEN_HALF_PRODUCTS": "exact"})
            assert usual_error(exact.logits, in_f32) == 0
    for options in (SPREAD, NARROW):
        spread = logits_of(idaten, file, *options, *kv)
        assert np.array_equal(spread.view(np.uint32), plain.view(np.uint32)), options


def check_speculation(idaten, file, stranger, kv):
    def run(seed, *options):
        prompt = ["--raw", "-p", TEXT[:140], "-n", 24, "--seed", seed]
        answer = json_output(idaten, "run", file, *prompt, *options, *kv)
        timings = answer.pop("timings")
        return answer, timings["drafted_tokens"], timings["accepted_tokens"]

    # An answer that ends at once would never be drafted.
    answers = ((seed, run(seed, *PLAIN)[0]) for seed in range(20))
    seed, plain = next(pair for pair in answers if pair[1]["finish_reason"] == "length")
    answer, drafted, accepted = run(seed, *SPREAD, "--draft", file)
    assert answer == plain
    assert accepted > 0
    answer, drafted, accepted = run(seed, "-t", 1, "--draft", stranger)
    assert answer == plain
    assert accepted < drafted  # So state was rolled back.


def check_batching(busy, plain):
    prompts = [TEXT[5:9], TEXT[20:170], TEXT[20:120], TEXT[100:130]]
    options = {"max_tokens": 10, "ignore_eos": True, "logprobs": 1}
    before = busy.metrics()["idaten_passes_total"]
    together = post(busy, "completions", prompt=prompts, **options)["choices"]
    assert busy.metrics()["idaten_passes_total"] - before < 10 * len(prompts)
    for prompt, choice in zip(prompts, together, strict=True):
        [alone] = post(plain, "completions", prompt=prompt, **options)["choices"]
        assert choice | {"index": 0} == alone


def check_follow_up(busy, plain):
    opening = [say("user", TEXT[:200])]
    first = chat(busy, opening)
    messages = [*opening, first["choices"][0]["message"], say("user", "And then?")]
    with ThreadPoolExecutor() as pool:
        other = pool.submit(chat, busy, [say("user", "Meanwhile")])
        second = chat(busy, messages)
        assert essence(other.result()) == essence(chat(plain, [say("user", "Meanwhile")]))
    cached = second["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert cached > first["usage"]["prompt_tokens"] - PAGE
    # In this order, each turn is new to one of the servers.
    assert essence(second) == essence(chat(plain, messages))
    assert essence(first) == essence(chat(plain, opening))


def check_tool_call(busy, plain, ids):
    # Random weights would seldom end their reasoning.
    bias = {ids[token]: 100 for token in ("</think>", "<channel|>", "<|end|>") if token in ids}
    forced = {"type": "function", "function": {"name": "f"}}
    # They may also take all the white space that the grammar allows, a token at a time.
    options = {"tool_choice": forced, "logit_bias": bias, "max_tokens": 900, "ignore_eos": False}
    query = [say("user", "Go")]
    reply = chat(busy, query, tools=[TOOL], **options)
    assert essence(reply) == essence(chat(plain, query, tools=[TOOL], **options))
    [choice] = reply["choices"]
    [call] = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], call["function"]["name"]) == ("tool_calls", "f")
    assert not choice["message"]["content"]
    jsonschema.validate(json.loads(call["function"]["arguments"]), TOOL["function"]["parameters"])

    loop = [*query, choice["message"], result("Done", call["id"])]
    assert essence(chat(busy, loop, tools=[TOOL])) == essence(chat(plain, loop, tools=[TOOL]))


@pytest.mark.parametrize(("family", "type_name"), list(cases()))
def test_every_feature(idaten, idaten_path, source_of, tmp_path, family, type_name):
    source = source_of(family)
    file = quantize(idaten, source.folder, tmp_path / "model.gguf", type_name)
    kv = ["--kv", "q8_0" if type_name == "q8_0" else "f16"]

    check_weights(source, file)
    check_logits(idaten, source, file, type_name, kv)
    check_speculation(idaten, file, source.stranger, kv)
    with (
        serving(idaten_path, file, *SPREAD, *kv) as busy,
        serving(idaten_path, file, *PLAIN, *kv) as plain,
    ):
        check_batching(busy, plain)
        check_follow_up(busy, plain)
        check_tool_call(busy, plain, source.ids)
