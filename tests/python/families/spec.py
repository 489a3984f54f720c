"""What a tiny model is described with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bench.vocabulary import CHAT_TEMPLATE

VOCABULARY_SIZE = 333
# Sharp attention makes a wrong rotation or mask change the logits a great deal.
QUERY_GAIN = 2.0


class RandomWeights(dict):
    """Scaled to keep activations near 1, so that every weight shows in the logits."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def add(self, name, shape, deviation, mean=0.0):
        self[name] = self.random.normal(mean, deviation, shape).astype(np.float32)

    def linear(self, name, outputs, inputs, bias=False, gain=1.0, transposed=False):
        shape = (inputs, outputs) if transposed else (outputs, inputs)
        self.add(f"{name}.weight", shape, gain / np.sqrt(inputs))
        if bias:
            self.add(f"{name}.bias", outputs, 0.3)

    def norm(self, name, size, bias=False):
        self.add(f"{name}.weight", size, 0.2, mean=1.0)
        if bias:
            self.add(f"{name}.bias", size, 0.3)


def decoder(name, hidden, heads, kv_heads, feed_forward, **config):
    return {
        "architectures": [f"{name}ForCausalLM"],
        "model_type": name.lower(),
        "hidden_act": "silu",
        "hidden_size": hidden,
        "intermediate_size": feed_forward,
        "max_position_embeddings": 1024,
        "num_attention_heads": heads,
        "num_hidden_layers": 3,
        "num_key_value_heads": kv_heads,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500.0,
        "tie_word_embeddings": False,
    } | config


def head_size(config):
    return config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])


def add_attention(weights, layer, config, qkv_bias=False, normalises_heads=False):
    hidden, head, bias = config["hidden_size"], head_size(config), config.get("attention_bias")
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    weights.linear(f"{layer}.self_attn.q_proj", queries, hidden, bias or qkv_bias, QUERY_GAIN)
    weights.linear(f"{layer}.self_attn.k_proj", keys, hidden, bias or qkv_bias)
    weights.linear(f"{layer}.self_attn.v_proj", keys, hidden, bias or qkv_bias)
    weights.linear(f"{layer}.self_attn.o_proj", hidden, queries, bias)
    if normalises_heads:
        weights.add(f"{layer}.self_attn.q_norm.weight", head, 0.4, mean=QUERY_GAIN)
        weights.norm(f"{layer}.self_attn.k_norm", head)


def add_mlp(weights, layer, config):
    hidden, inner, bias = config["hidden_size"], config["intermediate_size"], config.get("mlp_bias")
    weights.linear(f"{layer}.mlp.gate_proj", inner, hidden, bias)
    weights.linear(f"{layer}.mlp.up_proj", inner, hidden, bias)
    weights.linear(f"{layer}.mlp.down_proj", hidden, inner, bias)


def decoder_weights(config, attention=add_attention, mlp=add_mlp):
    """Llama's, or with other halves of a layer: functions of (weights, layer's name, config)."""
    hidden = config["hidden_size"]
    weights = RandomWeights()
    weights.add("model.embed_tokens.weight", (VOCABULARY_SIZE, hidden), 0.3)
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        weights.norm(f"{layer}.input_layernorm", hidden)
        attention(weights, layer, config)
        weights.norm(f"{layer}.post_attention_layernorm", hidden)
        mlp(weights, layer, config)
    weights.norm("model.norm", hidden)
    if not config["tie_word_embeddings"]:
        weights.linear("lm_head", VOCABULARY_SIZE, hidden, gain=3.0)
    return weights


def longrope(pairs):
    short = np.linspace(1, 2, pairs)
    return {"type": "longrope", "short_factor": list(short), "long_factor": list(short**4)}


def whole_blocks(hidden):
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": hidden // 4}
    return {"hidden_size": hidden, "intermediate_size": 352, **heads}


@dataclass(frozen=True)
class Spec:
    config: dict  # What config.json holds beyond the vocabulary.
    weights: Callable = decoder_weights  # From the language model's config to the tensors.
    adds_bos: bool = False
    template: str | None = CHAT_TEMPLATE
    # From a hidden size to the settings that make every row whole blocks of 32 weights.
    block_sizes: Callable = whole_blocks
    # Settings for which llama.cpp follows transformers, where it would not with the above.
    for_llama_cpp: dict = field(default_factory=dict)
    # For a family that transformers lacks: from a Spec to one that it has, with the same logits.
    equivalent: Callable | None = None

    @property
    def text_config(self):
        return self.config.get("text_config", self.config)

    def changed(self, **settings):
        """With other settings of the language model."""
        if "text_config" in self.config:
            settings = {"text_config": self.text_config | settings}
        return replace(self, config=self.config | settings)
