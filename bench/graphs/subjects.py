"""Model files that are ready to time.

Beside NAME.onnx lie NAME.inputs.npz and NAME.expected.npz, which holds exact ONNX Runtime's
outputs. NAME.tflite has NAME.tflite.inputs.npz and so on, with LiteRT's.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from bench.graphs.agreement import Precision, disagreement
from bench.graphs.runners import reference_runner
from bench.graphs.samples import Tensors

# "contrast" holds the outputs for other inputs.
Kind = Literal["inputs", "expected", "contrast"]


def beside(path: Path, kind: Kind) -> Path:
    return path.with_name(f"{path.name.removesuffix('.onnx')}.{kind}.npz")


def read_beside(path: Path, kind: Kind) -> Tensors:
    return dict(np.load(beside(path, kind)))


def write_beside(path: Path, inputs: Tensors, other_inputs: Tensors | None = None) -> None:
    run = reference_runner(path)
    np.savez(beside(path, "inputs"), allow_pickle=False, **inputs)
    if other_inputs is not None:
        np.savez(beside(path, "contrast"), allow_pickle=False, **run(other_inputs))
    np.savez(beside(path, "expected"), allow_pickle=False, **run(inputs))


def disagreement_with_file(path: Path, precision: Precision, outputs: Tensors) -> float:
    expected = read_beside(path, "expected")
    return disagreement(precision, outputs, expected, lambda: read_beside(path, "contrast"))


@dataclass(frozen=True)
class Subject:
    name: str
    files: dict[str, Path]  # By suffix. They hold the same network.
    precision: Precision
