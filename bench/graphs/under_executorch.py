"""Times Idaten's backend under ExecuTorch, beside the XNNPACK backend and Idaten alone."""

import argparse
import importlib
import statistics
from functools import partial
from pathlib import Path

import torch
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

from bench.graphs import runners, zoo
from bench.graphs.agreement import Precision, disagreement
from bench.graphs.runners import Run
from bench.graphs.samples import Tensors
from bench.graphs.worker import FEWEST_PASSES, time_passes

NAMES = ["mobilenetv2", "mobilenetv2_int8", "resnet18", "minilm"]
BACKENDS = ["idaten", "xnnpack"]


def program_files(folder: Path, name: str) -> dict[str, Path]:
    files = {backend: folder / f"{name}.{backend}.pte" for backend in BACKENDS}
    if not all(path.exists() for path in files.values()):
        from bench.graphs import executorch_programs as programs  # Takes seconds.

        exported = torch.export.export(programs.network(name), programs.inputs(name, 0))
        for backend, path in files.items():
            path.write_bytes(programs.lower(exported, programs.partitioner(backend)).buffer)
    return files


def load(path: Path) -> Run:
    method = Runtime.get().load_program(path).load_method("forward")

    def run(inputs: Tensors) -> Tensors:
        (output,) = method.execute([torch.from_numpy(value) for value in inputs.values()])
        return {"output": output.numpy()}

    return run


def measure(folder: Path, name: str, threads: int, rounds: int) -> dict[str, float]:
    """Median seconds. The engines take turns, so that a drift of the machine favours none."""
    model = zoo.MODELS[name]
    inputs = model.inputs(0)
    portable_lib._unsafe_reset_threadpool(threads)
    runs = {backend: load(path) for backend, path in program_files(folder, name).items()}
    runs["alone"] = runners.idaten()(zoo.cached_file(folder, model, ".onnx"), threads)
    precision = Precision.FLOAT if model.form == "f32" else Precision.QUANTISED
    theirs = runs["xnnpack"]
    error = disagreement(
        precision, runs["idaten"](inputs), theirs(inputs), lambda: theirs(model.inputs(1))
    )
    if error > 1:
        raise SystemExit(f"{name}: the backends differ by {error:.3g} times what is allowed")
    passes: dict[str, list[float]] = {engine: [] for engine in runs}
    for _ in range(rounds):
        for engine, run in runs.items():
            time_passes(partial(run, inputs), 0.03, 1)
            passes[engine] += time_passes(partial(run, inputs), 0.1, FEWEST_PASSES)
    return {engine: statistics.median(seconds) for engine, seconds in passes.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.graphs.under_executorch", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--model-dir", type=Path, default=zoo.DEFAULT_FOLDER)
    parser.add_argument("--threads", "-t", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    importlib.import_module("executorch_idaten")
    options.model_dir.mkdir(parents=True, exist_ok=True)
    print("| Model | Threads | Idaten's backend, ms | Idaten alone | XNNPACK's backend |")
    print("|---|---|---|---|---|")
    for name in options.models:
        for threads in options.threads:
            seconds = measure(options.model_dir.resolve(), name, threads, options.rounds)
            cells = [f"{1e3 * seconds[engine]:.2f}" for engine in ("idaten", "alone", "xnnpack")]
            print(f"| {name} | {threads} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
