"""Every engine behind one interface. Importing is a step apart, so that it is not load time."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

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


def onnx_runtime() -> Load:
    onnxruntime = import_onnx_runtime()

    def load(path: Path, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return _session_runner(
            onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        )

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
        names = [output.any_name for output in compiled.outputs]

        def run(inputs: Tensors) -> Tensors:
            outputs = request.infer(inputs, share_inputs=True, share_outputs=True)
            return dict(zip(names, outputs.to_tuple(), strict=True))

        return run

    return load


def channels_last(inputs: Tensors) -> Tensors:
    """The inputs as a .tflite file takes them."""
    return {
        name: np.ascontiguousarray(value.transpose(0, 2, 3, 1)) if value.ndim == 4 else value
        for name, value in inputs.items()
    }


def xnnpack() -> Load:
    from ai_edge_litert.interpreter import Interpreter

    def load(path: Path, threads: int) -> Run:
        interpreter = Interpreter(str(path), num_threads=threads)
        interpreter.allocate_tensors()
        slots = {each["name"]: each["index"] for each in interpreter.get_input_details()}
        results = {each["name"]: each["index"] for each in interpreter.get_output_details()}

        def run(inputs: Tensors) -> Tensors:
            for name, value in inputs.items():
                interpreter.set_tensor(slots[name], value)
            interpreter.invoke()
            return {name: interpreter.get_tensor(index) for name, index in results.items()}

        return run

    return load


ENGINES = {"idaten": idaten, "onnxruntime": onnx_runtime, "openvino": openvino, "xnnpack": xnnpack}
