"""What every engine is asked to do in one process."""

from dataclasses import dataclass, replace
from pathlib import Path

# By test: "prefill" and "decode" in tokens a second, and "start" in starts a second.
Speeds = dict[str, float]


@dataclass(frozen=True)
class Workload:
    """After `depth` untimed tokens, `prefill` in one batch; and again, `decode` one at a time.

    With `start`, the test is instead the time from a fresh process to its first token.
    """

    model: Path
    threads: int
    prefill: int = 0
    decode: int = 0
    depth: int = 0
    parallel: int = 1  # Sequences that decode together.
    start: bool = False
    repeats: int = 1
    idaten_flags: tuple[str, ...] = ()

    @property
    def tests(self) -> list[str]:
        return [test for test in ("prefill", "decode", "start") if getattr(self, test)]

    def only(self, tests: list[str]) -> "Workload":
        return replace(
            self,
            prefill=self.prefill * ("prefill" in tests),
            decode=self.decode * ("decode" in tests),
        )

    def label(self, test: str) -> str:
        """Names everything that the speed depends on, but for the model and the threads."""
        if test == "start":
            return "Start to first token" + ", weights cache" * (
                "--weights-cache" in self.idaten_flags
            )
        name = f"{test.capitalize()} of {getattr(self, test)}"
        name += f" at depth {self.depth}" if self.depth else ""
        return name + (f", {self.parallel} sequences" if self.parallel > 1 else "")

    def __str__(self) -> str:
        labels = " and ".join(map(self.label, self.tests))
        return f"{self.model.stem}, {labels}, -t {self.threads} -r {self.repeats}"
