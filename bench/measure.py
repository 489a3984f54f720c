"""Times one row: picks each peer's best flags, then runs the engines in turn."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.engines import Peer, time_idaten
from bench.workload import Workload


@dataclass(frozen=True)
class Row:
    """Each list has one entry a round."""

    work: Workload
    idaten: list[dict[str, Any]]
    peers: dict[Peer, list[float]]


def idaten_speed(work: Workload, result: dict[str, Any]) -> float:
    return float(result["decode_tps" if work.decode else "prefill_tps"])


def log_speed(work: Workload, engine: str, speed: float) -> None:
    print(f"{work.model.stem}, {work.label}: {engine}: {speed:.1f} tokens/s", file=sys.stderr)


def time_peer(peer: Peer, work: Workload) -> float:
    speed = peer.tokens_per_second(work)
    log_speed(work, f"{peer.name} {peer.flags}", speed)
    return speed


def measure_row(idaten: Path, peers: list[list[Peer]], work: Workload, rounds: int) -> Row:
    """`peers` holds, for each engine, the choices of flags to try."""
    best = [max(choices, key=lambda peer: time_peer(peer, work)) for choices in peers]
    row = Row(work, [], {peer: [] for peer in best})
    for _ in range(rounds):
        row.idaten.append(time_idaten(idaten, work))
        log_speed(work, "Idaten", idaten_speed(work, row.idaten[-1]))
        for peer, speeds in row.peers.items():
            speeds.append(time_peer(peer, work))
    return row
