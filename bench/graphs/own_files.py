"""Prepares model files from outside the zoo. Files with the same stem make one subject."""

import glob
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import BenchError
from bench.graphs.agreement import Precision
from bench.graphs.samples import Array, Tensors
from bench.graphs.subjects import Subject, beside, read_beside, write_beside

Declared = dict[str, tuple[tuple[int, ...], Any]]  # Shapes and types, by name.


def _describe(path: Path) -> tuple[Declared, set[str]]:
    """The inputs, with 1 for every open size, and the types that the weights may have."""
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(path))
        inputs = {
            d["name"]: (tuple(d["shape"]), d["dtype"]) for d in interpreter.get_input_details()
        }
        return inputs, {np.dtype(d["dtype"]).name for d in interpreter.get_tensor_details()}

    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    to_numpy = onnx.helper.tensor_dtype_to_np_dtype
    weights = {each.name: to_numpy(each.data_type).name for each in graph.initializer}
    types = {each.name: each.type.tensor_type for each in graph.input if each.name not in weights}
    return {
        name: (tuple(max(size.dim_value, 1) for size in each.shape.dim), to_numpy(each.elem_type))
        for name, each in types.items()
    }, set(weights.values())


def made_up(declared: Declared, seed: int) -> Tensors:
    """Codes take their whole range. Wider integers are 0 or 1, which suits tokens and masks."""
    rng = np.random.default_rng(seed)

    def draw(shape: tuple[int, ...], dtype: Any) -> Array:
        if np.issubdtype(dtype, np.floating):
            return np.asarray(rng.normal(size=shape), dtype)
        return np.asarray(
            rng.integers(0, 256 if dtype in (np.int8, np.uint8) else 2, shape)
        ).astype(dtype)

    return {name: draw(*form) for name, form in declared.items()}


def _prepare(path: Path, scratch: Path) -> Precision:
    declared, types = _describe(path)
    given = beside(path, "inputs").exists()
    inputs = read_beside(path, "inputs") if given else made_up(declared, 0)
    others = made_up({name: (value.shape, value.dtype) for name, value in inputs.items()}, 1)
    write_beside(scratch / path.name, inputs, others)
    if types & {"int8", "uint8", "int4", "uint4"}:
        return Precision.QUANTISED
    return Precision.HALF if types & {"float16", "bfloat16"} else Precision.FLOAT


def own_subjects(paths: list[Path], scratch: Path) -> list[Subject]:
    """Inputs come from NAME.inputs.npz or NAME.tflite.inputs.npz where there is one."""
    groups = defaultdict(list)
    for path in paths:
        if path.suffix not in (".onnx", ".tflite"):
            raise BenchError(f"{path} is neither an .onnx nor a .tflite file")
        groups[path.with_suffix("")].append(path)
    subjects = []
    for index, (stem, files) in enumerate(groups.items()):
        folder = scratch / str(index)
        folder.mkdir()
        for path in files:
            # Engines refuse external data behind a link, so both are copied.
            for part in path.parent.glob(f"{glob.escape(path.name)}*"):
                shutil.copyfile(part, folder / part.name)
        precision = max((_prepare(path, folder) for path in files), key=lambda each: each.value)
        subjects.append(Subject(stem.name, {p.suffix: folder / p.name for p in files}, precision))
    return subjects
