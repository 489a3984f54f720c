"""What every engine is asked to do for one row of the table."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    """`tokens` in one batch, or, with `decode`, one at a time after `depth` untimed ones."""

    model: Path
    threads: int
    repeats: int
    tokens: int
    decode: bool = False
    depth: int = 0
    idaten_flags: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        name = f"{'decode' if self.decode else 'prefill'} {self.tokens}"
        return f"{name} at depth {self.depth}" if self.depth else name
