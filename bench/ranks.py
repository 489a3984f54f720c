"""Times MPI ranks on this host beside one process that has all their threads."""

import argparse
from pathlib import Path
from statistics import median
from typing import Any

from bench.engines import run_for_json
from bench.options import existing_file, language_model_parser, positive, run_main
from bench.random_model import cached_model
from bench.report import format_table

TRANSPORTS = {
    "shared memory": ["--mca", "btl", "self,vader"],
    "TCP on loopback": ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"],
}


def parse_options() -> argparse.Namespace:
    parser = language_model_parser("bench/run-ranks.sh", __doc__)
    add = parser.add_argument
    add("--gguf", type=existing_file, help="instead of Qwen3-4B Q4_0 with random weights")
    add("--ranks", type=positive, default=2, help="processes")
    add("--threads", type=positive, default=1, help="of each rank")
    return parser.parse_args()


def time_once(program: list[object], model: Path, threads: int) -> Any:
    return run_for_json([*program, "bench", model, "-t", threads, "-n", 48, "-r", 2, "--json"])


def speed_cell(reports: list[Any], baselines: list[Any], key: str) -> str:
    ratios = [one[key] / alone[key] for one, alone in zip(reports, baselines, strict=True)]
    speed = f"{median(report[key] for report in reports):.1f}"
    if reports is baselines:
        return speed
    return f"{speed}, {median(ratios):.0%} ({min(ratios):.0%}-{max(ratios):.0%})"


def compare() -> None:
    options = parse_options()
    model = options.gguf or cached_model(options.model_dir.resolve(), "qwen3-4b", "q4_0")
    alone: list[Any] = []
    spread: dict[str, list[Any]] = {name: [] for name in TRANSPORTS}
    for _ in range(options.rounds):
        alone.append(time_once([options.idaten], model, options.ranks * options.threads))
        for name, flags in TRANSPORTS.items():
            mpirun = ["mpirun", "-n", options.ranks, "--mca", "pml", "ob1", *flags, options.idaten]
            spread[name].append(time_once(mpirun, model, options.threads))
    runs = {"One process": alone} | {f"{options.ranks} ranks, {k}": v for k, v in spread.items()}
    rows = [
        {
            "Run": name,
            "Prefill of 512": speed_cell(reports, alone, "prefill_tps"),
            "Decode": speed_cell(reports, alone, "decode_tps"),
            "First rank's peak, MiB": f"{reports[0]['peak_memory_bytes'] / 2**20:.0f}",
        }
        for name, reports in runs.items()
    ]
    print(f"{format_table(rows)}\n")
    print(f"- {model.name}: tokens/s, and their share of one process's.")
    print(f"- Median of {options.rounds} rounds, in which the runs take turns (share's range).")


if __name__ == "__main__":
    run_main(compare)
