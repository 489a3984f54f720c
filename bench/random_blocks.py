"""Random weights in any GGUF type: random bytes, with the scales set to give a chosen spread."""

import functools
import math

import gguf
import numpy as np
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

Blocks = NDArray[np.uint8]
Floats = NDArray[np.float32]

# Which of a block's 16-bit words is its f16 scale, if not the first.
SCALE_WORDS = {
    TensorType.Q2_K: -2,
    TensorType.Q3_K: -1,
    TensorType.Q6_K: -1,
    TensorType.TQ1_0: -1,
    TensorType.TQ2_0: -1,
}
# The word after the scale is a minimum. At this multiple of the scale it centres the weights.
MINIMUMS = {
    TensorType.Q4_1: -7.5,
    TensorType.Q5_1: -15.5,
    TensorType.Q2_K: 1.5,
    TensorType.Q4_K: 7.5,
    TensorType.Q5_K: 15.5,
}


def dequantize(data: Blocks, kind: TensorType) -> Floats:
    """As gguf.dequantize, which lacks Q1_0."""
    if kind != TensorType.Q1_0:
        return np.asarray(gguf.dequantize(data, kind), np.float32)
    blocks = data.reshape(-1, GGML_QUANT_SIZES[kind][1])
    scales = blocks.view(np.float16)[:, :1].astype(np.float32)
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    return np.where(bits, scales, -scales).reshape(*data.shape[:-1], -1)


def random_codes(kind: TensorType, count: int, random: np.random.Generator) -> Blocks:
    size = count * GGML_QUANT_SIZES[kind][1]
    words = random.bit_generator.random_raw(math.ceil(size / 8))
    blocks: Blocks = words.view(np.uint8)[:size].reshape(count, -1)
    # No quantiser writes -128 in the one, or the code 3 in the other.
    if kind == TensorType.Q8_0:
        blocks[blocks == 0x80] = 0
    elif kind == TensorType.TQ2_0:
        blocks &= ~((blocks & 0x55) << 1)
    return blocks


def set_scales(blocks: Blocks, kind: TensorType, scales: Floats) -> None:
    if kind == TensorType.MXFP4:
        blocks[:, 0] = np.round(np.log2(abs(scales))) + 127
    elif kind == TensorType.NVFP4:
        # Shifted by 2^-8, an f16 has E4M3's exponent bias, and the same subnormals.
        blocks[:, :4] = ((abs(scales) / 256).astype(np.float16).view(np.uint16)[:, None] + 64) >> 7
    elif kind == TensorType.IQ1_M:
        parts = scales.astype(np.float16).view(np.uint16)[:, None] >> np.arange(0, 16, 4)
        words = blocks.view(np.uint16)[:, -4:]
        words[:] = words & 0xFFF | (parts & 15) << 12
    else:
        word = SCALE_WORDS.get(kind, 0)
        blocks.view(np.float16)[:, word] = scales
        if kind in MINIMUMS:
            blocks.view(np.float16)[:, word + 1] = scales * MINIMUMS[kind]


@functools.cache
def unit_deviation(kind: TensorType) -> float:
    """Of the weights that random codes give at a scale of 1."""
    blocks = random_codes(kind, 256, np.random.default_rng(0))
    set_scales(blocks, kind, np.ones(len(blocks), np.float32))
    return float(dequantize(blocks, kind).std())


def random_matrix(
    kind: TensorType, elements: int, deviation: float, random: np.random.Generator
) -> Blocks:
    """The stored bytes of weights with a mean of zero and about this deviation."""
    length, _ = GGML_QUANT_SIZES[kind]
    if length == 1:
        values = (random.random(elements, dtype=np.float32) - 0.5) * (deviation * math.sqrt(12))
        if kind == TensorType.BF16:
            return np.ascontiguousarray(values.view(np.uint16)[1::2]).view(np.uint8)
        return values.astype(np.float16 if kind == TensorType.F16 else np.float32).view(np.uint8)
    blocks = random_codes(kind, elements // length, random)
    # Codes need not average zero. Scales of both signs keep that from adding up along a row.
    centred = random.random(len(blocks), dtype=np.float32) - 0.5
    scales = centred + np.copysign(np.float32(0.75), centred)
    set_scales(blocks, kind, scales * (deviation / unit_deviation(kind)))
    return blocks
