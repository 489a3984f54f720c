"""Times the ways of doing a job in turn, and makes the table's rows."""

import math
import operator
import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.engines import BenchError

INTERFACES = ("Command line", "C", "Python", "Server", "Plug-in")


@dataclass(frozen=True)
class Outcome:
    seconds: dict[str, float]  # By feature.
    result: Any = None  # What other ways must agree with, if this one gives any.


Way = Callable[[], Outcome]


@dataclass(frozen=True)
class Job:
    """Each call of a way is a fresh process, which times some of the features."""

    inputs: dict[str, str]  # What each feature is given, in the table's words.
    ways: Mapping[str, Way]  # Those that are not among the INTERFACES are the peers.
    agree: Callable[[Any, Any], bool] = operator.eq
    effort: float = 1  # A factor on the number of rounds.


def touch_free_memory() -> None:
    """A virtual machine's host takes back what has been free for seconds, and is slow to return it.

    Otherwise the time to load would depend on which way ran before.
    """
    np.ones(1500 << 20, np.uint8)


def measure(job: Job, rounds: int) -> dict[str, list[Outcome]]:
    """Each round starts with another way."""
    names = list(job.ways)
    outcomes: dict[str, list[Outcome]] = {name: [] for name in names}
    for start in range(math.ceil(rounds * job.effort)):
        for name in names[start % len(names) :] + names[: start % len(names)]:
            touch_free_memory()
            outcomes[name].append(job.ways[name]())
            print(f"{name}: {outcomes[name][-1].seconds}", file=sys.stderr)
    given = [(name, o.result) for name in names for o in outcomes[name] if o.result is not None]
    for name, result in given[1:]:
        if not job.agree(given[0][1], result):
            raise BenchError(f"the results of {name} and {given[0][0]} differ")
    return outcomes


def as_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def row(feature: str, given: str, outcomes: Mapping[str, list[Outcome]]) -> str:
    times = {
        name: [outcome.seconds[feature] for outcome in rounds]
        for name, rounds in outcomes.items()
        if all(feature in outcome.seconds for outcome in rounds)
    }
    peer = min(times.keys() - INTERFACES, key=lambda name: statistics.median(times[name]))

    def speed_up(name: str) -> str:
        return f"{statistics.median(map(operator.truediv, times[peer], times[name])):.2f}"

    cells = [speed_up(name) if name in times else "" for name in INTERFACES]
    return " | ".join(
        ["", feature, given, peer, as_time(statistics.median(times[peer])), *cells, ""]
    ).strip()


def heading() -> str:
    names = ["Feature", "Input", "Best peer", "Its time", *INTERFACES]
    return f"| {' | '.join(names)} |\n{'|---' * len(names)}|"
