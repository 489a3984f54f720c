"""Times Idaten beside llama.cpp and ik_llama.cpp on the same files, and prints Markdown tables.

Results accumulate in a file, and a round is not run again while the engines stay the same.
"""

import argparse
import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.agreement import checked_logprob_difference
from bench.cases import GROUPS, SMALL, Case, list_cases
from bench.engines import (
    ROOT,
    Peer,
    checked_llama_cpp_features,
    llama_cpp,
    run_for_json,
    without_network,
)
from bench.ik_llama_cpp import ik_llama_cpp
from bench.measure import Sample, choose_flags, measure_round
from bench.options import existing_file, language_model_parser, positive, run_main
from bench.publish import format_results, publish
from bench.random_model import SHAPES, TYPE_MIXES, cached_model
from bench.results import Results
from bench.server import ANSWER_LENGTH, ServerTests
from bench.speculation import PROMPTS, cached_real_model, measure_speculation
from bench.workload import Workload


def parse_options() -> argparse.Namespace:
    parser = language_model_parser("bench/run.sh", __doc__)
    add = parser.add_argument
    groups = [*GROUPS, "speculation", "server"]
    add("--rows", nargs="*", choices=groups, default=["basic"], help="the groups to time, if any")
    add("--shapes", nargs="+", choices=SHAPES, help="instead of each group's own")
    add("--types", nargs="+", choices=TYPE_MIXES, metavar="TYPE", help="instead of its own")
    add("--gguf", nargs="+", type=existing_file, help="time these files instead")
    add("-p", "--prefill", type=positive, default=512, help="tokens to prefill")
    add("-n", "--decode", type=positive, default=32, help="tokens to decode")
    add("-d", "--depth", type=positive, default=4096, help="of the depth rows")
    add("--deep", type=positive, default=16384, help="the depth of the deep row")
    add("--parallel", type=positive, default=8, help="sequences in the parallel rows")
    add("--prompts", nargs="+", type=positive, default=[1, 7, 33, 2000], help="the prompts rows")
    add("-t", "--threads", type=positive, help="for all engines, instead of Idaten's default")
    add("--repeats", type=positive, default=1, help="timed passes in each process")
    add("--ik-llama-bench", type=existing_file, help="also time this llama-bench of ik_llama.cpp")
    add("--results", type=Path, default=ROOT / "build/bench/results.json", help="the file")
    add("--again", action="store_true", help="replace the rounds that it has of these rows")
    add("--prepare", action="store_true", help="only make the models and check the answers")
    add("--publish", type=existing_file, metavar="PAGE", help="put the tables and a chart there")
    return parser.parse_args()


class Run:
    def __init__(self, options: argparse.Namespace, results: Results) -> None:
        self.options = options
        self.results = results
        cpu = run_for_json([options.idaten, "cpu", "--json"])
        self.threads: int = options.threads or cpu["threads"]
        self.peers: list[Peer] = [llama_cpp()]
        if options.ik_llama_bench:
            self.peers.append(ik_llama_cpp(options.ik_llama_bench))

        def describe_kernels() -> str:
            features = ", ".join(checked_llama_cpp_features())
            return f"Idaten ran {cpu['isa']} kernels. llama.cpp has {features}."

        digest = hashlib.sha256(options.idaten.read_bytes()).hexdigest()
        self.engines = [digest, *(peer.name for peer in self.peers)]
        results.once("notes", "kernels", describe_kernels)
        if not without_network():
            results.put("notes", "network", "The peers had network access: `unshare -n` failed.")

    def add_rounds(self, group: str, key: str, measure: Callable[[], list[Sample]]) -> None:
        is_stale = self.options.again or self.results.section("engines").get(key) != self.engines
        rounds = [] if is_stale else self.results.section(group).get(key, [])
        while not self.options.prepare and len(rounds) < self.options.rounds:
            rounds.append(measure())
            self.results.put(group, key, rounds)
            self.results.put("engines", key, self.engines)

    def time_engines(self, case: Case) -> list[Sample]:
        choices = {peer: choose_flags(peer, case, self.results) for peer in self.peers}
        return measure_round(self.options.idaten, choices, case.work)

    def time_case(self, case: Case) -> None:
        idaten, model = self.options.idaten, case.work.model
        check = partial(checked_logprob_difference, idaten, model, self.threads)
        # Another build of Idaten is checked again.
        self.results.once("agreement", f"{model.stem} at {idaten.stat().st_mtime_ns}", check)
        self.add_rounds(case.group, str(case.work), partial(self.time_engines, case))

    def time_speculation(self) -> None:
        idaten, folder = self.options.idaten, self.options.model_dir.resolve()
        for model in self.options.gguf or [cached_real_model(idaten, folder)]:
            for test in PROMPTS:
                measure = partial(measure_speculation, idaten, model, self.threads, test)
                self.add_rounds("speculation", f"{model.stem}, {test}, -t {self.threads}", measure)

    def time_server(self) -> None:
        idaten, folder = self.options.idaten, self.options.model_dir.resolve()
        for model in self.options.gguf or [
            cached_model(folder, SMALL, "q4_0"),
            cached_real_model(idaten, folder),
        ]:
            work = Workload(
                model, self.threads, decode=ANSWER_LENGTH, parallel=self.options.parallel
            )
            time_engines = partial(self.time_engines, Case("server", work, model, model))
            tests = ServerTests(idaten, work, time_engines)
            for test in (tests.one_stream, tests.many_clients, tests.follow_up, tests.schema):
                self.add_rounds("server", f"{test.__name__}: {work}", test)

    def time_group(self, group: str) -> None:
        if group == "speculation":
            self.time_speculation()
        elif group == "server":
            self.time_server()
        else:
            for case in list_cases(group, self.options, self.threads):
                self.time_case(case)


def compare() -> None:
    options = parse_options()
    results = Results(options.results)
    for group in options.rows:
        Run(options, results).time_group(group)
    print(format_results(results))
    if options.publish:
        publish(results, options.publish)


if __name__ == "__main__":
    run_main(compare)
