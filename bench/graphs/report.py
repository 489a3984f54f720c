"""Formats measured rows as two Markdown tables: speed, and load time with memory."""

from statistics import median

from bench.graphs.measure import Row
from bench.graphs.worker import Timing
from bench.report import MIB, format_table, ratio_cell


def _milliseconds(timings: list[Timing]) -> list[float]:
    return [timing.seconds * 1e3 for timing in timings]


def _speed_cell(timings: list[Timing]) -> str:
    return f"{median(_milliseconds(timings)):.2f}"


def _cost_cell(timings: list[Timing]) -> str:
    load = median(timing.load_seconds for timing in timings) * 1e3
    first = median(timing.first_seconds for timing in timings) * 1e3
    return f"{load:.0f} + {first:.0f} ms, {max(t.peak_bytes for t in timings) / MIB:.0f} MiB"


def _ratio_cells(row: Row) -> dict[str, str]:
    peers = {engine: _milliseconds(timings) for engine, timings in row.timings.items()}
    ours = peers.pop("idaten", None)
    if not ours:
        return {}
    best = min(peers, key=lambda engine: median(peers[engine]), default=None)
    return {"Speed-up over the best peer": ratio_cell(peers[best], ours) if best else "-"}


def markdown_tables(rows: list[Row], engines: list[str]) -> str:
    speed, cost = [], []
    for row in rows:
        blank = {"Model": row.model, "Threads": str(row.threads)} | dict.fromkeys(engines, "-")
        results = row.timings.items()
        speed.append(blank | {name: _speed_cell(t) for name, t in results} | _ratio_cells(row))
        cost.append(blank | {name: _cost_cell(t) for name, t in results})
    return (
        f"Milliseconds a pass:\n\n{format_table(speed)}\n\n"
        f"Load + first pass, and peak memory:\n\n{format_table(cost)}"
    )
