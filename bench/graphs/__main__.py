"""Times Idaten beside ONNX Runtime, OpenVINO and XNNPACK, and prints Markdown tables."""

import argparse
import tempfile
from pathlib import Path

from bench.engines import without_network
from bench.graphs import operators
from bench.graphs.measure import measure_row
from bench.graphs.own_files import own_subjects
from bench.graphs.report import markdown_tables, peak_notes, report_failures
from bench.graphs.runners import ENGINES, PLUGINS
from bench.graphs.subjects import Subject
from bench.graphs.targets import TARGETS
from bench.graphs.zoo import DEFAULT_FOLDER, MODELS, cached_subject
from bench.options import existing_file, positive, run_main

QUICK_MODELS = ["mobilenetv2", "mobilenetv3_small", "resnet18", "resnet50", "minilm"]
USUAL_ENGINES = [engine for engine in ENGINES if engine not in PLUGINS]
GROUPS = {"targets": list(TARGETS), "all": list(MODELS)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run-graphs.sh",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    what = parser.add_mutually_exclusive_group().add_argument
    what("--models", nargs="+", choices=[*MODELS, *GROUPS], default=QUICK_MODELS, help="of the zoo")
    what("--files", nargs="+", type=existing_file, help="your own .onnx and .tflite files")
    what("--operators", nargs="?", const="", metavar="REGEX", help="single operators, by name")
    add = parser.add_argument
    add("--model-dir", type=Path, default=DEFAULT_FOLDER, help="where the models are kept")
    add("--engines", nargs="+", choices=ENGINES, default=USUAL_ENGINES, help="which to run")
    add("-t", "--threads", nargs="+", type=positive, default=[1, 2], help="a row for each")
    add("--rounds", type=positive, default=3, help="fresh processes of each engine a row")
    add("--seconds", type=float, default=0.1, help="of timed passes of a model in each process")
    return parser.parse_args()


def compare(subjects: list[Subject], options: argparse.Namespace) -> None:
    rows = [
        measure_row(subject, options.engines, threads, options.rounds, options.seconds)
        for subject in subjects
        for threads in options.threads
    ]
    print(f"{markdown_tables(rows, options.engines, with_targets=not options.files)}\n")
    print(f"- Called from Python: median of {options.rounds} rounds (ratio's range).")
    print("- A speed-up compares Idaten with each peer on that peer's file, and is the smallest.")
    print("- Load time and memory leave out the import of the engine.")
    print("- Every process's outputs are checked against exact ONNX Runtime's or LiteRT's.")
    print(*peak_notes(rows), sep="\n")
    if not without_network():
        print("- The peers had network access, as `unshare -n` is not allowed here.")
    report_failures(rows)


def main(options: argparse.Namespace) -> None:
    folder = options.model_dir.resolve()
    if options.operators is not None:
        subjects = operators.cached_subjects(folder / "operators", options.operators)
        operators.compare(subjects, options.engines, options.threads, options.rounds)
    elif options.files:
        with tempfile.TemporaryDirectory() as scratch:
            compare(own_subjects(options.files, Path(scratch)), options)
    else:
        names = dict.fromkeys(name for each in options.models for name in GROUPS.get(each, [each]))
        compare([cached_subject(folder, MODELS[name]) for name in names], options)


if __name__ == "__main__":
    run_main(lambda: main(parse_options()))
