"""Starts each engine in a fresh process and reads its result."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench.workload import Speeds, Workload

ROOT = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """A failure that its message explains in full."""


@dataclass(frozen=True)
class Flags:
    """The two settings that move either peer's speed."""

    flash_attention: bool = True
    repack: bool = True

    def __str__(self) -> str:
        return f"fa={self.flash_attention:d} repack={self.repack:d}"


@dataclass(frozen=True)
class Peer:
    """Another engine."""

    name: str
    measure: Callable[[Flags, Workload], Speeds]
    placement: str = ""  # On NUMA nodes.


@dataclass(frozen=True)
class NumaFlags:
    """llama.cpp's own strategy, and a command that it is started under."""

    strategy: str = "disabled"
    prefix: tuple[str, ...] = ()


def run(
    command: Sequence[object], stdin: str = "", folder: Path = ROOT
) -> subprocess.CompletedProcess[bytes]:
    words = [str(word) for word in command]
    result = subprocess.run(
        words, input=stdin.encode(), capture_output=True, cwd=folder, check=False
    )
    if result.returncode != 0:
        errors = "\n".join(result.stderr.decode(errors="replace").splitlines()[-10:])
        raise BenchError(f"{' '.join(words)} ended with status {result.returncode}:\n{errors}")
    return result


def run_for_json(command: Sequence[object], stdin: str = "") -> Any:
    return json.loads(run(command, stdin).stdout)


def starts_per_second(command: Sequence[object]) -> Speeds:
    """Of a whole process. The first one warms the caches."""
    run(command)
    start = time.perf_counter()
    run(command)
    return {"start": 1 / (time.perf_counter() - start)}


@functools.cache
def without_network() -> list[str]:
    """A command prefix that hides the network from a peer. Empty where the system forbids it."""
    if shutil.which("unshare"):
        for prefix in (["unshare", "-n"], ["unshare", "-rn"]):
            if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode == 0:
                return prefix
    return []


def time_idaten(idaten: Path, work: Workload) -> tuple[Speeds, dict[str, Any]]:
    """Also returns the whole report."""
    sizes = ["-p", work.prefill, "-n", work.decode, "-d", work.depth, "--parallel", work.parallel]
    options = [*sizes, "-t", work.threads, "-r", work.repeats, *work.idaten_flags, "--json"]
    report = run_for_json([idaten, "bench", work.model, *options])
    return {test: report[f"{test}_tps"] for test in work.tests}, report


def start_idaten(idaten: Path, work: Workload) -> Speeds:
    options = ["--raw", "-p", "a", "-n", 1, "-t", work.threads, *work.idaten_flags]
    return starts_per_second([idaten, "run", work.model, *options])


def ask_llama_cpp(job: str, prefix: Sequence[str] = (), **arguments: object) -> Any:
    command = [*without_network(), *prefix, sys.executable, "-m", "bench.llama_cpp_worker"]
    return run_for_json(command, json.dumps({"job": job, **arguments}, default=str))


def checked_llama_cpp_features() -> list[str]:
    """What llama.cpp was compiled with. A portable build is many times slower, so it is refused."""
    info: str = ask_llama_cpp("describe").removeprefix("CPU : ")
    features = [part.split()[0] for part in info.split("|") if part.rstrip().endswith("= 1")]
    needed = {"REPACK", "AVX2" if platform.machine() == "x86_64" else "NEON"}
    if missing := needed.difference(features):
        raise BenchError(f"llama-cpp-python lacks {sorted(missing)}; compile it on this machine")
    return features


def drop_from_cache(path: Path) -> None:
    """llama.cpp maps its file, and no NUMA policy moves pages that are cached already."""
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def llama_cpp(numa: NumaFlags | None = None) -> Peer:
    placed = numa or NumaFlags()

    def measure(flags: Flags, work: Workload) -> Speeds:
        if placed != NumaFlags():
            drop_from_cache(work.model)
        settings = asdict(flags) | {"numa": placed.strategy}
        return dict(ask_llama_cpp("time", placed.prefix, flags=settings, **asdict(work)))

    placement = " ".join([f" numa={placed.strategy}", *placed.prefix[2:]])
    return Peer("llama.cpp", measure, "" if placed == NumaFlags() else placement)
