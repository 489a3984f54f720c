"""One model on the ranks of an MPI job."""

import itertools
import json
import os
import re
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from commands import greedy, json_output, quantize, score
from ranks import (
    DENSE,
    MIXTURE,
    OVER_TCP,
    bits,
    is_alive,
    rank_processes,
    require_mpi,
    runner,
    write_launcher,
    write_random_model,
)
from servers import PATIENCE, serving, wait_for
from tiny_models import FAMILIES, TEXT, quantisable
from tiny_models import write_model as write_folder

LONG_ANSWER = {"prompt": "a", "max_tokens": 30000, "ignore_eos": True, "stream": True}


@pytest.fixture(scope="module")
def mpirun(idaten_path, tmp_path_factory):
    """Gives a launcher for some of mpirun's arguments, of which `...` is the program."""
    require_mpi(idaten_path)
    folder, names = tmp_path_factory.mktemp("launchers"), itertools.count()

    def launcher(*words, env=None):
        words = [idaten_path if word is ... else word for word in words]
        return write_launcher(folder / str(next(names)), ["mpirun", *words], env)

    return launcher


@pytest.fixture(scope="module")
def on_ranks(mpirun):
    return lambda count, env=None: runner(mpirun("-n", count, ..., env=env))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shapes = {"dense": DENSE, "mixture": MIXTURE}
    return {
        name: write_random_model(folder / f"{name}.gguf", shape) for name, shape in shapes.items()
    }


@pytest.fixture(params=["dense", "mixture"])
def model(request, models):
    return models[request.param]


def test_logits_have_the_same_bits_on_one_to_four_ranks(idaten, on_ranks, model):
    expected = bits(idaten, model)
    for count in (1, 2, 3, 4):
        assert np.array_equal(bits(on_ranks(count), model), expected), count
    decoded = bits(on_ranks(2, OVER_TCP), model, "--prefill-chunk", 1)
    assert np.array_equal(decoded, expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_too_small_for_its_ranks_has_the_same_bits(idaten, on_ranks, family, tmp_path):
    folder = write_folder(tmp_path / "model", FAMILIES[family])
    assert np.array_equal(bits(on_ranks(5), folder), bits(idaten, folder))


def test_ranks_may_have_different_numbers_of_nodes_and_threads(idaten, idaten_path, mpirun, model):
    second = [idaten_path, "perplexity", model, "--numa", 3, "-t", 4]

    def run(*args, **options):
        first = runner(mpirun("-n", 1, ...))
        return first(*args, "--numa", 2, ":", "-n", 1, *second, **options)

    assert np.array_equal(bits(run, model), bits(idaten, model))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_same_batches_and_cached_answers(
    idaten, idaten_path, mpirun, family, tmp_path
):
    folder = write_folder(tmp_path / "model", quantisable(family))
    file = quantize(idaten, folder, tmp_path / "model.gguf", "q4_0")

    def answers(server):
        options = {"max_tokens": 10, "ignore_eos": True, "logprobs": 1, "seed": 1, "n": 2}
        # The later ones begin inside the cached pages of the first, which are then copied.
        for prompt in (TEXT[:200], [TEXT[:150], TEXT[5:9], TEXT[:200] + " Then"]):
            body = json.dumps(options | {"prompt": prompt})
            yield json.loads(server.request("POST", "/v1/completions", body).body)["choices"]

    with serving(idaten_path, file, "-t", 1, "--draft", "off") as alone:
        expected = list(answers(alone))
    with serving(mpirun("-n", 3, ...), file, "--numa", 2, "--prefill-chunk", 29) as server:
        assert list(answers(server)) == expected
        assert server.metrics()["idaten_cached_tokens_total"] > 0
        stop(server)


def stop(server):
    os.kill(rank_processes(server.process)[0], signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0, server.log


def test_a_draft_model_stays_on_the_first_rank(idaten, on_ranks, models):
    def answer(run, draft):
        prompt = ["--raw", "-p", TEXT[:90], "--draft", draft]
        result = greedy(run, models["dense"], *prompt, count=24)
        return result["tokens"], result["logprobs"], result["timings"]["accepted_tokens"] > 0

    tokens, logprobs, _ = answer(idaten, "off")
    assert answer(on_ranks(2), models["dense"]) == (tokens, logprobs, True)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_each_rank_holds_its_share_of_the_weights_and_the_cache(idaten, on_ranks, model, count):
    whole = json_output(idaten, "inspect", model)
    options = ["-p", 3, "-n", 2, "-d", 100, "-r", 1, "--profile"]
    report = json_output(on_ranks(count), "bench", model, *options)
    ranks = report["ranks"]
    assert len(ranks) == count
    assert sum(rank["weight_bytes"] for rank in ranks) >= whole["weight_bytes"]
    for rank in ranks:
        assert rank["weight_bytes"] <= 1.1 * whole["weight_bytes"] / count
        assert rank["kv_per_token_bytes"] == whole["kv_per_token_bytes"] / count


def test_each_rank_has_a_weights_cache_of_its_own(idaten, on_ranks, models, tmp_path):
    expected = bits(idaten, models["dense"])
    for _ in range(2):
        actual = bits(on_ranks(2), models["dense"], "--weights-cache", tmp_path / "packed")
        assert np.array_equal(actual, expected)
    assert {"packed.rank-0-of-2", "packed.rank-1-of-2"} <= {p.name for p in tmp_path.iterdir()}


@pytest.fixture(scope="module")
def traffic(mpirun, build_dir, is_sanitized):
    """Gives rank 0's collectives in the last pass, as seen through MPI's profiling interface."""
    if is_sanitized:
        pytest.skip("a sanitizer's library must be the first to be loaded")
    library = build_dir / "liblog_collectives.so"

    def measure(count, model):
        launcher = mpirun("-n", count, "-x", f"LD_PRELOAD={library}", ...)
        options = ["--raw", "-p", "a", "-n", 3, "--temp", 0, "--draft", "off"]
        log = runner(launcher)("run", model, *options).stderr.decode()
        last_pass = log.split("collective broadcast\n")[-2]
        return [
            (name, int(size)) for name, size in re.findall(r"collective (\S+) (\d+)", last_pass)
        ]

    return measure


@pytest.mark.parametrize("family", FAMILIES)
def test_a_layer_has_two_collectives(idaten, traffic, family, tmp_path):
    folder = write_folder(tmp_path / "model", quantisable(family))
    layers = json_output(idaten, "inspect", folder)["layers"]
    # The first is the embedding's.
    assert [name for name, _ in traffic(2, folder)] == ["all-gather"] * (1 + 2 * layers) + [
        "gather"
    ]


def test_inputs_that_need_a_second_broadcast_arrive_whole(idaten, on_ranks, models):
    def long_bits(run):
        return score(run, models["dense"], text=TEXT * 4).logits.view(np.uint32)

    assert np.array_equal(long_bits(on_ranks(2)), long_bits(idaten))


def test_only_computed_sums_and_slots_travel(traffic, models):
    row = 4 * DENSE.hidden
    # Of 12 heads, 0-5 are two subtrees of the sum, and 6-11 two. Of 24 segments likewise.
    assert traffic(2, models["dense"])[:3] == [("all-gather", n * row) for n in (2, 4, 4)]
    for count in (2, 4):
        assert traffic(count, models["mixture"])[2] == ("all-gather", MIXTURE.experts.chosen * row)


def test_ranks_on_one_host_divide_its_cores_node_by_node(mpirun, models):
    machine = ["-x", "HWLOC_SYNTHETIC=pack:2 numa:1 core:3 pu:1"]
    for count, threads in ((2, 3), (3, 2)):
        run = runner(mpirun("-n", count, *machine, ...))
        report = json_output(run, "bench", models["dense"], "-p", 1, "-n", 0, "-r", 1)
        assert [rank["threads"] for rank in report["ranks"]] == [threads] * count
        assert [node["node"] for node in report["nodes"]] == [0]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_only_a_binding_that_was_asked_for_is_kept(mpirun, models):
    def cpus(*arguments):
        with serving(mpirun(*arguments, ...), models["dense"]) as server:
            masks = [os.sched_getaffinity(rank) for rank in rank_processes(server.process)]
            stop(server)
        return masks

    every = os.sched_getaffinity(0)
    assert cpus("-n", 1) == [every]
    for way in ([], ["--map-by", "node"], ["sh", "-c", '"$@"; exit', "script"]):
        assert cpus("-n", 2, *way) == [every] * 2, way
    bound = cpus("-n", 2, "--use-hwthread-cpus", "--bind-to", "hwthread")
    assert [len(mask) for mask in bound] == [1, 1]


def mismatch(mpirun, first, second):
    result = runner(mpirun("-n", 2, *first, ":", "-n", 1, *second))(check=False)
    assert result.returncode == 1
    assert result.stdout == b""
    [message] = re.findall(r"^error: rank 2 on \S+: (.*)", result.stderr.decode(), re.MULTILINE)
    return message


def test_a_rank_with_another_model_is_named(mpirun, models, tmp_path):
    tuned = tmp_path / "tuned.gguf"
    contents = np.fromfile(models["dense"], np.uint8)
    contents[-20000:] ^= 1
    contents.tofile(tuned)
    usual = [..., "run", models["dense"], "--raw", "-p", "a"]
    for other in (models["mixture"], tuned):
        assert "its model file's fingerprint is" in mismatch(mpirun, usual, [..., "run", other])
    assert "absent.gguf" in mismatch(mpirun, usual, [..., "run", tmp_path / "absent.gguf"])
    message = mismatch(mpirun, usual, [*usual, "--kv", "q8_0"]).lower()
    assert message == "its kv cache's format is q8_0, but rank 0's is f16"


def test_a_rank_with_another_isa_or_version_is_named(idaten, idaten_path, mpirun, models, tmp_path):
    command = ["run", models["dense"], "--raw", "-p", "a"]
    message = mismatch(mpirun, [..., *command], ["-x", "IDATEN_ISA=scalar", ..., *command])
    assert message.startswith("its ISA is scalar, but rank 0's is ")

    version = idaten("--version").stdout.strip()
    later = Path(shutil.copy(idaten_path, tmp_path))
    later.write_bytes(later.read_bytes().replace(version + b"\0", b"9" + version[1:] + b"\0"))
    message = mismatch(mpirun, [..., *command], [later, *command])
    assert message == f"its version is 9{version[1:].decode()}, but rank 0's is {version.decode()}"


def test_an_error_on_the_first_rank_ends_the_others(on_ranks, models):
    result = on_ranks(2)("run", models["dense"], "-f", "absent.txt", check=False)
    assert result.returncode == 1
    assert b"error: absent.txt" in result.stderr


def test_other_commands_are_refused(on_ranks, models, tmp_path):
    result = on_ranks(2)(
        "quantize", models["dense"], tmp_path / "out", "--type", "f16", check=False
    )
    assert result.returncode == 1
    assert b"under mpirun, the commands are run, serve" in result.stderr
    assert not list(tmp_path.iterdir())


def start_answer(server, request):
    """Returns once it is under way, with a thread that leaves its body in the list."""
    bodies = []

    def ask():
        try:
            bodies.append(server.request("POST", "/v1/completions", json.dumps(request)).body)
        except Exception as error:
            bodies.append(error)

    thread = threading.Thread(target=ask)
    thread.start()
    wait_for(lambda: server.metrics()["idaten_generated_tokens_total"] > 0)
    return thread, bodies


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("is_busy", [False, True])
def test_a_rank_that_dies_ends_the_job(mpirun, models, victim, is_busy):
    with serving(mpirun("-n", 2, ...), models["dense"]) as server:
        ranks = rank_processes(server.process)
        if is_busy:
            start_answer(server, LONG_ANSWER)
        os.kill(ranks[victim], signal.SIGKILL)
        assert server.process.wait(PATIENCE) != 0
        assert f"rank {victim} with PID" in server.log + server.process.stdout.read().decode()
        wait_for(lambda: not any(map(is_alive, ranks)))


def test_a_rank_that_freezes_ends_the_job(mpirun, models):
    launcher = mpirun("-n", 2, ..., env={"IDATEN_RANK_TIMEOUT": 2})
    with serving(launcher, models["dense"]) as server:
        ranks = rank_processes(server.process)
        start_answer(server, LONG_ANSWER)
        os.kill(ranks[1], signal.SIGSTOP)
        assert server.process.wait(PATIENCE) == 1
        assert re.search(r"error: rank 0 on \S+: another rank has not answered for 2 s", server.log)
        wait_for(lambda: not any(map(is_alive, ranks)))


def test_a_rank_that_froze_while_idle_does_not_hold_up_the_end(mpirun, models):
    launcher = mpirun("-n", 2, ..., env={"IDATEN_RANK_TIMEOUT": 2} | OVER_TCP)
    with serving(launcher, models["dense"]) as server:
        first, second = rank_processes(server.process)
        os.kill(second, signal.SIGSTOP)
        os.kill(first, signal.SIGTERM)
        wait_for(lambda: not is_alive(first) and not is_alive(second))
        assert "another rank has not answered" in server.log
        assert server.process.wait(PATIENCE) == 1


def test_idle_ranks_sleep_and_are_not_taken_for_frozen(mpirun, models):
    def ticks(pid):
        return sum(
            map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])
        )

    launcher = mpirun("-n", 2, ..., env={"IDATEN_RANK_TIMEOUT": 1})
    with serving(launcher, models["dense"]) as server:
        follower = rank_processes(server.process)[1]
        before = ticks(follower)
        time.sleep(3)
        assert ticks(follower) - before < os.sysconf("SC_CLK_TCK")
        stop(server)


def test_a_signal_to_every_rank_lets_the_answers_finish(mpirun, models, is_sanitized):
    length = 60 if is_sanitized else 1500  # It must outlast the signals.
    options = ["--draft", "off", "--drain-timeout", 600]
    with serving(mpirun("-n", 2, ...), models["dense"], *options) as server:
        thread, bodies = start_answer(server, LONG_ANSWER | {"max_tokens": length})
        for rank in reversed(rank_processes(server.process)):
            os.kill(rank, signal.SIGTERM)
        thread.join()
        assert bodies[0].endswith(b"data: [DONE]\n\n")
        assert server.process.wait(PATIENCE) == 0, server.log
