"""Gemma 3 and Gemma 4."""

from dataclasses import replace

import numpy as np

from families.experts import with_steady_routing
from families.spec import (
    VOCABULARY_SIZE,
    RandomWeights,
    Spec,
    add_attention,
    add_mlp,
    decoder,
    whole_blocks,
)

LOCAL, FULL = "sliding_attention", "full_attention"
NORMS = ["input", "post_attention", "pre_feedforward", "post_feedforward"]


def gemma(model_type, hidden, heads, kv_heads, feed_forward, **settings):
    config = decoder(model_type.title(), hidden, heads, kv_heads, feed_forward)
    del config["hidden_act"], config["rope_theta"]
    common = {"model_type": f"{model_type}_text", "sliding_window": 37, "tie_word_embeddings": True}
    return config | common | settings


def gemma_weights(config, layer_configs):
    """What both generations have. `layer_configs` has each layer's own sizes."""
    hidden = config["hidden_size"]
    weights = RandomWeights()
    weights.add("model.embed_tokens.weight", (VOCABULARY_SIZE, hidden), 2 * hidden**-0.5)
    for index, sizes in enumerate(layer_configs):
        layer = f"model.layers.{index}"
        add_attention(weights, layer, sizes, normalises_heads=True)
        add_mlp(weights, layer, sizes)
        for norm in NORMS:
            weights.norm(f"{layer}.{norm}_layernorm", hidden)
    weights.norm("model.norm", hidden)
    if not config["tie_word_embeddings"]:
        weights.linear("lm_head", VOCABULARY_SIZE, hidden, gain=3.0)
    return weights


def gemma3_weights(config):
    weights = gemma_weights(config, [config] * config["num_hidden_layers"])
    return {name: w - 1 if name.endswith("norm.weight") else w for name, w in weights.items()}


def gemma4_layer_config(config, index):
    sizes = dict(config)
    if config["layer_types"][index] == FULL:
        sizes["head_dim"] = config["global_head_dim"]
        if config.get("attention_k_eq_v"):
            sizes["num_key_value_heads"] = config["num_global_key_value_heads"]
    shares = index >= config["num_hidden_layers"] - config.get("num_kv_shared_layers", 0)
    if shares and config.get("use_double_wide_mlp"):
        sizes["intermediate_size"] *= 2
    return sizes


def add_experts(weights, layer, config):
    hidden, experts = config["hidden_size"], config["num_experts"]
    inner = config["moe_intermediate_size"]
    weights.linear(f"{layer}.router.proj", experts, hidden, gain=hidden**0.5 / 2)
    weights.add(f"{layer}.router.scale", hidden, 0.2, mean=1.0)
    weights.add(f"{layer}.router.per_expert_scale", experts, 0.3, mean=1.0)
    weights.add(f"{layer}.experts.gate_up_proj", (experts, 2 * inner, hidden), hidden**-0.5)
    weights.add(f"{layer}.experts.down_proj", (experts, hidden, inner), inner**-0.5)
    for norm in ["post_feedforward_layernorm_1", "post_feedforward_layernorm_2"]:
        weights.norm(f"{layer}.{norm}", hidden)
    weights.norm(f"{layer}.pre_feedforward_layernorm_2", hidden)


def add_per_layer_inputs(weights, config):
    hidden, layers = config["hidden_size"], config["num_hidden_layers"]
    width = config["hidden_size_per_layer_input"]
    shape = (VOCABULARY_SIZE, layers * width)
    weights.add("model.embed_tokens_per_layer.weight", shape, width**-0.5)
    weights.linear("model.per_layer_model_projection", layers * width, hidden)
    weights.norm("model.per_layer_projection_norm", width)
    for layer in (f"model.layers.{i}" for i in range(layers)):
        weights.linear(f"{layer}.per_layer_input_gate", width, hidden, gain=0.5)
        weights.linear(f"{layer}.per_layer_projection", hidden, width)
        weights.add(f"{layer}.post_per_layer_input_norm.weight", hidden, 0.1, mean=0.5)


def gemma4_weights(config):
    """Like the published ones, they include keys and values for layers that share a cache."""
    layer_configs = [gemma4_layer_config(config, i) for i in range(config["num_hidden_layers"])]
    weights = gemma_weights(config, layer_configs)
    for index, sizes in enumerate(layer_configs):
        layer = f"model.layers.{index}"
        # Scores are not scaled.
        weights[f"{layer}.self_attn.q_norm.weight"] /= np.float32(sizes["head_dim"] ** 0.5)
        weights.add(f"{layer}.layer_scalar", 1, 0.1, mean=0.9)
        if config.get("attention_k_eq_v") and config["layer_types"][index] == FULL:
            del weights[f"{layer}.self_attn.v_proj.weight"]
        if config.get("enable_moe_block"):
            add_experts(weights, layer, config)
    if config.get("hidden_size_per_layer_input"):
        add_per_layer_inputs(weights, config)
    return with_steady_routing(weights) if config.get("enable_moe_block") else weights


def multimodal(spec, model_type, prefix, **sections):
    """The text model within a larger one. Of the towers it has only a tensor to pass over."""

    def weights(config):
        text = {name.replace("model.", prefix, 1): w for name, w in spec.weights(config).items()}
        return text | {"vision_tower.unread.weight": np.zeros(3, np.float32)}

    text_config = spec.config | {"model_type": f"{model_type}_text"}
    config = {"model_type": model_type, "text_config": text_config, **sections}
    return replace(spec, config=config, weights=weights)


def gemma4_blocks(hidden):
    return whole_blocks(hidden) | {"global_head_dim": hidden // 2}


GEMMA3 = Spec(
    gemma(
        "gemma3",
        *(76, 4, 2, 109),
        head_dim=22,
        query_pre_attn_scalar=44,
        sliding_window_pattern=2,
        rope_theta=2000.0,
        rope_local_base_freq=100.0,
        rope_scaling={"rope_type": "linear", "factor": 4.0},
    ),
    gemma3_weights,
    adds_bos=True,
)
GEMMA4_ROPE = {
    LOCAL: {"rope_type": "default", "rope_theta": 100.0},
    FULL: {"rope_type": "proportional", "rope_theta": 2000.0, "partial_rotary_factor": 0.25},
}
GEMMA4_CONFIG = gemma(
    "gemma4", 76, 4, 2, 109, head_dim=18, global_head_dim=44, rope_parameters=GEMMA4_ROPE
)
# Like the small models.
GEMMA4 = Spec(
    GEMMA4_CONFIG
    | {
        "num_hidden_layers": 5,
        "layer_types": [LOCAL, LOCAL, FULL, LOCAL, FULL],
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 70,
        "vocab_size_per_layer_input": VOCABULARY_SIZE,
        "final_logit_softcapping": 5.0,
    },
    gemma4_weights,
    adds_bos=True,
    block_sizes=lambda hidden: gemma4_blocks(hidden) | {"hidden_size_per_layer_input": 64},
)
# Like the large ones.
GEMMA4_DENSE = replace(
    GEMMA4,
    config=GEMMA4_CONFIG
    | {
        "layer_types": [LOCAL, LOCAL, FULL],
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "hidden_size_per_layer_input": 0,
    },
    block_sizes=lambda hidden: gemma4_blocks(hidden) | {"moe_intermediate_size": 96},
)
GEMMA4_MOE = GEMMA4_DENSE.changed(
    enable_moe_block=True, num_experts=5, top_k_experts=2, moe_intermediate_size=43
)
SIGLIP = {
    "model_type": "siglip_vision_model",
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
}
LINEAR = {"rope_type": "linear", "rope_theta": 100.0, "factor": 3.0}

FAMILIES = {"gemma3": GEMMA3, "gemma4": GEMMA4, "gemma4 moe": GEMMA4_MOE}
VARIANTS = {
    "gemma3 capped": GEMMA3.changed(
        final_logit_softcapping=5.0,
        layer_types=[FULL, LOCAL, LOCAL],
        tie_word_embeddings=False,
    ),
    # GGUF implies another scale of the scores at this depth.
    "gemma3 deep": GEMMA3.changed(
        num_hidden_layers=62, sliding_window_pattern=6, query_pre_attn_scalar=200, head_dim=8
    ),
    "gemma3 multimodal": multimodal(
        GEMMA3, "gemma3", "language_model.model.", vision_config=SIGLIP
    ),
    "gemma4 multimodal": multimodal(GEMMA4, "gemma4", "model.language_model."),
    "gemma4 unified": multimodal(GEMMA4_DENSE, "gemma4_unified", "model.language_model."),
    "gemma4 scaled": replace(
        GEMMA4_DENSE.changed(rope_parameters={LOCAL: LINEAR, FULL: LINEAR}),
        # It scales no layer that has a window.
        for_llama_cpp={"rope_parameters": GEMMA4_ROPE | {FULL: LINEAR}},
    ),
}
