"""GPT-2."""

from families.spec import VOCABULARY_SIZE, RandomWeights, Spec


def gpt2_weights(config):
    hidden, inner = config["n_embd"], config["n_inner"]
    weights = RandomWeights()
    weights.add("transformer.wte.weight", (VOCABULARY_SIZE, hidden), 0.3)
    weights.add("transformer.wpe.weight", (config["n_positions"], hidden), 0.3)
    for layer in (f"transformer.h.{i}" for i in range(config["n_layer"])):
        weights.norm(f"{layer}.ln_1", hidden, bias=True)
        weights.norm(f"{layer}.ln_2", hidden, bias=True)
        for name, outputs, inputs in [
            ("attn.c_attn", 3 * hidden, hidden),
            ("attn.c_proj", hidden, hidden),
            ("mlp.c_fc", inner, hidden),
            ("mlp.c_proj", hidden, inner),
        ]:
            weights.linear(f"{layer}.{name}", outputs, inputs, bias=True, transposed=True)
    weights.norm("transformer.ln_f", hidden, bias=True)
    return weights


FAMILIES = {
    "gpt2": Spec(
        {
            "architectures": ["GPT2LMHeadModel"],
            "model_type": "gpt2",
            "activation_function": "gelu_new",
            "layer_norm_epsilon": 1e-5,
            "n_embd": 66,
            "n_head": 3,
            "n_inner": 101,
            "n_layer": 3,
            "n_positions": 1024,
        },
        gpt2_weights,
        template=None,
        block_sizes=lambda hidden: {"n_embd": hidden, "n_head": 4, "n_inner": 352},
    ),
}
