"""The arithmetic in a model, and how fast this machine could do it."""

import functools
import json
import math
import mmap
import subprocess
import tempfile
from pathlib import Path

from bench.engines import run


@functools.cache
def _peak_program() -> tuple[Path, tempfile.TemporaryDirectory[str]]:
    """The folder lasts as long as the cache holds it."""
    folder = tempfile.TemporaryDirectory()
    program = Path(folder.name, "peak")
    run(["cc", "-O3", "-march=native", Path(__file__).with_name("peak.c"), "-o", program])
    return program, folder


def peak_rates(threads: int) -> dict[str, float]:
    """Operations a second of "f32" and "int8", where the CPU has an instruction for them."""
    program, _ = _peak_program()
    copies = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in range(threads)]
    rates = [json.loads(copy.communicate()[0]) for copy in copies]
    return {kind: sum(each[kind] for each in rates) for kind in rates[0] if rates[0][kind]}


@functools.cache
def operations(tflite: Path) -> int:
    """Two for each product in the convolutions and matmuls, computed directly and with zeros."""
    from ai_edge_litert import schema_py_generated as schema

    with tflite.open("rb") as file:
        model = schema.Model.GetRootAs(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    graph, kinds, products = model.Subgraphs(0), schema.BuiltinOperator, 0

    def shape(tensor: int) -> list[int]:
        each = graph.Tensors(tensor)
        return [each.Shape(axis) for axis in range(each.ShapeLength())]

    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        code = model.OperatorCodes(operator.OpcodeIndex())
        kind = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        inputs = [shape(max(tensor, 0)) for tensor in operator.InputsAsNumpy()]
        results = math.prod(shape(operator.Outputs(0)))
        if kind in (kinds.CONV_2D, kinds.FULLY_CONNECTED):
            products += results * math.prod(inputs[1][1:])
        elif kind == kinds.DEPTHWISE_CONV_2D:
            products += results * math.prod(inputs[1][1:3])
        elif kind == kinds.TRANSPOSE_CONV:
            products += math.prod(inputs[2]) * math.prod(inputs[1][:3])
        elif kind == kinds.BATCH_MATMUL:
            products += results * math.prod(inputs[0][-2:]) // shape(operator.Outputs(0))[-2]
    return 2 * products
