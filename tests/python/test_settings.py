"""A model's settings are honoured or refused by name, and never passed over."""

import gguf
import numpy as np
import pytest

from commands import assert_error, json_output, quantize, relative_error, score
from gguf_files import edited
from tiny_models import FAMILIES, LLAMA, VARIANTS, random_weights, write_model

QWEN2, QWEN3 = FAMILIES["qwen2"], FAMILIES["qwen3"]
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
YARN_KEYS = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 1024,
}
WINDOW = {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 0}


@pytest.fixture
def gguf_with(idaten, tmp_path):
    """Writes a model as GGUF with these keys under its architecture. None removes a key."""

    def write(spec, settings):
        folder = write_model(tmp_path / "source", spec)
        plain = quantize(idaten, folder, tmp_path / "plain.gguf", "f16")

        def edit(entries, _):
            for key, value in settings.items():
                name = f"{entries['general.architecture'][0]}.{key}"
                entries.pop(name, None)
                if value is not None:
                    entries[name] = value, gguf.GGUFValueType.get_type(value)

        return edited(plain, tmp_path / "changed.gguf", edit)

    return write


@pytest.mark.parametrize(
    ("variant", "missing", "pattern"),
    [
        ("qwen2", "model.layers.1.self_attn.q_proj.bias", "blk.1.attn_q.bias"),
        ("qwen2", "model.layers.2.self_attn.v_proj.bias", "blk.2.attn_v.bias"),
        ("gpt2", "transformer.h.1.mlp.c_fc.bias", "blk.1.ffn_up.bias"),
        ("gpt2", "transformer.h.0.ln_1.bias", "blk.0.attn_norm.bias"),
        ("gpt2", "transformer.ln_f.bias", "output_norm.bias"),
        ("llama biases", "model.layers.1.self_attn.o_proj.bias", "attention_bias.*attn_output"),
        ("llama biases", "model.layers.1.mlp.gate_proj.bias", "mlp_bias.*blk.1.ffn_gate"),
    ],
)
def test_a_missing_bias(idaten, tmp_path, variant, missing, pattern):
    weights = random_weights(VARIANTS[variant])
    del weights[missing]
    folder = write_model(tmp_path, VARIANTS[variant], weights)
    assert_error(idaten("inspect", folder, check=False), pattern)


@pytest.mark.parametrize("setting", ["attention_bias", "mlp_bias"])
def test_a_bias_that_the_configuration_denies(idaten, tmp_path, setting):
    folder = write_model(tmp_path, LLAMA, random_weights(LLAMA.changed(**{setting: True})))
    assert_error(idaten("inspect", folder, check=False), f"{setting} is false")


@pytest.mark.parametrize(
    ("spec", "pattern"),
    [
        (LLAMA.changed(rope_scaling="yarn"), "rope_scaling.*object"),
        (LLAMA.changed(rope_scaling={"factor": 4.0}), "rope_scaling.*factor.*type"),
        (QWEN3.changed(layer_types=["full_attention", "sliding_attention"]), "layer_types/1"),
        (QWEN2.changed(**WINDOW), "use_sliding_window"),
        (QWEN2.changed(**WINDOW | {"sliding_window": 2048}, rope_scaling=YARN), "sliding_window"),
        (LLAMA.changed(hidden_size=80), r"hidden_size \(80\).*num_attention_heads \(3\)"),
        (LLAMA.changed(num_key_value_heads=2), r"num_attention_heads \(3\).*value_heads \(2\)"),
        (FAMILIES["gpt2"].changed(n_head=4), r"n_embd \(66\).*n_head \(4\)"),
    ],
)
def test_a_refused_setting_in_a_folder(idaten, tmp_path, spec, pattern):
    assert_error(idaten("inspect", write_model(tmp_path, spec), check=False), pattern)


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"attention.causal": False}, "qwen3.attention.causal"),
        ({"attention.scale": 0.5}, "qwen3.attention.scale"),
        ({"final_logit_softcapping": 30.0}, "qwen3.final_logit_softcapping"),
        ({"residual_scale": 0.5}, "qwen3.residual_scale"),
        ({"rope.dimension_count": 22}, "qwen3.rope.dimension_count"),
        ({"rope.dimension_count": 7}, "qwen3.rope.dimension_count"),
        ({"attention.head_count_kv": [2, 2]}, "head_count_kv lists 2 values"),
        ({"pooling_type": 4}, "qwen3.pooling_type"),
        ({"attention.sliding_window": 16}, "qwen3.attention.sliding_window"),
        (YARN_KEYS | {"rope.scaling.yarn_ext_factor": 0.5}, "yarn_ext_factor"),
        ({"attention.head_count_kv": 4}, r"head_count \(6\).*head_count_kv \(4\)"),
        ({"attention.key_length": None}, r"embedding_length \(76\).*head_count \(6\)"),
    ],
)
def test_a_refused_setting_in_a_gguf(idaten, gguf_with, settings, pattern):
    assert_error(idaten("inspect", gguf_with(QWEN3, settings), check=False), pattern)


def test_gguf_settings_that_restate_the_default_change_nothing(idaten, gguf_with):
    expected = score(idaten, gguf_with(QWEN3, {})).logits
    settings = {
        "attention.causal": True,
        "attention.scale": QWEN3.config["head_dim"] ** -0.5,
        "attention.sliding_window": 1024,
        "pooling_type": 0,
    }
    assert np.array_equal(score(idaten, gguf_with(QWEN3, settings)).logits, expected)


@pytest.mark.parametrize(
    "idle",
    [
        {"max_window_layers": 3},
        {"sliding_window": None},
        {"sliding_window": 1024},
        {"layer_types": ["full_attention"] * 3},
    ],
)
def test_a_window_without_effect_is_accepted(idaten, tmp_path, idle):
    plain = write_model(tmp_path / "plain", QWEN2)
    changed = write_model(tmp_path / "changed", QWEN2.changed(**WINDOW | idle))
    assert np.array_equal(score(idaten, changed).logits, score(idaten, plain).logits)


@pytest.mark.parametrize("factor", [None, 1.5])
def test_yarn_in_llama_cpps_spelling_equals_the_folders(idaten, tmp_path, gguf_with, factor):
    spec = QWEN3.changed(rope_scaling=YARN | {"attention_factor": factor})
    folder = write_model(tmp_path / "folder", spec)
    file = gguf_with(QWEN3, YARN_KEYS | {"rope.scaling.yarn_attn_factor": factor})
    for model in (folder, file):
        assert json_output(idaten, "inspect", model)["context"] == 4096
    assert relative_error(score(idaten, file).logits, score(idaten, folder).logits) < 0.05


def test_yarns_attn_factor_has_no_effect_in_either_spelling(idaten, tmp_path, gguf_with):
    inverse = float(1 / (1 + 0.1 * np.log(YARN["factor"])))
    folder = write_model(
        tmp_path / "a", QWEN3.changed(rope_scaling=YARN | {"attn_factor": inverse})
    )
    file = gguf_with(QWEN3, YARN_KEYS | {"rope.scaling.yarn_attn_factor": inverse})
    assert relative_error(score(idaten, file).logits, score(idaten, folder).logits) < 0.05


@pytest.mark.parametrize(
    ("family", "settings", "pattern"),
    [
        ("gemma3", {"rope.freq_base": None, "rope.global.freq_base": 1e6}, "no gemma3.rope.freq"),
        ("gpt-oss", {"rope.freq_base_swa": 100.0}, "freq_base_swa is 100"),
    ],
)
def test_a_base_that_would_be_missed_is_refused(idaten, gguf_with, family, settings, pattern):
    assert_error(idaten("inspect", gguf_with(FAMILIES[family], settings), check=False), pattern)


def test_a_tensor_under_two_names_is_refused(idaten, tmp_path):
    weights = random_weights(LLAMA)
    weights["norm.weight"] = weights["model.norm.weight"] + 1
    folder = write_model(tmp_path, LLAMA, weights)
    assert_error(idaten("inspect", folder, check=False), "norm.weight under another name")


@pytest.mark.parametrize(("changed_rows", "kept"), [([], False), ([0], True), ([-1], True)])
def test_a_tied_head_is_kept_if_it_differs(idaten, tmp_path, changed_rows, kept):
    weights = random_weights(QWEN2)
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].copy()
    weights["lm_head.weight"][changed_rows] += 1
    tensors = json_output(idaten, "inspect", write_model(tmp_path, QWEN2, weights))["tensors"]
    assert any(tensor["name"] == "output.weight" for tensor in tensors) == kept
