"""What is particular to Gemma, Phi, SmolLM3 and MiniCPM: their steps, and their settings."""

import numpy as np
import pytest

from commands import assert_error, json_output, score
from families.gemma import FULL, GEMMA4_DENSE, LOCAL
from families.spec import longrope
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
