"""Prints how near each inner loop comes to its bound, and fails under 85% or on a spill."""

import argparse
import itertools
import re
import sys
from dataclasses import dataclass

from bench.mca import assembly, model
from bench.mca.assembly import Instructions
from bench.mca.targets import CPUS, KERNELS, Cpu, Kernel, essential_mix, product_of

LEAST_SHARE = 0.85
# No loop can beat its bound: if one seems to, the model or the bound is wrong.
MOST_SHARE = 1.01
COMPILERS = ["g++", "clang"]


@dataclass(frozen=True)
class Measurement:
    tile: str
    loop: Instructions
    cycles: float  # This and the bound are for one step of the depth, or one block.
    bound: float
    spills: int

    @property
    def share(self) -> float:
        return self.bound / self.cycles


def find_tile(
    cpu: Cpu, compiler: str, kernel: Kernel, wanted_rows: int | None
) -> tuple[int, int, Instructions]:
    """The rows, vectors and code of the tile with the most sums; of equals, the tallest."""
    path = assembly.compile_source(cpu, compiler, kernel.source)
    tiles = [
        (int(match["rows"]), int(match.groupdict().get("vectors", 2)), body)
        for name, body in assembly.read_functions(path, cpu.architecture).items()
        if (match := re.search(kernel.function, name)) and wanted_rows in (None, int(match["rows"]))
    ]
    if not tiles:
        raise LookupError(f"{path.name} has no such tile")
    return max(tiles, key=lambda tile: (tile[0] * tile[1], tile[0], len(tile[2])))


def measure(cpu: Cpu, compiler: str, kernel: Kernel, wanted_rows: int | None) -> Measurement:
    """Of the tile's loops that multiply, the one furthest from its bound."""
    rows, vectors, body = find_tile(cpu, compiler, kernel, wanted_rows)
    mix = essential_mix(kernel, cpu.instructions, rows, vectors)
    bound = model.least_cycles(cpu, mix)
    product = product_of(kernel, cpu.instructions)
    # Operand order, and which operands are signed, change the name but not the cost.
    mnemonic = re.sub(r"\d+", r"\\d+", product.split()[0]).replace("smmla", "(us|s|u)mmla")
    found = []
    # A decoded tile's loop starts with a small one that prefetches, and is straight from there on.
    find = assembly.straight_runs if kernel.weights == "decoded" else assembly.innermost_loops
    for loop in find(body, cpu.architecture):
        products = sum(re.match(f"{mnemonic} ", line) is not None for line in loop)
        if products != 0 and products % mix[product] == 0:
            loop = model.corrected(cpu, loop)
            cycles = model.loop_cycles(cpu, loop) / (products / mix[product])
            # The loops store no results, so any store of a vector is a spill.
            spills = sum(bool(re.fullmatch(cpu.architecture.vector_store, line)) for line in loop)
            found.append(Measurement(f"{rows}x{vectors}", loop, cycles, bound, spills))
    if not found:
        raise LookupError(f"no loop has a multiple of {mix[product]:g} {product.split()[0]}")
    return min(found, key=lambda one: (-one.spills, one.share))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.mca", description=__doc__)
    parser.add_argument("--cpu", choices=[cpu.name for cpu in CPUS])
    parser.add_argument("--compiler", choices=COMPILERS)
    parser.add_argument("--loop", default="", help="only loops whose name has this in it")
    parser.add_argument("--rows", type=int, help="the tile of this height, not the largest")
    parser.add_argument("--show", action="store_true", help="add each loop's code and port usage")
    options = parser.parse_args()
    if not any(options.loop in kernel.name for kernel in KERNELS):
        parser.error(f"the loops are: {'; '.join(kernel.name for kernel in KERNELS)}")
    return options


def main() -> int:
    options = parse_options()
    cpus = [cpu for cpu in CPUS if options.cpu in (None, cpu.name)]
    kernels = [kernel for kernel in KERNELS if options.loop in kernel.name]
    compilers = [options.compiler] if options.compiler else COMPILERS
    print("| CPU | Loop | Tile | Bound, cycles | " + " | ".join(compilers) + " | Spills |")
    print("|---" * (5 + len(compilers)) + "|")
    failures = []
    for cpu, kernel in itertools.product(cpus, kernels):
        try:
            row = [measure(cpu, compiler, kernel, options.rows) for compiler in compilers]
        except LookupError as error:
            failures.append(f"{cpu.name}, {kernel.name}: {error}")
            continue
        shares = " | ".join(f"{one.share:.0%}" for one in row)
        spills = " / ".join(str(one.spills) for one in row)
        label = f"{cpu.name} | {kernel.name} | {row[0].tile}"
        print(f"| {label} | {row[0].bound:g} | {shares} | {spills} |", flush=True)
        for compiler, one in zip(compilers, row, strict=True):
            if options.show:
                print(model.run_mca(cpu, one.loop, "-instruction-info=0", "-bottleneck-analysis"))
            if not LEAST_SHARE <= one.share <= MOST_SHARE or one.spills != 0:
                verdict = f"{one.share:.1%} of the bound, {one.spills} spills"
                failures.append(f"{cpu.name}, {kernel.name}, {compiler}: {verdict}")
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
