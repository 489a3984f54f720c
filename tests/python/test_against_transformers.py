"""With float weights, Idaten's logits are those of transformers."""

import json

import numpy as np
import pytest

from commands import greedy, json_output, quantize, relative_error, score, usual_error
from families.llama import ROPE_SCALINGS
from peers import REAL_MODELS, transformers_logits
from tiny_models import FAMILIES, TEXT, VARIANTS, write_model

pytestmark = pytest.mark.full

# At the worst position. Rounding K and V to f16 accounts for nearly all of it.
TOLERANCE = 5e-3
# An f16 file also rounds every weight.
F16_TOLERANCE = 1e-2
# IDATEN_HALF_PRODUCTS=bf16 rounds every activation of a matmul to eight bits.
ROUNDED_TOLERANCE = 3e-2


def assert_agrees(idaten, folder, scratch, text=TEXT, oracle=None):
    """Returns the folder's scores. `oracle` is the folder for transformers, if that is another."""
    scores = score(idaten, folder, text=text)
    expected = transformers_logits(oracle or folder, scores.windows)
    has_experts = "_experts" in (folder / "config.json").read_text()
    f16 = quantize(idaten, folder, scratch / "f16.gguf", "f16")
    for model, tolerance in ((folder, TOLERANCE), (f16, F16_TOLERANCE)):
        own = scores if model == folder else score(idaten, model, text=text)
        if has_experts:
            # Among hundreds of random routings one is a tie, which fixed point may break otherwise.
            assert usual_error(own.logits, expected) < tolerance / 2
            own = score(idaten, model, text=text, env={"IDATEN_HALF_PRODUCTS": "exact"})
        assert own.windows == scores.windows
        assert relative_error(own.logits, expected) < tolerance
    return scores


@pytest.mark.parametrize("variant", VARIANTS)
def test_random_models(idaten, tmp_path, variant):
    from transformers import AutoConfig

    spec = VARIANTS[variant]
    folder = write_model(tmp_path / "model", spec)
    oracle = spec.equivalent and write_model(tmp_path / "oracle", spec.equivalent(spec))
    scores = assert_agrees(idaten, folder, tmp_path, oracle=oracle)
    if not oracle:
        # transformers writes many of the settings in newer spellings.
        AutoConfig.from_pretrained(folder).save_pretrained(folder)
        assert "rope_theta" not in json.loads((folder / "config.json").read_text())
        assert np.array_equal(score(idaten, folder).logits, scores.logits)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", [name for name in FAMILIES if not FAMILIES[name].equivalent])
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
        ("llama smooth yarn", {"rope_scaling": ROPE_SCALINGS["yarn"] | {"beta_fast": 4}}),
        ("gemma3", {"sliding_window": 36}),
        ("gemma3", {"rope_local_base_freq": 2000.0}),
        ("gemma3", {"rope_scaling": None}),
        ("gemma4", {"sliding_window": 38}),
        ("gemma4", {"final_logit_softcapping": None}),
        ("phi3", {"original_max_position_embeddings": 512}),
        ("smollm3", {"no_rope_layer_interval": 6}),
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


def test_smollm3_on_real_weights(idaten, hub_model):
    folder = hub_model("HuggingFaceTB/SmolLM3-3B")
    scores = score(idaten, folder, text=TEXT[:90])
    expected = transformers_logits(folder, scores.windows, stored_as="bfloat16")
    assert relative_error(scores.logits, expected) < TOLERANCE


def test_rounding_activations_to_bf16_costs_more_than_the_default_may(idaten, hub_model):
    if not any(name.endswith("bf16") for name in json_output(idaten, "cpu")["supported_isas"]):
        pytest.skip("this CPU has no bf16 instructions")
    folder, text = hub_model(REAL_MODELS[0]), f"{TEXT}\n\n{TEXT.upper()}"
    rounded = score(idaten, folder, text=text, env={"IDATEN_HALF_PRODUCTS": "bf16"})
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
