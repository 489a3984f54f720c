"""Phi-3 and Phi-4."""

from functools import partial

from families.spec import QUERY_GAIN, Spec, decoder, decoder_weights, head_size, longrope


def add_fused_attention(weights, layer, config):
    hidden, head = config["hidden_size"], head_size(config)
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    weights.linear(f"{layer}.self_attn.qkv_proj", queries + 2 * keys, hidden)
    weights[f"{layer}.self_attn.qkv_proj.weight"][:queries] *= QUERY_GAIN
    weights.linear(f"{layer}.self_attn.o_proj", hidden, queries)


def add_fused_mlp(weights, layer, config):
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    weights.linear(f"{layer}.mlp.gate_up_proj", 2 * inner, hidden)
    weights.linear(f"{layer}.mlp.down_proj", hidden, inner)


def phi(original_context, **settings):
    """Like Phi-4-mini, it turns only a part of each head."""
    config = decoder("Phi3", 84, 3, 1, 101, pad_token_id=None, partial_rotary_factor=0.5)
    stretch = {"original_max_position_embeddings": original_context, "rope_scaling": longrope(7)}
    return Spec(
        config | stretch | settings,
        partial(decoder_weights, attention=add_fused_attention, mlp=add_fused_mlp),
        block_sizes=lambda hidden: {
            "hidden_size": hidden,
            "intermediate_size": 352,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "rope_scaling": longrope(hidden // 16),
        },
        for_llama_cpp={"sliding_window": None},  # It ignores Phi's window.
    )


# The tests' text is longer than this original context, and their prompts are shorter.
FAMILIES = {"phi3": phi(100)}
VARIANTS = {
    "phi3 short": phi(512, tie_word_embeddings=True),
    "phi3 su": phi(100, rope_scaling=longrope(7) | {"type": "su", "attention_factor": 1.1}),
    "phi3 window": phi(1024, rope_scaling=None, partial_rotary_factor=1.0, sliding_window=37),
}
