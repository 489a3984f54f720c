"""Times ik_llama.cpp through its llama-bench, and the two programs that are built beside it."""

import functools
import statistics
import tempfile
from pathlib import Path

from bench.engines import (
    BenchError,
    Flags,
    Peer,
    run,
    run_for_json,
    starts_per_second,
    without_network,
)
from bench.workload import Speeds, Workload


def read_table(output: str) -> list[dict[str, float]]:
    lines = [line.split("|")[1:-1] for line in output.splitlines() if line.startswith("|")]
    if len(lines) < 3:
        raise BenchError(f"no table in this output:\n{output[-500:]}")
    names = [cell.strip() for cell in lines[0]]
    return [dict(zip(names, map(float, cells), strict=True)) for cells in lines[2:]]


def command_for(program: Path, flags: Flags, work: Workload, options: str) -> list[object]:
    if not program.is_file():
        raise BenchError(f"this test needs {program}")
    repack = f"-rtr {flags.repack:d}" if program.name == "llama-bench" else "-rtr" * flags.repack
    options += f" -t {work.threads} -fa {flags.flash_attention:d} {repack}"
    return [*without_network(), program, "-m", work.model, *options.split()]


def last_row(command: list[object]) -> dict[str, float]:
    # These programs leave a log in the current folder.
    with tempfile.TemporaryDirectory() as folder:
        result = run(command, folder=Path(folder))
    return read_table((result.stdout + result.stderr).decode(errors="replace"))[-1]


def measure(llama_bench: Path, flags: Flags, work: Workload) -> Speeds:
    def command(program: str, options: str) -> list[object]:
        return command_for(llama_bench.with_name(program), flags, work, options)

    if work.start:
        return starts_per_second(command("llama-bench", "-p 1 -n 0 -r 1 -w 0"))
    if work.parallel > 1:
        prompt = max(work.depth, 1)
        sizes = f"-c {work.parallel * (prompt + work.decode)} -npp {prompt} -ntg {work.decode}"
        # The first of the two rows warms up.
        rows = f"{sizes} -npl {work.parallel},{work.parallel}"
        return {"decode": last_row(command("llama-batched-bench", rows))["S_TG t/s"]}
    if work.depth and work.prefill:
        sizes = f"-c {work.depth + work.prefill} -ub {work.prefill} -n {max(work.decode, 1)}"
        stride = max(work.depth // work.prefill, 1)
        row = last_row(command("llama-sweep-bench", f"{sizes} --sweep-stride {stride}"))
        if (row["N_KV"], row["PP"]) != (work.depth, work.prefill):
            raise BenchError(f"llama-sweep-bench cannot step to {work.depth} by {work.prefill}")
        speeds = {"prefill": row["S_PP t/s"], "decode": row["S_TG t/s"]}
        return {test: speeds[test] for test in work.tests}

    sizes = f"-p {work.prefill} -n {work.decode}"
    if work.depth:
        sizes = f"-p 0 -n 0 -gp {work.depth},{work.decode}"
    # Its own warm-up is a single token, so a pass is left out. Filling a context serves as one.
    warm_ups = int(not work.depth)
    results = run_for_json(command("llama-bench", f"{sizes} -r {work.repeats + warm_ups} -o json"))
    return {
        test: statistics.median(result["samples_ts"][warm_ups:])
        for test, result in zip(work.tests, results, strict=True)
    }


def ik_llama_cpp(llama_bench: Path) -> Peer:
    return Peer("ik_llama.cpp", functools.partial(measure, llama_bench))
