"""The rows of the table, in groups that can be timed apart."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench.random_model import cached_model
from bench.workload import Workload

SMALL, LARGE = "qwen3-0.6b", "qwen3-4b"
OTHER_TYPES = (
    *("q8_0", "bf16", "f16", "q6_k", "q5_k_m", "q3_k_m", "q2_k"),
    *("iq4_xs", "iq4_nl", "q4_1", "q5_0", "q5_1", "mxfp4", "tq2_0"),
)


@dataclass(frozen=True)
class Group:
    shapes: tuple[str, ...] = (SMALL,)
    types: tuple[str, ...] = ("q4_0",)


GROUPS = {
    "basic": Group((SMALL, LARGE), ("q4_0", "q4_k_m")),
    "depth": Group(),
    "deep": Group(),
    "parallel": Group((SMALL, LARGE)),
    "start": Group((SMALL, LARGE)),
    "types": Group(types=OTHER_TYPES),
    "one-thread": Group(),
    "prompts": Group(),
    "shapes": Group(("smollm2-360m", "llama-3.2-1b")),
    "families": Group(("qwen3-30b-a3b-12-layers", "qwen3.5-0.8b", "gemma-3-1b")),
}


@dataclass(frozen=True)
class Case:
    group: str
    work: Workload
    # Smaller models on which the peers' flags are tried: one for attention, one of the same type.
    attention_probe: Path
    type_probe: Path


def list_workloads(group: str, basic: Workload, options: argparse.Namespace) -> list[Workload]:
    match group:
        case "depth":
            return [replace(basic, depth=options.depth)]
        case "deep":
            return [replace(basic, prefill=0, depth=options.deep)]
        case "parallel":
            return [replace(basic, prefill=0, parallel=options.parallel)]
        case "start":
            start = Workload(basic.model, basic.threads, start=True)
            cache = options.results.resolve().with_name(f"{basic.model.stem}.packed")
            return [start, replace(start, idaten_flags=("--weights-cache", str(cache)))]
        case "one-thread":
            return [replace(basic, threads=1)]
        case "prompts":
            # A short prompt passes too quickly for one sample to mean much.
            return [
                replace(basic, prefill=size, decode=0, repeats=max(basic.repeats, 7 * (size < 64)))
                for size in options.prompts
            ]
    return [basic]


def list_models(group: Group, options: argparse.Namespace) -> Iterator[tuple[Path, Path, Path]]:
    """Each with its two probes. A model is written when it is first needed."""
    if options.gguf:
        yield from ((path, path, path) for path in options.gguf)
        return
    folder = options.model_dir.resolve()
    for shape in options.shapes or group.shapes:
        # The two Qwen3 shapes have the same heads.
        probe = SMALL if shape == LARGE else shape
        for mix in options.types or group.types:
            yield (
                cached_model(folder, shape, mix),
                cached_model(folder, probe, "q4_0"),
                cached_model(folder, probe, mix),
            )


def list_cases(group: str, options: argparse.Namespace, threads: int) -> Iterator[Case]:
    for model, *probes in list_models(GROUPS[group], options):
        basic = Workload(model, threads, options.prefill, options.decode, repeats=options.repeats)
        yield from (Case(group, work, *probes) for work in list_workloads(group, basic, options))
