"""Writes small embedding models and rerankers with random weights, and computes BERT in NumPy."""

import json
import math
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from bench.vocabulary import END_OF_TEXT, END_OF_TURN
from families.spec import RandomWeights
from tiny_models import BOS, FAMILIES, TEXT, write_model

CHARACTERS = string.ascii_lowercase + string.digits
WORDS = ["the", "clock", "sea", "tide", "keep", "light", "##house", "##er", "##ed", "##s"]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PIECES = [*CHARACTERS, *string.punctuation, *(f"##{c}" for c in CHARACTERS), *WORDS]
TOKENS = list(dict.fromkeys(SPECIAL + PIECES))

# No size is a multiple of a vector or a tile.
BERT = {
    "model_type": "bert",
    "architectures": ["BertModel"],
    "hidden_act": "gelu",
    "hidden_size": 66,
    "intermediate_size": 101,
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 300,
    "num_attention_heads": 3,
    "num_hidden_layers": 2,
    "type_vocab_size": 2,
    "vocab_size": len(TOKENS),
}
CROSS_ENCODER = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
PROMPTS = {"query": "Find: ", "document": ""}
QUERY = "Which clock shows the tide?"
TEXTS = ["Tide", TEXT, "", "[a,b]", *(TEXT[start : 3 * start] for start in range(5, 90, 9))]


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def update_json(path, **changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def word_piece(tokens=TOKENS, **normalizer):
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizer)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.post_processor = processors.BertProcessing(
        ("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"])
    )
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def write_modules(folder, pooling="mean", normalize=True):
    """As most published models have them, with a flag for each mode of pooling."""
    names = ["Transformer", "Pooling", "Normalize"][: 2 + normalize]
    modules = [
        {"idx": index, "name": str(index), "path": f"{index}_{name}" if index else ""}
        | {"type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(names)
    ]
    write_json(folder / "modules.json", modules)
    flags = {"mean": "mean_tokens", "cls": "cls_token", "last": "lasttoken"}
    width = json.loads((folder / "config.json").read_text())["hidden_size"]
    options = {f"pooling_mode_{flag}": name == pooling for name, flag in flags.items()}
    write_json(folder / "1_Pooling/config.json", options | {"word_embedding_dimension": width})
    write_json(folder / "config_sentence_transformers.json", {"prompts": PROMPTS})
    return folder


def bert_weights(config):
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    weights = RandomWeights()
    for name, rows in [
        ("word", config["vocab_size"]),
        ("position", config["max_position_embeddings"]),
        ("token_type", config["type_vocab_size"]),
    ]:
        weights.add(f"embeddings.{name}_embeddings.weight", (rows, hidden), 0.3)
    weights.norm("embeddings.LayerNorm", hidden, bias=True)
    for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"])):
        for name, outputs, inputs, gain in [
            ("attention.self.query", hidden, hidden, 2.0),
            ("attention.self.key", hidden, hidden, 1.0),
            ("attention.self.value", hidden, hidden, 1.0),
            ("attention.output.dense", hidden, hidden, 1.0),
            ("intermediate.dense", inner, hidden, 1.0),
            ("output.dense", hidden, inner, 1.0),
        ]:
            weights.linear(f"{layer}.{name}", outputs, inputs, bias=True, gain=gain)
        weights.norm(f"{layer}.attention.output.LayerNorm", hidden, bias=True)
        weights.norm(f"{layer}.output.LayerNorm", hidden, bias=True)
    weights.linear("pooler.dense", hidden, hidden, bias=True)
    if "id2label" not in config:
        return weights
    head = RandomWeights()
    head.linear("classifier", len(config["id2label"]), hidden, bias=True, gain=3.0)
    return {f"bert.{name}": values for name, values in weights.items()} | head


def write_bert(folder, **changes):
    """With nothing of sentence-transformers."""
    config = BERT | changes
    write_json(folder / "config.json", config)
    word_piece().save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
    positions = {"embeddings.position_ids": np.arange(config["max_position_embeddings"])[None]}
    save_file(bert_weights(config) | positions, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_embedder(folder, pooling="mean", normalize=True, **changes):
    return write_modules(write_bert(folder, **changes), pooling, normalize)


def write_reranker(folder, **changes):
    return write_bert(folder, **CROSS_ENCODER | changes)


def write_qwen3_embedder(folder, pooling="last"):
    """Like Qwen3-Embedding: no head or prefix, and after a text a token that is not EOS."""
    write_model(folder, FAMILIES["qwen3"])
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    weights = {name.removeprefix("model."): values for name, values in weights.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"$A {END_OF_TEXT}", special_tokens=[(END_OF_TEXT, BOS)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})
    update_json(folder / "tokenizer_config.json", pad_token=END_OF_TEXT, eos_token=END_OF_TURN)
    return write_modules(folder, pooling)


class NumpyBert:
    """One text at a time, in f64."""

    def __init__(self, folder, most_tokens=None):
        self.config = json.loads((folder / "config.json").read_text())
        stored = load_file(folder / "model.safetensors").items()
        self.weights = {name.removeprefix("bert."): v.astype(np.float64) for name, v in stored}
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        if most_tokens:
            self.tokenizer.enable_truncation(most_tokens)

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]

    def attend(self, x, name):
        shape = (len(x), self.config["num_attention_heads"], -1)
        q, k, v = (self.linear(x, f"{name}.{p}").reshape(shape) for p in ("query", "key", "value"))
        shares = np.exp(np.einsum("qhd,khd->hqk", q, k) / math.sqrt(q.shape[-1]))
        shares /= shares.sum(-1, keepdims=True)
        return np.einsum("hqk,khd->qhd", shares, v).reshape(x.shape)

    def states(self, *texts):
        encoded = self.tokenizer.encode(*texts)
        rows = {"word": encoded.ids, "token_type": encoded.type_ids}
        rows["position"] = range(len(encoded))
        x = sum(self.weights[f"embeddings.{t}_embeddings.weight"][r] for t, r in rows.items())
        x = self.norm(x, "embeddings")
        for layer in (f"encoder.layer.{i}" for i in range(self.config["num_hidden_layers"])):
            h = self.attend(x, f"{layer}.attention.self")
            h = self.linear(h, f"{layer}.attention.output.dense")
            x = self.norm(x + h, f"{layer}.attention.output")
            h = self.linear(x, f"{layer}.intermediate.dense")
            h *= (1 + np.vectorize(math.erf)(h / math.sqrt(2))) / 2
            x = self.norm(x + self.linear(h, f"{layer}.output.dense"), f"{layer}.output")
        return x

    def embed(self, texts, pooling="mean"):
        pool = {"mean": lambda x: x.mean(0), "cls": lambda x: x[0], "last": lambda x: x[-1]}
        return np.array([pool[pooling](self.states(text)) for text in texts])

    def logits(self, query, documents):
        first = np.array([self.states(query, document)[0] for document in documents])
        return self.linear(np.tanh(self.linear(first, "pooler.dense")), "classifier")[:, 0]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def embed(idaten, model, *args, texts=TEXTS, **options):
    output = idaten("embed", model, *texts, *args, **options).stdout
    return np.array([json.loads(line) for line in output.splitlines()], np.float32)


def rerank(idaten, model, *args, query=QUERY, documents=TEXTS):
    """The scores, in the order of the documents."""
    output = idaten("embed", model, *documents, "--rerank", query, "--json", *args).stdout
    ranking = sorted(map(json.loads, output.splitlines()), key=lambda entry: entry["index"])
    return np.array([entry["score"] for entry in ranking], np.float32)
