"""Times one engine on one model in a fresh process: a JSON request in, a JSON reply out."""

import json
import re
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bench.graphs.agreement import relative_error
from bench.graphs.runners import ENGINES, Run, channels_last
from bench.graphs.samples import Tensors

FEWEST_PASSES = 3


@dataclass(frozen=True)
class Timing:
    seconds: float
    load_seconds: float
    first_seconds: float
    peak_bytes: int  # Above what the process holds once the engine is imported.
    error: float


def memory_bytes(field: str) -> int:
    """getrusage would not do: its peak includes the parent's, from before exec."""
    (kib,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024


def time_passes(run: Run, inputs: Tensors, seconds: float, fewest: int) -> list[float]:
    passes: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(passes) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        run(inputs)
        passes.append(time.perf_counter() - start)
    return passes


def measure(engine: str, model: str, threads: int, seconds: float) -> Timing:
    path = Path(model)
    inputs = dict(np.load(path.with_suffix(".inputs.npz")))
    if path.suffix == ".tflite":
        inputs = channels_last(inputs)
    load = ENGINES[engine]()
    idle_bytes = memory_bytes("VmRSS")

    start = time.perf_counter()
    run = load(path, threads)
    load_seconds = time.perf_counter() - start
    warm_up = time_passes(run, inputs, seconds / 3, 1)
    passes = time_passes(run, inputs, seconds, FEWEST_PASSES)
    peak_bytes = memory_bytes("VmHWM") - idle_bytes

    error = relative_error(run(inputs), dict(np.load(path.with_suffix(".expected.npz"))))
    return Timing(statistics.median(passes), load_seconds, warm_up[0], peak_bytes, error)


if __name__ == "__main__":
    json.dump(asdict(measure(**json.load(sys.stdin))), sys.stdout)
