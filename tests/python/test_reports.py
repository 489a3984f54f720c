"""The commands that report on a model or the machine: perplexity, bench, inspect and cpu."""

import json
import math
import os
import re
import shlex
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from bench.logits import token_logprobs
from bench.random_model import TYPE_MIXES, Shape, list_tensors
from bench.random_model import write_model as write_gguf
from commands import greedy, json_output, score
from tiny_models import BOS, FAMILIES, TEXT, VOCABULARY_SIZE, quantisable, write_model

SHAPE = Shape(2, 256, 352, heads=4, kv_heads=2, head_size=64, vocabulary=1001)
MIX = TYPE_MIXES["q4_0"]


@pytest.fixture(scope="module")
def gguf_model(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("model") / "model.gguf", SHAPE, MIX)


@pytest.mark.parametrize(("family", "start"), [("qwen3", []), ("llama", [BOS])])
def test_perplexity_scores_every_window(idaten, tmp_path, family, start):
    model = write_model(tmp_path, FAMILIES[family])
    scores = score(idaten, model, "--context", 100)
    tokens = json.loads(idaten("tokenize", model, stdin=TEXT.encode()).stdout)
    step = 100 - len(start)
    assert scores.windows == [start + tokens[i : i + step] for i in range(0, len(tokens), step)]
    assert scores.logits.shape[1] == VOCABULARY_SIZE

    parts = np.split(scores.logits, range(100, len(scores.logits), 100))
    logprobs = np.concatenate(
        [
            token_logprobs(part[:-1], ids[1:])
            for part, ids in zip(parts, scores.windows, strict=True)
        ]
    )
    assert scores.report["scored_tokens"] == len(logprobs)
    assert scores.report["perplexity"] == pytest.approx(math.exp(-logprobs.mean()), rel=1e-4)


def test_windows_do_not_see_each_other(idaten, tmp_path):
    logits = score(idaten, write_model(tmp_path), "--context", 3, text="ABCABC").logits
    np.testing.assert_array_equal(logits[:3], logits[3:])


def test_run_and_perplexity_see_the_same_distribution(idaten, gguf_model):
    last = score(idaten, gguf_model).logits[-1:]
    answer = greedy(idaten, gguf_model, "--raw", "-p", TEXT, count=1)
    assert answer["tokens"] == [last.argmax()]
    assert answer["logprobs"] == pytest.approx(token_logprobs(last, answer["tokens"]), abs=1e-5)


def test_bench_reports_consistent_figures(idaten, gguf_model):
    options = ["-p", 16, "-n", 4, "-d", 300, "-t", 2, "-r", 2]
    result = json_output(idaten, "bench", gguf_model, *options)
    for name in ["prefill_tps", "decode_tps", "bandwidth_gbps", "decode_p95_ms", "load_seconds"]:
        assert result[name] > 0, name
    assert (result["isa"], result["threads"]) == (json_output(idaten, "cpu")["isa"], 2)

    weights = sum(tensor.size for tensor in list_tensors(SHAPE, MIX))
    kv = 304 * SHAPE.layers * SHAPE.kv_heads * SHAPE.head_size * 2 * 2  # K and V, in f16.
    assert result["weight_bytes"] == weights
    assert kv <= result["kv_bytes"] <= 2 * kv  # Whole pages.
    assert result["peak_memory_bytes"] > weights + kv
    bytes_a_token = 1e9 * result["decode_gbps"] / result["decode_tps"]
    assert 0.99 * weights <= bytes_a_token <= 1.03 * weights + result["kv_bytes"]


def test_bench_counts_every_sequence_and_the_weights_once(idaten, gguf_model):
    options = ["-p", 0, "-n", 1, "-d", 600, "-r", 1]
    one, five = (
        json_output(idaten, "bench", gguf_model, *options, "--parallel", n) for n in (1, 5)
    )
    assert (five["parallel"], five["kv_bytes"]) == (5, 5 * one["kv_bytes"])
    assert five["decode_tps"] == pytest.approx(5e3 / five["decode_median_ms"], rel=1e-3)
    kv = 601 * SHAPE.layers * SHAPE.kv_heads * SHAPE.head_size * 2 * 2
    alone, together = (
        1e9 * r["parallel"] * r["decode_gbps"] / r["decode_tps"] for r in (one, five)
    )
    assert together - alone == pytest.approx(4 * kv, rel=1e-3)


def test_a_sliding_window_bounds_what_a_sequence_holds(idaten, tmp_path):
    model = write_model(tmp_path, FAMILIES["mistral"])
    options = ["-p", 70, "-n", 20, "-r", 2, "--parallel", 2]
    shallow, deep = (json_output(idaten, "bench", model, *options, "-d", d) for d in (130, 898))
    assert deep["kv_bytes"] == shallow["kv_bytes"] > 0

    report = json_output(idaten, "inspect", model)
    assert (report["window"], report["kv_per_token_bytes"]) == (37, 0)
    per_layer = report["kv_heads"] * report["head_size"] * 2 * 2  # K and V, in f16.
    assert report["window_per_token_bytes"] == report["layers"] * per_layer


@pytest.mark.parametrize("family", ["gemma3", "qwen35"])
def test_the_nodes_share_each_kind_of_state(idaten, tmp_path, family):
    report = json_output(idaten, "inspect", write_model(tmp_path, quantisable(family)), "--numa", 2)
    for key in ("kv_per_token_bytes", "window_per_token_bytes", "recurrent_state_bytes"):
        assert [2 * node[key] for node in report["nodes"]] == [report.get(key, 0)] * 2, key


def test_bench_skips_a_part_and_needs_no_tokenizer(idaten, tmp_path):
    model = write_model(tmp_path)
    for path in model.glob("tokenizer*"):
        path.unlink()
    result = json_output(idaten, "bench", model, "-p", 0, "-n", 4, "-r", 1)
    assert result["decode_tps"] > 0
    assert not result.get("prefill_tps")


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_inspect_names_the_architecture_and_types(idaten, gguf_model, options):
    output = idaten("inspect", gguf_model, *options).stdout.decode().lower()
    assert all(word in output for word in ["qwen3", "q4_0", "q6_k"])
    if options:
        assert isinstance(json.loads(output), dict)


def test_cpu_chooses_an_isa_that_it_can_run(idaten):
    cpu = json_output(idaten, "cpu")
    assert {"scalar", cpu["isa"]} <= set(cpu["supported_isas"])
    assert cpu["isa"] in cpu["compiled_isas"]
    assert 1 <= cpu["threads"] <= len(os.sched_getaffinity(0))
    assert cpu["isa"].encode() in idaten("cpu").stdout


def test_cpu_names_the_tier_and_tile_of_each_family(idaten):
    supported = json_output(idaten, "cpu")["supported_isas"]
    for index, isa in enumerate(supported):
        kernels = json_output(idaten, "cpu", env={"IDATEN_ISA": isa})["kernels"]
        assert {"attention", "convolution", "float_matmul", "integer_matmul"} <= set(kernels)
        origins = {kernel["isa"] for kernel in kernels.values()}
        assert isa in origins
        assert origins <= set(supported[: index + 1])
        text = idaten("cpu", env={"IDATEN_ISA": isa}).stdout.decode()
        for kernel in kernels.values():
            rows, columns = kernel["tile"]
            assert rows >= 1 and columns % 4 == 0
            assert f"{kernel['isa']}, tile {rows} x {columns}" in text


def test_the_environment_caps_the_isa(idaten):
    for isa in json_output(idaten, "cpu")["supported_isas"]:
        assert json_output(idaten, "cpu", env={"IDATEN_ISA": isa})["isa"] == isa


def test_default_threads_follow_the_affinity_mask(idaten_path):
    one_cpu = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    output = subprocess.check_output([*one_cpu, idaten_path, "cpu", "--json"])
    assert json.loads(output)["threads"] == 1


def test_the_weights_are_resident_once(idaten, gguf_model, tmp_path, is_sanitized):
    if is_sanitized:
        pytest.skip("a sanitizer holds on to freed memory")
    shape = replace(SHAPE, layers=8, hidden=1024, feed_forward=4096)
    small, large = (
        json_output(idaten, "bench", model, "-p", 0, "-n", 1, "-r", 1, "-t", 2)
        for model in (gguf_model, write_gguf(tmp_path / "large.gguf", shape, MIX))
    )
    weights, peak = (large[key] - small[key] for key in ("weight_bytes", "peak_memory_bytes"))
    assert 0.7 * weights < peak < 1.4 * weights


def test_each_commands_help_has_examples_that_it_accepts(idaten, tmp_path):
    commands = re.findall(r"^  ([a-z]+)  ", idaten("--help").stdout.decode(), re.MULTILINE)
    assert {"run", "cpu"} < set(commands)
    offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path}
    for command in commands:
        examples = re.findall(
            r"^  idaten ([^<\n]*)", idaten(command, "--help").stdout.decode(), re.MULTILINE
        )
        assert examples, command
        for words in map(shlex.split, examples):
            assert words[0] == command
            words = ["0" if word == "8080" else word for word in words]
            # Their files are missing. A mistake in the options would give status 2 before that.
            assert idaten(*words, env=offline, check=False).returncode == (command != "cpu")
