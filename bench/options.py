"""What the benchmarks' command lines share."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from bench.engines import ROOT, BenchError


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).resolve()


def language_model_parser(program: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program, description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--idaten", type=existing_file, required=True, help="the script builds one if not given")
    add("--model-dir", type=Path, default=ROOT / "build/models", help="where made models are kept")
    add("--rounds", type=positive, default=3, help="fresh processes of each engine a row")
    return parser


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
