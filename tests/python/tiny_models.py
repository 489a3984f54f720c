"""Writes small Hugging Face model folders, with random weights or with chosen logits."""

import json
from dataclasses import dataclass, replace

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from bench.vocabulary import (
    CHAT_TEMPLATE,
    END_OF_TEXT,
    END_OF_TURN,
    SPECIAL_TOKENS,
    make_vocabulary,
)

VOCABULARY_SIZE = 333
VOCABULARY = make_vocabulary(VOCABULARY_SIZE)
BOS, START_OF_TURN, END = (VOCABULARY.tokens.index(token) for token in SPECIAL_TOKENS)

# About 250 of these models' tokens: several pages of the KV cache, and a part of one.
TEXT = (
    "The lighthouse keeper kept two clocks. One showed the hour, and the other showed the tide. "
    "When they disagreed about supper he trusted the second, for the fish did too. In 1907 a "
    "storm took the first clock out to sea, and nobody on the island noticed until the spring."
)


@dataclass(frozen=True)
class Spec:
    config: dict  # What config.json holds beyond the vocabulary.
    adds_bos: bool = False
    template: str | None = CHAT_TEMPLATE

    def changed(self, **config):
        return replace(self, config=self.config | config)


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


# No size is a multiple of a vector, a tile or a quantisation block.
FAMILIES = {
    "qwen3": Spec(decoder("Qwen3", 76, 6, 2, 109, head_dim=20)),
    "qwen2": Spec(decoder("Qwen2", 90, 5, 1, 131, tie_word_embeddings=True)),
    "llama": Spec(decoder("Llama", 78, 3, 3, 103), adds_bos=True),
    "mistral": Spec(decoder("Mistral", 84, 6, 3, 99, sliding_window=37), adds_bos=True),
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
        template=None,
    ),
}
LLAMA = FAMILIES["llama"]
STRETCH = {"factor": 16.0, "original_max_position_embeddings": 64}
ROPE_SCALINGS = {
    "linear": {"type": "linear", "factor": 4.0},  # The oldest spelling of `rope_type`.
    "llama3": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **STRETCH},
    "yarn": {"rope_type": "yarn", **STRETCH},
    # Within max_position_embeddings, this one must change nothing.
    "dynamic": {"rope_type": "dynamic", "factor": 4.0},
}
VARIANTS = FAMILIES | {
    "qwen3 tied": FAMILIES["qwen3"].changed(tie_word_embeddings=True),
    "qwen2 untied": FAMILIES["qwen2"].changed(tie_word_embeddings=False),
    "llama tied": LLAMA.changed(tie_word_embeddings=True, num_key_value_heads=1),
    "llama biases": LLAMA.changed(attention_bias=True, mlp_bias=True),
    "llama wide heads": LLAMA.changed(head_dim=34),
    "mistral no window": FAMILIES["mistral"].changed(sliding_window=None),
    **{f"llama {name}": LLAMA.changed(rope_scaling=rope) for name, rope in ROPE_SCALINGS.items()},
}


def quantisable(family, hidden=256):
    """The family with rows of whole 32-weight blocks. Q6_K also needs a multiple of 256."""
    if family == "gpt2":
        return FAMILIES[family].changed(n_embd=hidden, n_head=4, n_inner=352)
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": hidden // 4}
    return FAMILIES[family].changed(hidden_size=hidden, intermediate_size=352, **heads)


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


# Sharp attention makes a wrong rotation or mask change the logits a great deal.
QUERY_GAIN = 2.0


def decoder_weights(config):
    family, hidden, inner = config["model_type"], config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", hidden // config["num_attention_heads"])
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    qkv_bias = attention_bias or family == "qwen2"

    weights = RandomWeights()
    weights.add("model.embed_tokens.weight", (VOCABULARY_SIZE, hidden), 0.3)
    for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        weights.norm(f"{layer}.input_layernorm", hidden)
        weights.linear(f"{layer}.self_attn.q_proj", queries, hidden, qkv_bias, QUERY_GAIN)
        weights.linear(f"{layer}.self_attn.k_proj", keys, hidden, qkv_bias)
        weights.linear(f"{layer}.self_attn.v_proj", keys, hidden, qkv_bias)
        weights.linear(f"{layer}.self_attn.o_proj", hidden, queries, attention_bias)
        if family == "qwen3":
            weights.add(f"{layer}.self_attn.q_norm.weight", head, 0.4, mean=QUERY_GAIN)
            weights.norm(f"{layer}.self_attn.k_norm", head)
        weights.norm(f"{layer}.post_attention_layernorm", hidden)
        weights.linear(f"{layer}.mlp.gate_proj", inner, hidden, mlp_bias)
        weights.linear(f"{layer}.mlp.up_proj", inner, hidden, mlp_bias)
        weights.linear(f"{layer}.mlp.down_proj", hidden, inner, mlp_bias)
    weights.norm("model.norm", hidden)
    if not config["tie_word_embeddings"]:
        weights.linear("lm_head", VOCABULARY_SIZE, hidden, gain=3.0)
    return weights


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


def random_weights(spec):
    return (gpt2_weights if spec.config["model_type"] == "gpt2" else decoder_weights)(spec.config)


def write_tokenizer(folder, spec):
    ids = {token: index for index, token in enumerate(VOCABULARY.tokens)}
    tokenizer = Tokenizer(models.BPE(ids, VOCABULARY.merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    if spec.adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{END_OF_TEXT} $A", special_tokens=[(END_OF_TEXT, BOS)]
        )
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": END_OF_TEXT, "eos_token": END_OF_TURN, "add_bos_token": spec.adds_bos}
    template = {"chat_template": spec.template} if spec.template else {}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | template))


def write_shards(folder, weights, count):
    """Deals the tensors out in turn, so that every layer spans the shards."""
    files = [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]
    places = {name: files[i % count] for i, name in enumerate(weights)}
    for file in files:
        save_file({name: weights[name] for name in weights if places[name] == file}, folder / file)
    index = {"metadata": {}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def write_model(folder, spec=FAMILIES["qwen3"], weights=None, shards=1):
    folder.mkdir(parents=True, exist_ok=True)
    ids = {"vocab_size": VOCABULARY_SIZE, "bos_token_id": BOS, "eos_token_id": END}
    (folder / "config.json").write_text(json.dumps(spec.config | ids))
    write_tokenizer(folder, spec)
    weights = weights or random_weights(spec)
    if shards == 1:
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    else:
        write_shards(folder, weights, shards)
    return folder


def write_bigram_model(folder, successors, otherwise, context=4096):
    """A model whose logits depend only on the last token, so that a test can choose its answer.

    `successors` maps a token to the next one's {token: logit}, and `otherwise` is that for all the
    others. Tokens that are left out get -100.
    """
    size = VOCABULARY_SIZE
    spec = FAMILIES["qwen3"].changed(
        hidden_size=size, num_hidden_layers=1, rms_norm_eps=1e-9, max_position_embeddings=context
    )
    head = np.full((size, size), -100, np.float32)
    for last in range(size):
        for token, logit in successors.get(last, otherwise).items():
            head[token, last] = logit
    # The layer adds nothing, and the final norm turns the embedding back into a one-hot vector.
    weights = {name: np.zeros_like(values) for name, values in random_weights(spec).items()} | {
        "model.embed_tokens.weight": np.eye(size, dtype=np.float32),
        "model.norm.weight": np.full(size, size**-0.5, np.float32),
        "lm_head.weight": head,
    }
    return write_model(folder, spec, weights)


def write_scripted_model(folder, answer):
    """Says the bytes of `answer`, which must all differ, one a token, and then ends its turn."""
    assert len(set(answer)) == len(answer)
    successors = {last: {token: 0} for last, token in zip(answer, [*answer[1:], END], strict=True)}
    return write_bigram_model(folder, successors, otherwise={answer[0]: 0})
