"""What is particular to Gemma, Phi, SmolLM3 and MiniCPM: their steps, and their settings."""

import json

import gguf
import numpy as np
import pytest

from commands import assert_error, json_output, quantize, score
from families.gemma import FULL, GEMMA4_DENSE, GEMMA4_ROPE, LOCAL
from families.spec import longrope
from gguf_files import edited, merge_rows
from tiny_models import FAMILIES, VARIANTS, random_weights, write_model


def deepened(spec, layers):
    kinds = {"layer_types": [LOCAL] * (layers - 1) + [FULL]} if "layer_types" in spec.config else {}
    return spec.changed(num_hidden_layers=layers, **kinds)


@pytest.mark.parametrize(
    ("spec", "steps"),
    [(FAMILIES[name], 6) for name in ("llama", "phi3", "smollm3", "minicpm")]
    + [(FAMILIES["gemma3"], 8), (GEMMA4_DENSE, 8)],
    ids=["llama", "phi3", "smollm3", "minicpm", "gemma3", "gemma4"],
)
def test_a_layers_steps_and_waits(idaten, tmp_path, spec, steps):
    folders = [write_model(tmp_path / str(layers), deepened(spec, layers)) for layers in (5, 9)]

    def growth(count, *options):
        fewer, more = (count(json_output(idaten, "inspect", path, *options)) for path in folders)
        return (more - fewer) / 4

    assert growth(lambda report: report["nodes"][0]["steps_per_token"], "-t", 1) == steps
    assert growth(lambda report: report["global_waits_per_token"], "--numa", 2) == 2


@pytest.mark.parametrize("family", ["gemma3", "gemma4"])
def test_a_multimodal_checkpoint_is_its_text_model(idaten, tmp_path, family):
    whole = write_model(tmp_path / "whole", VARIANTS[f"{family} multimodal"])
    text = write_model(tmp_path / "text", FAMILIES[family])
    assert np.array_equal(score(idaten, whole).logits, score(idaten, text).logits)


def test_keys_that_gemma_4s_layers_override_are_accepted(idaten, tmp_path):
    spec = FAMILIES["gemma4"]
    rope = GEMMA4_ROPE | {"rope_type": "default", "rope_theta": None}
    other = write_model(
        tmp_path / "a", spec.changed(rope_parameters=rope, sliding_window_pattern=5)
    )
    plain = write_model(tmp_path / "b", spec)
    assert np.array_equal(score(idaten, other).logits, score(idaten, plain).logits)


@pytest.mark.parametrize("family", ["gemma3", "gemma4", "gpt-oss", "minicpm", "smollm3"])
def test_a_file_may_hold_q_k_and_v_as_one(idaten, tmp_path, family):
    folder = write_model(tmp_path / "model", FAMILIES[family])
    plain = quantize(idaten, folder, tmp_path / "plain.gguf", "f32")
    merges = {"1.attn_qkv": ["1.attn_q", "1.attn_k", "1.attn_v"]}
    fused = edited(plain, tmp_path / "fused.gguf", lambda _, tensors: merge_rows(tensors, merges))
    assert np.array_equal(score(idaten, fused).logits, score(idaten, plain).logits)


def suppress(folder, tokens):
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": tokens}))
    return folder


@pytest.mark.parametrize("family", ["gemma4", "llama"])
def test_suppressed_tokens_are_the_least_likely(idaten, tmp_path, family):
    folder = write_model(tmp_path / "model", FAMILIES[family])
    free = score(idaten, folder).logits
    favourites = np.unique(free[:9].argmax(axis=1)).tolist()
    logits = score(idaten, suppress(folder, [*favourites, 10**6])).logits
    others = np.delete(logits, favourites, axis=1)
    assert np.array_equal(others, np.delete(free, favourites, axis=1))
    assert (logits[:, favourites].max(axis=1) <= others.min(axis=1)).all()
    assert np.array_equal(score(idaten, folder, "--numa", 2).logits, logits)

    file = quantize(idaten, folder, tmp_path / "model.gguf", "f32")
    assert "tokenizer.ggml.suppress_tokens" in gguf.GGUFReader(file).fields
    assert np.array_equal(score(idaten, file).logits, logits)


@pytest.mark.parametrize("tokens", ["all", [-1], [1.5], [2**31]], ids=str)
def test_suppressed_tokens_must_be_ids(idaten, tmp_path, tokens):
    result = idaten("inspect", suppress(write_model(tmp_path), tokens), check=False)
    assert_error(result, "generation_config.json: suppress_tokens")


@pytest.mark.parametrize(
    ("variant", "settings", "pattern"),
    [
        ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"hidden_activation": "silu"}, "hidden_activation"),
        ("gemma3", {"layer_types": [LOCAL, "chunked_attention", FULL]}, "layer_types/1.*chunked"),
        ("gemma3", {"layer_types": [LOCAL, FULL]}, "layer_types lists 2 values, for 3 layers"),
        ("gemma3", {"sliding_window": 0}, "sliding_window is 0"),
        ("gemma3", {"sliding_window_pattern": 0}, "sliding_window_pattern is 0"),
        ("gemma3", {"num_hidden_layers": 2**31}, "num_hidden_layers"),
        ("gemma3", {"query_pre_attn_scalar": 0}, "query_pre_attn_scalar"),
        ("gemma3", {"rope_parameters": {"rope_theta": 5.0}}, "rope_parameters/rope_theta"),
        ("gemma3 multimodal", {"partial_rotary_factor": 0.5}, "text_config/partial_rotary_factor"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4", {"num_kv_shared_layers": 3}, "shared_kv_layers.*layer 2"),
        ("gemma4", {"num_kv_shared_layers": 5}, "num_kv_shared_layers"),
        ("gemma4", {"attention_k_eq_v": True}, "attention_k_eq_v.*blk.2.attn_v"),
        ("gemma4", {"per_layer_config": {"1": {"sliding_window": 9}}}, "1/sliding_window"),
        ("gemma4", {"per_layer_config": {"1": {"head_dim": 8}}}, "different head_dim"),
        ("gemma4", {"per_layer_config": {"5": {}}}, "per_layer_config/5"),
        ("phi3", {"rope_scaling": longrope(6)}, "short_factor lists 6 factors, for 7 pairs"),
        ("phi3", {"rope_scaling": longrope(7) | {"long_factor": [0] * 7}}, "factors_long"),
        ("phi3", {"is_causal": False}, "is_causal"),
        ("phi3", {"per_layer_config": {"1": {"sliding_window": 9}}}, "1/sliding_window"),
        ("phi3", {"partial_rotary_factor": 1.5}, "partial_rotary_factor"),
        ("smollm3", {"use_sliding_window": True, "sliding_window": 9}, "use_sliding_window"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers"),
        ("minicpm", {"sparse_config": {"topk": 64}}, "sparse_config"),
        ("minicpm", {"num_experts": 8}, "num_experts"),
        ("minicpm", {"scale_depth": None}, "scale_depth"),
        ("minicpm", {"dim_model_base": 0}, "logit_scale"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_setting(idaten, tmp_path, variant, settings, pattern):
    spec = VARIANTS[variant]
    folder = write_model(tmp_path, spec.changed(**settings), random_weights(spec))
    assert_error(idaten("inspect", folder, check=False), pattern)
