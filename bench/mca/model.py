"""Asks llvm-mca what a loop takes, and works out the least that a mix of instructions could."""

import itertools
import json
import re
from collections import defaultdict
from typing import Any

from bench.mca.assembly import Instructions, output_of
from bench.mca.targets import Cpu, Mix


def run_mca(cpu: Cpu, code: Instructions, *options: str) -> str:
    target = (f"-mtriple={cpu.architecture.triple}", f"-mcpu={cpu.name}")
    # GCC leaves it to its own assembler to pick the prefetch that takes a negative offset.
    text = re.sub(r"\bprfm(?=.*, #?-\d)", "prfum", "\n".join(code))
    return output_of("llvm-mca-19", *target, *options, text=text + "\n")


def report(cpu: Cpu, code: Instructions, option: str) -> Any:
    return json.loads(run_mca(cpu, code, "-json", option))["CodeRegions"][0]


def corrected(cpu: Cpu, loop: Instructions) -> Instructions:
    for pattern, replacement in cpu.corrections:
        loop = [re.sub(pattern, replacement, line) for line in loop]
    return loop


def loop_cycles(cpu: Cpu, loop: Instructions) -> float:
    """For one pass in the steady state: the difference of two runs has no start and no end."""
    passes = max(20, 10_000 // len(loop))
    short, long = (
        int(report(cpu, loop, f"-iterations={count}")["SummaryView"]["TotalCycles"])
        for count in (passes, 2 * passes)
    )
    return (long - short) / passes


def least_cycles(cpu: Cpu, mix: Mix) -> float:
    """With no latencies and a perfect choice of ports, the busiest set of ports sets the time."""
    usage = report(cpu, list(mix), "-instruction-tables")["ResourcePressureView"]
    work: dict[frozenset[int], float] = defaultdict(float)
    for index, count in enumerate(mix.values()):
        pressure = {
            entry["ResourceIndex"]: entry["ResourceUsage"]
            for entry in usage["ResourcePressureInfo"]
            if entry["InstructionIndex"] == index
        }
        # The table spreads each micro-operation evenly over its ports. Peel them off, widest first.
        while pressure:
            level = min(pressure.values())
            work[frozenset(pressure)] += count * level * len(pressure)
            pressure = {
                port: rest - level for port, rest in pressure.items() if rest > level + 1e-6
            }
    ports = frozenset[int]().union(*work)
    return max(
        sum(cycles for allowed, cycles in work.items() if allowed <= set(chosen)) / size
        for size in range(1, len(ports) + 1)
        for chosen in itertools.combinations(ports, size)
    )
