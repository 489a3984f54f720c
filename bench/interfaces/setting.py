"""What all the jobs are made with."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.engines import ROOT, run, run_for_json, without_network
from bench.interfaces.table import Outcome, Way


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path
    models: Path
    ik_llama_bench: Path | None
    executorch_python: Path | None
    threads: int = len(os.sched_getaffinity(0))  # For the peers. Idaten takes its default.

    @property
    def idaten(self) -> Path:
        return self.build / "idaten"

    @property
    def c_driver(self) -> Path:
        driver = self.scratch / "driver"
        if not driver.exists():
            flags = [f"-I{ROOT}/include", f"-L{self.build}", f"-Wl,-rpath,{self.build}", "-lidaten"]
            source = Path(__file__).with_name("driver.c")
            subprocess.check_call(["cc", "-O2", source, "-o", driver, *flags])
        return driver


def in_python(
    function: str, *arguments: object, python: Sequence[object] = (sys.executable,)
) -> Way:
    """Calls one of the worker's functions."""
    # NumPy's own threads spin for a while after it is imported.
    settings = ["env", "OPENBLAS_NUM_THREADS=1"]
    command = [*without_network(), *settings, *python, "-m", "bench.interfaces.worker"]
    request = json.dumps([function, *arguments], default=str)
    return lambda: Outcome(**run_for_json(command, request))


def time_process(*command: object, stdin: str = "") -> tuple[float, bytes]:
    start = time.perf_counter()
    output = run(command, stdin).stdout
    return time.perf_counter() - start, output


def hub_folder(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "vocab.txt", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=wanted))
