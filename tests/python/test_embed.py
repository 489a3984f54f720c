"""`idaten embed` and the Python classes, on small random models."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

import idaten as package
from commands import assert_error, json_output, quantize
from embedding_models import (
    PROMPTS,
    QUERY,
    TEXTS,
    NumpyBert,
    embed,
    rerank,
    unit,
    update_json,
    write_bert,
    write_embedder,
    write_json,
    write_qwen3_embedder,
    write_reranker,
)
from mock_hub import REPOSITORY, MockHub
from tiny_models import TEXT, write_model

IDENTITY = "torch.nn.modules.linear.Identity"
WRITERS = {"bert": write_embedder, "qwen3": write_qwen3_embedder, "reranker": write_reranker}


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=2e-5)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    writers = WRITERS | {"generator": write_model}
    return {name: write(tmp_path_factory.mktemp(name)) for name, write in writers.items()}


def results(idaten, kind, model, *args, texts=TEXTS):
    if kind == "reranker":
        return rerank(idaten, model, *args, documents=texts)
    return embed(idaten, model, *args, texts=texts)


@pytest.mark.parametrize(
    ("pooling", "normalize"), [("mean", True), ("mean", False), ("cls", True), ("last", False)]
)
def test_the_declared_pooling_is_used(idaten, tmp_path, pooling, normalize):
    folder = write_embedder(tmp_path, pooling, normalize)
    expected = NumpyBert(folder).embed(TEXTS, pooling)
    assert_close(embed(idaten, folder), unit(expected) if normalize else expected)


def test_a_plain_bert_gives_the_mean(idaten, tmp_path):
    assert_close(embed(idaten, write_bert(tmp_path)), NumpyBert(tmp_path).embed(TEXTS))


def test_a_folder_that_has_lost_its_list_of_modules_is_refused(idaten, tmp_path):
    (write_embedder(tmp_path, "cls") / "modules.json").unlink()
    assert_error(idaten("embed", tmp_path, "a", check=False), "no modules.json")


def test_the_names_of_the_first_checkpoints_are_read(idaten, tmp_path):
    expected = embed(idaten, write_bert(tmp_path))
    weights = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v
        for name, v in load_file(tmp_path / "model.safetensors").items()
    }
    weights["cls.predictions.bias"] = np.zeros(3, np.float32)
    save_file(weights, tmp_path / "model.safetensors")
    assert_array_equal(embed(idaten, tmp_path), expected)


def test_a_score_has_a_sigmoid_unless_the_model_declares_none(idaten, tmp_path):
    logits = NumpyBert(write_reranker(tmp_path)).logits(QUERY, TEXTS)
    assert_close(rerank(idaten, tmp_path), 1 / (1 + np.exp(-logits)))
    update_json(tmp_path / "config.json", sentence_transformers={"activation_fn": IDENTITY})
    assert_close(rerank(idaten, tmp_path), logits)


def test_a_decoders_embedding_is_what_its_head_would_see(idaten, folders):
    generator = package.LLM(folders["generator"], threads=1)
    head = load_file(folders["generator"] / "model.safetensors")["lm_head.weight"]
    texts = [text + "<|endoftext|>" for text in TEXTS]
    logits = np.array([generator.logits(text, last_only=True) for text in texts])
    assert_close(unit(embed(idaten, folders["qwen3"]) @ head.T), unit(logits))


@pytest.mark.parametrize("kind", [*WRITERS, "qwen3 mean"])
def test_bits_depend_on_the_text_alone(idaten, folders, tmp_path, kind):
    model = folders.get(kind) or write_qwen3_embedder(tmp_path, "mean")
    expected = results(idaten, kind, model, "-t", 1)
    for args in [
        ("-t", 3),
        ("--prefill-chunk", 1),
        ("--prefill-chunk", 70),
        ("--numa", 2, "-t", 2),
    ]:
        assert_array_equal(results(idaten, kind, model, *args), expected)
    assert_array_equal(
        results(idaten, kind, model, texts=TEXTS[::-1] * 3)[::-1][: len(TEXTS)], expected
    )


@pytest.mark.parametrize("kind", WRITERS)
def test_a_gguf_file_keeps_all_that_the_folder_declares(idaten, tmp_path, kind):
    folder = WRITERS[kind](tmp_path / "model")
    update_json(folder / "sentence_bert_config.json", max_seq_length=40)
    update_json(
        folder / "config_sentence_transformers.json", prompts=PROMPTS, default_prompt_name="query"
    )
    file = quantize(idaten, folder, tmp_path / "model.gguf", "f32")
    expected = results(idaten, kind, folder, "--truncate")
    assert_array_equal(results(idaten, kind, file, "--truncate"), expected)
    assert json_output(idaten, "inspect", file)["embedding"]["prompts"] == PROMPTS


@pytest.mark.parametrize(
    ("type_name", "least"), [("f16", 0.9999), ("q8_0", 0.999), ("q4_k_m", 0.95)]
)
def test_quantised_weights_give_nearly_the_same(idaten, tmp_path, type_name, least):
    folder = write_embedder(tmp_path, hidden_size=256, num_attention_heads=4, intermediate_size=96)
    actual = embed(idaten, quantize(idaten, folder, tmp_path / "model.gguf", type_name))
    assert (actual * embed(idaten, folder)).sum(axis=1).min() > least
    assert_array_equal(embed(idaten, folder, "--quant", type_name, "--prefill-chunk", 1), actual)


def test_a_download_brings_the_modules(idaten, folders, tmp_path):
    folder = folders["bert"]
    files = (path for path in folder.rglob("*") if path.is_file())
    hub = MockHub({path.relative_to(folder).as_posix(): path.read_bytes() for path in files})
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path, "HF_HOME": tmp_path, "no_proxy": "*"}
    try:
        actual = embed(idaten, f"hf:{REPOSITORY}", "--prompt-name", "query", env=env)
    finally:
        hub.close()
    assert_array_equal(actual, embed(idaten, folder, "--prompt-name", "query"))


def test_prompts_and_dimensions(idaten, tmp_path):
    reference = NumpyBert(write_embedder(tmp_path))
    plain, prompted = (reference.embed([start + t for t in TEXTS]) for start in ("", "Find: "))
    assert_close(embed(idaten, tmp_path, "--dimensions", 7), unit(plain[:, :7]))
    assert_close(embed(idaten, tmp_path, "--prompt", "Find: "), unit(prompted))
    assert_close(embed(idaten, tmp_path, "--prompt-name", "query"), unit(prompted))
    update_json(tmp_path / "config_sentence_transformers.json", default_prompt_name="query")
    assert_close(embed(idaten, tmp_path), unit(prompted))
    assert_close(embed(idaten, tmp_path, "--prompt-name", "document"), unit(plain))


def test_a_long_text_is_cut_only_on_request(idaten, tmp_path):
    update_json(write_embedder(tmp_path) / "sentence_bert_config.json", max_seq_length=50)
    length = len(NumpyBert(tmp_path).tokenizer.encode(TEXT))
    refused = idaten("embed", tmp_path, "Tide", TEXT, check=False)
    assert_error(refused, f"text 2: .* {length} tokens.* 50.*truncate")
    cut = idaten("embed", tmp_path, "Tide", TEXT, "--truncate", "--json")
    assert cut.stderr == b"Cut 1 of 2 texts to 50 tokens.\n"
    entry = json.loads(cut.stdout.splitlines()[1])
    assert (entry["tokens"], entry["cut_tokens"]) == (50, length - 50)
    assert_close([entry["embedding"]], unit(NumpyBert(tmp_path, 50).embed([TEXT])))
    assert_close(embed(idaten, tmp_path, "--context", 300), unit(NumpyBert(tmp_path).embed(TEXTS)))


@pytest.mark.parametrize("limit", [40, 41])
def test_a_pair_is_cut_as_tokenizers_cuts_it(idaten, tmp_path, limit):
    reference = NumpyBert(
        write_reranker(tmp_path, sbert_ce_default_activation_function=IDENTITY), limit
    )
    documents = [TEXT[:length] for length in (3, 20, 26, 30, 34, 90)]
    for query in documents:
        actual = rerank(
            idaten, tmp_path, "--truncate", "--context", limit, query=query, documents=documents
        )
        assert_close(actual, reference.logits(query, documents))


def test_texts_come_from_a_file_or_a_pipe(idaten, folders, tmp_path):
    saved = "\ufeffThe tide\r\n\r\nthe sea\r\n\r\n \r\n".encode()
    (tmp_path / "texts.txt").write_bytes(saved)
    model = folders["qwen3"]  # It would notice a stray carriage return.
    expected = embed(idaten, model, texts=["The tide", "", "the sea"])
    assert_array_equal(embed(idaten, model, "-f", tmp_path / "texts.txt", texts=[]), expected)
    assert_array_equal(embed(idaten, model, texts=[], stdin=b"The tide\n\nthe sea"), expected)
    assert idaten("embed", model, "-o", tmp_path / "out.npy", stdin=saved).stdout == b""
    assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    dashed = embed(idaten, model, "--", "-5", "--json", texts=[])
    assert_array_equal(dashed, embed(idaten, model, texts=[], stdin=b"-5\n--json\n"))


def test_a_ranking_has_the_best_first(idaten, folders):
    scores = rerank(idaten, folders["reranker"])
    output = idaten("embed", folders["reranker"], "--rerank", QUERY, *TEXTS).stdout.decode()
    lines = [line.split("\t") for line in output.splitlines()]
    assert [text for _, text in lines] == [TEXTS[index] for index in np.argsort(-scores)]
    assert_array_equal(np.float32([score for score, _ in lines]), np.sort(scores)[::-1])


@pytest.mark.parametrize(
    ("kind", "command", "stdin", "pattern"),
    [
        ("generator", ["embed", "a"], b"", "language model, which cannot give embeddings"),
        ("reranker", ["embed", "a"], b"", "reranker, which cannot give embeddings.*--rerank"),
        ("bert", ["embed", "a", "--rerank", "b"], b"", "embedding model, which cannot rerank"),
        ("bert", ["run", "-p", "a"], b"", "cannot generate text.*idaten embed"),
        ("qwen3", ["bench"], b"", "cannot generate text"),
        ("bert", ["embed", "a", "--prompt-name", "b"], b"", "declares document, query"),
        ("bert", ["embed", "a", "--dimensions", 67], b"", "from 1 to the model's 66"),
        ("bert", ["embed", "a", "--context", 301], b"", "301.*300"),
        ("bert", ["embed", "a", "--context", 2, "--truncate"], b"", "3 tokens.*takes 2"),
        ("bert", ["embed", "a", "-o", "texts.txt"], b"", r"\.npy"),
        ("bert", ["embed"], b" \n", "holds no text"),
        ("bert", ["embed"], "Tide".encode("utf-16"), "not UTF-8"),
        ("bert", ["embed"], b"a\n" + b"b " * 299, "line 2: .*301 tokens"),
    ],
)
def test_a_bad_command_is_refused(idaten, folders, kind, command, stdin, pattern):
    result = idaten(command[0], folders[kind], *command[1:], stdin=stdin, check=False)
    assert_error(result, pattern)


@pytest.mark.parametrize(
    ("kind", "file", "changes", "pattern"),
    [
        ("bert", "1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "weightedmean"),
        ("bert", "1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "max_tokens"),
        ("bert", "1_Pooling/config.json", {"include_prompt": False}, "include_prompt"),
        ("bert", "sentence_bert_config.json", {"query_length": 32}, "query_length"),
        ("bert", "sentence_bert_config.json", {"do_lower_case": True}, "do_lower_case"),
        ("bert", "sentence_bert_config.json", {"max_seq_length": "long"}, "max_seq_length"),
        ("bert", "config_sentence_transformers.json", {"truncate_dim": 8}, "truncate_dim"),
        ("bert", "config_sentence_transformers.json", {"default_prompt_name": "x"}, "no prompt"),
        ("bert", "tokenizer_config.json", {"truncation_side": "left"}, "truncation_side"),
        ("bert", "config.json", {"hidden_act": "relu"}, "hidden_act"),
        ("bert", "config.json", {"position_embedding_type": "alibi"}, "position_embedding_type"),
        ("qwen3", "config.json", {"is_causal": False}, "is_causal"),
        ("qwen3", "config.json", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("qwen3", "1_Pooling/config.json", {"pooling_mode": "cls"}, "first token"),
        ("reranker", "config.json", {"sbert_ce_default_activation_function": "a.Tanh"}, "Tanh"),
    ],
)
def test_an_option_that_is_not_implemented_is_refused(
    idaten, tmp_path, kind, file, changes, pattern
):
    update_json(WRITERS[kind](tmp_path) / file, **changes)
    assert_error(idaten("inspect", tmp_path, check=False), pattern)


def test_other_modules_and_classifiers_are_refused(idaten, tmp_path):
    path = write_embedder(tmp_path) / "modules.json"
    modules = json.loads(path.read_text())
    dense = {"type": "sentence_transformers.models.Dense", "path": "2_Dense"}
    for listed, pattern in [
        ([*modules[:2], dense], "Dense"),
        (modules[:1], "no Pooling"),
        ([modules[0], modules[1] | {"path": "../1_Pooling"}], "path"),
        ({}, "list of modules"),
    ]:
        write_json(path, listed)
        assert_error(idaten("embed", tmp_path, "a", check=False), "modules.json", pattern)
    classifier = write_reranker(tmp_path / "nli", id2label={"0": "a", "1": "b", "2": "c"})
    assert_error(idaten("embed", classifier, "a", "--rerank", "b", check=False), "3 labels")


def test_a_damaged_model_gives_no_numbers(idaten, tmp_path):
    path = write_embedder(tmp_path) / "model.safetensors"
    weights = load_file(path)
    weights["embeddings.LayerNorm.bias"][0] = np.nan
    save_file(weights, path)
    assert_error(idaten("embed", tmp_path, "a", check=False), "not finite")


@pytest.mark.parametrize("kind", ["bert", "qwen3"])
def test_python_embeds_as_the_program_does(idaten, folders, kind):
    model = package.Embedder(folders[kind], threads=2)
    expected = embed(idaten, folders[kind])
    assert (model.dimensions, model.prompts) == (expected.shape[1], PROMPTS)
    assert_array_equal(model.embed(iter(TEXTS)), expected)
    assert model.embed([]).shape == (0, model.dimensions)
    with ThreadPoolExecutor(4) as threads:
        assert_array_equal(list(threads.map(model.embed, TEXTS)), expected)
    model.release_memory()
    short = embed(idaten, folders[kind], "--prompt-name", "query", "--dimensions", 5)
    assert_array_equal(model.embed(TEXTS, prompt_name="query", dimensions=5), short)


def test_python_reranks_as_the_program_does(idaten, folders):
    model = package.Reranker(folders["reranker"], threads=1)
    expected = rerank(idaten, folders["reranker"])
    assert_array_equal(model.score(QUERY, TEXTS), expected)
    assert model.rank(QUERY, TEXTS) == [(i, expected[i]) for i in np.argsort(-expected)]
    with pytest.raises(TypeError, match="list of str"):
        model.score(QUERY, "one document")


def test_python_refuses_bad_calls(folders):
    model = package.Embedder(folders["bert"], threads=1, context=20)
    with pytest.raises(package.ContextOverflowError, match=r"texts\[1\]: .* takes 20"):
        model.embed(["Tide", TEXT])
    assert_close(
        [model.embed(TEXT, truncate=True)], unit(NumpyBert(folders["bert"], 20).embed([TEXT]))
    )
    with pytest.raises(TypeError, match="must be a str"):
        model.embed(b"Tide")
    with pytest.raises(package.Error, match="not both"):
        model.embed("Tide", prompt="a", prompt_name="query")
    with pytest.raises(package.Error, match="dimensions"):
        model.embed("Tide", dimensions=0)
    with pytest.raises(package.Error, match=r"idaten\.Embedder"):
        package.LLM(folders["qwen3"])
    with pytest.raises(package.Error, match=r"idaten\.Reranker"):
        package.Embedder(folders["reranker"])
