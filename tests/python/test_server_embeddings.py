"""/v1/embeddings under OpenAI's client, and /v1/rerank."""

import base64
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import openai
import pytest
from numpy.testing import assert_array_equal

from commands import assert_error
from embedding_models import (
    QUERY,
    TEXTS,
    embed,
    rerank,
    word_piece,
    write_embedder,
    write_reranker,
)
from servers import serving
from tiny_models import TEXT


@contextlib.contextmanager
def served(idaten_path, folder):
    with (
        serving(idaten_path, folder, "-t", 2, "--name", "small") as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client,
    ):
        yield SimpleNamespace(folder=folder, server=server, client=client)


@pytest.fixture(scope="module")
def embedder(idaten_path, tmp_path_factory):
    with served(idaten_path, write_embedder(tmp_path_factory.mktemp("embedder"))) as model:
        yield model


@pytest.fixture(scope="module")
def reranker(idaten_path, tmp_path_factory):
    with served(idaten_path, write_reranker(tmp_path_factory.mktemp("reranker"))) as model:
        yield model


def vectors(model, inputs, **options):
    reply = model.client.embeddings.create(model="any", input=inputs, **options)
    assert [entry.index for entry in reply.data] == list(range(len(reply.data)))
    return np.float32([entry.embedding for entry in reply.data])


def post(server, path, **body):
    response = server.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    return response.status, json.loads(response.body)


def test_embeddings_equal_the_programs(idaten, embedder):
    expected = embed(idaten, embedder.folder)
    assert_array_equal(vectors(embedder, TEXTS), expected)  # The client asks for base64.
    assert_array_equal(vectors(embedder, TEXTS, encoding_format="float"), expected)
    assert_array_equal(vectors(embedder, TEXTS[0]), expected[:1])
    prompted = vectors(embedder, TEXTS, extra_body={"prompt_name": "query"})
    assert_array_equal(prompted, embed(idaten, embedder.folder, "--prompt-name", "query"))


@pytest.mark.parametrize("dimensions", [3, 4, 5])
def test_base64_is_padded(idaten, embedder, dimensions):
    expected = embed(idaten, embedder.folder, "--dimensions", dimensions, texts=["Tide"])
    reply = embedder.client.embeddings.create(
        model="any", input="Tide", dimensions=dimensions, encoding_format="base64"
    )
    assert reply.data[0].embedding == base64.b64encode(expected.tobytes()).decode()


def test_token_ids_get_the_special_tokens_that_they_lack(embedder):
    framed = [word_piece().encode(text).ids for text in TEXTS]
    expected = vectors(embedder, TEXTS)
    assert_array_equal(vectors(embedder, framed), expected)
    assert_array_equal(vectors(embedder, [ids[1:-1] for ids in framed]), expected)
    assert_array_equal(vectors(embedder, framed[1]), expected[1:2])


def test_usage_metrics_and_the_models_description(embedder):
    before = embedder.server.metrics()["idaten_prompt_tokens_total"]
    reply = embedder.client.embeddings.create(model="any", input=TEXTS)
    tokens = sum(len(word_piece().encode(text)) for text in TEXTS)
    assert (reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == (
        "small",
        tokens,
        tokens,
    )
    assert embedder.server.metrics()["idaten_prompt_tokens_total"] == before + tokens
    [model] = embedder.client.models.list()
    assert (model.id, model.max_model_len) == ("small", 300)


def test_concurrent_requests_get_the_same_bits(embedder):
    expected = vectors(embedder, TEXTS)
    picks = [
        np.random.default_rng(seed).integers(len(TEXTS), size=1 + seed % 9) for seed in range(48)
    ]
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(lambda pick: vectors(embedder, [TEXTS[i] for i in pick]), picks)
        for pick, reply in zip(picks, replies, strict=True):
            assert_array_equal(reply, expected[pick])


def test_a_long_text_is_cut_only_on_request(idaten, embedder):
    with pytest.raises(openai.BadRequestError, match=r"takes 300.*truncate") as caught:
        vectors(embedder, ["Tide", TEXT * 3])
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "input[1]")
    expected = embed(idaten, embedder.folder, "--truncate", texts=[TEXT * 3])
    assert_array_equal(vectors(embedder, TEXT * 3, extra_body={"truncate": True}), expected)


def test_rerank_orders_the_documents(idaten, reranker):
    scores = rerank(idaten, reranker.folder)
    order = np.argsort(-scores).tolist()
    status, reply = post(reranker.server, "/v1/rerank", query=QUERY, documents=TEXTS)
    assert status == 200
    assert [entry["index"] for entry in reply["results"]] == order
    assert_array_equal(np.float32([e["relevance_score"] for e in reply["results"]]), scores[order])
    assert reply["usage"]["total_tokens"] == sum(len(word_piece().encode(QUERY, t)) for t in TEXTS)

    documents = [{"text": text} for text in TEXTS]
    options = {"query": QUERY, "top_n": 2, "return_documents": True}
    _, best = post(reranker.server, "/v1/rerank", documents=documents, **options)
    assert [entry["document"] for entry in best["results"]] == [documents[i] for i in order[:2]]
    assert post(reranker.server, "/v1/rerank", documents=[], **options)[1]["results"] == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "input"),
        ({"input": []}, "input"),
        ({"input": 5}, "input"),
        ({"input": ["a"] * 2049}, "input"),
        ({"input": ["a", None]}, "input[1]"),
        ({"input": [5, -1]}, "input[1]"),
        ({"input": [[5], [100_000]]}, "input[1]"),
        ({"input": [5], "prompt_name": "query"}, "prompt_name"),
        ({"input": "a", "prompt_name": "other"}, "prompt_name"),
        ({"input": "a", "dimensions": 67}, "dimensions"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
        ({"input": "a", "truncate_prompt_tokens": 5}, "truncate_prompt_tokens"),
        ({"documents": ["a"]}, "query"),
        ({"query": "a", "documents": "b"}, "documents"),
        ({"query": "a", "documents": [{"image": "b"}]}, "documents[0].text"),
        ({"query": TEXT, "documents": ["a", TEXT]}, "documents[1]"),
        ({"query": "a", "documents": ["b"], "top_n": 0}, "top_n"),
    ],
)
def test_a_refusal_names_the_field(embedder, reranker, body, field):
    model, path = (reranker, "rerank") if "documents" in body else (embedder, "embeddings")
    status, reply = post(model.server, f"/v1/{path}", **body)
    assert (status, reply["error"]["param"]) == (400, field)


def test_each_endpoint_says_what_the_model_is_for(embedder, reranker, serve_scripted):
    generating = [
        "chat/completions",
        "completions",
        "responses",
        "messages",
        "messages/count_tokens",
    ]
    with serve_scripted() as generator:
        for server, own, others in [
            (generator, "chat/completions", ["embeddings", "rerank"]),
            (embedder.server, "embeddings", ["rerank", *generating]),
            (reranker.server, "rerank", ["embeddings", *generating]),
        ]:
            for path in others:
                status, reply = post(server, f"/v1/{path}")
                assert status == 400
                assert f"/v1/{own}" in reply["error"]["message"]


def test_an_option_of_generation_is_refused(idaten, embedder):
    result = idaten("serve", embedder.folder, "--port", 0, "--temp", 0, check=False, timeout=60)
    result.stdout = result.stdout.partition(b"\n")[2]  # It listens before it loads.
    assert_error(result, "--temp is for a model that generates")
