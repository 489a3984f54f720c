"""ArcLight's experiment: decoding speed by nodes and threads, for Idaten beside llama.cpp."""

import argparse
import functools
import itertools
import math
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from bench.agreement import checked_logprob_difference
from bench.engines import (
    BenchError,
    Flags,
    NumaFlags,
    checked_llama_cpp_features,
    llama_cpp,
    run_for_json,
    time_idaten,
)
from bench.measure import measure_round, time_peer
from bench.options import existing_file, language_model_parser, positive, run_main
from bench.random_model import cached_model
from bench.report import bandwidth_cell, format_table, speed_cells
from bench.workload import Workload


def parse_options() -> argparse.Namespace:
    parser = language_model_parser("bench/run-numa.sh", __doc__)
    add = parser.add_argument
    add("--gguf", type=existing_file, help="instead of Qwen3-4B Q4_0 with random weights")
    add("--nodes", nargs="+", type=positive, help="node counts, instead of 1, 2, 4 ... and all")
    add("--threads", nargs="+", type=positive, help="a node, instead of 1/4, 1/2 and all its cores")
    add("-p", "--prompt", type=positive, default=15, help="tokens before those that are timed")
    add("-n", "--generate", type=positive, default=256, help="tokens to decode")
    return parser.parse_args()


def planned_nodes(idaten: Path, model: Path, *flags: object) -> list[dict[str, Any]]:
    return list(run_for_json([idaten, "inspect", model, *flags, "--json"])["nodes"])


def numa_choices(used: list[dict[str, Any]], machine_nodes: int) -> list[NumaFlags]:
    """The ways to keep llama.cpp to the nodes that Idaten uses."""
    nodes = ",".join(sorted({str(group["node"]) for group in used}))
    if used[0]["node"] is None:
        return [NumaFlags()]
    choices = [
        NumaFlags("numactl", ("numactl", f"--cpunodebind={nodes}", f"--{policy}={nodes}"))
        for policy in ("membind", "interleave")
    ]
    # This one puts threads on every node, whatever it is asked to keep to.
    return [*choices, NumaFlags("distribute")] if len(used) >= machine_nodes else choices


def least_local_share(result: dict[str, Any]) -> str:
    kinds = ("local_weights", "local_kv", "local_activations")
    shares = [node[kind] for node in result["nodes"] for kind in kinds if node[kind] is not None]
    return f"{min(shares):.1%}" if shares else "-"


def measure(options: argparse.Namespace, work: Workload, machine_nodes: int) -> dict[str, str]:
    used = planned_nodes(options.idaten, work.model, "-t", work.threads, *work.idaten_flags)
    choices = [
        (llama_cpp(numa), Flags(*switches))
        for numa in numa_choices(used, machine_nodes)
        for switches in itertools.product([True, False], repeat=2)
    ]
    peer, flags = max(choices, key=lambda pair: time_peer(pair[0], pair[1], work).get("decode", 0))
    best = {peer: {"decode": flags}}
    row = [measure_round(options.idaten, best, work)[0] for _ in range(options.rounds)]

    def speed_with(*flags: str) -> str:
        variant = replace(work, idaten_flags=(*work.idaten_flags, *flags))
        speeds = [time_idaten(options.idaten, variant)[0] for _ in range(options.rounds)]
        return f"{median(speed['decode'] for speed in speeds):.1f}"

    return {
        "Nodes": str(len(used)),
        "Threads": str(work.threads),
        **speed_cells(row, [peer.name]),
        "Idaten in lockstep": speed_with("--sync", "lockstep") if len(used) > 1 else "-",
        "Bandwidth": bandwidth_cell(row),
        "Pages on their node": least_local_share(row[-1]["report"]),
    }


def compare() -> None:
    options = parse_options()
    features = checked_llama_cpp_features()
    model = options.gguf or cached_model(options.model_dir.resolve(), "qwen3-4b", "q4_0")
    machine = planned_nodes(options.idaten, model)
    cores = min(node["threads"] for node in machine)
    doublings = [2**power for power in range(len(machine).bit_length())]
    node_counts = options.nodes or sorted({*doublings, len(machine)})
    thread_counts = options.threads or sorted({max(cores // part, 1) for part in (4, 2, 1)})
    if max(thread_counts) * math.ceil(max(node_counts) / len(machine)) > cores:
        raise BenchError("that is more threads than a node has cores, which times only waiting")
    difference = checked_logprob_difference(options.idaten, model, cores * len(machine))

    sized = functools.partial(Workload, model, decode=options.generate, depth=options.prompt)
    rows = [
        measure(options, sized(nodes * threads, idaten_flags=("--numa", str(nodes))), len(machine))
        for nodes in node_counts
        for threads in thread_counts
    ]
    print(f"{format_table(rows)}\n")
    print(f"- {model.name}: tokens/s for {options.generate} tokens after {options.prompt}.")
    print(f"- Median of {options.rounds} rounds (ratio's range); llama.cpp at its best flags.")
    print(f"- The machine has {len(machine)} NUMA node(s); any more are logical groups.")
    print(f"- llama.cpp has {', '.join(features)}.")
    print(f"- Log-probabilities are within {difference:.3f} nats of llama.cpp's on average.")


if __name__ == "__main__":
    run_main(compare)
