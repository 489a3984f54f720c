"""With float weights, Idaten's logits are those of transformers."""

import json

import pytest

from commands import greedy, json_output, quantize, relative_error, score
from peers import REAL_MODELS, transformers_logits
from tiny_models import FAMILIES, TEXT, VARIANTS, write_model

pytestmark = pytest.mark.full

# At the worst position. Rounding K and V to f16 accounts for nearly all of it.
TOLERANCE = 5e-3
# An f16 file also rounds every weight.
F16_TOLERANCE = 1e-2
# IDATEN_BF16=round rounds every activation of a matmul to eight bits.
ROUNDED_TOLERANCE = 3e-2


def assert_agrees(idaten, folder, scratch, text=TEXT):
    scores = score(idaten, folder, text=text)
    expected = transformers_logits(folder, scores.windows)
    assert relative_error(scores.logits, expected) < TOLERANCE

    converted = score(idaten, quantize(idaten, folder, scratch / "f16.gguf", "f16"), text=text)
    assert converted.windows == scores.windows
    assert relative_error(converted.logits, expected) < F16_TOLERANCE


@pytest.mark.parametrize("spelling", ["rope_scaling", "rope_parameters"])
@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "gpt2"])
def test_rotary_models(idaten, tmp_path, variant, spelling):
    from transformers import AutoConfig

    folder = write_model(tmp_path / "model", VARIANTS[variant])
    if spelling == "rope_parameters":
        AutoConfig.from_pretrained(folder).save_pretrained(folder)
        config = json.loads((folder / "config.json").read_text())
        assert "rope_theta" in config["rope_parameters"] and "rope_theta" not in config
    assert_agrees(idaten, folder, tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_weight_types(idaten, tmp_path, family, dtype):
    import torch
    from safetensors.torch import load, save_file

    folder = write_model(tmp_path / "model", FAMILIES[family])
    path = folder / "model.safetensors"
    weights = {name: w.to(getattr(torch, dtype)) for name, w in load(path.read_bytes()).items()}
    save_file(weights, path, {"format": "pt"})
    assert_agrees(idaten, folder, tmp_path)


@pytest.mark.parametrize(
    ("variant", "mistake"),
    [
        ("llama", {"rope_theta": 10000.0}),
        ("llama linear", {"rope_scaling": None}),
        ("llama llama3", {"rope_scaling": None}),
        ("llama yarn", {"rope_scaling": None}),
        ("llama dynamic", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
        ("mistral", {"sliding_window": 36}),
        ("mistral", {"sliding_window": 38}),
        ("qwen3", {"rope_theta": 10000.0}),
        ("qwen2", {"rope_theta": 10000.0}),
    ],
    ids=str,
)
def test_a_wrong_rotation_or_mask_would_show(tmp_path, variant, mistake):
    spec, windows = VARIANTS[variant], [list(TEXT.encode())]
    right = transformers_logits(write_model(tmp_path / "right", spec), windows)
    wrong = transformers_logits(write_model(tmp_path / "wrong", spec.changed(**mistake)), windows)
    assert relative_error(wrong, right) > 10 * F16_TOLERANCE


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_models(idaten, hub_model, tmp_path, name):
    assert_agrees(idaten, hub_model(name), tmp_path, text=f"{TEXT}\n\n{TEXT.upper()}")


def test_rounding_activations_to_bf16_costs_more_than_the_default_may(idaten, hub_model):
    if not any(name.endswith("bf16") for name in json_output(idaten, "cpu")["supported_isas"]):
        pytest.skip("this CPU has no bf16 instructions")
    folder, text = hub_model(REAL_MODELS[0]), f"{TEXT}\n\n{TEXT.upper()}"
    rounded = score(idaten, folder, text=text, env={"IDATEN_BF16": "round"})
    error = relative_error(rounded.logits, transformers_logits(folder, rounded.windows))
    assert TOLERANCE < error < ROUNDED_TOLERANCE


def test_a_real_chat_prompt_and_answer(idaten, hub_model):
    from transformers import AutoTokenizer

    folder, question = hub_model(REAL_MODELS[0]), "Name three colours of the rainbow."
    result = greedy(idaten, folder, "-p", question)
    prompt = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_dict=False
    )
    assert result["prompt_tokens"] == prompt
    logits = transformers_logits(folder, [prompt + result["tokens"][:-1]])[len(prompt) - 1 :]
    assert result["tokens"] == logits.argmax(axis=-1).tolist()
