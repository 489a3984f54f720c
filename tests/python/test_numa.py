"""Tensor parallelism from the command line, on logical groups and on simulated machines."""

import json

import numpy as np
import pytest

from bench.numa import numa_choices
from bench.random_model import SHAPES, TYPE_MIXES, Shape, list_tensors, write_header, write_model
from commands import assert_error, greedy, json_output, score
from tiny_models import FAMILIES, TEXT
from tiny_models import write_model as write_folder

WIDE = Shape(2, 512, 1568, heads=8, kv_heads=2, head_size=64, vocabulary=1001)
FOUR_BY_48 = {"HWLOC_SYNTHETIC": "pack:4 numa:1 core:48 pu:1"}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("wide") / "model.gguf", WIDE, TYPE_MIXES["q4_0"])


@pytest.fixture(scope="module", params=[*FAMILIES, "wide"])
def model(request, wide, tmp_path_factory):
    if request.param == "wide":
        return wide
    return write_folder(tmp_path_factory.mktemp("model"), FAMILIES[request.param])


@pytest.fixture(scope="module")
def qwen3_4b(tmp_path_factory):
    """A sparse file: planning reads no matrices."""
    path = tmp_path_factory.mktemp("4b") / "model.gguf"
    shape, mix = SHAPES["qwen3-4b"], TYPE_MIXES["q4_0"]
    write_header(path, shape, mix).close()
    with path.open("ab") as file:
        file.truncate(file.tell() + sum(tensor.size + 32 for tensor in list_tensors(shape, mix)))
    return path


def test_logits_have_the_same_bits_for_any_number_of_groups(idaten, model):
    def bits(*options):
        return score(idaten, model, *options, text=TEXT[:400]).logits.view(np.uint32)

    expected = bits("--numa", "off")
    for groups in (1, 2, 3, 4, 6, 8):
        for chunk in (512, 1):  # Prefill, and the steps of decoding.
            actual = bits("--numa", groups, "--prefill-chunk", chunk)
            assert np.array_equal(actual, expected), f"{groups} groups, chunks of {chunk}"
    assert np.array_equal(bits("--numa", 3, "-t", 7, "--sync", "lockstep"), expected)


def test_a_simulated_server_gives_the_same_answer(idaten, wide):
    def answer(env):
        result = greedy(idaten, wide, "--raw", "-p", TEXT[:90], count=4, env=env)
        return result["tokens"], result["logprobs"]

    assert answer(FOUR_BY_48) == answer({})


def test_the_4b_shape_on_four_nodes(idaten, qwen3_4b):
    report = json_output(idaten, "inspect", qwen3_4b, env=FOUR_BY_48)
    nodes = report["nodes"]
    assert [(node["node"], node["threads"]) for node in nodes] == [(n, 48) for n in range(4)]
    assert report["global_waits_per_layer"] == 2
    assert report["global_waits_per_token"] == 2 * 36 + 2

    # A node reads 3 others' sums after attention and 6 after the MLP; then the logits are joined.
    rows = 4 * (36 * (3 + 6) + 3)
    exchanged = 4 * (rows * 2560 + 2 * 151936)
    assert exchanged <= report["remote_bytes_per_token"] < 1.01 * exchanged
    assert report["remote_bytes_per_token"] < 0.01 * report["read_bytes_per_token"]

    loads = [node["read_bytes_per_token"] for node in nodes]
    assert max(loads) <= 1.05 * min(loads)
    assert sum(loads) == pytest.approx(report["weight_bytes"], rel=0.002)
    assert sum(node["weight_bytes"] for node in nodes) < 1.005 * report["weight_bytes"]
    for key in ("heads", "kv_heads", "feed_forward", "vocabulary", "kv_per_token_bytes"):
        assert sum(node[key] for node in nodes) == report[key], key


@pytest.mark.parametrize("groups", [2, 3, 5, 6, 8, 16, 64])
def test_any_number_of_groups_waits_twice_a_layer(idaten, qwen3_4b, groups):
    report = json_output(idaten, "inspect", qwen3_4b, "--numa", groups)
    assert len(report["nodes"]) == groups
    assert report["global_waits_per_layer"] == 2
    assert sum(node["heads"] for node in report["nodes"]) == 32


def test_nodes_that_share_a_kv_head_each_have_a_copy(idaten, wide):
    nodes = json_output(idaten, "inspect", wide, "--numa", 4)["nodes"]
    assert [(node["heads"], node["kv_heads"]) for node in nodes] == [(2, 1)] * 4


def test_groups_that_share_a_thread_share_its_node(idaten, wide):
    nodes = json_output(idaten, "inspect", wide, "--numa", 4, "-t", 2, env=FOUR_BY_48)["nodes"]
    assert [node["node"] for node in nodes] == [0, 0, 2, 2]


def test_the_server_benchmark_keeps_llama_cpp_to_the_same_nodes(idaten, wide):
    def choices(count):
        nodes = json_output(idaten, "inspect", wide, "--numa", count, env=FOUR_BY_48)["nodes"]
        return [" ".join([flags.strategy, *flags.prefix]) for flags in numa_choices(nodes, 4)]

    assert choices(2) == [
        "numactl numactl --cpunodebind=0,1 --membind=0,1",
        "numactl numactl --cpunodebind=0,1 --interleave=0,1",
    ]
    assert choices(4)[-1] == "distribute"


def test_one_group_waits_for_nobody_and_lockstep_for_every_operator(idaten, wide):
    alone = json_output(idaten, "inspect", wide, "--numa", "OFF")
    assert (alone["global_waits_per_token"], len(alone["nodes"])) == (0, 1)
    assert alone["remote_bytes_per_token"] == 0
    lockstep = json_output(idaten, "inspect", wide, "--numa", 2, "--sync", "lockstep")
    assert lockstep["global_waits_per_layer"] >= 12


def test_the_profile_and_the_trace_show_each_groups_waiting(idaten, wide, tmp_path):
    trace = tmp_path / "trace.json"
    options = ["--numa", 3, "-p", 0, "-n", 2, "-r", 1, "--profile", "--trace", trace]
    groups = json_output(idaten, "bench", wide, *options)["profile"]["groups"]
    events = json.loads(trace.read_text())["traceEvents"]
    assert len(groups) == 3
    for track, group in enumerate(groups, 1):
        waits = [event for event in events if event["name"] == "wait" and event["tid"] == track]
        assert len(waits) == 2 * WIDE.layers + 2
        total = sum(event["dur"] for event in waits) / 1e3
        assert 0 < total <= group["waiting_ms"] * (1 + 1e-9)


@pytest.mark.parametrize("value", ["0", "-1", "65", "1.5", "many", ""])
def test_an_impossible_value_names_the_choices(idaten, wide, value):
    result = idaten("run", wide, "-p", "x", "--numa", value, check=False)
    assert_error(result, "--numa", "auto, off or a whole number from 1 to 64")
