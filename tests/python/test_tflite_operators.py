"""Each builtin TFLite operator against LiteRT's reference kernel."""

from dataclasses import dataclass

import numpy as np
import pytest

from tflite_nodes import (
    SAME,
    VALID,
    Net,
    OpResolverType,
    assert_agrees,
    assert_close,
    codes,
    in_idaten,
    in_litert,
    ints,
    normal,
    options,
    scaled,
    schema,
)

F32, I8, U8, I16, I32, I64 = np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64
BYTES, ALL = (I8, U8), (I8, U8, I16)
RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6
ACTIVATED = {"fusedActivationFunction": RELU6}


@dataclass
class Fed:
    """An input of the model. A bare array is a constant."""

    array: np.ndarray


X, Y = Fed(normal(2, 6, 8, 5) * 3), Fed(normal(2, 6, 8, 5, seed=1))
POSITIVE, MATRIX = Fed(np.abs(X.array) + 0.1), Fed(normal(4, 9))
WHOLE, DIVISORS = Fed(I32(X.array * 9)), ints([3, -4, 7, 1, -2])
TRUTH, OTHER_TRUTH = Fed(X.array > 0), Fed(Y.array > 0)
SCORED = Fed(normal(30, 4)), Fed(normal(30))
THRESHOLDS = [np.array(each, F32) for each in (0.1, -0.2, 0)]
PADS = ints([[0, 0], [1, 2], [3, 0], [0, 0]])


@dataclass
class Case:
    name: str
    inputs: list
    settings: object = None
    outputs: tuple = (F32,)
    coded: tuple = ()  # The types of codes that it is tried with as well.
    rescales: bool = True


def moving(name, inputs, settings=None, count=1, coded=ALL):
    return Case(name, inputs, settings, (F32,) * count, coded, rescales=False)


def window(table, padding, stride=(1, 1), **fields):
    return options(table, padding=padding, strideH=stride[0], strideW=stride[1], **fields)


def pool(padding, stride, size, **fields):
    return window("Pool2D", padding, stride, filterHeight=size[0], filterWidth=size[1], **fields)


def strided(begin, end, steps, **masks):
    bounds = [ints(each) for each in (begin, end, steps)]
    return moving("STRIDED_SLICE", [X, *bounds], options("StridedSlice", **masks))


FLOAT_ONLY = ["CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE", "ZEROS_LIKE", "ELU"]
RESIZES = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
CASES = [
    *(Case(name, [X]) for name in FLOAT_ONLY),
    *(Case(name, [X], coded=BYTES) for name in ("RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH")),
    *(Case(name, [X], coded=(I8,)) for name in ("ABS", "RELU_0_TO_1")),
    *(Case(name, [POSITIVE]) for name in ("LOG", "SQRT", "RSQRT", "EXP")),
    *(Case(name, [X], coded=BYTES) for name in ("LOGISTIC", "TANH")),
    Case("LEAKY_RELU", [X], options("LeakyRelu", alpha=0.2), coded=ALL),
    *(Case("GELU", [X], options("Gelu", approximate=a), coded=BYTES) for a in (False, True)),
    *(
        Case(name, [X, other], options(name.title(), **fields), coded=BYTES)
        for name in ("ADD", "SUB", "MUL")
        for other, fields in [
            (Y, ACTIVATED),
            (Fed(normal(5)), {}),
            (normal(8, 1), {}),
            (Fed(normal(2, 1, 1, 5)), {}),
        ]
    ),
    Case("ADD", [X, Y], options("Add", potScaleInt16=False), coded=(I16,)),
    Case("ADD", [X, Fed(normal(3, 1, 1, 1, 5))], options("Add")),
    Case("ADD", [WHOLE, DIVISORS], options("Add", **ACTIVATED), (I32,)),
    Case("DIV", [Y, POSITIVE], options("Div", fusedActivationFunction=RELU)),
    Case("ADD_N", [X, Y, POSITIVE]),
    Case("POW", [POSITIVE, Y]),
    Case("ATAN2", [X, Y]),
    Case("PRELU", [X, normal(1, 1, 5)], coded=BYTES),
    Case("SQUARED_DIFFERENCE", [X, Y], coded=(I8,)),
    *(moving(name, [X, Y]) for name in ("MAXIMUM", "MINIMUM")),
    *(Case(name, [X, normal(5)]) for name in ("FLOOR_DIV", "FLOOR_MOD")),
    *(
        Case(name, [WHOLE, DIVISORS], outputs=(I32,))
        for name in ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")
    ),
    Case("RIGHT_SHIFT", [WHOLE, abs(DIVISORS)], outputs=(I32,)),
    *(
        Case(name, [WHOLE, DIVISORS], outputs=(bool,))
        for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
    ),
    *(Case(name, [TRUTH, OTHER_TRUTH], outputs=(bool,)) for name in ("LOGICAL_AND", "LOGICAL_OR")),
    Case("LOGICAL_NOT", [TRUTH], outputs=(bool,)),
    Case("SELECT", [Fed(np.array([True, False])), X, Y]),
    Case("SELECT", [TRUTH, X, Y]),
    Case("SELECT_V2", [Fed(DIVISORS > 0), X, normal(8, 1)]),
    *(Case("CAST", [X], outputs=(dtype,)) for dtype in (I32, bool, np.float16)),
    *(
        moving(name, [X], settings, coded=BYTES)
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
        for settings in [
            pool(SAME, (2, 1), (3, 2)),
            pool(VALID, (1, 3), (2, 3), **ACTIVATED),
            pool(VALID, (1, 1), (6, 8)),
        ]
    ),
    Case("L2_POOL_2D", [X], pool(SAME, (2, 2), (3, 3))),
    *(
        moving(name, [X, ints(size)], options(table, **fields), coded=(U8,))
        for name, table in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for size in ([12, 16], [11, 3])
        for fields in RESIZES
    ),
    moving("SPACE_TO_DEPTH", [X], options("SpaceToDepth", blockSize=2), coded=BYTES),
    moving(
        "DEPTH_TO_SPACE",
        [Fed(normal(2, 3, 4, 12))],
        options("DepthToSpace", blockSize=2),
        coded=BYTES,
    ),
    moving("SPACE_TO_BATCH_ND", [X, ints([2, 3]), ints([[1, 1], [0, 1]])], coded=BYTES),
    moving("BATCH_TO_SPACE_ND", [Fed(normal(12, 3, 4, 2)), ints([2, 3]), ints([[1, 0], [2, 1]])]),
    *(
        Case("MEAN", [X, ints(axes)], options("Reducer", keepDims=keep), coded=(I8,))
        for axes in ([1, 2], [-1], [1], [0, 2, 2], [0, 1, 2], [0, 1])
        for keep in (False, True)
    ),
    *(Case(name, [Y, ints([1, 3])], options("Reducer")) for name in ("SUM", "REDUCE_PROD")),
    Case("SUM", [X, Fed(ints([2, 1]))], options("Reducer")),
    *(moving(name, [X, ints([2])], options("Reducer")) for name in ("REDUCE_MAX", "REDUCE_MIN")),
    *(
        Case(name, [TRUTH, ints([0])], options("Reducer"), (bool,))
        for name in ("REDUCE_ANY", "REDUCE_ALL")
    ),
    Case("ARG_MAX", [X, ints(-1)], options("ArgMax", outputType=schema.TensorType.INT32), (I32,)),
    Case("ARG_MIN", [X, ints([1])], options("ArgMin", outputType=schema.TensorType.INT64), (I64,)),
    Case("TOPK_V2", [X, ints(3)], outputs=(F32, I32)),
    Case("CUMSUM", [X, ints(2)], options("Cumsum", exclusive=True, reverse=True)),
    *(Case("SOFTMAX", [X], options("Softmax", beta=beta), coded=BYTES) for beta in (1.0, 0.4)),
    Case("LOG_SOFTMAX", [MATRIX]),
    Case("L2_NORMALIZATION", [X], options("L2Norm"), coded=(I8,)),
    moving("RESHAPE", [X, ints([4, -1, 10])]),
    moving("RESHAPE", [X], options("Reshape", newShape=[-1, 5])),
    moving("SQUEEZE", [Fed(normal(2, 1, 1, 5))], options("Squeeze", squeezeDims=[-2])),
    moving("EXPAND_DIMS", [X, ints(-2)]),
    moving("TRANSPOSE", [X, ints([2, 0, 3, 1])]),
    Case("SHAPE", [X], options("Shape", outType=schema.TensorType.INT32), (I32,)),
    Case("RANK", [X], outputs=(I32,)),
    Case("FILL", [Fed(ints([2, 3])), Fed(np.array(1.5, F32))]),
    Case("RANGE", [ints(9), Fed(ints(-4)), ints(-3)], outputs=(I32,)),
    moving("BROADCAST_TO", [Fed(normal(2, 1, 8, 1)), ints([3, 2, 4, 8, 5])]),
    Case("BROADCAST_ARGS", [Fed(ints([4, 1, 3])), ints([5, 1])], outputs=(I32,)),
    moving("TILE", [X, ints([1, 2, 1, 3])], coded=BYTES),
    *(
        moving("CONCATENATION", [X, Y, X], options("Concatenation", axis=axis), coded=BYTES)
        for axis in (1, -1)
    ),
    moving("PACK", [X, Y], options("Pack", valuesCount=2, axis=-2)),
    moving("UNPACK", [X], options("Unpack", num=5, axis=3), count=5),
    moving("SPLIT", [ints(2), X], options("Split", numSplits=4), count=4),
    moving("SPLIT_V", [X, ints([1, -1, 2]), ints(-1)], options("SplitV", numSplits=3), count=3),
    moving("SLICE", [X, ints([1, 2, 0, 1]), ints([1, -1, 3, 4])]),
    moving("SLICE", [X, Fed(ints([0, 2, 3, 1])), Fed(ints([2, -1, 3, 2]))]),
    strided([0, 1, -1, 0], [2, 9, 0, -1], [1, 2, -3, 1]),
    strided([1, 1, 1, 1], [2, 2, 2, 2], [1, -1, 1, 2], beginMask=6, endMask=10),
    strided([0, -1, 2], [1, 0, 3], [1, 1, 1], shrinkAxisMask=6),
    strided([1, 0, 0, 1], [2, 0, 0, 4], [1, 1, 1, 2], ellipsisMask=2, newAxisMask=4),
    strided([1, 1, 2, 0], [1, 3, 4, 5], [1, 1, 1, 1], offset=True),
    moving("REVERSE_V2", [X, ints([2])], coded=(U8,)),
    moving("PAD", [X, PADS]),
    moving("PAD", [X, Fed(PADS + 1)]),
    Case("PADV2", [X, I64(PADS + 1), np.array(2.5, F32)]),
    *(moving("MIRROR_PAD", [X, PADS], options("MirrorPad", mode=mode)) for mode in (0, 1)),
    *(
        moving("GATHER", [X, Fed(ints([[1, 0, 1], [0, 0, 1]]))], options("Gather", **fields))
        for fields in ({}, {"axis": -1}, {"axis": 1, "batchDims": 1}, {"axis": 3, "batchDims": 1})
    ),
    moving("GATHER_ND", [X, Fed(ints([[1, 5], [0, 2]]))]),
    Case("EMBEDDING_LOOKUP", [Fed(ints([3, 0, 3])), MATRIX.array]),
    Case("SCATTER_ND", [Fed(ints([[5], [0], [5], [2]])), MATRIX, ints([7, 9])]),
    Case("SEGMENT_SUM", [MATRIX, Fed(ints([0, 0, 1, 2]))]),
    *(
        Case("DYNAMIC_UPDATE_SLICE", [X, Fed(normal(*shape)), Fed(ints([1, 9, 2, -1]))])
        for shape in ([1, 2, 8, 5], [2, 3, 1, 4])
    ),
    *(
        Case(
            "ONE_HOT",
            [Fed(ints([[2, -1], [0, 9]])), ints(4), np.array(5, F32), np.array(1, F32)],
            options("OneHot", axis=axis),
        )
        for axis in (-1, 1)
    ),
    Case("NON_MAX_SUPPRESSION_V4", [*SCORED, ints(4), *THRESHOLDS[:2]], outputs=(I32, I32)),
    Case("NON_MAX_SUPPRESSION_V5", [*SCORED, ints(25), *THRESHOLDS], outputs=(I32, F32, I32)),
    *(Case(f"STABLEHLO_{name}", [X, Y]) for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")),
    Case("WHERE", [TRUTH], outputs=(I64,)),
    Case("REVERSE_SEQUENCE", [X, Fed(ints([3, 8]))], options("ReverseSequence", seqDim=2)),
    *(
        Case("BATCH_MATMUL", [Fed(a), Fed(b)], options("BatchMatMul", **fields), coded=(I8,))
        for a, b, fields in [
            (normal(2, 3, 4, 7), normal(3, 7, 5), {}),
            (normal(3, 7, 4), normal(5, 7), {"adjX": True, "adjY": True}),
        ]
    ),
    Case("FULLY_CONNECTED", [X, Fed(normal(7, 10)), Fed(normal(7))], options("FullyConnected")),
    Case(
        "CONV_3D",
        [Fed(normal(1, 4, 5, 6, 3)), normal(2, 3, 2, 3, 4), normal(4)],
        window("Conv3D", SAME, (2, 1), strideD=1, dilationDFactor=2),
    ),
]

# LiteRT prescribes these results' scales, here for signed bytes.
PRESCRIBED = {
    "LOGISTIC": (1 / 256, -128),
    "SOFTMAX": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "L2_NORMALIZATION": (1 / 128, 0),
}


def scaling_of(dtype, scale, zero):
    return scaled(scale / 256) if dtype == I16 else scaled(scale, zero + 128 * (dtype == U8))


def build(case, dtype=F32, after_layer=False, dynamic=False):
    net = Net()
    inputs = []
    for place, given in enumerate(case.inputs):
        array, scaling = getattr(given, "array", given), None
        if dtype != F32 and array.dtype == F32:
            step = place * case.rescales
            array = codes(dtype, *array.shape, seed=place)
            scaling = scaling_of(dtype, 0.05 - 0.03 * step, 7 - 20 * step)
        if not isinstance(given, Fed):
            inputs.append(net.constant(array, scaling))
            continue
        varies = dynamic and array.ndim == 4
        tensor = net.input(
            array, scaling, shapeSignature=[-1] * 3 + [array.shape[3]] if varies else None
        )
        if after_layer and array.ndim == 4 and array.dtype == dtype:
            tensor = net.op("MAX_POOL_2D", [tensor], pool(VALID, (1, 1), (1, 1)), dtype, scaling)
        inputs.append(tensor)
    if dtype == F32:
        outputs = [net.tensor(each) for each in case.outputs]
    else:
        result = PRESCRIBED.get(case.name, (0.07, -9)) if case.rescales else (0.05, 7)
        outputs = [net.tensor(dtype, (), scaling_of(dtype, *result)) for _ in case.outputs]
    version = 2 if case.name == "BROADCAST_TO" else 1  # It has no first one.
    return net.give(*net.node(case.name, inputs, outputs, case.settings, version))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator(case):
    assert_agrees(build(case))
    assert_agrees(build(case, after_layer=True))
    assert_agrees(build(case, after_layer=True, dynamic=True))


@pytest.mark.parametrize(
    ("case", "dtype"),
    [pytest.param(c, d, id=f"{c.name}-{d.__name__}") for c in CASES for d in c.coded],
)
def test_quantised_operator(case, dtype):
    rounds = case.rescales or case.name in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR")
    assert_agrees(build(case, dtype, after_layer=True), steps=int(rounds))


@pytest.mark.parametrize("dtype", ALL)
def test_conversions_between_floats_and_codes(dtype):
    net = Net()
    coded = net.op("QUANTIZE", [net.input(X.array)], None, dtype, scaling_of(dtype, 0.05, 3))
    recoded = net.op("QUANTIZE", [coded], None, I8, scaled(0.03, -20))
    fed = net.input(codes(dtype, 3, 50), scaling_of(dtype, 0.02, -5))
    assert_agrees(net.give(coded, recoded, net.op("DEQUANTIZE", [fed])), steps=1)


def test_local_response_normalization():
    # The reference kernel's window lacks its last channel, unlike TensorFlow's and the default one.
    settings = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.1, beta=0.7)
    net = build(Case("LOCAL_RESPONSE_NORMALIZATION", [X], settings))
    assert_close(in_idaten(net), in_litert(net, resolver=OpResolverType.AUTO))


def test_clamp_of_16_bit_floats():
    net, x = Net(), np.float16(X.array)
    inputs = [np.array(-1, np.float16), net.input(x), np.float16([0, 1, 2, 3, 4])]
    net.give(net.op("STABLEHLO_CLAMP", inputs, dtype=np.float16))
    assert_close(in_idaten(net), [np.clip(x, inputs[0], inputs[2])], tolerance=0)


def test_bfloat16_weights():
    net, halves = Net(), np.uint16(normal(7, 9).view(np.uint32) >> 16)
    weight = net.op("DEQUANTIZE", [net.constant(halves, dtype="bfloat16")])
    inputs = [net.input(MATRIX.array), weight]
    net.give(net.op("FULLY_CONNECTED", inputs, options("FullyConnected")))
    assert_close(in_idaten(net), [MATRIX.array @ (np.uint32(halves) << 16).view(F32).T])


DILATED = {"dilationHFactor": 2, "dilationWFactor": 3}
# The operator, the weight's shape, its axis of outputs, and the options.
LAYERS = [
    ("CONV_2D", (9, 1, 1, 6), 0, window("Conv2D", VALID)),
    ("CONV_2D", (9, 3, 2, 6), 0, window("Conv2D", SAME, (2, 1), **ACTIVATED)),
    ("CONV_2D", (9, 3, 3, 6), 0, window("Conv2D", VALID, **DILATED)),
    ("CONV_2D", (4, 3, 3, 3), 0, window("Conv2D", SAME, (2, 2))),
    ("DEPTHWISE_CONV_2D", (1, 3, 3, 6), 3, window("DepthwiseConv2D", SAME, (2, 2), **ACTIVATED)),
    ("DEPTHWISE_CONV_2D", (1, 2, 3, 12), 3, window("DepthwiseConv2D", SAME, **DILATED)),
    ("TRANSPOSE_CONV", (5, 3, 4, 6), 0, window("TransposeConv", SAME, (2, 2), **ACTIVATED)),
    ("TRANSPOSE_CONV", (5, 3, 2, 6), 0, window("TransposeConv", VALID, (2, 2))),
    ("FULLY_CONNECTED", (7, 48), 0, options("FullyConnected", **ACTIVATED)),
    ("FULLY_CONNECTED", (7, 6), 0, options("FullyConnected", keepNumDims=True)),
]


def add_layer(net, name, settings, x, weight, bias, dtype=F32, scaling=None, fed_shape=False):
    inputs = [x, weight, bias]
    if name == "TRANSPOSE_CONV":
        shape = ints([2, 13, 16, 5] if settings.padding == SAME else [2, 16, 16, 5])
        inputs = [net.input(shape) if fed_shape else shape, weight, x, bias]
    return net.give(net.op(name, inputs, settings, dtype, scaling))


@pytest.mark.parametrize("stored", [F32, np.float16, I8])
@pytest.mark.parametrize(("name", "shape", "axis", "settings"), LAYERS)
def test_float_layer(name, shape, axis, settings, stored):
    net = Net()
    if stored == I8:
        scaling = scaled(np.linspace(0.01, 0.02, shape[axis]), 0, axis)
        weight = net.constant(codes(I8, *shape), scaling)
    else:
        weight = net.constant(stored(normal(*shape)))
    weight = weight if stored == F32 else net.op("DEQUANTIZE", [weight])
    x, bias = net.input(normal(2, 7, 8, 6)), normal(shape[axis])
    assert_agrees(add_layer(net, name, settings, x, weight, bias, fed_shape=stored == np.float16))


@pytest.mark.parametrize("dtype", ALL)
@pytest.mark.parametrize(("name", "shape", "axis", "settings"), LAYERS)
def test_quantised_layer(name, shape, axis, settings, dtype):
    net = Net()
    scaling = scaling_of(dtype, 0.02, 11)
    x = net.input(codes(dtype, 2, 7, 8, 6), scaling)
    if dtype == U8:
        scales, weight = F32(0.01), net.constant(codes(U8, *shape), scaled(0.01, 120))
    else:
        scales = np.linspace(0.004, 0.01, shape[axis], dtype=F32)
        weight = net.constant(codes(I8, *shape, symmetric=True), scaled(scales, 0, axis))
    sums = (I64 if dtype == I16 else I32)(normal(shape[axis]) * 5000)
    bias = net.constant(sums, scaled(scales * scaling.scale))
    add_layer(net, name, settings, x, weight, bias, dtype, scaling_of(dtype, 0.06, -30))
    assert_agrees(net, steps=1)
