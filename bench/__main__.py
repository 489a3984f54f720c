"""Times Idaten beside llama.cpp on the same files, and prints a Markdown table."""

import argparse
from pathlib import Path

from bench.agreement import checked_logprob_difference
from bench.engines import (
    NumaFlags,
    checked_llama_cpp_features,
    ik_llama_cpp_peers,
    llama_cpp_peers,
    run_for_json,
    without_network,
)
from bench.measure import measure_row
from bench.options import existing_file, language_model_parser, positive, run_main
from bench.random_model import SHAPES, TYPE_MIXES, cached_model
from bench.report import markdown_table
from bench.workload import Workload


def parse_options() -> argparse.Namespace:
    parser = language_model_parser("bench/run.sh", __doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="models to generate")
    add("--types", nargs="+", choices=TYPE_MIXES, default=["q4_0"], help="their weight types")
    add("--gguf", nargs="+", type=existing_file, help="time these files instead")
    rows = ["prefill", "decode", "depth"]
    add("--rows", nargs="+", choices=rows, default=rows[:2], help="what to time")
    add("-p", "--prefill", type=positive, default=512, help="tokens in the prefill row")
    add("-n", "--decode", type=positive, default=32, help="tokens in the decode and depth rows")
    add("-d", "--depth", type=positive, default=4096, help="tokens before the depth row's")
    add("-t", "--threads", type=positive, help="for all engines, instead of Idaten's default")
    add("--repeats", type=positive, default=1, help="timed passes in each process")
    add("--ik-llama-bench", type=existing_file, help="also time this llama-bench of ik_llama.cpp")
    return parser.parse_args()


def list_models(options: argparse.Namespace) -> list[Path]:
    folder = options.model_dir.resolve()
    return options.gguf or [
        cached_model(folder, shape, mix) for shape in options.shapes for mix in options.types
    ]


def list_workloads(options: argparse.Namespace, model: Path, threads: int) -> list[Workload]:
    common = (model, threads, options.repeats)
    rows = {
        "prefill": Workload(*common, options.prefill),
        "decode": Workload(*common, options.decode, decode=True),
        "depth": Workload(*common, options.decode, decode=True, depth=options.depth),
    }
    return [rows[name] for name in options.rows]


def compare() -> None:
    options = parse_options()
    cpu = run_for_json([options.idaten, "cpu", "--json"])
    threads = options.threads or cpu["threads"]
    features = checked_llama_cpp_features()
    peers = [llama_cpp_peers(NumaFlags())]
    if options.ik_llama_bench:
        peers.append(ik_llama_cpp_peers(options.ik_llama_bench))

    models = list_models(options)
    difference = max(checked_logprob_difference(options.idaten, path, threads) for path in models)
    rows = [
        measure_row(options.idaten, peers, work, options.rounds)
        for model in models
        for work in list_workloads(options, model, threads)
    ]

    print(f"{markdown_table(rows)}\n")
    print(f"- Tokens/s on {threads} threads: median of {options.rounds} rounds (ratio's range).")
    print("- The memory budget is weights + KV in use + 10% + 64 MiB.")
    print(f"- Idaten ran {cpu['isa']} kernels. llama.cpp has {', '.join(features)}.")
    print(f"- Log-probabilities are within {difference:.3f} nats of llama.cpp's on average.")
    if options.ik_llama_bench:
        print("- ik_llama.cpp's llama-bench prints no model output, so that is not checked.")
    if not without_network():
        print("- The peers had network access, as `unshare -n` is not allowed here.")


if __name__ == "__main__":
    run_main(compare)
