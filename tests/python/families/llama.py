"""Llama, Mistral, Qwen2, Qwen3 and SmolLM3."""

from dataclasses import replace
from functools import partial

from families.spec import Spec, add_attention, decoder, decoder_weights

qwen2_weights = partial(decoder_weights, attention=partial(add_attention, qkv_bias=True))
qwen3_weights = partial(decoder_weights, attention=partial(add_attention, normalises_heads=True))

# No size is a multiple of a vector, a tile or a quantisation block.
FAMILIES = {
    "qwen3": Spec(decoder("Qwen3", 76, 6, 2, 109, head_dim=20), qwen3_weights),
    "qwen2": Spec(decoder("Qwen2", 90, 5, 1, 131, tie_word_embeddings=True), qwen2_weights),
    "llama": Spec(decoder("Llama", 78, 3, 3, 103), adds_bos=True),
    "mistral": Spec(
        decoder("Mistral", 84, 6, 3, 99, sliding_window=37),
        adds_bos=True,
        for_llama_cpp={"sliding_window": None},  # It ignores a window in the llama architecture.
    ),
    "smollm3": Spec(decoder("SmolLM3", 72, 4, 2, 107, num_hidden_layers=5, pad_token_id=None)),
}
LLAMA = FAMILIES["llama"]
STRETCH = {"factor": 16.0, "original_max_position_embeddings": 64}
ROPE_SCALINGS = {
    "linear": {"type": "linear", "factor": 4.0},  # The oldest spelling of `rope_type`.
    "llama3": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCH},
    "yarn": {"rope_type": "yarn", **STRETCH},
    "tuned yarn": {"rope_type": "yarn", "mscale": 1.0, "mscale_all_dim": 0.5, **STRETCH},
    "proportional": {"rope_type": "proportional", "partial_rotary_factor": 0.5, "factor": 2.0},
    # Within max_position_embeddings, this one must change nothing.
    "dynamic": {"rope_type": "dynamic", "factor": 4.0},
}
VARIANTS = {
    "qwen3 tied": FAMILIES["qwen3"].changed(tie_word_embeddings=True),
    "qwen2 untied": FAMILIES["qwen2"].changed(tie_word_embeddings=False),
    "llama tied": LLAMA.changed(tie_word_embeddings=True, num_key_value_heads=1),
    "llama biases": LLAMA.changed(attention_bias=True, mlp_bias=True),
    "llama wide heads": LLAMA.changed(head_dim=34),
    "mistral no window": FAMILIES["mistral"].changed(sliding_window=None),
    # llama.cpp has settings for neither of these.
    "llama smooth yarn": replace(
        LLAMA.changed(rope_scaling=ROPE_SCALINGS["yarn"] | {"truncate": False, "beta_fast": 4}),
        for_llama_cpp={"rope_scaling": ROPE_SCALINGS["yarn"]},
    ),
    "smollm3 listed": replace(
        FAMILIES["smollm3"].changed(no_rope_layers=[0, 1, 1, 1, 0]),
        for_llama_cpp={"no_rope_layers": [1, 1, 1, 0, 1]},
    ),
    **{f"llama {name}": LLAMA.changed(rope_scaling=rope) for name, rope in ROPE_SCALINGS.items()},
}
