"""Formats measured rows as Markdown tables: speed with the targets, and load time with memory."""

from collections.abc import Callable
from statistics import median

from bench.engines import BenchError
from bench.graphs.agreement import Precision
from bench.graphs.limits import operations
from bench.graphs.measure import Row
from bench.graphs.runners import ENGINES, OURS, PLUGINS
from bench.graphs.targets import BEST_PEER, PEAK, TARGETS, Target
from bench.graphs.worker import Timing
from bench.report import MIB, format_table, ratio_cell


def _seconds(row: Row, engine: str) -> list[float]:
    return [timing.seconds for timing in row.timings.get(engine, [])]


def _our_seconds(row: Row, suffix: str = ".onnx") -> list[float]:
    """On the file with this suffix, or else on the other, if this one was not tried."""
    engines = sorted(OURS, key=lambda engine: ENGINES[engine].suffix != suffix)
    tried = [engine for engine in engines if engine in row.timings or engine in row.failures]
    return _seconds(row, tried[0]) if tried else []


def _ratios(theirs: list[float], ours: list[float]) -> list[float]:
    return [a / b for a, b in zip(theirs, ours, strict=True)] if theirs and ours else []


def _speed_ups(row: Row, peer: str) -> list[float]:
    """One for each round, with both engines on the same file."""
    return _ratios(_seconds(row, peer), _our_seconds(row, ENGINES[peer].suffix))


def _smallest_speed_ups(row: Row) -> list[float]:
    each = (_speed_ups(row, peer) for peer in row.timings if peer not in (*OURS, *PLUGINS))
    return min(filter(None, each), key=median, default=[])


def _shares_of_peak(row: Row) -> list[float]:
    kind = "int8" if row.subject.precision is Precision.QUANTISED else "f32"
    tflite = row.subject.files.get(".tflite")
    if not tflite or kind not in row.peaks[0]:
        return []
    return _ratios([operations(tflite) / peak[kind] for peak in row.peaks], _our_seconds(row))


def _reached(target: Target, row: Row, rows: list[Row]) -> list[float]:
    if target.against == BEST_PEER:
        return _smallest_speed_ups(row)
    if target.against == PEAK:
        return _shares_of_peak(row)
    if target.against in ENGINES:
        return _speed_ups(row, target.against)
    others = [r for r in rows if (r.subject.name, r.threads) == (target.against, row.threads)]
    return _ratios(_our_seconds(others[0]), _our_seconds(row)) if others else []


def _target_cell(row: Row, rows: list[Row], targets: list[Target]) -> str:
    verdicts = []
    for target in (each for each in targets if each.threads in (None, row.threads)):
        form = "{:.0%}" if target.against == PEAK else "{:.2f}x"
        verdicts.append(f"{form.format(target.factor)} {target.against}")
        if reached := _reached(target, row, rows):
            verdict = "met" if median(reached) >= target.factor else "**missed**"
            verdicts[-1] += f": {verdict}, {form.format(median(reached))}"
    return "; ".join(verdicts) or "-"


def engine_cells(
    row: Row, engines: list[str], cell: Callable[[list[Timing]], str]
) -> dict[str, str]:
    cells = {"Model": row.subject.name, "Threads": str(row.threads)} | dict.fromkeys(engines, "-")
    cells |= dict.fromkeys(row.failures, "fails")
    return cells | {engine: cell(timings) for engine, timings in row.timings.items()}


def _speed_cell(timings: list[Timing]) -> str:
    return f"{median(timing.seconds for timing in timings) * 1e3:.3g}"


def _cost_cell(timings: list[Timing]) -> str:
    load = median(timing.load_seconds for timing in timings) * 1e3
    first = median(timing.first_seconds for timing in timings) * 1e3
    return f"{load:.0f} + {first:.0f} ms, {max(t.peak_bytes for t in timings) / MIB:.0f} MiB"


def markdown_tables(rows: list[Row], engines: list[str], with_targets: bool) -> str:
    speed = []
    for row in rows:
        ratios, shares = _smallest_speed_ups(row), _shares_of_peak(row)
        cells = engine_cells(row, engines, _speed_cell)
        cells["Speed-up over the best peer"] = ratio_cell(ratios, [1] * len(ratios))
        cells["Share of peak"] = f"{median(shares):.0%}" if shares else "-"
        for plugin in filter(PLUGINS.__contains__, engines):
            for other in filter(engines.__contains__, PLUGINS[plugin]):
                ratios = _ratios(_seconds(row, other), _seconds(row, plugin))
                cells[f"{plugin} over {other}"] = ratio_cell(ratios, [1] * len(ratios))
        if with_targets:
            cells["Target"] = _target_cell(row, rows, TARGETS.get(row.subject.name, []))
        speed.append(cells)
    cost = [engine_cells(row, engines, _cost_cell) for row in rows]
    return (
        f"Milliseconds a pass:\n\n{format_table(speed)}\n\n"
        f"Load + first pass, and peak memory:\n\n{format_table(cost)}"
    )


def peak_notes(rows: list[Row]) -> list[str]:
    notes = []
    for threads in dict.fromkeys(row.threads for row in rows):
        peaks = [peak for row in rows if row.threads == threads for peak in row.peaks]
        rates = (f"{median(p[kind] for p in peaks) / 1e9:.0f} in {kind}" for kind in peaks[0])
        notes.append(f"- Peak GOP/s at -t {threads}: {', '.join(rates) or 'not known'}.")
    return notes


def report_failures(rows: list[Row]) -> None:
    """A peer's failure is a note. Idaten's fails the run."""
    for row in rows:
        for engine, reason in row.failures.items():
            print(f"- {engine} fails on {row.subject.name}, -t {row.threads}: {reason}")
    if names := {row.subject.name for row in rows if set(row.failures) & {*OURS, *PLUGINS}}:
        raise BenchError(f"Idaten fails on {', '.join(sorted(names))}")
