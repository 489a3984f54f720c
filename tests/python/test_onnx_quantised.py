"""Quantised ONNX operators are within one step of their references, on full-range data."""

import ml_dtypes
import numpy as np
import pytest

import idaten
from commands import json_output
from onnx_nodes import Net, assert_agrees
from small_graphs import saved

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
PER_CHANNEL = pytest.mark.parametrize("per_channel", [False, True])
NARROW = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
# Activations of 8 bits are each wrong by up to 1/254 of their block's largest.
ROUNDED_ACTIVATIONS = 0.015
SIXTEEN_BIT_ACTIVATIONS = 1e-4


def coding(dtype, scale, offset=0):
    """A scale, and a zero point that is this far from the middle."""
    return np.float32(scale), dtype((128 if dtype == np.uint8 else 0) + offset)


def coded_input(net, dtype, *shape, scale=0.03, offset=-9):
    return net.input(net.codes(dtype, *shape)), *coding(dtype, scale, offset)


def real_input(net, *arguments, **options):
    return net.DequantizeLinear(*coded_input(net, *arguments, **options))


def coded_weight(net, dtype, shape, axis, per_channel):
    """Unsigned weights are asymmetric."""
    channels = shape[axis : axis + 1] if per_channel else ()
    zeros = net.random.integers(100, 156, channels) if dtype == np.uint8 else np.zeros(channels)
    return net.codes(dtype, *shape), net.scales(0.002, *channels), zeros.astype(dtype)


def bias_codes(net, count):
    return net.random.integers(-9000, 9000, count, np.int32)


CONVOLUTIONS = {
    "dense": ((19, 10, 3, 3), {"pads": [1, 0, 1, 2]}),
    "pointwise": ((33, 10, 1, 1), {}),
    "strided": ((7, 10, 3, 2), {"strides": [2, 1], "dilations": [1, 2], "pads": [1] * 4}),
    "grouped": ((6, 5, 3, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
    "depthwise": ((10, 1, 3, 3), {"group": 10, "pads": [1] * 4}),
}


@PER_CHANNEL
@pytest.mark.parametrize(
    ("dtype", "weight_dtype"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]
)
@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_convolutions_in_both_forms(kind, dtype, weight_dtype, per_channel):
    shape, attributes = CONVOLUTIONS[kind]
    qdq, direct = Net(), Net()
    for net in qdq, direct:
        x = coded_input(net, dtype, 2, 10, 9, 7)
        weight = coded_weight(net, weight_dtype, shape, 0, per_channel)
        bias, result = bias_codes(net, shape[0]), coding(dtype, 0.04, 5)
        if net is direct:
            net.QLinearConv(*x, *weight, *result, bias, **attributes)
        else:
            operands = net.DequantizeLinear(*x), net.DequantizeLinear(*weight, axis=0)
            real_bias = net.DequantizeLinear(bias, x[1] * weight[1], axis=0)
            net.QuantizeLinear(net.Conv(*operands, real_bias, **attributes), *result)
    expected = qdq.run_onnx_runtime()
    assert_agrees(qdq, expected)
    assert_agrees(direct, expected)


@BYTES
@PER_CHANNEL
def test_transposed_convolution(dtype, per_channel):
    net = Net()
    weight = net.DequantizeLinear(*coded_weight(net, np.int8, (6, 5, 3, 3), 1, per_channel))
    y = net.ConvTranspose(real_input(net, dtype, 2, 6, 5, 4), weight, strides=[2, 2], pads=[1] * 4)
    net.QuantizeLinear(y, *coding(dtype, 0.03))
    assert_agrees(net, net.run_onnx_runtime())


@BYTES
@PER_CHANNEL
@pytest.mark.parametrize("form", ["qdq", "QLinearMatMul", "QGemm", "QGemm to floats"])
def test_matrix_products(form, dtype, per_channel):
    net = Net()
    x, result = coded_input(net, dtype, 9, 70), coding(dtype, 0.05, 3)
    transposed = form == "QGemm"
    shape = (21, 70) if transposed else (70, 21)
    weight = coded_weight(net, dtype, shape, 0 if transposed else 1, per_channel)
    if form == "qdq":
        y = net.MatMul(net.DequantizeLinear(*x), net.DequantizeLinear(*weight))
        net.QuantizeLinear(y, *result)
    elif form == "QLinearMatMul":
        net.QLinearMatMul(*x, *weight, *result)
    elif transposed:
        net.ms_QGemm(*x, *weight, bias_codes(net, 21), *result, transB=1)
    else:
        net.ms_QGemm(*x, *weight, bias_codes(net, (1, 21)), alpha=0.7)
    assert_agrees(net, net.run_reference() if form == "QLinearMatMul" else net.run_onnx_runtime())


@pytest.mark.parametrize(
    ("left_zero", "right_shape", "right_zero"),
    [
        ((), (300, 5), ()),
        ((), (300, 5), (5,)),
        ((2, 3, 1), (2, 300, 5), ()),
        ((), (2, 300, 5), (2, 1, 5)),
        ((), (300,), ()),
    ],
)
def test_integer_sums_are_exact_at_the_extremes(left_zero, right_shape, right_zero):
    net = Net()
    left, right = net.codes(np.uint8, 2, 3, 300), net.codes(np.int8, *right_shape)
    left[0], right[..., 0] = 255, -128
    a, b = net.codes(np.uint8, *left_zero), net.codes(np.int8, *right_zero)
    net.MatMulInteger(net.input(left), right, a, b)
    assert_agrees(net, [(left.astype(np.int32) - a) @ (right.astype(np.int32) - b)])


def test_integer_convolution_pads_with_the_zero_point():
    net = Net()
    x, weight = net.input(net.codes(np.uint8, 1, 4, 6, 5)), net.codes(np.uint8, 3, 4, 3, 3)
    net.ConvInteger(x, weight, np.uint8(77), np.uint8(255), pads=[1] * 4)
    assert_agrees(net, net.run_onnx_runtime())


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
DOUBLE = np.float32([1, 1, 2, 2])
# Each has its other inputs, its attributes, its result's scale and whether it has a QOperator form.
ONE_OPERAND = [
    ("Sigmoid", [], {}, 1 / 120, True),
    ("LeakyRelu", [], {"alpha": 0.2}, 0.03, True),
    ("AveragePool", [], WINDOW, 0.02, True),
    ("AveragePool", [], {**WINDOW, "count_include_pad": 1}, 0.02, True),
    ("GlobalAveragePool", [], {}, 0.01, True),
    ("Softmax", [], {"axis": 1}, 1 / 256, True),
    ("MaxPool", [], WINDOW, 0.03, False),
    ("Resize", [None, DOUBLE], {"mode": "nearest"}, 0.04, False),
    ("Resize", [None, DOUBLE], {"mode": "linear"}, 0.03, False),
    ("Tanh", [], {}, 1 / 128, False),
    ("HardSwish", [], {}, 0.03, False),
    ("Gelu", [], {}, 0.03, False),
    ("Relu", [], {}, 0.02, False),
]


@BYTES
@pytest.mark.parametrize(("operator", "others", "attributes", "scale", "has_twin"), ONE_OPERAND)
def test_activations_pools_and_resizes(operator, others, attributes, scale, has_twin, dtype):
    result = coding(dtype, scale, -128 if operator == "Softmax" else -2)
    net = Net()
    y = getattr(net, operator)(real_input(net, dtype, 2, 19, 7, 6), *others, **attributes)
    net.QuantizeLinear(y, *result)
    expected = net.run_onnx_runtime()
    assert_agrees(net, expected)
    if has_twin:
        net = Net()
        opset = {"opset": 13} if operator == "Softmax" else {}
        x = coded_input(net, dtype, 2, 19, 7, 6)
        getattr(net, f"ms_QLinear{operator}")(*x, *result, **attributes, **opset)
        assert_agrees(net, expected)
        assert_agrees(net, net.run_onnx_runtime(), dynamic_axes=[0])


@BYTES
@pytest.mark.parametrize("shape", [(2, 19, 5, 3), (19, 1, 1)])
@pytest.mark.parametrize("operator", ["Add", "Mul"])
def test_arithmetic_in_both_forms(operator, shape, dtype):
    qdq, direct = Net(), Net()
    for net in qdq, direct:
        left = coded_input(net, dtype, 2, 19, 5, 3)
        right = coded_input(net, dtype, *shape, scale=0.017, offset=30)
        result = coding(dtype, 0.04, 7)
        if net is direct:
            getattr(net, f"ms_QLinear{operator}")(*left, *right, *result)
        else:
            y = getattr(net, operator)(net.DequantizeLinear(*left), net.DequantizeLinear(*right))
            net.QuantizeLinear(y, *result)
        assert_agrees(net, net.run_onnx_runtime())


@BYTES
@pytest.mark.parametrize("operator", ["Concat", "Where"])
def test_operands_with_different_scales_are_joined(operator, dtype):
    net = Net()
    parts = *coded_input(net, dtype, 6, 20), *coded_input(net, dtype, 6, 20, scale=0.05, offset=4)
    if operator == "Concat":
        net.ms_QLinearConcat(*coding(dtype, 0.03, -9), *parts, axis=1)
    else:
        net.ms_QLinearWhere(net.floats(6, 20) > 0, *parts, *coding(dtype, 0.03, -9))
    assert_agrees(net, net.run_onnx_runtime())


def test_channels_may_come_last():
    net = Net()
    x, between = coded_input(net, np.uint8, 2, 9, 8, 5), coding(np.uint8, 0.03)
    weight = coded_weight(net, np.uint8, (7, 5, 3, 3), 0, False)
    y = net.ms_NhwcMaxPool(net.ms_QLinearConv(*x, *weight, *between, channels_last=1), **WINDOW)
    net.ms_QLinearAveragePool(y, *between, *between, channels_last=1, **WINDOW)
    assert_agrees(net, net.run_onnx_runtime())


@PER_CHANNEL
@pytest.mark.parametrize("form", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat", "standard"])
def test_activations_quantised_at_run_time(form, per_channel):
    net = Net()
    x, bias = net.input(net.floats(2, 5, 70) + 0.5), net.floats(21)
    weight, scale, zero = coded_weight(net, np.uint8, (70, 21), 1, per_channel)
    if form == "DynamicQuantizeMatMul":
        net.ms_DynamicQuantizeMatMul(x, weight, scale, zero, bias)
    else:
        codes, x_scale, x_zero = net.DynamicQuantizeLinear(x, outputs=3)
        if form == "standard":
            sums = net.Cast(net.MatMulInteger(codes, weight, x_zero, zero), to=1)
            net.Add(net.Mul(sums, net.Mul(x_scale, scale)), bias)
        else:
            net.ms_MatMulIntegerToFloat(codes, weight, x_scale, scale, x_zero, zero, bias)
    assert_agrees(net, net.run_onnx_runtime())


@PER_CHANNEL
def test_an_lstm_with_quantised_weights(per_channel):
    net = Net()
    codes = [net.codes(np.uint8, 2, depth, 24) for depth in (10, 6)]
    shape = (2, 24) if per_channel else (2,)
    parameters = [x for _ in codes for x in (net.scales(0.003, *shape), np.full(shape, 120, "u1"))]
    inputs = net.input(net.floats(4, 3, 10)), *codes, net.floats(2, 48), *[None] * 4, *parameters
    net.ms_DynamicQuantizeLSTM(*inputs, direction="bidirectional", hidden_size=6, outputs=3)
    assert_agrees(net, net.run_onnx_runtime(), ROUNDED_ACTIVATIONS)


@pytest.mark.parametrize("operator", ["MatMulInteger", "ConvInteger"])
def test_spelled_out_dynamic_layers_are_fused(idaten, tmp_path, operator):
    net = Net()
    is_matrix = operator == "MatMulInteger"
    codes, x_scale, x_zero = net.DynamicQuantizeLinear(net.input(net.floats(2, 5, 9)), outputs=3)

    def layer(columns, per_channel, has_zero):
        shape, axis = ((9, columns), 1) if is_matrix else ((columns, 5, 1), 0)
        weight, scale, zero = coded_weight(net, np.uint8, shape, axis, per_channel and is_matrix)
        sums = getattr(net, operator)(codes, weight, x_zero, zero if has_zero else None)
        scaled = net.Mul(net.Cast(sums, to=1), net.Mul(x_scale, scale))
        return net.Add(net.floats(columns) if is_matrix else net.floats(columns, 1), scaled)

    parts = layer(7, True, True), layer(20, False, True), layer(3, True, False)
    net.Concat(*parts, net.Relu(layer(4, True, True)), axis=-1 if is_matrix else 1)
    assert_agrees(net, net.run_onnx_runtime())
    operators = json_output(idaten, "inspect", saved(net.model(), tmp_path))["operators"]
    name = "integer_linear" if is_matrix else "integer_convolution"
    assert (operators[name], operators[f"{name}+activation"]) == (1 if is_matrix else 3, 1)
    assert not {"binary", "cast"} & set(operators)


def any_codes(net, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return net.random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


LAYOUTS = {
    "tensor": ((), {}),
    "axis": ((5,), {"axis": -1}),
    "blocks": ((3, 5), {"axis": 0, "block_size": 16}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [*NARROW, np.int8, np.uint8, np.int16, np.uint16])
def test_round_trips_saturate_at_every_width(dtype, layout):
    shape, attributes = LAYOUTS[layout]
    net = Net(25)
    parameters = net.scales(3 / ml_dtypes.iinfo(dtype).max, *shape), any_codes(net, dtype, *shape)
    codes = net.QuantizeLinear(net.input(net.floats(37, 5) * 3), *parameters, **attributes)
    net.DequantizeLinear(codes, *parameters, **attributes)
    assert_agrees(net, net.run_reference())


@pytest.mark.parametrize("float_type", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [*NARROW, np.int8])
def test_a_dequantised_weight_multiplies_floats(dtype, layout, float_type):
    shape, attributes = LAYOUTS[layout]
    net = Net(25)
    scales = net.scales(0.1, *shape).astype(float_type)
    zeros = any_codes(net, dtype, *shape) if layout != "axis" else None
    weight = net.DequantizeLinear(any_codes(net, dtype, 37, 5), scales, zeros, **attributes)
    net.MatMul(net.input(net.floats(2, 3, 37).astype(float_type)), weight)
    tolerance = SIXTEEN_BIT_ACTIVATIONS if float_type == np.float32 else 2e-3
    assert_agrees(net, net.run_reference(), tolerance)


def block_product(net, bits=4, zeros=None, level=0):
    blocks, columns = 3, 21
    inputs = {
        "weight": net.codes(np.uint8, columns, blocks, 4 * bits),
        "scales": net.scales(0.1, columns, blocks) * np.float32([1, -1, 0]),
        "zeros": {
            None: None,
            "packed": net.codes(np.uint8, columns * -(-blocks * bits // 8)),
            "float": net.scales(2 ** (bits - 1), columns, blocks),
        }[zeros],
    }
    inputs["scales"][1:, -1] = 0.1  # One block keeps a scale of zero.
    named = [None if x is None else net.constant(x, name) for name, x in inputs.items()]
    x = net.input(net.floats(2, 5, 80))
    attributes = {"K": 80, "N": columns, "bits": bits, "block_size": 32, "accuracy_level": level}
    net.ms_MatMulNBits(x, *named, None, net.floats(columns), **attributes)
    return net


@pytest.mark.parametrize(
    ("bits", "zeros"), [*((b, z) for b in (2, 4, 8) for z in (None, "packed")), (4, "float")]
)
def test_block_products(bits, zeros):
    exact = block_product(Net(), bits, zeros, level=1)
    expected = exact.run_onnx_runtime()
    assert_agrees(exact, expected)
    assert_agrees(block_product(Net(), bits, zeros), expected, SIXTEEN_BIT_ACTIVATIONS, (0, 1, 3))
    assert_agrees(block_product(Net(), bits, zeros, level=4), expected, ROUNDED_ACTIVATIONS)


@pytest.mark.parametrize("block", [16, 32, 128, 256])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_every_block_format_keeps_sixteen_bits_of_the_activations(bits, block):
    net, blocks = Net(), 256 // block
    weight, scales = net.codes(np.uint8, 9, blocks, block * bits // 8), net.scales(0.1, 9, blocks)
    x = net.input(net.floats(3, 256))
    net.ms_MatMulNBits(x, weight, scales, K=256, N=9, bits=bits, block_size=block)
    assert_agrees(net, net.run_onnx_runtime(), SIXTEEN_BIT_ACTIVATIONS)


def test_block_products_of_zeros_and_of_no_rows():
    net = block_product(Net())
    net.feed["x0"][0] = 0
    assert_agrees(net, net.run_onnx_runtime(), SIXTEEN_BIT_ACTIVATIONS)
    net.feed["x0"] = net.feed["x0"][:0]
    assert net.run(dynamic_axes=1)[0].shape == (0, 5, 21)


@pytest.mark.parametrize("is_convolution", [False, True])
@pytest.mark.parametrize("is_constant", [True, False])
def test_a_saturated_bias_does_not_wrap(is_constant, is_convolution):
    net, x_scale, scales = Net(), np.float32(0.02), np.float32([1e-8, 1e-8, 1e-4])
    x = net.DequantizeLinear(net.input(net.codes(np.uint8, 1, 8, 3, 8)), x_scale)
    codes = np.int8([[100], [-100], [7]]).repeat(8, axis=1)
    bias = np.int32([2**31 - 1, -(2**31), 5])
    bias = net.DequantizeLinear(bias if is_constant else net.input(bias), scales * x_scale, axis=0)
    if is_convolution:
        net.Conv(x, net.DequantizeLinear(codes[..., None, None], scales, axis=0), bias)
    else:
        net.Add(net.MatMul(x, net.DequantizeLinear(codes.T, scales, axis=1)), bias)
    assert_agrees(net, net.run_onnx_runtime())


@pytest.mark.parametrize("largest", [2**30 - 1000, 2**31 - 1])
@pytest.mark.parametrize("operator", ["QLinearConv", "QGemm"])
@pytest.mark.parametrize("is_constant", [True, False])
def test_a_large_integer_bias_does_not_wrap(is_constant, operator, largest):
    """ONNX Runtime's own sums wrap, so the definition is worked out in doubles."""
    net, scales = Net(), np.float32([1e-8, 1e-8, 5e-3])
    x, x_coding, result = net.codes(np.uint8, 20, 8), coding(np.uint8, 0.02), coding(np.uint8, 0.01)
    codes = np.int8([[100], [-100], [7]]).repeat(8, axis=1)
    bias, zeros = np.int32([largest, -largest, 5]), np.zeros(3, np.int8)
    sums = (np.float64(x) - x_coding[1]) @ codes.T + bias
    expected = np.uint8(np.round(sums * x_coding[0] * scales / result[0]) + result[1])
    bias = bias[None] if operator == "QGemm" else bias
    bias = bias if is_constant else net.input(bias)
    if operator == "QGemm":
        net.ms_QGemm(net.input(x), *x_coding, codes, scales, zeros, bias, *result, transB=1)
    else:
        x, codes, expected = (each[..., None, None] for each in (x, codes, expected))
        net.QLinearConv(net.input(x), *x_coding, codes, scales, zeros, *result, bias)
    assert_agrees(net, [expected])


@pytest.mark.parametrize(
    ("shape", "groups", "message"),
    [
        ((0, 4, 1, 1), 1, r"a weight that is not empty, but its shape is \[0, 4, 1, 1\]"),
        ((5, 2, 1, 1), 2, "a number of groups that divides its 5 output channels, not 2"),
    ],
)
def test_a_weight_must_have_channels_for_every_group(shape, groups, message):
    net = Net()
    x = net.input(net.codes(np.int8, 1, 4, 3, 3))
    net.ConvInteger(x, net.codes(np.int8, *shape), group=groups)
    assert_invalid(net, message)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "axis"),
    [(np.uint8, 2, 0), (np.uint8, 4, 0), (np.uint8, 8, 0), (NARROW[0], 4, 0), (NARROW[1], 4, 1)],
)
def test_rows_of_a_block_quantised_table(dtype, bits, axis, has_zeros):
    net = Net()
    per_byte = 8 // bits if dtype == np.uint8 else 1
    zeros = any_codes(net, dtype, 11, -(-3 // per_byte)) if has_zeros else None
    table, indices = any_codes(net, dtype, 11, 48 // per_byte), np.int64([[0, 10, -3], [7, 99, 7]])
    attributes = {"bits": bits, "block_size": 16, "gather_axis": axis}
    net.ms_GatherBlockQuantized(
        table, net.input(indices), net.scales(0.1, 11, 3), zeros, **attributes
    )
    assert_agrees(net, net.run_onnx_runtime())


def residual_block(form):
    """Goes from codes to codes through two convolutions, a sum, a sigmoid and a pool."""
    net = Net()
    x = coded_input(net, np.uint8, 1, 16, 8, 8)

    def apply(operator, *operands, **attributes):
        result = coding(np.uint8, 0.03, len(net.nodes))
        if form == "qdq":
            reals = [net.DequantizeLinear(*operand, axis=0) for operand in operands]
            y = net.QuantizeLinear(getattr(net, operator)(*reals, **attributes), *result)
        else:
            name = f"{'' if operator == 'Conv' else 'ms_'}QLinear{operator}"
            y = getattr(net, name)(*sum(operands, ()), *result, **attributes)
        return y, *result

    y = apply("Conv", x, coded_weight(net, np.int8, (16, 1, 3, 3), 0, True), group=16, pads=[1] * 4)
    y = apply("Conv", y, coded_weight(net, np.int8, (16, 16, 1, 1), 0, True))
    apply("AveragePool", apply("Sigmoid", apply("Add", y, x)), **WINDOW)
    return net


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_data_stays_integer_between_operators(idaten, tmp_path, form):
    report = json_output(idaten, "inspect", saved(residual_block(form).model(), tmp_path))
    assert report["operators"] == {
        "integer_convolution": 1,
        "integer_convolution+residual": 1,
        "look_up": 1,
        "coded_pool": 1,
    }


def test_a_blocked_weight_stays_small(idaten, tmp_path):
    net = Net()
    codes, scales = any_codes(net, NARROW[0], 256, 256), net.scales(0.1, 8, 256)
    weight = net.DequantizeLinear(codes, scales, axis=0, block_size=32)
    net.MatMul(net.input(net.floats(2, 256)), weight)
    assert json_output(idaten, "inspect", saved(net.model(), tmp_path))["packed_bytes"] < codes.size


def assert_invalid(net, message):
    with pytest.raises(idaten.Error, match=message) as error:
        net.run()
    assert not isinstance(error.value, idaten.UnsupportedError)


@pytest.mark.parametrize("value", [0, np.inf, np.nan])
@pytest.mark.parametrize("place", ["quantise", "f16", "weight", "result", "sum"])
def test_a_bad_scale_is_named(place, value):
    net = Net()
    scales = np.float32([*[0.1] * 20, value])
    bad = {"weight": scales, "f16": np.float16(value)}.get(place, np.float32(value))
    name, x = net.constant(bad, "culprit"), coded_input(net, np.uint8, 3, 21)
    weight = net.codes(np.uint8, 21, 21)
    if place == "quantise":
        net.QuantizeLinear(net.input(net.floats(3)), name)
    elif place == "f16":
        net.DequantizeLinear(x[0], name)
    elif place == "sum":
        net.ms_QLinearAdd(*x, *x, name)
    elif place == "weight":
        net.QLinearMatMul(*x, weight, name, x[2], *x[1:])
    else:
        net.QLinearMatMul(*x, weight, *x[1:], name, x[2])
    assert_invalid(net, "'n0'.*'culprit' must be finite and not zero")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("weight", np.zeros((21, 3, 15), np.uint8), r"'weight' must be u8 \[21, 3, 16\]"),
        ("scales", np.ones((3, 21), np.float32), r"'scales' must be f32 \[21, 3\]"),
        ("scales", np.full((21, 3), np.nan, np.float32), "'scales' must be finite"),
        ("zeros", np.zeros((21, 3), np.uint8), r"'zeros' must be u8 \[21, 2\]"),
    ],
)
def test_blocks_that_do_not_fit_are_named(name, values, message):
    net = block_product(Net(), zeros="packed")
    (tensor,) = (tensor for tensor in net.constants if tensor.name == name)
    net.constants.remove(tensor)
    net.constant(values, name)
    assert_invalid(net, f"MatMulNBits 'n0'.*{message}")


@pytest.mark.parametrize(("scales", "zeros"), [(4, 5), (5, 4)])
def test_parameters_must_match_the_channels(scales, zeros):
    parameters = np.ones(scales, np.float32), np.zeros(zeros, np.int8)
    net = Net()
    net.DequantizeLinear(net.input(net.codes(np.int8, 2, 5)), *parameters)
    assert_invalid(net, r"DequantizeLinear 'n0'.*\[4\]")
    net = Net()
    x = coded_input(net, np.int8, 1, 2, 3, 3)
    net.QLinearConv(*x, net.codes(np.int8, 5, 2, 1, 1), *parameters, *x[1:])
    assert_invalid(net, r"QLinearConv 'n0'.*\[4\]")


def test_a_truncated_narrow_tensor_is_named():
    net = Net()
    net.DequantizeLinear(net.constant(any_codes(net, NARROW[0], 9), "codes"), np.float32(1))
    net.constants[0].raw_data = net.constants[0].raw_data[:-1]
    assert_invalid(net, "'codes'.*takes 5 bytes, but it has 4")


def test_narrow_integers_are_refused_where_their_width_would_be_lost():
    net = Net()
    zero = net.Reshape(any_codes(net, NARROW[0], 1), np.int64([]))
    net.QuantizeLinear(net.input(net.floats(4)), np.float32(1), zero)
    with pytest.raises(idaten.UnsupportedError, match="Reshape with integers of under 8 bits"):
        net.run()
