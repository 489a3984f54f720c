"""Formats measured rows as a Markdown table."""

from statistics import median

from bench.measure import Row, idaten_speed

MIB = 2**20


def ratio_cell(ours: list[float], theirs: list[float]) -> str:
    """Ratios are taken within a round, so that a slow spell of the machine hits both sides."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def bandwidth_cell(row: Row) -> str:
    if not row.work.decode:
        return "-"
    share = median(result["decode_gbps"] / result["bandwidth_gbps"] for result in row.idaten)
    limit = median(result["bandwidth_gbps"] for result in row.idaten)
    return f"{share:.0%} of {limit:.1f} GB/s"


def memory_cell(row: Row) -> str:
    worst = max(row.idaten, key=lambda result: result["peak_memory_bytes"])
    peak = worst["peak_memory_bytes"]
    budget = 1.1 * (worst["weight_bytes"] + worst["kv_bytes"]) + 64 * MIB
    return f"{peak / MIB:.0f} / {budget / MIB:.0f}" + (" **over**" if peak > budget else "")


def speed_cells(row: Row) -> dict[str, str]:
    ours = [idaten_speed(row.work, result) for result in row.idaten]
    cells = {"Idaten": f"{median(ours):.1f}"}
    for peer, speeds in row.peers.items():
        cells[peer.name] = f"{median(speeds):.1f} (`{peer.flags}`)"
        cells[f"Ratio to {peer.name}"] = ratio_cell(ours, speeds)
    return cells


def format_table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown_table(rows: list[Row]) -> str:
    return format_table(
        [
            {"Model": row.work.model.stem, "Test": row.work.label}
            | speed_cells(row)
            | {"Bandwidth": bandwidth_cell(row), "Peak / budget, MiB": memory_cell(row)}
            for row in rows
        ]
    )
