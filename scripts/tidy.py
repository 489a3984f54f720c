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
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The flags are GCC's, and warnings are the build's business.
CLANG_TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-w"]


@dataclass(frozen=True)
class Command:
    folder: Path
    words: list[str]  # Without the output file.


def read_commands(build: Path) -> dict[Path, list[Command]]:
    """A kernel's source has one command for each ISA."""
    commands = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "site-packages" in Path(entry["file"]).parts:
            continue  # The build compiles nanobind's sources too.
        words = shlex.split(entry["command"])
        output = words.index("-o")
        del words[output : output + 2]
        commands[Path(entry["file"])].append(Command(Path(entry["directory"]), words))
    return commands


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


def state_key(source: Path, commands: list[Command], version: str) -> str:
    """Covers all that the verdict depends on, but not where the checkout is."""
    configurations = [folder / ".clang-tidy" for folder in source.parents]
    parts = [version, *CLANG_TIDY, *filter(None, map(content_hash, configurations))]
    for command in commands:
        parts += command.words
        parts += map(content_hash, files_read(command))
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("cache", type=Path, help="the folder that records passes")
    parser.add_argument("sources", type=Path, nargs="*", help="only these, instead of all")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    commands = read_commands(options.build)
    sources = [source.resolve() for source in options.sources] or list(commands)
    if unknown := [str(source) for source in sources if source not in commands]:
        parser.error(f"the build does not compile {', '.join(unknown)}")
    version = subprocess.check_output([*CLANG_TIDY, "--version"], text=True)

    def passes(source: Path) -> bool:
        record = options.cache / state_key(source, commands[source], version)
        if not record.exists():
            command = [*CLANG_TIDY, "-p", options.build, source]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout + result.stderr, flush=True)
                return False
            record.touch()
        return True

    with ThreadPoolExecutor(int(os.environ.get("IDATEN_LINT_JOBS", "2"))) as pool:
        verdicts = list(pool.map(passes, sources))
    print(f"{sum(verdicts)} of {len(verdicts)} files pass clang-tidy")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
