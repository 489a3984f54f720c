"""Rewrites an f32 ONNX model at a lower precision, with ONNX Runtime's own tools."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from bench.graphs.samples import Tensors


class _Reader:
    """ONNX Runtime's CalibrationDataReader."""

    def __init__(self, samples: Iterable[Tensors]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def _quantise(source: Path, path: Path, samples: list[Tensors], **options: Any) -> None:
    """QDQ with u8 activations and a scale for each channel, which is ONNX Runtime's fastest."""
    options |= {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(source, path, _Reader(samples), **options)


def int8(source: Path, path: Path, samples: list[Tensors]) -> None:
    # Folds the Identity and Constant nodes, behind which weights and limits would stay floats.
    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
    _quantise(path, path, samples)


def int8_throughout(source: Path, path: Path, samples: list[Tensors]) -> None:
    """Every operator is quantised, and the inputs and outputs are codes too."""
    operators = [node.op_type for node in onnx.load(source).graph.node]
    forced = {"ForceQuantizeNoInputCheck": True}
    _quantise(source, path, samples, op_types_to_quantize=operators, extra_options=forced)
    model = onnx.load(path)
    graph = model.graph
    for value in (*graph.input, *graph.output):
        (node,) = (each for each in graph.node if value.name in (each.input[0], each.output[0]))
        value.name = node.output[0] if node.op_type == "QuantizeLinear" else node.input[0]
        value.type.tensor_type.elem_type = onnx.TensorProto.UINT8
        graph.node.remove(node)
    del graph.value_info[:]
    onnx.save(model, path)


def dynamic(source: Path, path: Path, _: list[Tensors]) -> None:
    quantization.quantize_dynamic(source, path, per_channel=True)


def int4(source: Path, path: Path, _: list[Tensors]) -> None:
    """MatMulNBits. Accuracy level 4 allows int8 activations."""
    quantiser = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def f16(source: Path, path: Path, _: list[Tensors]) -> None:
    """Inputs and outputs stay f32."""
    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, path)
