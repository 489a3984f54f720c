"""Starts each engine in a fresh process and reads its result."""

import functools
import itertools
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench.workload import Workload

ROOT = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """A failure that its message explains in full."""


@dataclass(frozen=True)
class Peer:
    """Another engine, with one choice of its flags."""

    name: str
    flags: str
    tokens_per_second: Callable[[Workload], float]


@dataclass(frozen=True)
class NumaFlags:
    """llama.cpp's own strategy, and a command that it is started under."""

    strategy: str = "disabled"
    prefix: tuple[str, ...] = ()


def run_for_json(command: Sequence[object], stdin: str = "") -> Any:
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin.encode(), capture_output=True, cwd=ROOT, check=False)
    if result.returncode != 0:
        errors = "\n".join(result.stderr.decode(errors="replace").splitlines()[-10:])
        raise BenchError(f"{' '.join(words)} ended with status {result.returncode}:\n{errors}")
    return json.loads(result.stdout)


@functools.cache
def without_network() -> list[str]:
    """A command prefix that hides the network from a peer. Empty where the system forbids it."""
    if shutil.which("unshare"):
        for prefix in (["unshare", "-n"], ["unshare", "-rn"]):
            if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode == 0:
                return prefix
    return []


def time_idaten(idaten: Path, work: Workload) -> dict[str, Any]:
    prefill, decode = (0, work.tokens) if work.decode else (work.tokens, 0)
    sizes = ["-p", prefill, "-n", decode, "-d", work.depth, "-t", work.threads, "-r", work.repeats]
    return dict(run_for_json([idaten, "bench", work.model, *sizes, *work.idaten_flags, "--json"]))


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


def llama_cpp_peers(numa: NumaFlags) -> list[Peer]:
    def measure(flags: dict[str, bool], work: Workload) -> float:
        if numa != NumaFlags():
            drop_from_cache(work.model)
        settings = flags | {"numa": numa.strategy}
        return float(ask_llama_cpp("time", numa.prefix, flags=settings, **asdict(work)))

    placement = (
        "" if numa == NumaFlags() else " ".join([f" numa={numa.strategy}", *numa.prefix[2:]])
    )

    return [
        Peer(
            "llama.cpp",
            f"fa={flash:d} repack={repack:d}{placement}",
            functools.partial(measure, {"flash_attention": flash, "repack": repack}),
        )
        for flash, repack in itertools.product([True, False], repeat=2)
    ]


def ik_llama_cpp_peers(llama_bench: Path) -> list[Peer]:
    def measure(flags: str, work: Workload) -> float:
        if work.depth:
            sizes = f"-p 0 -n 0 -gp {work.depth},{work.tokens}"
        else:
            sizes = f"-p 0 -n {work.tokens}" if work.decode else f"-p {work.tokens} -n 0"
        # Its own warm-up is a single token, so one more pass is run and left out.
        options = f"{sizes} {flags} -t {work.threads} -r {work.repeats + 1} -o json".split()
        (test,) = run_for_json([*without_network(), llama_bench, "-m", work.model, *options])
        return float(statistics.median(test["samples_ts"][1:]))

    choices = ["-rtr 1 -fa 1", "-rtr 1 -fa 0"]
    return [Peer("ik_llama.cpp", flags, functools.partial(measure, flags)) for flags in choices]
