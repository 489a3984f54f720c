"""Times one round of a workload: each engine in turn, and each peer at its best flags."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from bench.cases import Case
from bench.engines import BenchError, Flags, Peer, start_idaten, time_idaten
from bench.results import Results
from bench.workload import Speeds, Workload

# The flags that each peer runs each test with.
Choices = dict[Peer, dict[str, Flags]]


class Sample(TypedDict):
    """One round of one row of a table."""

    model: str
    test: str
    threads: int
    speed: float
    is_time: bool  # Whether its reciprocal is shown.
    peers: dict[str, tuple[float, str]]  # The speed and the flags of each that could run it.
    report: dict[str, Any]  # What `idaten bench` or `idaten run` says besides.


def log(work: Workload, engine: str, outcome: object) -> None:
    print(f"{work}: {engine}: {outcome}", file=sys.stderr)


def time_peer(peer: Peer, flags: Flags, work: Workload) -> Speeds:
    """Empty if the peer cannot run it, as happens with a weight type that it lacks."""
    try:
        speeds = peer.measure(flags, work)
    except BenchError as error:
        log(work, peer.name, f"left out, as {error}")
        return {}
    log(work, f"{peer.name} {flags}", {test: round(speed, 2) for test, speed in speeds.items()})
    return speeds


def choose_flags(peer: Peer, case: Case, results: Results) -> dict[str, Flags]:
    """Tries each flag apart, on a short workload that many cases share."""
    work = case.work

    def pays(probe: Workload, without: Flags) -> Callable[[str], bool]:
        def speeds(flags: Flags) -> Speeds:
            key = f"{peer.name} {flags}: {probe}"
            if not results.section("flags").get(key):  # A failure is tried again.
                results.put("flags", key, time_peer(peer, flags, probe))
            return dict(results.section("flags")[key])

        on, off = speeds(Flags()), speeds(without)
        # A short probe is noisy, so a flag that usually helps must lose clearly.
        return lambda test: on.get(test, 0) >= 0.95 * off.get(test, 0)

    if work.start:
        repack_pays = pays(replace(work, idaten_flags=()), Flags(repack=False))
        return {"start": Flags(repack=repack_pays("start"))}
    short = Workload(case.type_probe, work.threads, prefill=64, decode=16, repeats=2)
    attention = replace(short, model=case.attention_probe, prefill=256, repeats=1)
    if work.depth:
        attention = replace(attention, depth=1024)
    elif work.parallel > 1:
        attention, short = (
            replace(w, prefill=0, parallel=work.parallel) for w in (attention, short)
        )
    flash_pays = pays(attention, Flags(flash_attention=False))
    repack_pays = pays(short, Flags(repack=False))
    return {test: Flags(flash_pays(test), repack_pays(test)) for test in work.tests}


def measure_round(idaten: Path, choices: Choices, work: Workload) -> list[Sample]:
    """Returns a sample for each of the workload's tests."""
    ours, report = (start_idaten(idaten, work), {}) if work.start else time_idaten(idaten, work)
    log(work, "Idaten", {test: round(speed, 2) for test, speed in ours.items()})
    samples = {
        test: Sample(
            model=work.model.stem,
            test=work.label(test),
            threads=work.threads,
            speed=ours[test],
            is_time=work.start,
            peers={},
            report=report if test == "decode" else {},
        )
        for test in work.tests
    }
    for peer, flags_by_test in choices.items():
        # Tests that agree on the flags share a process, and with it a filled context.
        for flags in dict.fromkeys(flags_by_test.values()):
            tests = [test for test, chosen in flags_by_test.items() if chosen == flags]
            for test, speed in time_peer(peer, flags, work.only(tests)).items():
                samples[test]["peers"][peer.name] = (speed, f"{flags}{peer.placement}")
    return list(samples.values())
