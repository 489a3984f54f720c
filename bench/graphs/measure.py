"""Times one row, with the engines in turn, and checks the outputs of every process."""

import json
import sys
from dataclasses import dataclass, field
from typing import Any

from bench.engines import BenchError, run_for_json, without_network
from bench.graphs.agreement import Precision
from bench.graphs.limits import peak_rates
from bench.graphs.runners import ENGINES
from bench.graphs.subjects import Subject
from bench.graphs.worker import Timing


@dataclass(frozen=True)
class Row:
    subject: Subject
    threads: int
    timings: dict[str, list[Timing]] = field(default_factory=dict)  # An entry for each round.
    failures: dict[str, str] = field(default_factory=dict)  # Such an engine has no timings.
    peaks: list[dict[str, float]] = field(default_factory=list)  # An entry for each round.

    def record(self, engine: str, reply: dict[str, Any] | str) -> None:
        """Takes a worker's reply, which is text if the engine failed."""
        if isinstance(reply, str):
            self.failures[engine] = reply
            self.timings.pop(engine, None)
        elif engine not in self.failures:
            self.timings.setdefault(engine, []).append(Timing(**reply))


def applies(engine: str, subject: Subject) -> bool:
    if engine == "onnxruntime-exact" and subject.precision in (Precision.FLOAT, Precision.HALF):
        return False  # The setting only concerns integer sums.
    return ENGINES[engine].suffix in subject.files


def time_in_one_process(engine: str, rows: list[Row], seconds: float) -> None:
    """Adds a round to each row."""
    # NumPy's own threads spin for a while after it is imported.
    python = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable]
    command = [*without_network(), *python, "-m", "bench.graphs.worker"]
    suffix = ENGINES[engine].suffix
    jobs = [(str(r.subject.files[suffix]), r.subject.precision.name, r.threads) for r in rows]
    try:
        replies = run_for_json(command, json.dumps([engine, seconds, jobs]))
    except BenchError as error:
        replies = [str(error).splitlines()[-1]] * len(rows)
    for row, reply in zip(rows, replies, strict=True):
        row.record(engine, reply)


def measure_row(
    subject: Subject, engines: list[str], threads: int, rounds: int, seconds: float
) -> Row:
    row = Row(subject, threads)
    print(f"{subject.name}, -t {threads}", file=sys.stderr)
    for _ in range(rounds):
        row.peaks.append(peak_rates(threads))
        for engine in engines:
            if applies(engine, subject) and engine not in row.failures:
                time_in_one_process(engine, [row], seconds)
    return row
