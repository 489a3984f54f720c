"""Times one engine in a fresh process: a JSON request in, a JSON reply out."""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from bench.graphs.agreement import Precision
from bench.graphs.runners import ENGINES, Load
from bench.graphs.subjects import disagreement_with_file, read_beside

FEWEST_PASSES = 3


@dataclass(frozen=True)
class Timing:
    seconds: float
    load_seconds: float
    first_seconds: float
    peak_bytes: int  # Above what the process holds once the engine is imported.


def memory_bytes(field: str) -> int:
    """getrusage would not do: its peak includes the parent's, from before exec."""
    (kib,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024


def time_passes(run: Callable[[], object], seconds: float, fewest: int) -> list[float]:
    passes: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(passes) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        passes.append(time.perf_counter() - start)
    return passes


def measure(load: Load, path: Path, precision: Precision, threads: int, seconds: float) -> Timing:
    inputs = read_beside(path, "inputs")
    idle_bytes = memory_bytes("VmRSS")

    start = time.perf_counter()
    run = load(path, threads)
    load_seconds = time.perf_counter() - start
    warm_up = time_passes(partial(run, inputs), seconds / 3, 1)
    passes = time_passes(partial(run, inputs), seconds, FEWEST_PASSES)
    peak_bytes = memory_bytes("VmHWM") - idle_bytes

    if (error := disagreement_with_file(path, precision, run(inputs))) > 1:
        raise ValueError(f"the outputs are wrong, by {error:.3g} times what is allowed")
    return Timing(statistics.median(passes), load_seconds, warm_up[0], peak_bytes)


def answer(engine: str, seconds: float, jobs: list[tuple[str, str, int]]) -> Iterator[object]:
    """For each file, precision and thread count, a Timing's fields or the reason for a failure."""
    load = ENGINES[engine].start()
    for path, precision, threads in jobs:
        try:
            yield asdict(measure(load, Path(path), Precision[precision], threads, seconds))
        except Exception as error:  # Each engine has classes of its own.
            yield " ".join(str(error).split())[:200]


if __name__ == "__main__":
    json.dump(list(answer(*json.load(sys.stdin))), sys.stdout)
