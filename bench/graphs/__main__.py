"""Times Idaten beside ONNX Runtime, OpenVINO and XNNPACK, and prints Markdown tables."""

import argparse
from pathlib import Path

from bench.engines import without_network
from bench.graphs.agreement import TOLERANCE
from bench.graphs.measure import measure_row
from bench.graphs.report import markdown_tables
from bench.graphs.runners import ENGINES
from bench.graphs.zoo import DEFAULT_FOLDER, MODELS, Model, cached_model
from bench.options import positive, run_main

QUICK_MODELS = ["mobilenetv2", "mobilenetv3_small", "resnet18", "resnet50", "minilm"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run-graphs.sh",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--models", nargs="+", choices=[*MODELS, "all"], default=QUICK_MODELS, help="what to time")
    add("--model-dir", type=Path, default=DEFAULT_FOLDER, help="where the models are kept")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="which to run")
    add("-t", "--threads", nargs="+", type=positive, default=[1, 2], help="a row for each")
    add("--rounds", type=positive, default=3, help="fresh processes of each engine a row")
    add("--seconds", type=float, default=0.5, help="of timed passes in each process")
    return parser.parse_args()


def files_for_engines(folder: Path, model: Model, engines: list[str]) -> dict[str, Path]:
    path = cached_model(folder, model)
    files = dict.fromkeys(engines, path)
    if "xnnpack" in files and model.has_tflite:
        from bench.graphs.tflite.cache import cached_tflite  # Only this peer needs LiteRT.

        files["xnnpack"] = cached_tflite(path, model.inputs(0))
    else:
        files.pop("xnnpack", None)
    return files


def compare(options: argparse.Namespace) -> None:
    names = list(MODELS) if "all" in options.models else options.models
    folder = options.model_dir.resolve()
    files = {name: files_for_engines(folder, MODELS[name], options.engines) for name in names}
    rows = [
        measure_row(name, files[name], threads, options.rounds, options.seconds)
        for name in names
        for threads in options.threads
    ]

    print(f"{markdown_tables(rows, options.engines)}\n")
    print(f"- f32, batch 1, called from Python: median of {options.rounds} rounds (ratio's range).")
    print("- Load time and memory leave out the import of the engine.")
    print(
        f"- Every process's outputs are within {TOLERANCE:.0e} of ONNX Runtime's, at their scale."
    )
    if "xnnpack" in options.engines:
        print("- XNNPACK runs a .tflite conversion, with fixed shapes and channels-last images.")
        if missing := [name for name in names if "xnnpack" not in files[name]]:
            print(f"- There is no such conversion of {', '.join(missing)}.")
    if not without_network():
        print("- The peers had network access, as `unshare -n` is not allowed here.")


if __name__ == "__main__":
    run_main(lambda: compare(parse_options()))
