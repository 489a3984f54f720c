"""Weights of few bits with activations quantised at run time, and weights that are sparse."""

import math

import numpy as np
import pytest

import idaten

RANDOM = np.random.default_rng(9)


def pack(codes, bits, dtype):
    """Each row starts a byte, and each byte is filled from its low bits."""
    planes = (codes[..., None] >> np.arange(bits)) & 1
    return np.packbits(planes.reshape(len(codes), -1), axis=1, bitorder="little").view(dtype)


def per_weight(values, block, depth):
    return np.repeat(values, block or depth, axis=1)[:, :depth]


def run(x, *inputs, **attributes):
    graph = idaten.Graph()
    rows = graph.input("x", (None, *x.shape[1:]), x.dtype)
    graph.output("y", graph.dynamic_linear(rows, *inputs, **attributes))
    return graph.compile(threads=2).run(None, {"x": x})[0]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("depth", "block"), [(1, 0), (203, 0), (384, 0), (40, 16), (101, 32), (144, 48), (500, 256)]
)
@pytest.mark.parametrize(
    ("dtype", "zeros"), [("i1", None), ("u1", None), ("i1", "whole"), ("u1", "fractions")]
)
def test_codes_scales_and_zeros_are_kept(bits, depth, block, dtype, zeros):
    lowest = -(1 << bits - 1) if dtype == "i1" else 0
    codes = RANDOM.integers(lowest, lowest + (1 << bits), (37, depth))
    blocks = (37, -(-depth // (block or depth)))
    scales = np.float32(RANDOM.uniform(-1, 1, blocks) * 10.0 ** RANDOM.integers(-9, 7, (37, 1)))
    origins = {
        None: np.full(blocks, lowest + (1 << bits - 1)),
        "whole": RANDOM.integers(lowest, lowest + (1 << bits), blocks),
        "fractions": np.float32(RANDOM.uniform(-2, 1 << bits, blocks)),
    }[zeros]
    steps = per_weight(scales, block, depth).astype(np.float64)
    weight = steps * (codes - per_weight(origins, block, depth))
    bias = scales[:, 0] * 3
    # Quantising these loses nothing, so the rest can be held to 16 bits.
    x = np.float32(RANDOM.integers(0, 2, (3, 9, depth)) * RANDOM.uniform(-9, 9, (3, 9, 1)))

    inputs = pack(codes, bits, dtype), scales, origins if zeros else None, bias
    y = run(x, *inputs, bits=bits, block=block)
    reach = np.abs(x) @ (np.abs(weight) + 4 * np.abs(steps)).T + np.abs(bias)
    assert (np.abs(y - (x @ weight.T + bias)) <= 2**-15 * reach).all()
    np.testing.assert_array_equal(run(x[1:2, 4], *inputs, bits=bits, block=block), y[1:2, 4])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("bits", [4, 8])
def test_any_activations_are_within_their_rounding(dtype, bits):
    x, codes = RANDOM.standard_normal((5, 256)).astype(dtype), RANDOM.integers(-8, 8, (20, 256))
    y = run(x, pack(codes, bits, "i1"), 0.01, bits=bits)
    expected = x.astype(np.float64) @ codes.T * 0.01
    assert y.dtype == dtype
    assert np.linalg.norm(y - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("ending", ["gelu", "residual", "relu"])
def test_whole_bytes_take_an_epilogue(ending):
    codes = RANDOM.integers(-128, 128, (150, 150), np.int8)
    scales, bias = RANDOM.uniform(0.001, 0.002, 150), RANDOM.standard_normal(150)
    # A range of three units has a step that divides them.
    x = np.float32(RANDOM.choice([-1, 0, 2], (13, 150)) * RANDOM.uniform(1, 2, (13, 1)))
    sums = x @ codes.T * scales + bias
    graph = idaten.Graph()
    rows = graph.input("x", x.shape)
    y = graph.dynamic_linear(rows, codes, scales, None, bias)
    graph.output("y", y + rows if ending == "residual" else graph.apply(ending, y))
    expected = {
        "gelu": sums * (1 + np.vectorize(math.erf)(sums / 2**0.5)) / 2,
        "residual": sums + x,
        "relu": np.maximum(sums, 0),
    }[ending]
    np.testing.assert_allclose(graph.compile().run(None, {"x": x})[0], expected, atol=1e-5)


CODES = np.ones((3, 64), np.int8)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ((CODES, np.nan), {}, "scale 0 is nan"),
        ((CODES, 1.0, [0, np.inf, 0]), {}, "zero 1 is inf"),
        ((CODES, [1.0, 2.0]), {}, "2 scales do not fit 3 columns"),
        ((CODES, 1.0), {"bits": 3}, "bits must be 2, 4 or 8"),
        ((CODES, 1.0), {"bits": 4}, "needs rows of 32 bytes"),
        ((CODES, 1.0), {"block": 24}, "multiple of 16"),
        ((np.float32(CODES), 1.0), {}, "matrix of i8 or u8"),
        ((CODES,), {}, "scales must be a constant"),
        ((CODES[:0], 1.0), {}, "no matrix"),
    ],
)
def test_a_weight_that_does_not_fit_is_refused(inputs, attributes, message):
    graph = idaten.Graph()
    x = graph.input("x", (1, 64))
    with pytest.raises((idaten.Error, ValueError, NotImplementedError), match=message):
        graph.dynamic_linear(x, *inputs, **attributes)
    graph.output("y", graph.dynamic_linear(x, CODES, 0.5))
    (y,) = graph.compile().run(None, {"x": np.ones((1, 64), np.float32)})
    np.testing.assert_allclose(y, [[32, 32, 32]], rtol=1e-6)


def test_a_weights_cache_tells_sparse_weights_apart(tmp_path):
    x = RANDOM.standard_normal((40, 64), np.float32)
    kept = RANDOM.random((64, 64)) < 0.05
    for mask in [kept, kept, kept[::-1], True]:
        weight = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) / 4096 * mask
        graph = idaten.Graph()
        graph.output("y", graph.linear(graph.input("x", x.shape), weight))
        (y,) = graph.compile(weights_cache=tmp_path / "weights").run(None, {"x": x})
        np.testing.assert_allclose(y, x @ weight.T, atol=1e-4)
