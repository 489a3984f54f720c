"""Times each operator alone, and prints the rows where Idaten does worst first."""

import math
import re
from pathlib import Path

from bench.engines import BenchError
from bench.graphs.agreement import Precision
from bench.graphs.measure import Row, applies, time_in_one_process
from bench.graphs.operator_cases import CASES
from bench.graphs.report import engine_cells, report_failures
from bench.graphs.runners import ENGINES, OURS, PLUGINS
from bench.graphs.subjects import Subject, beside
from bench.graphs.worker import Timing
from bench.report import format_table

SECONDS = 0.002  # Of timed passes, for each case in each round.
FLOOR = 0.9


def _cached_subject(folder: Path, name: str) -> Subject:
    files = {suffix: folder / f"{name}{suffix}" for suffix in (".onnx", ".tflite")}
    is_int8 = name.startswith("int8")
    if not beside(files[".tflite"], "expected").exists():  # It is written last.
        from bench.graphs.operator_files import write_case

        write_case(CASES[name], is_int8, *files.values())
    return Subject(name, files, Precision.ONE_QUANTISED_OPERATOR if is_int8 else Precision.FLOAT)


def cached_subjects(folder: Path, pattern: str) -> list[Subject]:
    try:
        names = list(filter(re.compile(pattern).search, CASES))
    except re.error as error:
        raise BenchError(f"{pattern!r} is not a regular expression: {error}") from error
    if not names:
        raise BenchError(f"no operator matches {pattern!r}; a name is like {next(iter(CASES))}")
    folder.mkdir(parents=True, exist_ok=True)
    return [_cached_subject(folder, name) for name in names]


def _best(timings: list[Timing]) -> float:
    """A round is so short that one disturbance can cover it."""
    return min(timing.seconds for timing in timings)


def _speed_ups(row: Row) -> dict[str, float]:
    """By suffix, as the two formats lay images out differently. Idaten's failure counts as 0."""
    ratios = {}
    for engine in OURS:
        suffix = ENGINES[engine].suffix
        others = [peer for peer in row.timings if peer not in (engine, *PLUGINS)]
        peers = [peer for peer in others if ENGINES[peer].suffix == suffix]
        if engine in row.failures:
            ratios[suffix] = 0.0
        elif engine in row.timings and peers:
            fastest = min(_best(row.timings[peer]) for peer in peers)
            ratios[suffix] = fastest / _best(row.timings[engine])
    return ratios


def _worst(row: Row) -> float:
    return min(_speed_ups(row).values(), default=math.inf)


def compare(subjects: list[Subject], engines: list[str], threads: list[int], rounds: int) -> None:
    rows = [Row(subject, count) for count in threads for subject in subjects]
    for _ in range(rounds):
        for engine in engines:
            time_in_one_process(engine, [r for r in rows if applies(engine, r.subject)], SECONDS)

    table = [
        engine_cells(row, engines, lambda timings: f"{_best(timings) * 1e6:.1f}")
        | {"On .onnx": "-", "On .tflite": "-"}
        | {f"On {suffix}": f"{ratio:.2f}x" for suffix, ratio in _speed_ups(row).items()}
        for row in sorted(rows, key=_worst)
    ]
    print(f"Microseconds a call, and the speed-up over the best peer:\n\n{format_table(table)}\n")
    print(f"- Called from Python: the best of {rounds} rounds' medians.")
    print(f"- {sum(_worst(row) < FLOOR for row in rows)} of {len(rows)} rows are under {FLOOR}x.")
    report_failures(rows)
