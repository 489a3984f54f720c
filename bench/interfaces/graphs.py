"""The jobs of graphs, from ONNX and TFLite files and as ExecuTorch programs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

from bench.engines import ROOT, BenchError, run, run_for_json
from bench.graphs import zoo
from bench.graphs.agreement import Precision, disagreement
from bench.graphs.measure import Row, applies, time_in_one_process
from bench.graphs.runners import ENGINES
from bench.graphs.samples import Tensors
from bench.graphs.subjects import Subject, disagreement_with_file, read_beside, write_beside
from bench.interfaces.setting import Bench, in_python
from bench.interfaces.table import Job, Outcome, Way

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "xnnpack": "XNNPACK"}
# No kernel has been tuned on these.
MODELS = {
    "tinynet_e": "TinyNet-E",
    "tinynet_e_int8": "TinyNet-E, int8",
    "resnext50_32x4d": "ResNeXt-50",
    "resnext50_32x4d_int8": "ResNeXt-50, int8",
}
FORMATS = {".onnx": "ONNX", ".tflite": "TFLite"}


def features(suffix: str, first_result: float, later_run: float) -> dict[str, float]:
    return {f"Run {FORMATS[suffix]}": later_run, f"Load {FORMATS[suffix]}, and run": first_result}


def check(path: Path, precision: Precision, outputs: Tensors) -> None:
    if (error := disagreement_with_file(path, precision, outputs)) > 1:
        raise BenchError(f"{path}: the outputs are wrong, by {error:.3g} times what is allowed")


def on_command_line(bench: Bench, path: Path, precision: Precision) -> Outcome:
    (values,), (name,) = read_beside(path, "inputs").values(), read_beside(path, "expected")
    np.save(bench.scratch / "input.npy", values)
    given = [path, "--input", bench.scratch / "input.npy"]
    report = run_for_json([bench.idaten, "bench", *given, "--json"])
    run([bench.idaten, "infer", *given, "--output-dir", bench.scratch])
    check(path, precision, {name: np.load(bench.scratch / f"{name}.npy")})
    first_result = report["load_seconds"] + report["first_run_ms"] / 1e3
    return Outcome(features(path.suffix, first_result, report["median_ms"] / 1e3))


def in_c(bench: Bench, path: Path, precision: Precision) -> Outcome:
    (values,) = read_beside(path, "inputs").values()
    ((name, expected),) = read_beside(path, "expected").items()
    files = bench.scratch / "input.raw", bench.scratch / "output.raw"
    values.tofile(files[0])
    fields = run([bench.c_driver, "graph", path, *files]).stdout.split(b"\0")
    check(path, precision, {name: np.fromfile(files[1], np.float32).reshape(expected.shape)})
    return Outcome(features(path.suffix, float(fields[0]), float(fields[1])))


def in_engine(bench: Bench, engine: str, subject: Subject, suffixes: list[str]) -> Outcome:
    row = Row(subject, bench.threads)
    time_in_one_process(engine, [row], 0.5)
    if row.failures:
        raise BenchError(f"{engine}, {subject.name}: {row.failures[engine]}")
    (timing,) = row.timings[engine]
    first_result = timing.load_seconds + timing.first_seconds
    runs = {f"Run {FORMATS[suffix]}": timing.seconds for suffix in suffixes}
    return Outcome(runs | features(ENGINES[engine].suffix, first_result, timing.seconds))


def merged(*ways: Way) -> Outcome:
    return Outcome({feature: s for way in ways for feature, s in way().seconds.items()})


def from_files(bench: Bench, subject: Subject, title: str) -> Job:
    """A peer runs the network from its own kind of file, and that time counts for both kinds."""
    files, precision = subject.files, subject.precision

    def ours(*engines: str) -> Way:
        pairs = zip(engines, files, strict=False)
        return partial(merged, *(partial(in_engine, bench, e, subject, [s]) for e, s in pairs))

    ways = {
        name: partial(merged, *(partial(way, bench, path, precision) for path in files.values()))
        for name, way in (("Command line", on_command_line), ("C", in_c))
    } | {
        "Python": ours("idaten", "idaten-tflite"),
        "Plug-in": ours("onnxruntime+idaten", "litert+idaten"),
    }
    for engine, name in PEERS.items():
        if applies(engine, subject):
            ways[name] = partial(in_engine, bench, engine, subject, list(files))
    return Job({feature: title for suffix in files for feature in features(suffix, 0, 0)}, ways)


def under_executorch(bench: Bench, name: str, title: str) -> Job:
    feature, precision = "Run under ExecuTorch", zoo.MODELS[name].precision
    python = ["env", f"PYTHONPATH={ROOT}/build/executorch/python", bench.executorch_python]

    def way(backend: str) -> Way:
        arguments = (feature, bench.models / "onnx", name, backend, bench.threads)
        return in_python("executorch", *arguments, python=python)

    def agree(first: Any, second: Any) -> bool:
        own, theirs, others = ({"y": np.array(values)} for values in (first[0], *second))
        return disagreement(precision, own, theirs, lambda: others) <= 1

    return Job({feature: title}, {"Plug-in": way("idaten"), "XNNPACK": way("xnnpack")}, agree)


def one_operator(bench: Bench) -> Subject:
    path = bench.scratch / "relu.onnx"
    header = '<ir_version: 9, opset_import: ["": 18]>'
    graph = "one (float[16] x) => (float[16] y) { y = Relu(x) }"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), path)
    write_beside(path, {"x": np.linspace(-1, 1, 16, dtype=np.float32)})
    return Subject("relu", {".onnx": path}, Precision.FLOAT)


def graph_jobs(bench: Bench) -> Iterator[Job]:
    yield from_files(bench, one_operator(bench), "A ReLU of 16 floats")
    for name, title in MODELS.items():
        yield from_files(bench, zoo.cached_subject(bench.models / "onnx", zoo.MODELS[name]), title)


def executorch_jobs(bench: Bench) -> Iterator[Job]:
    if bench.executorch_python is None:
        raise BenchError("these rows need --executorch-python")
    yield from (under_executorch(bench, name, title) for name, title in MODELS.items())
