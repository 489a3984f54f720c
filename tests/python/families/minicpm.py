"""MiniCPM, which transformers knows only as a Llama with the factors in its weights."""

from families.spec import Spec, decoder, decoder_weights, longrope

FACTORS = {"scale_emb": 12, "scale_depth": 1.4, "dim_model_base": 32}


def minicpm_weights(config):
    weights = decoder_weights(config)
    weights["model.embed_tokens.weight"] /= 8
    return weights


def as_llama(spec):
    config, weights = spec.config, minicpm_weights(spec.config)
    head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    weights["lm_head.weight"] = head / (config["hidden_size"] / config["dim_model_base"])
    weights["model.embed_tokens.weight"] *= config["scale_emb"]
    for name in weights:
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            weights[name] *= config["scale_depth"] / config["num_hidden_layers"] ** 0.5
    llama = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
    return Spec(config | llama | {"tie_word_embeddings": False}, lambda _: weights)


MINICPM = Spec(
    decoder("MiniCPM", 78, 3, 1, 103, tie_word_embeddings=True, **FACTORS),
    minicpm_weights,
    adds_bos=True,
    equivalent=as_llama,
)
FAMILIES = {"minicpm": MINICPM}
VARIANTS = {
    "minicpm longrope": MINICPM.changed(
        model_type=None,
        tie_word_embeddings=False,
        rms_norm_eps=0.05,  # Large enough to show if it is scaled wrongly.
        scale_depth=0.7,
        rope_scaling=longrope(13) | {"original_max_position_embeddings": 100},
    )
}
