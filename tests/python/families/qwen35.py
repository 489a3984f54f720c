"""Qwen3.5, dense and with experts."""

from dataclasses import replace
from functools import partial

import numpy as np

from families.experts import add_experts, add_fused_experts, with_steady_routing
from families.spec import (
    Spec,
    add_attention,
    add_mlp,
    decoder,
    decoder_weights,
    whole_blocks,
)

LINEAR, FULL = "linear_attention", "full_attention"


def add_delta_net(weights, name, config):
    hidden, heads = config["hidden_size"], config["linear_num_value_heads"]
    size, taps = config["linear_value_head_dim"], config["linear_conv_kernel_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * size
    for part, columns in {"qkv": channels, "z": heads * size, "a": heads, "b": heads}.items():
        weights.linear(f"{name}.in_proj_{part}", columns, hidden)
    weights.add(f"{name}.conv1d.weight", (channels, 1, taps), taps**-0.5)
    # Memories from a few tokens to the whole text.
    weights.add(f"{name}.A_log", heads, 1.5, mean=-3.0)
    weights.add(f"{name}.dt_bias", heads, 1.0)
    weights.norm(f"{name}.norm", size)
    weights.linear(f"{name}.out_proj", hidden, heads * size)


def add_mixer(weights, layer, config):
    index = int(layer.rsplit(".", 1)[1])
    if types := config.get("layer_types"):
        attends = types[index] == FULL
    else:
        attends = (index + 1) % config["full_attention_interval"] == 0
    if not attends:
        add_delta_net(weights, f"{layer}.linear_attn", config)
        return
    add_attention(weights, layer, config, normalises_heads=True)
    with_gates = 2 * config["num_attention_heads"] * config["head_dim"]
    bias = config.get("attention_bias")
    weights.linear(f"{layer}.self_attn.q_proj", with_gates, config["hidden_size"], bias)


def add_experts_and_shared(weights, layer, config, routed):
    hidden, width = config["hidden_size"], config["shared_expert_intermediate_size"]
    routed(weights, layer, config)
    weights.linear(f"{layer}.mlp.shared_expert_gate", 1, hidden)
    weights.linear(f"{layer}.mlp.shared_expert.gate_proj", width, hidden)
    weights.linear(f"{layer}.mlp.shared_expert.up_proj", width, hidden)
    weights.linear(f"{layer}.mlp.shared_expert.down_proj", hidden, width)


def hybrid_weights(config, mlp=add_mlp):
    weights = decoder_weights(config, add_mixer, mlp)
    for name in weights:
        if name.endswith("norm.weight") and "linear_attn" not in name:
            weights[name] -= 1
    return weights


def routed_weights(config, routed=add_fused_experts):
    mlp = partial(add_experts_and_shared, routed=routed)
    return with_steady_routing(hybrid_weights(config, mlp))


def multimodal(spec, name, model_type):
    """As the models are published: with a vision tower, and a layer that predicts further."""

    def weights(config):
        text = spec.weights(config)
        unused = dict.fromkeys(
            ["model.visual.merger.norm.weight", "mtp.fc.weight"], np.ones(3, np.float32)
        )
        return {n.replace("model.", "model.language_model."): w for n, w in text.items()} | unused

    config = {"architectures": [f"{name}ForConditionalGeneration"], "model_type": model_type}
    return replace(spec, config=config | {"text_config": spec.config}, weights=weights)


def hybrid(name, model_type, **settings):
    return decoder(name, 76, 4, 2, 109, head_dim=40, model_type=model_type) | {
        "full_attention_interval": 2,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 20,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_value_head_dim": 20,
        **settings,
    }


def hybrid_blocks(hidden):
    """A block of 256 weights spans four value heads, and so half of the key heads."""
    heads = {"linear_num_key_heads": 8, "linear_num_value_heads": 16}
    # llama.cpp insists that attention's heads are as long as RoPE's sections.
    sizes = dict.fromkeys(["head_dim", "linear_key_head_dim", "linear_value_head_dim"], 64)
    return whole_blocks(hidden) | heads | sizes


def expert_blocks(hidden):
    widths = {"moe_intermediate_size": 96, "shared_expert_intermediate_size": 160}
    return hybrid_blocks(hidden) | widths


EXPERTS = {
    "moe_intermediate_size": 37,
    "num_experts": 7,
    "num_experts_per_tok": 3,
    "shared_expert_intermediate_size": 45,
}
DENSE = Spec(hybrid("Qwen3_5", "qwen3_5_text"), hybrid_weights, block_sizes=hybrid_blocks)
MOE = Spec(
    hybrid("Qwen3_5Moe", "qwen3_5_moe_text", **EXPERTS),
    routed_weights,
    block_sizes=expert_blocks,
)
FAMILIES = {"qwen35": DENSE, "qwen35moe": MOE}
VARIANTS = {
    "qwen35 multimodal": multimodal(
        DENSE.changed(tie_word_embeddings=True, linear_num_value_heads=2), "Qwen3_5", "qwen3_5"
    ),
    "qwen35 listed layers": replace(
        DENSE.changed(
            layer_types=[LINEAR, LINEAR, FULL],
            attention_bias=True,
            linear_conv_kernel_dim=3,
            linear_value_head_dim=36,
            partial_rotary_factor=0.5,
        ),
        # It has one size for keys and values, and no bias on attention's output.
        for_llama_cpp={"linear_value_head_dim": 20, "attention_bias": False},
    ),
    "qwen35 yarn": DENSE.changed(
        rope_scaling={"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 64}
    ),
    "qwen35moe multimodal": multimodal(
        replace(MOE, weights=partial(routed_weights, routed=add_experts)),
        "Qwen3_5Moe",
        "qwen3_5_moe",
    ),
}
