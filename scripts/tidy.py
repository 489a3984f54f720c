"""Runs clang-tidy on every file of a build, except those that have passed in the same state."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The flags are GCC's, and warnings are the build's business.
CLANG_TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]


@dataclass(frozen=True)
class Command:
    source: Path
    folder: Path
    words: list[str]  # Without the output file.

    @property
    def tier(self) -> str | None:
        return next((word for word in self.words if word.startswith("-DIDATEN_ISA=")), None)


def read_commands(build: Path) -> list[Command]:
    """A kernel's source has one for each ISA tier."""
    commands = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "site-packages" in Path(entry["file"]).parts:
            continue  # The build compiles nanobind's sources too.
        words = shlex.split(entry["command"])
        output = words.index("-o")
        del words[output : output + 2]
        commands.append(Command(Path(entry["file"]), Path(entry["directory"]), words))
    return commands


def covering(commands: list[Command]) -> list[Command]:
    """Enough of them that every source and every tier's headers are checked."""
    # The 512-bit tiers compile the most of a kernel's branches.
    ranked = sorted(commands, key=lambda command: "-mavx512f" in command.words)
    chosen = list({command.source: command for command in ranked}.values())
    tiers = {command.tier for command in chosen}
    return chosen + list({each.tier: each for each in commands if each.tier not in tiers}.values())


def files_read(command: Command) -> list[Path]:
    """The source and its headers. With -MG a missing header is left for clang-tidy to report."""
    rule = subprocess.run(
        [*command.words, "-M", "-MG"], cwd=command.folder, stdout=subprocess.PIPE, text=True
    ).stdout
    names = re.findall(r"(?:\\ |[^\s\\])+", rule)[1:]
    return [command.folder / name.replace("\\ ", " ") for name in names]


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else ""


def state_key(command: Command, version: str) -> str:
    """Covers all that the verdict depends on, but not where the checkout is."""
    configurations = [folder / ".clang-tidy" for folder in command.source.parents]
    parts = [version, *CLANG_TIDY, *filter(None, map(content_hash, configurations))]
    parts += [*command.words, *map(content_hash, files_read(command))]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def run_clang_tidy(command: Command) -> subprocess.CompletedProcess[str]:
    """With a database of its own, since clang-tidy runs every command that it finds for a file."""
    entry = {"directory": command.folder, "file": command.source, "arguments": command.words}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry], default=str))
        words = [*CLANG_TIDY, "-p", folder, str(command.source)]
        return subprocess.run(words, capture_output=True, text=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("cache", type=Path, help="the folder that records passes")
    parser.add_argument("sources", type=Path, nargs="*", help="only these, instead of all")
    parser.add_argument("--every-tier", action="store_true", help="check kernels on all tiers")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    commands = read_commands(options.build)
    if sources := {source.resolve() for source in options.sources}:
        commands = [command for command in commands if command.source in sources]
    if unknown := sources - {command.source for command in commands}:
        parser.error(f"the build does not compile {', '.join(map(str, unknown))}")
    if not options.every_tier:
        commands = covering(commands)
    version = subprocess.check_output([*CLANG_TIDY, "--version"], text=True)

    def passes(command: Command) -> bool:
        record = options.cache / state_key(command, version)
        if not record.exists():
            result = run_clang_tidy(command)
            if result.returncode != 0:
                print(result.stdout + result.stderr, flush=True)
                return False
            record.touch()
        return True

    with ThreadPoolExecutor(int(os.environ.get("IDATEN_LINT_JOBS", "2"))) as pool:
        verdicts = list(pool.map(passes, commands))
    print(f"{sum(verdicts)} of {len(verdicts)} compilations pass clang-tidy")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
