"""Times the JavaScript package in Node, on each build."""

import argparse
import itertools
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.engines import ROOT, run, run_for_json
from bench.report import format_table

HERE = Path(__file__).parent
PACKAGE = ROOT / "build/wasm/js/idaten"
VECTOR_FLAGS = {"simd128": "-msimd128", "relaxed": "-mrelaxed-simd"}
ROWS, DEPTH, LAYERS = 256, 512, 8

Figures = dict[str, float]


def write_products(path: Path) -> Path:
    """A chain, so that copying the input and the output counts for little."""
    weights = np.random.default_rng(0).normal(0, DEPTH**-0.5, (LAYERS, DEPTH, DEPTH))
    first, last = (
        helper.make_tensor_value_info(f"x{index}", onnx.TensorProto.FLOAT, (ROWS, DEPTH))
        for index in (0, LAYERS)
    )
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)]
    constants = [numpy_helper.from_array(w.astype("f"), f"w{i}") for i, w in enumerate(weights)]
    graph = helper.make_graph(nodes, "products", [first], [last], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), path)
    return path


def time_once(file: Path, tier: str, threads: int) -> Figures:
    figures: Figures = run_for_json(["node", HERE / "time.mjs", PACKAGE, file, tier, threads])
    if file.name == "products.onnx":
        return {"GFLOP/s": 2e-6 * LAYERS * ROWS * DEPTH**2 / figures["ms"]}
    return figures


def peak(folder: Path, tier: str) -> float:
    module = folder / "peak.wasm"
    run(["emcc", "-O1", VECTOR_FLAGS[tier], "--no-entry", HERE / "peak.c", "-o", module])
    return max(time_once(module, tier, 1)["GFLOP/s"] for _ in range(2))


def time_file(file: Path, rounds: int) -> list[dict[str, str]]:
    samples: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _, threads, tier in itertools.product(range(rounds), (1, 2), ["scalar", *VECTOR_FLAGS]):
        for unit, figure in time_once(file, tier, threads).items():
            samples[unit, threads][tier].append(figure)
    return [
        {"Model": file.stem, "Unit": unit, "Threads": str(threads)}
        | {tier: f"{statistics.median(figures):.3g}" for tier, figures in tiers.items()}
        for (unit, threads), tiers in sorted(samples.items())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run-wasm.sh", description=__doc__)
    meaning = "GGUF files, or ONNX and TFLite files with one f32 input"
    parser.add_argument("models", nargs="*", type=Path, help=meaning)
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for tier in VECTOR_FLAGS:
            print(f"Peak of {tier} on one core: {peak(Path(folder), tier):.3g} GFLOP/s")
        files = [write_products(Path(folder, "products.onnx")), *options.models]
        tables = [time_file(file, options.rounds) for file in files]
    print(format_table([row for table in tables for row in table]))


if __name__ == "__main__":
    main()
