"""The language-model benchmark's bookkeeping, with a scripted peer."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from bench.agreement import checked_logprob_difference
from bench.cases import GROUPS, Case
from bench.engines import BenchError, Flags, Peer
from bench.measure import choose_flags, measure_round
from bench.publish import BEGIN, CHART, END, publish
from bench.random_model import SHAPES, TYPE_MIXES, Shape, write_model
from bench.report import server_table
from bench.results import Results
from bench.server import ServerTests
from bench.workload import Workload


def test_each_test_gets_its_best_flags_and_they_are_found_once(tmp_path):
    calls = []

    def measure(flags, work):
        calls.append(flags)
        return {"prefill": 10 + flags.flash_attention - flags.repack, "decode": 10 + flags.repack}

    case = Case("basic", Workload(tmp_path, 2, prefill=512, decode=32), tmp_path, tmp_path)
    for _ in range(2):
        chosen = choose_flags(Peer("peer", measure), case, Results(tmp_path / "results.json"))
        assert chosen == {"prefill": Flags(True, False), "decode": Flags(True, True)}
        assert len(calls) == 4


def test_a_peer_that_fails_is_left_out_of_the_round(idaten_path, tmp_path):
    def fail(flags, work):
        raise BenchError("it lacks this type")

    write_model(tmp_path / "tiny.gguf", Shape(1, 64, 64, 2, 1, 32, 400, 64), TYPE_MIXES["q8_0"])
    peers = [Peer("broken", fail), Peer("sound", lambda flags, work: {"start": 4})]
    work = Workload(tmp_path / "tiny.gguf", 1, start=True)
    (sample,) = measure_round(idaten_path, {peer: {"start": Flags()} for peer in peers}, work)
    assert sample["speed"] > 0
    assert sample["peers"] == {"sound": (4, "fa=1 repack=1")}


@pytest.mark.full
@pytest.mark.parametrize("name", GROUPS["families"].shapes)
def test_llama_cpp_agrees_on_a_narrower_model_of_each_family(idaten_path, tmp_path, name):
    shape = replace(SHAPES[name], layers=6, hidden=256, feed_forward=64, vocabulary=400)
    model = write_model(tmp_path / "tiny.gguf", shape, TYPE_MIXES["q4_0"])
    assert checked_logprob_difference(idaten_path, model, 1) < 0.2


def test_the_page_gets_the_ratio_to_the_faster_peer_of_each_round(tmp_path):
    def sample(speed, first, second):
        names = {"model": "a<b", "test": "Decode", "threads": 2, "is_time": False, "report": {}}
        return names | {"speed": speed, "peers": {"one": (first, ""), "two": (second, "")}}

    results = Results(tmp_path / "results.json")
    results.put("basic", "key", [[sample(30, 10, 20)], [sample(40, 20, 5)], [sample(90, 30, 1)]])
    page = tmp_path / "page.md"
    page.write_text(f"before\n{BEGIN}\nstale\n{END}\nafter")
    publish(results, page)
    text = page.read_text()
    assert text.startswith("before") and text.endswith("after") and "stale" not in text
    assert "| a<b | Decode | 2 | 40.0 | 20.0 | 5.0 | 2.00x (1.50-3.00) |" in text
    labels = list(ElementTree.parse(tmp_path / CHART).getroot().itertext())
    assert {"a<b: Decode", "2.00"} <= set(labels)

    page.write_text("no markers")
    with pytest.raises(BenchError, match="no place"):
        publish(results, page)


def test_the_server_is_timed_beside_each_of_its_comparisons(idaten_path, tmp_path):
    shape = Shape(1, 64, 64, 2, 1, 32, 400, 8192)
    model = write_model(tmp_path / "tiny.gguf", shape, TYPE_MIXES["q8_0"])
    engines = [{"speed": 8.0, "peers": {"peer": (4.0, "fa=1")}}]
    tests = ServerTests(idaten_path, Workload(model, 1, decode=64, parallel=8), lambda: engines)
    rounds = [tests.one_stream(), tests.many_clients(), tests.follow_up(), tests.schema()]
    lines = server_table([[sample] for samples in rounds for sample in samples]).splitlines()
    cells = [line.split(" | ") for line in lines[2:]]
    together = [["`idaten bench`", "8.0"], ["`idaten bench`", "8.0"], ["peer `fa=1`", "4.0"]]
    assert [row[4:6] for row in cells[1:4]] == together
    assert [row[4] for row in cells[:1] + cells[4:]] == [
        "`idaten run`",
        "The first turn",
        "No schema",
    ]
