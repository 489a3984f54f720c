"""Times one row, with the engines in turn, and checks the outputs of every process."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.engines import BenchError, run_for_json, without_network
from bench.graphs.agreement import TOLERANCE
from bench.graphs.worker import Timing


@dataclass(frozen=True)
class Row:
    model: str
    threads: int
    timings: dict[str, list[Timing]]  # For each engine, one entry a round.


def time_engine(engine: str, path: Path, threads: int, seconds: float) -> Timing:
    # NumPy's own threads spin for a while after it is imported.
    python = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable]
    command = [*without_network(), *python, "-m", "bench.graphs.worker"]
    request = {"engine": engine, "model": str(path), "threads": threads, "seconds": seconds}
    timing = Timing(**run_for_json(command, json.dumps(request)))
    if timing.error > TOLERANCE:
        raise BenchError(
            f"{path}: the outputs of {engine} differ from the expected ones by {timing.error:.1e} "
            f"of their scale, over the limit of {TOLERANCE:.0e}"
        )
    print(f"{path.stem}, -t {threads}: {engine}: {timing.seconds * 1e3:.2f} ms", file=sys.stderr)
    return timing


def measure_row(
    model: str, files: dict[str, Path], threads: int, rounds: int, seconds: float
) -> Row:
    """`files` holds the form of the model that each engine reads."""
    row = Row(model, threads, {engine: [] for engine in files})
    for _ in range(rounds):
        for engine, path in files.items():
            row.timings[engine].append(time_engine(engine, path, threads, seconds))
    return row
