"""Compiles a kernel source as the build does, and finds its functions' innermost loops."""

import functools
import itertools
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from bench.mca.targets import Architecture, Cpu

ROOT = Path(__file__).resolve().parents[2]
Instructions = list[str]


def output_of(*command: str | Path, text: str | None = None) -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"error: {command[0]} failed:\n{result.stderr}")
    return result.stdout


def folder_for(architecture: Architecture) -> Path:
    return ROOT / "build" / f"mca-{architecture.name}"


@functools.cache
def build_commands(architecture: Architecture) -> list[list[str]]:
    folder = folder_for(architecture)
    options = [
        "-GNinja",
        "-DIDATEN_CORE_ONLY=ON",
        "-DIDATEN_BLOCK_FORMATS=ON",
        "-DCMAKE_CXX_COMPILER=g++",
    ]
    if architecture.toolchain is not None:
        options[-1] = f"--toolchain={ROOT / architecture.toolchain}"
    output_of("cmake", "-S", ROOT, "-B", folder, *options)
    entries = json.loads((folder / "compile_commands.json").read_text())
    return [shlex.split(entry["command"]) for entry in entries]


def find_command(cpu: Cpu, source: str) -> tuple[str, list[str]]:
    """The tier whose copy of `source` the CPU runs, and the command that compiles it."""
    for tier in cpu.tiers:
        for words in build_commands(cpu.architecture):
            if f"-DIDATEN_ISA={tier}" in words and words[-1].endswith(f"/src/kernels/{source}"):
                return tier, words
    raise LookupError(f"none of the tiers {', '.join(cpu.tiers)} compiles {source}")


def compile_source(cpu: Cpu, compiler: str, source: str) -> Path:
    tier, words = find_command(cpu, source)
    path = folder_for(cpu.architecture) / f"{tier}-{Path(source).stem}-{compiler}.s"
    driver = (
        words[:1] if compiler == "g++" else ["clang++-19", f"--target={cpu.architecture.triple}"]
    )
    launcher = ["ccache"] if shutil.which("ccache") else []
    make_once((*launcher, *driver, *words[1 : words.index("-o")], "-S", words[-1], "-o", str(path)))
    return path


@functools.cache
def make_once(command: tuple[str, ...]) -> None:
    output_of(*command)


@functools.cache
def read_functions(path: Path, architecture: Architecture) -> dict[str, Instructions]:
    """The instructions and labels under each demangled name, less its namespaces and spaces."""
    bodies: dict[str, Instructions] = {}
    body: Instructions = []
    for raw in path.read_text().splitlines():
        line = " ".join(raw.split(architecture.comment)[0].split())
        # g++ writes a negative byte in 64 bits, which LLVM's assembler refuses.
        line = re.sub(r"(movi v\d+\.16b, 0x)f{14}", r"\1", line)
        if re.fullmatch(r"_Z\S+:", line):
            body = bodies[line[:-1]] = []
        elif line.endswith(":") or (line and not line.startswith(".")):
            body.append(line)
    names = output_of("llvm-cxxfilt-19", text="\n".join(bodies)).splitlines()
    plain = [re.sub(r"(\w+|\(anonymous namespace\))::| ", "", name) for name in names]
    return dict(zip(plain, bodies.values(), strict=True))


def innermost_loops(body: Instructions, architecture: Architecture) -> list[Instructions]:
    """Each run from a label to a branch back to it that holds no other branch."""
    loops = []
    labels: dict[str, int] = {}
    for index, line in enumerate(body):
        if line.endswith(":"):
            labels[line[:-1]] = index
        elif re.fullmatch(architecture.branch, line):
            start = labels.get(re.split("[ ,]", line)[-1])
            if start is not None:
                loops.append(body[start : index + 1])
            labels.clear()
    return loops


def straight_runs(body: Instructions, architecture: Architecture) -> list[Instructions]:
    """The instructions between each label or branch and the next."""

    def is_boundary(line: str) -> bool:
        return line.endswith(":") or re.fullmatch(architecture.branch, line) is not None

    return [list(run) for boundary, run in itertools.groupby(body, is_boundary) if not boundary]
