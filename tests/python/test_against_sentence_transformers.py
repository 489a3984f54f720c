"""Embeddings and scores equal those of sentence-transformers, and llama.cpp runs the same files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from commands import quantize
from conftest import hub_refusal
from embedding_models import (
    QUERY,
    TEXTS,
    embed,
    rerank,
    unit,
    word_piece,
    write_embedder,
    write_qwen3_embedder,
    write_reranker,
)
from peers import llama_quantize
from tiny_models import TEXT

pytestmark = pytest.mark.full

ALL_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# The last is over every model's limit.
REAL_TEXTS = [*TEXTS, "Ein Café in 東京, naïve? 🏃", "Title [SEP] abstract", TEXT * 10]
EMBEDDERS = {
    "bert": write_embedder,
    "bert cls": lambda folder: write_embedder(folder, "cls", normalize=False),
    "qwen3": write_qwen3_embedder,
    "qwen3 mean": lambda folder: write_qwen3_embedder(folder, "mean"),
}


@pytest.fixture(scope="module")
def peer():
    import sentence_transformers

    return sentence_transformers


def require_hub(name):
    if reason := hub_refusal(name):
        pytest.skip(f"{name} is not available: {reason}")


def assert_within(actual, expected, tolerance):
    print(f"largest difference: {np.abs(actual - expected).max():.1e}")
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_all_minilm(idaten, peer):
    require_hub(ALL_MINILM)
    expected = peer.SentenceTransformer(ALL_MINILM).encode(REAL_TEXTS)
    assert_within(embed(idaten, f"hf:{ALL_MINILM}", "--truncate", texts=REAL_TEXTS), expected, 2e-6)


@pytest.mark.parametrize("type_name", ["q8_0", "q4_k_m"])
def test_quantised_all_minilm_loses_no_more_than_in_llama_cpp(idaten, tmp_path, type_name):
    require_hub(ALL_MINILM)
    floats = quantize(idaten, f"hf:{ALL_MINILM}", tmp_path / "f32.gguf", "f32")
    ours = quantize(idaten, floats, tmp_path / "ours.gguf", type_name)
    theirs = llama_quantize(floats, tmp_path / "theirs.gguf", type_name)
    decoded = quantize(idaten, ours, tmp_path / "decoded.gguf", "f32")
    texts = [*REAL_TEXTS[:-1], *TEXT.split(". "), *TEXT.split(", ")]
    exact = embed(idaten, floats, texts=texts)

    def loss(label, vectors):
        cosines = (unit(vectors) * exact).sum(axis=1)
        print(f"{type_name}, {label}: mean cosine {cosines.mean():.5f}, least {cosines.min():.5f}")
        return 1 - cosines.mean()

    loss("the weights alone", embed(idaten, decoded, texts=texts))
    own = loss("Idaten", embed(idaten, ours, texts=texts))
    for label, file in [("llama.cpp on our file", ours), ("llama.cpp on its own", theirs)]:
        assert own < 1.1 * loss(label, np.array(in_llama_cpp(file).embed(texts)))


def test_ms_marco_minilm(idaten, peer):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    require_hub(name)
    expected = peer.CrossEncoder(name).predict([(QUERY, text) for text in REAL_TEXTS])
    assert_within(rerank(idaten, f"hf:{name}", "--truncate", documents=REAL_TEXTS), expected, 5e-5)


@pytest.mark.parametrize("kind", EMBEDDERS)
def test_random_embedders_as_published_and_as_saved_today(idaten, peer, tmp_path, kind):
    folder = EMBEDDERS[kind](tmp_path / "published")
    model = peer.SentenceTransformer(str(folder))
    expected = model.encode(TEXTS, prompt_name="query")
    model.save(str(tmp_path / "saved"), create_model_card=False)
    tolerance = 2e-5 if kind.startswith("bert") else 2e-3  # A decoder's keys and values are f16.
    for source in [folder, tmp_path / "saved"]:
        assert_within(embed(idaten, source, "--prompt-name", "query"), expected, tolerance)


def test_a_random_reranker_as_published_and_as_saved_today(idaten, peer, tmp_path):
    folder = write_reranker(tmp_path / "published")
    model = peer.CrossEncoder(str(folder))
    expected = model.predict([(QUERY, text) for text in TEXTS])
    model.save(str(tmp_path / "saved"), create_model_card=False)
    for source in [folder, tmp_path / "saved"]:
        assert_within(rerank(idaten, source), expected, 2e-5)


def test_a_random_distilbert(idaten, peer, tmp_path):
    import torch
    from transformers import DistilBertConfig, DistilBertForMaskedLM

    torch.manual_seed(0)
    sizes = {"dim": 66, "hidden_dim": 101, "n_heads": 3, "n_layers": 2}
    config = DistilBertConfig(
        vocab_size=word_piece().get_vocab_size(), initializer_range=0.2, **sizes
    )
    DistilBertForMaskedLM(config).save_pretrained(tmp_path)
    word_piece().save(str(tmp_path / "tokenizer.json"))
    expected = peer.SentenceTransformer(str(tmp_path)).encode(TEXTS)
    assert_within(embed(idaten, tmp_path), expected, 2e-5)


def in_llama_cpp(path):
    from llama_cpp import Llama

    # With a batch of 300 tokens, all that the models have positions for, it aborts as it starts.
    return Llama(str(path), embedding=True, n_ctx=256, n_threads=1, verbose=False)


@pytest.mark.parametrize("kind", EMBEDDERS)
def test_llama_cpp_embeds_with_our_files(idaten, tmp_path, kind):
    file = quantize(idaten, EMBEDDERS[kind](tmp_path / "model"), tmp_path / "model.gguf", "f32")
    model = in_llama_cpp(file)
    expected = unit(np.array([model.embed(text) for text in TEXTS]))
    assert_within(unit(embed(idaten, file)), expected, 5e-3)


def test_llama_cpp_scores_with_our_files(idaten, tmp_path):
    identity = {"sbert_ce_default_activation_function": "torch.nn.Identity"}
    folder = write_reranker(tmp_path / "model", **identity)
    # llama.cpp gives every token the first type, so here the two types are alike.
    weights = load_file(folder / "model.safetensors")
    types = weights["bert.embeddings.token_type_embeddings.weight"]
    types[1] = types[0]
    save_file(weights, folder / "model.safetensors")
    file = quantize(idaten, folder, tmp_path / "model.gguf", "f32")
    model = in_llama_cpp(file)
    tokenize = model.tokenize
    model.tokenize = lambda text, **_: tokenize(text, special=True)
    expected = [model.embed(f"{QUERY}[SEP]{text}")[0] for text in TEXTS]
    assert_within(rerank(idaten, file), np.array(expected), 2e-2)
