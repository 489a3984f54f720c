"""Times a call from C and Python beside ONNX Runtime's, and an answer beside the command line's."""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from bench.engines import ROOT
from bench.graphs.runners import import_onnx_runtime
from bench.options import existing_file, positive, run_main

PROMPT = "The history of the lighthouse, in ten long chapters.\n\nChapter 1\n\nThe"
ANSWER = """
import idaten, sys, time
method, model, prompt, tokens = sys.argv[1:]
llm = idaten.LLM(model, draft="off")
start = time.perf_counter()
list(getattr(llm, method)(prompt, int(tokens), 0))
print(time.perf_counter() - start)
"""


def printed_number(*command: str | Path) -> float:
    return float(subprocess.check_output(command))


def command_line_seconds(program: Path, model: Path, tokens: str) -> float:
    options = ["--raw", "-p", PROMPT, "-n", tokens, "--temp", "0", "--draft", "off", "--json"]
    output = subprocess.check_output([program, "run", model, *options], stdin=subprocess.DEVNULL)
    timings = json.loads(output)["timings"]
    return float(timings["prefill_seconds"] + timings["decode_seconds"])


def python_call(open_session: Callable[[bytes], object]) -> Callable[[], float]:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [16]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "one", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    names = {"session": open_session(model.SerializeToString()), "x": np.zeros(16, np.float32)}
    calls = 50_000
    return lambda: timeit.timeit("session.run(None, {'x': x})", number=calls, globals=names) / calls


def compare(title: str, ways: Mapping[str, Callable[[], float]], rounds: int, unit: float) -> None:
    """The first way is the one to compare with. Each round starts with another."""
    names = list(ways)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for start in range(rounds):
        for name in names[start % len(names) :] + names[: start % len(names)]:
            seconds[name].append(ways[name]())
    print(f"\n| Interface | {title} | Time over the first row's |\n|---|---|---|")
    for name, own in seconds.items():
        ratios = [ours / theirs for ours, theirs in zip(own, seconds[names[0]], strict=True)]
        spread = f"{statistics.median(ratios):.3f} ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"| {name} | {statistics.median(own) / unit:.2f} | {spread} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.interfaces", description=__doc__)
    parser.add_argument("model", type=existing_file, help="a language model")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release", help="with Python")
    parser.add_argument("--tokens", type=positive, default=128)
    parser.add_argument("--rounds", type=positive, default=12)
    options = parser.parse_args()
    build, tokens = options.build.resolve(), str(options.tokens)
    sys.path.insert(0, str(build / "python"))
    os.environ["PYTHONPATH"] = sys.path[0]

    with tempfile.TemporaryDirectory() as folder:
        calls = Path(folder) / "calls"
        flags = ["-O2", f"-I{ROOT}/include", f"-L{build}", f"-Wl,-rpath,{build}", "-lidaten"]
        subprocess.check_call(["cc", Path(__file__).with_name("calls.c"), "-o", calls, *flags])
        invokes: dict[str, Callable[[], float]] = {
            "ONNX Runtime, Python": python_call(import_onnx_runtime().InferenceSession),
            "Python": python_call(importlib.import_module("idaten").InferenceSession),
            "C": partial(printed_number, calls),
        }
        compare("Microseconds a call", invokes, 3, 1e-6)
        job = (options.model, PROMPT, tokens)
        answers: dict[str, Callable[[], float]] = {
            "Command line": partial(command_line_seconds, build / "idaten", options.model, tokens),
            "C": partial(printed_number, calls, *job),
            **{
                f"Python, {method}": partial(
                    printed_number, sys.executable, "-c", ANSWER, method, *job
                )
                for method in ("generate", "stream")
            },
        }
        compare("Seconds an answer", answers, options.rounds, 1)


run_main(main)
