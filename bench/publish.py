"""Turns a file of results into tables and a chart, and puts them in a page of the docs."""

from operator import truediv
from pathlib import Path
from statistics import median

from bench.cases import GROUPS
from bench.chart import ratio_chart
from bench.engines import BenchError
from bench.report import Row, against_best_peer, peer_table, server_table, speculation_table
from bench.results import Results

BEGIN, END = "<!-- bench/run.sh: begin -->", "<!-- bench/run.sh: end -->"
CHART = "language-models.svg"


def rows_of(results: Results, groups: list[str]) -> list[Row]:
    """A group's section holds the rounds of each workload, and a round a sample of each test."""
    return [
        list(row)
        for group in groups
        for rounds in results.section(group).values()
        for row in zip(*rounds, strict=True)
    ]


def format_results(results: Results) -> str:
    tables = [
        table(rows)
        for table, groups in (
            (peer_table, list(GROUPS)),
            (speculation_table, ["speculation"]),
            (server_table, ["server"]),
        )
        if (rows := rows_of(results, groups))
    ]
    notes = list(results.section("notes").values())
    if differences := results.section("agreement").values():
        worst = max(differences)
        notes.append(f"Log-probabilities are within {worst:.2f} nats of llama.cpp's on average.")
    return "\n\n".join([*tables, "\n".join(f"- {note}" for note in notes)])


def chart_of(rows: list[Row]) -> str:
    def bar(row: Row) -> tuple[str, float]:
        label = f"{row[0]['model']}: {row[0]['test']}" + (", 1 thread" * (row[0]["threads"] == 1))
        return label, median(map(truediv, *against_best_peer(row)))

    return ratio_chart([bar(row) for row in rows if any(sample["peers"] for sample in row)])


def publish(results: Results, page: Path) -> None:
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"{page} has no place for the results: {BEGIN} and then {END}")
    page.with_name(CHART).write_text(chart_of(rows_of(results, list(GROUPS))))
    chart = f"![Each row's ratio to the faster peer]({CHART})"
    page.write_text(f"{before}{BEGIN}\n\n{chart}\n\n{format_results(results)}\n\n{END}{after}")
