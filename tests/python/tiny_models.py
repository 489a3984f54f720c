"""Writes small Hugging Face model folders, with random weights or with chosen logits."""

import importlib
import json
import pkgutil

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

import families
from bench.vocabulary import END_OF_TEXT, END_OF_TURN, SPECIAL_TOKENS, make_vocabulary
from families.spec import VOCABULARY_SIZE

VOCABULARY = make_vocabulary(VOCABULARY_SIZE)
BOS, START_OF_TURN, END = (VOCABULARY.tokens.index(token) for token in SPECIAL_TOKENS)

# About 250 of these models' tokens: several pages of the KV cache, and a part of one.
TEXT = (
    "The lighthouse keeper kept two clocks. One showed the hour, and the other showed the tide. "
    "When they disagreed about supper he trusted the second, for the fish did too. In 1907 a "
    "storm took the first clock out to sea, and nobody on the island noticed until the spring."
)


def described(table):
    names = (f"families.{module.name}" for module in pkgutil.iter_modules(families.__path__))
    tables = (getattr(importlib.import_module(name), table, {}) for name in names)
    return {name: spec for specs in tables for name, spec in specs.items()}


FAMILIES = described("FAMILIES")
VARIANTS = FAMILIES | described("VARIANTS")
LLAMA = FAMILIES["llama"]


def quantisable(family, hidden=256):
    """The family with rows of whole 32-weight blocks. Q6_K also needs a multiple of 256."""
    return FAMILIES[family].changed(**FAMILIES[family].block_sizes(hidden))


def random_weights(spec):
    return spec.weights(spec.text_config)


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
    (folder / "config.json").write_text(json.dumps(spec.changed(**ids).config))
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
