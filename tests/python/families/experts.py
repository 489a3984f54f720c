"""Qwen3-MoE, Mixtral and gpt-oss."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from families.spec import Spec, add_attention, add_mlp, decoder, decoder_weights, whole_blocks

ROUTED_CHANNELS = 8
# The values of MXFP4's sixteen codes.
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def with_steady_routing(weights, transposed=False):
    """Has the routers read only some channels, which only the embedding writes, in a few bits.

    Otherwise any rounding now and then swaps a token's last expert for the next, and then no two
    engines agree closely. `transposed` is for fused experts that are [depth, columns].
    """
    routed = slice(ROUTED_CHANNELS)
    for name, values in weights.items():
        if name.endswith("embed_tokens.weight"):
            values[:, routed] = np.round(values[:, routed] * 64) / 64
        elif re.search(r"\.(gate|router|router\.proj)\.weight$", name):
            values[:, ROUTED_CHANNELS:] = 0
            values *= 4 * np.sqrt(values.shape[1] / ROUTED_CHANNELS)
        elif re.search(r"\.(o_proj|out_proj|down_proj|w2)\b|down_proj_bias", name):
            outputs_last = name.endswith("bias") or (transposed and values.ndim == 3)
            np.moveaxis(values, -1 if outputs_last else -2, 0)[routed] = 0
    return weights


def mixture_weights(attention=add_attention, *, mlp, transposed=False):
    return lambda config: with_steady_routing(decoder_weights(config, attention, mlp), transposed)


def sizes(config):
    experts = config.get("num_experts") or config["num_local_experts"]
    width = config.get("moe_intermediate_size") or config["intermediate_size"]
    return experts, config["hidden_size"], width


def add_experts(weights, layer, config, block="mlp", names=("gate_proj", "up_proj", "down_proj")):
    """One by one, as the published checkpoints have them."""
    if int(layer.rpartition(".")[2]) in config.get("mlp_only_layers", []):
        add_mlp(weights, layer, config)
        return
    experts, hidden, width = sizes(config)
    weights.linear(f"{layer}.{block}.gate", experts, hidden)
    for expert in (f"{layer}.{block}.experts.{i}" for i in range(experts)):
        weights.linear(f"{expert}.{names[0]}", width, hidden)
        weights.linear(f"{expert}.{names[1]}", width, hidden)
        weights.linear(f"{expert}.{names[2]}", hidden, width)


def add_fused_experts(weights, layer, config):
    """As transformers holds them."""
    experts, hidden, width = sizes(config)
    weights.linear(f"{layer}.mlp.gate", experts, hidden)
    weights.add(f"{layer}.mlp.experts.gate_up_proj", (experts, 2 * width, hidden), hidden**-0.5)
    weights.add(f"{layer}.mlp.experts.down_proj", (experts, hidden, width), width**-0.5)


def add_attention_with_sinks(weights, layer, config):
    add_attention(weights, layer, config)
    weights.add(f"{layer}.self_attn.sinks", config["num_attention_heads"], 2.0, mean=2.0)


def add_gpt_oss_experts(weights, layer, config, steady=True):
    experts, hidden, width = sizes(config)
    weights.linear(f"{layer}.mlp.router", experts, hidden)
    weights.add(f"{layer}.mlp.router.bias", experts, 0.1)
    if steady:
        # Beside any other bias, the order of the experts depends on the rounding of the norm.
        bias = weights[f"{layer}.mlp.router.bias"]
        bias[:] = np.where(bias == bias.min(), -100, 0)
    name = f"{layer}.mlp.experts"
    # Wide enough for one sum in twenty to reach the clamp at 7.
    weights.add(f"{name}.gate_up_proj", (experts, hidden, 2 * width), hidden**-0.5)
    weights.add(f"{name}.gate_up_proj_bias", (experts, 2 * width), 3.5)
    weights.add(f"{name}.down_proj", (experts, width, hidden), 0.08 * width**-0.5)
    weights.add(f"{name}.down_proj_bias", (experts, hidden), 0.3)


def in_mxfp4(weights):
    """gpt-oss's tensors with random MXFP4 experts: as they are published, and as floats."""
    packed, floats = dict(weights), dict(weights)
    for name in (name for name in weights if name.endswith("_proj")):
        experts, depth, columns = packed.pop(name).shape
        codes = weights.random.integers(0, 16, (experts, columns, depth // 32, 32), np.uint8)
        codes[~weights[name].any(axis=1)] = 0
        usual = round(np.log2(weights[name].std() / E2M1.std()))
        powers = weights.random.integers(usual - 1, usual + 1, codes.shape[:3])
        packed[f"{name}_blocks"] = codes[..., 0::2] | codes[..., 1::2] << 4
        packed[f"{name}_scales"] = (powers + 127).astype(np.uint8)
        values = np.ldexp(E2M1[codes], powers[..., None]).reshape(experts, columns, depth)
        floats[name] = np.ascontiguousarray(values.transpose(0, 2, 1), np.float32)
    return packed, floats


def narrow_blocks(key):
    return lambda hidden: whole_blocks(hidden) | {key: 96}


qwen3_attention = partial(add_attention, normalises_heads=True)
add_mixtral_experts = partial(add_experts, block="block_sparse_moe", names=("w1", "w3", "w2"))
YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 64}

QWEN = Spec(
    decoder("Qwen3Moe", 76, 6, 2, 109, head_dim=20, model_type="qwen3_moe")
    | {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 37}
    | {"norm_topk_prob": True},
    mixture_weights(qwen3_attention, mlp=add_experts),
    block_sizes=narrow_blocks("moe_intermediate_size"),
)
MIXTRAL = Spec(
    decoder("Mixtral", 84, 6, 3, 71, num_local_experts=8, num_experts_per_tok=2),
    mixture_weights(mlp=add_mixtral_experts),
    adds_bos=True,
    block_sizes=narrow_blocks("intermediate_size"),
    for_llama_cpp={"sliding_window": None},
)
GPT_OSS = Spec(
    decoder("GptOss", 72, 6, 2, 43, head_dim=20, model_type="gpt_oss", attention_bias=True)
    | {"num_local_experts": 5, "num_experts_per_tok": 2, "sliding_window": 37}
    | {"rope_scaling": YARN | {"truncate": False}},
    mixture_weights(add_attention_with_sinks, mlp=add_gpt_oss_experts, transposed=True),
    block_sizes=narrow_blocks("intermediate_size"),
    # llama.cpp always rounds the ends of YaRN's ramp.
    for_llama_cpp={"rope_scaling": YARN | {"truncate": True}},
)
FAMILIES = {"qwen3moe": QWEN, "mixtral": MIXTRAL, "gpt-oss": GPT_OSS}
VARIANTS = {
    "gpt-oss router bias": replace(
        GPT_OSS,
        weights=mixture_weights(
            add_attention_with_sinks,
            mlp=partial(add_gpt_oss_experts, steady=False),
            transposed=True,
        ),
    ),
    "qwen3moe fused": replace(
        QWEN, weights=mixture_weights(qwen3_attention, mlp=add_fused_experts)
    ),
    "qwen3moe options": replace(
        QWEN.changed(
            norm_topk_prob=False, mlp_only_layers=[1], use_sliding_window=True, sliding_window=37
        ),
        # It implements none of them.
        for_llama_cpp={"norm_topk_prob": True, "mlp_only_layers": [], "use_sliding_window": False},
    ),
    "mixtral fused window": replace(
        MIXTRAL.changed(sliding_window=37), weights=mixture_weights(mlp=add_fused_experts)
    ),
    "gpt-oss listed layers": GPT_OSS.changed(
        layer_types=["full_attention", "sliding_attention", "sliding_attention"]
    ),
}
