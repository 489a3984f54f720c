"""Formats measured rows as Markdown tables."""

from statistics import median

from bench.measure import Sample

MIB = 2**20

# The rounds of one test.
Row = list[Sample]


def ratio_cell(ours: list[float], theirs: list[float]) -> str:
    """Ratios are taken within a round, so that a slow spell of the machine hits both sides."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    spread = f" ({min(ratios):.2f}-{max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"{median(ratios):.2f}x{spread}" if ratios else "-"


def against_best_peer(row: Row) -> tuple[list[float], list[float]]:
    """Idaten's speed and the faster peer's, in each round that has all of the row's peers."""
    everyone = set(peer_names([row]))
    rounds = [sample for sample in row if everyone and set(sample["peers"]) == everyone]
    best = [max(speed for speed, _ in sample["peers"].values()) for sample in rounds]
    return [sample["speed"] for sample in rounds], best


def bandwidth_cell(row: Row) -> str:
    reports = [sample["report"] for sample in row if sample["report"]]
    if not reports:
        return ""
    share = median(report["decode_gbps"] / report["bandwidth_gbps"] for report in reports)
    return f"{share:.0%} of {median(report['bandwidth_gbps'] for report in reports):.0f} GB/s"


def memory_cell(row: Row) -> str:
    worst = max((sample["report"] for sample in row), key=lambda r: r.get("peak_memory_bytes", 0))
    if not worst:
        return ""
    peak = worst["peak_memory_bytes"]
    budget = 1.1 * (worst["weight_bytes"] + worst["kv_bytes"]) + 64 * MIB
    return f"{peak / MIB:.0f} / {budget / MIB:.0f}" + (" **over**" if peak > budget else "")


def speed_cells(row: Row, peers: list[str]) -> dict[str, str]:
    def figure(speeds: list[float]) -> str:
        return f"{1 / median(speeds):.2f} s" if row[0]["is_time"] else f"{median(speeds):.1f}"

    cells = {"Idaten": figure([sample["speed"] for sample in row])}
    for peer in peers:
        timed = [sample["peers"][peer] for sample in row if peer in sample["peers"]]
        cells[peer] = figure([speed for speed, _ in timed]) if timed else "-"
        if timed and timed[-1][1]:
            cells[peer] += f" `{timed[-1][1]}`"
    return cells | {"Ratio": ratio_cell(*against_best_peer(row))}


def name_cells(row: Row) -> dict[str, str]:
    threads = row[0]["threads"]
    return {"Model": row[0]["model"], "Test": row[0]["test"], "Threads": str(threads)}


def format_table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def peer_names(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(peer for row in rows for sample in row for peer in sample["peers"]))


def peer_table(rows: list[Row]) -> str:
    return format_table(
        [
            name_cells(row)
            | speed_cells(row, peer_names(rows))
            | {"Bandwidth": bandwidth_cell(row), "Peak / budget, MiB": memory_cell(row)}
            for row in rows
        ]
    )


def speculation_table(rows: list[Row]) -> str:
    def count_cells(row: Row) -> dict[str, str]:
        keys = {"Tokens": "tokens", "Drafted": "drafted_tokens", "Accepted": "accepted_tokens"}
        return {
            name: f"{median(sample['report'][key] for sample in row):.0f}"
            for name, key in keys.items()
        }

    return format_table(
        [name_cells(row) | speed_cells(row, peer_names(rows)) | count_cells(row) for row in rows]
    )


def server_table(rows: list[Row]) -> str:
    def comparison_cells(row: Row) -> dict[str, str]:
        (other,) = peer_names([row])
        served, theirs, ratio = speed_cells(row, [other]).values()
        return {"Served": served, "Compared with": other, "Its figure": theirs, "Ratio": ratio}

    return format_table([name_cells(row) | comparison_cells(row) for row in rows])
