"""The float and attention operators of com.microsoft give what ONNX Runtime's do."""

import numpy as np
import pytest

import idaten
from commands import json_output
from onnx_nodes import Net, assert_agrees
from small_graphs import saved

BATCH, TIME, HEADS, WIDTH = 2, 5, 3, 24
STATES = (BATCH, TIME, WIDTH)


def assert_is_onnx_runtimes(net, tolerance=1e-5):
    assert_agrees(net, net.run_onnx_runtime(), tolerance, dynamic_axes=(0, 2))


def mask_input(net, kind, keys=TIME):
    raw = (net.floats(BATCH, TIME, keys) > 0).astype(np.int32)
    raw[..., 0] = 1
    masks = {
        "ends": np.int32([keys, 2]),
        "ends and starts": np.int32([keys, 4, 0, 1]),
        "keys": raw[:, 0],
        "pairs": raw,
    }
    return kind and net.input(masks[kind])


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", [None, "ends", "ends and starts", "keys", "pairs"])
def test_attention_masks(mask, causal):
    net = Net()
    weights = net.floats(WIDTH, 3 * WIDTH) / 4, net.floats(3 * WIDTH)
    x = net.input(net.floats(*STATES))
    net.ms_Attention(x, *weights, mask_input(net, mask), num_heads=HEADS, unidirectional=causal)
    # Where every visible key is masked, the scores are rounded beside -10000.
    assert_is_onnx_runtimes(net, 1e-3 if causal and mask == "ends and starts" else 1e-5)


def test_attention_with_narrow_values_a_scale_and_a_bias():
    net = Net()
    inputs = net.input(net.floats(*STATES)), net.floats(WIDTH, 54) / 4, net.floats(54)
    bias = net.floats(1, HEADS, TIME, TIME)
    attributes = {"qkv_hidden_sizes": [24, 24, 6], "scale": 0.2, "mask_filter_value": -2.0}
    net.ms_Attention(*inputs, mask_input(net, "keys"), None, bias, num_heads=HEADS, **attributes)
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize("quantised", [False, True])
def test_attention_continues_from_the_past(quantised):
    net = Net()
    past, bias = net.input(net.floats(2, BATCH, HEADS, 3, 8)), net.floats(3 * WIDTH)
    mask = mask_input(net, "keys", TIME + 3)
    attributes = {"num_heads": HEADS, "unidirectional": 1, "outputs": 2}
    if quantised:
        codes = net.input(net.codes(np.uint8, *STATES)), net.codes(np.uint8, WIDTH, 3 * WIDTH)
        scales = np.float32(0.01), net.scales(0.003, 3 * WIDTH)
        zeros = np.uint8(120), np.full(3 * WIDTH, 131, np.uint8)
        net.ms_QAttention(*codes, bias, *scales, mask, *zeros, past, **attributes)
    else:
        x, weight = net.input(net.floats(*STATES)), net.floats(WIDTH, 3 * WIDTH) / 4
        net.ms_Attention(x, weight, bias, mask, past, **attributes)
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize("mask", [None, "ends", "keys", "pairs"])
@pytest.mark.parametrize("form", ["cross", "in heads", "causal with a past"])
def test_multi_head_attention(form, mask):
    net = Net()
    shape = {"cross": (BATCH, 7, WIDTH), "in heads": (BATCH, HEADS, 7, 8)}.get(form, STATES)
    inputs = [net.input(net.floats(*extents)) for extents in (STATES, shape, shape)]
    inputs += [net.floats(3 * WIDTH), mask_input(net, mask, 7), net.floats(BATCH, 1, TIME, 7)]
    attributes = {}
    if shape == STATES:
        inputs += [net.input(net.floats(BATCH, HEADS, 2, 8)) for _ in range(2)]
        attributes = {"unidirectional": 1, "outputs": 3}
    net.ms_MultiHeadAttention(*inputs, num_heads=HEADS, **attributes)
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "positions", "turned"),
    [(STATES, [3], 0), (STATES, [[4, 1, 0, 2, 8]] * 2, 4), ((BATCH, HEADS, TIME, 8), [0], 0)],
)
def test_rotary_embedding(shape, positions, turned, interleaved):
    net = Net()
    angles = net.floats(9, (turned or 8) // 2)
    inputs = net.input(net.floats(*shape)), net.input(np.int64(positions))
    attributes = {"rotary_embedding_dim": turned, "num_heads": HEADS} if turned else {}
    net.ms_RotaryEmbedding(
        *inputs, np.cos(angles), np.sin(angles), interleaved=interleaved, **attributes
    )
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize("form", ["words", "everything", "quantised"])
def test_embedding(form):
    net = Net()
    ids, segments, positions = (
        net.input(net.random.integers(0, count, (BATCH, TIME), np.int32)) for count in (11, 2, 9)
    )
    mask = net.input(np.int32([[1] * 5, [1, 1, 0, 0, 0]]))
    shapes = [(11, WIDTH), (9, WIDTH), (2, WIDTH), (WIDTH,), (WIDTH,)]
    tables = [net.floats(*shape) for shape in shapes]
    if form == "words":
        net.ms_EmbedLayerNormalization(ids, None, *tables[:2], None, *tables[3:], outputs=2)
    elif form == "everything":
        net.ms_EmbedLayerNormalization(ids, segments, *tables, mask, positions, outputs=3)
    else:
        tables = [net.codes(np.uint8, *shape) for shape in shapes]
        parameters = *net.scales(0.01, 5), *np.uint8([120, 90, 140, 3, 128])
        net.ms_QEmbedLayerNormalization(ids, segments, *tables, mask, *parameters, outputs=2)
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("operator", "vectors"),
    [("SkipLayer", 1), ("SkipLayer", 3), ("SkipSimplifiedLayer", 1), ("SkipSimplifiedLayer", 2)],
)
def test_skip_normalisations(operator, vectors, dtype):
    net = Net()
    inputs = [net.input(net.floats(*shape).astype(dtype)) for shape in (STATES, (1, TIME, WIDTH))]
    inputs += list(net.floats(vectors, WIDTH).astype(dtype))
    getattr(net, f"ms_{operator}Normalization")(*inputs, epsilon=0.01, outputs=[1, 0, 0, 1])
    assert_is_onnx_runtimes(net, max(1e-5, 2 * np.finfo(dtype).eps))


@pytest.mark.parametrize(
    ("operator", "vectors", "attributes"),
    [
        ("SimplifiedLayerNormalization", 1, {"epsilon": 0.01}),
        ("ms_Gelu", 0, {}),
        ("ms_BiasGelu", 1, {}),
        ("ms_FastGelu", 0, {}),
        ("ms_FastGelu", 1, {}),
        ("ms_QuickGelu", 0, {}),
        ("ms_QuickGelu", 0, {"alpha": 1.0}),
    ],
)
def test_functions_of_one_tensor(operator, vectors, attributes):
    net = Net()
    x = net.input(net.floats(*STATES) * 2)
    getattr(net, operator)(x, *net.floats(vectors, WIDTH), **attributes)
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize(
    "flags", [[], ["transA"], ["transB", "transBatchA"], ["transA", "transBatchA", "transBatchB"]]
)
def test_fused_matmul(flags):
    net = Net()
    operands = (net.input(net.floats(3, 3, 3, 3)) for _ in range(2))
    net.ms_FusedMatMul(*operands, alpha=0.3, **dict.fromkeys(flags, 1))
    assert_is_onnx_runtimes(net)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.3]),
        ("HardSigmoid", [0.1, 0.4]),
        ("Clip", [-1, 2]),
    ],
)
def test_fused_activations(activation, parameters):
    net = Net()
    listed = {"activation_params": np.float32(parameters)} if parameters else {}
    inputs = net.input(net.floats(2, 3, 6, 5)), net.floats(4, 3, 3, 3) / 3, net.floats(4)
    net.ms_FusedConv(*inputs, net.input(net.floats(2, 4, 4, 3)), activation=activation, **listed)
    assert_is_onnx_runtimes(net)
    if activation != "Clip":
        net = Net()
        named = dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
        inputs = net.input(net.floats(5, 7)), net.floats(9, 7) / 2, net.floats(9)
        net.ms_FusedGemm(*inputs, transB=1, beta=0.5, activation=activation, **named)
        assert_is_onnx_runtimes(net)


def test_an_optimised_encoder_layer_is_fused_again(idaten, tmp_path):
    net = Net()
    x, (scale, shift, bias) = net.input(net.floats(*STATES)), net.floats(3, WIDTH)
    y = net.ms_Attention(x, net.floats(WIDTH, 3 * WIDTH), net.floats(3 * WIDTH), num_heads=HEADS)
    x = net.ms_SkipLayerNormalization(
        net.MatMul(y, net.floats(WIDTH, WIDTH)), x, scale, shift, bias
    )
    y = net.ms_BiasGelu(net.MatMul(x, net.floats(WIDTH, 40)), net.floats(40))
    net.ms_SkipLayerNormalization(net.MatMul(y, net.floats(40, WIDTH)), x, scale, shift, bias)
    operators = json_output(idaten, "inspect", saved(net.model(2), tmp_path))["operators"]
    for view in "reshape", "slice", "transpose":
        operators.pop(view)
    assert operators == {
        "linear": 1,
        "linear+activation": 1,
        "linear+residual": 2,
        "dot_product_attention": 1,
        "norm": 2,
    }


def test_a_weight_without_whole_heads_is_named():
    net = Net()
    net.ms_Attention(net.input(net.floats(*STATES)), net.floats(WIDTH, 70), num_heads=HEADS)
    with pytest.raises(idaten.Error, match=r"Attention 'n0'.*whole heads"):
        net.run()
