"""Every engine behind one interface. Importing is a step apart, so that it is not load time."""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.graphs.samples import Tensors

Run = Callable[[Tensors], Tensors]
Load = Callable[[Path, int], Run]


def _session_runner(session: Any) -> Run:
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def idaten() -> Load:
    session = importlib.import_module("idaten").InferenceSession  # Linting does not build it.
    return lambda path, threads: _session_runner(session(str(path), threads=threads))


def import_onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)  # Errors only.
    return onnxruntime


def onnx_runtime(exact: bool = False) -> Load:
    """Unless it is `exact`, int8 sums saturate on x86 CPUs that lack VNNI."""
    onnxruntime = import_onnx_runtime()

    def load(path: Path, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        if exact:
            options.add_session_config_entry("session.x64quantprecision", "1")
        return _session_runner(
            onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        )

    return load


def add_provider(options: Any, **settings: str) -> None:
    """Plugs Idaten into an ONNX Runtime session's options."""
    onnxruntime = import_onnx_runtime()
    plugin = importlib.import_module("onnxruntime_ep_idaten")

    def devices() -> list[Any]:
        return [d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name()]

    if not devices():
        onnxruntime.register_execution_provider_library("idaten", plugin.get_library_path())
    options.add_provider_for_devices(devices(), settings)


def onnx_runtime_with_idaten() -> Load:
    onnxruntime = import_onnx_runtime()
    add_provider(onnxruntime.SessionOptions())  # Loads the library, which is part of importing.

    def load(path: Path, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        add_provider(options)
        return _session_runner(onnxruntime.InferenceSession(path, options, enable_fallback=False))

    return load


def openvino() -> Load:
    # The model converter reports usage as it is imported, and reading ONNX does not need it.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    from openvino import Core

    core = Core()
    core.get_versions("CPU")  # Loads the plug-in's library, which is part of importing.

    def load(path: Path, threads: int) -> Run:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Otherwise it uses fewer threads than asked where two processors share a core.
            "ENABLE_HYPER_THREADING": True,
        }
        compiled = core.compile_model(path, "CPU", settings)
        request = compiled.create_infer_request()
        # A tensor has the names of all that were merged into it, but its node has the right one.
        names = [each.node.friendly_name.removesuffix("/sink_port_0") for each in compiled.outputs]

        def run(inputs: Tensors) -> Tensors:
            outputs = request.infer(inputs, share_inputs=True, share_outputs=True)
            return dict(zip(names, outputs.to_tuple(), strict=True))

        return run

    return load


def interpreter_runner(interpreter: Any) -> Run:
    interpreter.allocate_tensors()
    slots = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    results = {each["name"]: each["index"] for each in interpreter.get_output_details()}

    def run(inputs: Tensors) -> Tensors:
        for name, value in inputs.items():
            interpreter.set_tensor(slots[name], value)
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in results.items()}

    return run


def _interpreter(module: str, **settings: Any) -> Load:
    interpreter = partial(importlib.import_module(module).Interpreter, **settings)
    return lambda path, threads: interpreter_runner(interpreter(str(path), num_threads=threads))


def litert_delegate(**settings: object) -> Any:
    from ai_edge_litert.interpreter import load_delegate

    return load_delegate(importlib.import_module("idaten_litert").get_library_path(), settings)


def litert_with_idaten() -> Load:
    return _interpreter("ai_edge_litert.interpreter", experimental_delegates=[litert_delegate()])


@dataclass(frozen=True)
class Engine:
    start: Callable[[], Load]
    suffix: str  # Of the files that it is given.


ENGINES = {
    "idaten": Engine(idaten, ".onnx"),
    "idaten-tflite": Engine(partial(_interpreter, "idaten"), ".tflite"),
    "onnxruntime": Engine(onnx_runtime, ".onnx"),
    "onnxruntime-exact": Engine(partial(onnx_runtime, exact=True), ".onnx"),
    "openvino": Engine(openvino, ".onnx"),
    "xnnpack": Engine(partial(_interpreter, "ai_edge_litert.interpreter"), ".tflite"),
    "onnxruntime+idaten": Engine(onnx_runtime_with_idaten, ".onnx"),
    "litert+idaten": Engine(litert_with_idaten, ".tflite"),
}
OURS = ("idaten", "idaten-tflite")
# For each plug-in, Idaten alone and the host alone. They run only when they are asked for.
PLUGINS = {
    "onnxruntime+idaten": ("idaten", "onnxruntime"),
    "litert+idaten": ("idaten-tflite", "xnnpack"),
}


def reference_runner(path: Path) -> Run:
    """The format's own engine."""
    return ENGINES["xnnpack" if path.suffix == ".tflite" else "onnxruntime-exact"].start()(path, 1)
