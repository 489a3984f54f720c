"""Times the refusal of inputs past each limit, and jobs at their usual size and ten times that."""

import argparse
import re
import tempfile
from pathlib import Path

from bench.limits.growth import GROWTH
from bench.limits.jobs import Outcome, run_job
from bench.limits.oversized import MEMORY_CAP, OVERSIZED
from bench.options import existing_file, run_main
from bench.report import format_table


def refusal(idaten: Path, name: str) -> dict[str, str]:
    make, pattern = OVERSIZED[name]
    with tempfile.TemporaryDirectory() as folder:
        outcome = run_job(idaten, make(Path(folder)), MEMORY_CAP)
    return {
        "Past the limit": name,
        "Seconds": f"{outcome.seconds:.2f}",
        "Peak MiB": str(outcome.peak_bytes >> 20),
        "Refused": "yes" if re.search(pattern, outcome.error) else f"NO: {outcome.error[:200]!r}",
    }


def growth(idaten: Path, name: str) -> dict[str, str]:
    make, usual = GROWTH[name]

    def best(size: int) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            job = make(Path(folder), size)
            first = run_job(idaten, job)
            runs = [first, run_job(idaten, job)] if first.seconds < 2 else [first]
            return min(runs, key=lambda run: run.seconds)

    small, large = best(usual), best(10 * usual)
    return {
        "Job": name,
        "Usual size": f"{usual:,}",
        "Milliseconds": f"{1e3 * small.seconds:.0f}, {1e3 * large.seconds:.0f}",
        "Growth of time": large.error[:200].strip() or f"{large.seconds / small.seconds:.1f}",
        "Peak MiB": f"{small.peak_bytes >> 20}, {large.peak_bytes >> 20}",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.limits", description=__doc__)
    parser.add_argument("idaten", type=existing_file, help="the program")
    parser.add_argument(
        "-k", default="", metavar="TEXT", help="only the rows with this in their name"
    )
    options = parser.parse_args()
    for names, measure in ((OVERSIZED, refusal), (GROWTH, growth)):
        if rows := [measure(options.idaten, name) for name in names if options.k in name]:
            print(format_table(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    run_main(main)
