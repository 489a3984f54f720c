"""What TFLite models hold besides plain operators: compressed weights, subgraphs, custom nodes."""

import itertools
import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

import idaten
from tflite_nodes import (
    SAME,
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

UNIT_WINDOW = {"padding": SAME, "strideH": 1, "strideW": 1}


def packed(values, bits):
    fields = (values.reshape(-1, 8 // bits) & (2**bits - 1 if bits < 8 else -1)).astype(np.uint8)
    return (fields << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8)


def coded_weight(net, shape, bits, block=0, axis=0):
    """Gives the tensor and the numbers that it stands for."""
    values = codes(np.int8, *shape) >> (8 - bits)
    if block:
        scales = np.float16(np.abs(normal(shape[0], shape[1] // block)) + 0.1)
        details = schema.BlockwiseQuantizationT(net.constant(scales), -1, block)
        scaling = schema.QuantizationParametersT(detailsType=2, details=details)
        real = values * np.repeat(np.float32(scales), block, axis=1)
    else:
        scaling = scaled(np.linspace(0.5, 1, shape[axis]), 0, axis)
        real = np.moveaxis(np.moveaxis(values, axis, -1) * scaling.scale, -1, axis)
    return net.constant(packed(values, bits), scaling, f"int{bits}", shape), real


@pytest.mark.parametrize(("bits", "block"), [(8, 0), (4, 0), (2, 0), (4, 32), (4, 8)])
def test_dynamic_range_matrix(bits, block):
    net, x, bias, rows = Net(), normal(3, 64), normal(10), ints([7, 0, 7])
    weight, real = coded_weight(net, (10, 64), bits, block)
    product = net.op("FULLY_CONNECTED", [net.input(x), weight, bias], options("FullyConnected"))
    found = in_idaten(net.give(product, net.op("EMBEDDING_LOOKUP", [net.input(rows), weight])))
    assert_close(found[:1], [x @ real.T + bias], tolerance=0.01)
    assert_close(found[1:], [real[rows]])


@pytest.mark.parametrize(
    ("name", "shape", "axis", "settings"),
    [
        ("FULLY_CONNECTED", (10, 32), 0, options("FullyConnected")),
        ("CONV_2D", (10, 1, 1, 32), 0, options("Conv2D", **UNIT_WINDOW)),
        ("CONV_2D", (10, 3, 3, 32), 0, options("Conv2D", **UNIT_WINDOW)),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 32), 3, options("DepthwiseConv2D", **UNIT_WINDOW)),
    ],
)
def test_dynamic_range_layer_agrees_with_litert(name, shape, axis, settings):
    net = Net()
    weight, _ = coded_weight(net, shape, 4 if name == "FULLY_CONNECTED" else 8, axis=axis)
    inputs = [net.input(normal(1, 4, 5, 32)), weight, normal(shape[axis])]
    assert_agrees(net.give(net.op(name, inputs, settings)), tolerance=0.03)


def test_dynamic_range_rows_are_rounded_as_litert_rounds_them():
    net = Net()
    weight = net.constant(codes(np.int8, 10, 64, symmetric=True), scaled(0.01))
    x = net.input(normal(3, 64) * np.float32([[1], [30], [0.2]]) + 1)
    settings = options("FullyConnected", asymmetricQuantizeInputs=True)
    assert_agrees(net.give(net.op("FULLY_CONNECTED", [x, weight, normal(10)], settings)))


@pytest.mark.parametrize("transposed", [False, True])
def test_dynamic_range_batch_matmul(transposed):
    net, x = Net(), normal(2, 3, 32)
    weight, real = coded_weight(net, (10, 32) if transposed else (32, 10), 8, axis=1 - transposed)
    net.give(
        net.op("BATCH_MATMUL", [net.input(x), weight], options("BatchMatMul", adjY=transposed))
    )
    assert_close(in_idaten(net), [x @ (real.T if transposed else real)], tolerance=0.01)


def sparse_weight(net, dtype, block):
    """A matrix [8, 16] whose rows of blocks list the blocks that are not zero."""
    shape = (8 // block[0], 16 // block[1])
    kept = normal(*shape) > 0.3

    def dense(size):
        return schema.DimensionMetadataT(0, size)

    segments = schema.Int32VectorT(ints([0, *np.cumsum(kept.sum(axis=1))]))
    indices = schema.Uint8VectorT(np.uint8(np.nonzero(kept)[1]))
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    levels = [dense(shape[0]), schema.DimensionMetadataT(1, 0, 1, segments, 3, indices)]
    levels += [dense(block[axis]) for axis in blocked]
    layout = schema.SparsityParametersT(list(range(len(levels))), blocked, levels)
    return net.constant(dtype(normal(kept.sum(), *block)), shape=(8, 16), sparsity=layout)


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 4), (4, 1)])
def test_sparse_weights(block):
    net = Net()
    x, settings = net.input(normal(3, 16)), options("FullyConnected")
    halves = net.op("DENSIFY", [sparse_weight(net, np.float16, block)], dtype=np.float16)
    weights = [net.op("DEQUANTIZE", [halves]), sparse_weight(net, np.float32, block)]
    outputs = [net.op("FULLY_CONNECTED", [x, each, -1], settings) for each in weights]
    assert_agrees(net.give(*outputs))


def binary_graph(parent, name):
    net = Net(parent)
    return net.give(net.op(name, [net.input(normal(2, 3)), net.input(normal(3))], shape=(2, 3)))


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition):
    net = Net()
    branches = [binary_graph(net, name).index for name in ("MAXIMUM", "MINIMUM")]
    settings = options("If", thenSubgraphIndex=branches[0], elseSubgraphIndex=branches[1])
    inputs = [net.input(np.array([condition])), net.input(normal(2, 3)), normal(3)]
    assert_agrees(net.give(net.op("IF", inputs, settings)))


def test_composite_runs_its_decomposition():
    net = Net()
    settings = options("StableHLOComposite", name="test.larger", compositeAttributes=[0, 0, 1])
    settings.decompositionSubgraphIndex = binary_graph(net, "MAXIMUM").index
    net.give(net.op("STABLEHLO_COMPOSITE", [net.input(normal(2, 3)), normal(3)], settings))
    assert_close(in_idaten(net), [np.maximum(normal(2, 3), normal(3))])


@pytest.mark.parametrize("start", [0, 9])
def test_while_with_a_growing_value(start):
    net = Net()
    condition, body = Net(net), Net(net)
    for each in (net, condition, body):
        count, x = each.input(ints(start)), each.input(normal(1, 3), shapeSignature=[-1, 3])
    condition.give(condition.op("LESS", [count, ints(3)], dtype=bool))
    grown = body.op("CONCATENATION", [x, body.op("TANH", [x])], options("Concatenation"))
    body.give(body.op("ADD", [count, ints(1)], options("Add"), np.int32), grown)
    outputs = [net.tensor(np.int32), net.tensor(np.float32)]
    settings = options("While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    assert_agrees(net.give(*net.node("WHILE", [count, x], outputs, settings)))


def test_shapes_that_are_computed_follow_a_dynamic_batch():
    net = Net()
    x = net.input(normal(1, 4, 6), shapeSignature=[-1, 4, 6])
    shape = net.op("SHAPE", [x], options("Shape", outType=schema.TensorType.INT32), np.int32)
    first = options("StridedSlice", shrinkAxisMask=1)
    batch = net.op("STRIDED_SLICE", [shape, ints([0]), ints([1]), ints([1])], first, np.int32)
    wanted = net.op(
        "PACK", [batch, ints(3), ints(2), ints(4)], options("Pack", valuesCount=4), np.int32
    )
    inputs = [net.op("RESHAPE", [x, wanted]), normal(5, 3, 3, 4), normal(5)]
    net.give(net.op("CONV_2D", inputs, options("Conv2D", **UNIT_WINDOW)))
    assert_agrees(net, [normal(7, 4, 6)])


def lstm(features=()):
    net, seeds = Net(), itertools.count()
    width = 3 if "projection" in features else 6

    def gates(*shape, count=4, feature=None):
        if feature and feature not in features:
            return [-1] * count
        weights = [normal(*shape, seed=next(seeds)) for _ in range(count)]
        return [-1, *weights[1:]] if "coupled" in features else weights

    inputs = [net.input(normal(2, 2, 5)), *gates(6, 5), *gates(6, width)]
    inputs += [*gates(6, count=3, feature="peepholes"), *gates(6)]
    inputs += [normal(3, 6), normal(3)] if "projection" in features else [-1, -1]
    inputs += [net.tensor(np.float32, (2, size), isVariable=True) for size in (width, 6)]
    settings = options(
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
        cellClip=0.7,
        projClip=1.1,
        timeMajor="time_major" in features,
    )
    inputs += gates(6, feature="norm")
    return net.give(net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, settings))


@pytest.mark.parametrize(
    "features", [(), ("time_major", "peepholes", "projection"), ("coupled", "peepholes", "norm")]
)
def test_lstm(features):
    assert_agrees(lstm(features))


def flexible(**fields):
    return bytes(flexbuffers.Dumps(fields))


@pytest.mark.parametrize(("regular", "threshold"), [(False, 0.3), (True, 0.3), (True, 0.97)])
def test_detection_post_process(regular, threshold):
    net, random = Net(), np.random.default_rng(0)
    settings = flexible(
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
        **{"nms_score_threshold": threshold, "nms_iou_threshold": 0.3, "use_regular_nms": regular},
        **{"max_detections": 8, "max_classes_per_detection": 1, "detections_per_class": 4},
        num_classes=3,
    )
    scores, anchors = (random.random(shape, np.float32) for shape in [(1, 40, 4), (40, 4)])
    inputs = [net.input(normal(1, 40, 4)), net.input(scores), anchors]
    outputs = [net.tensor(np.float32) for _ in range(4)]
    assert_agrees(net.give(*net.node("TFLite_Detection_PostProcess", inputs, outputs, settings)))


@pytest.mark.parametrize(("padding", "size", "output"), [(1, 2, (8, 12)), (2, 3, (9, 13))])
def test_transposed_convolution_with_bias_agrees_with_xnnpack(padding, size, output):
    net = Net()
    inputs = [net.input(normal(1, 4, 6, 5)), normal(3, size, size, 5), normal(3)]
    settings = struct.pack("<3i", padding, 2, 2)
    net.give(net.op("Convolution2DTransposeBias", inputs, settings, shape=(1, *output, 3)))
    assert_close(in_idaten(net), in_litert(net, resolver=OpResolverType.AUTO))


def test_landmarks_make_a_matrix_that_maps_a_crop_onto_their_box():
    # A box of 8 by 4 around (10, 20), turned by a known angle; landmark 4 is not of the subset.
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    corners = np.array([[-4, -2], [4, -2], [4, 2], [-4, 2], [50, 50]]) @ turn.T + [10, 20]
    net = Net()
    settings = flexible(
        **{"left_rotation_idx": 0, "right_rotation_idx": 1, "target_rotation_radians": 0.0},
        **{"output_width": 16, "output_height": 10, "scale_x": 2.0, "scale_y": 1.0},
        subset_idxs=[0, 1, 2, 3],
    )
    landmarks = net.input(np.float32([np.c_[corners, np.ones(5)]]))
    matrix = net.op("Landmarks2TransformMatrix", [landmarks], settings, version=2)
    crop = np.float32([[[4, 0, 1], [12, 0, 2], [12, 10, 3], [4, 10, 4]]])
    net.give(net.op("TransformLandmarks", [crop, matrix], version=2))
    assert_close(in_idaten(net), [np.float32([np.c_[corners[:4], [1, 2, 3, 4]]])])


def test_transformed_tensor_samples_a_plane_and_is_zero_outside():
    def planes(x, y):
        return np.stack([2 * x - y, x + 3 * y + 1], axis=-1)

    net, matrix = Net(), np.eye(4, dtype=np.float32)
    matrix[:2] = [[0.9, -0.4, 0, 1.23], [0.4, 0.9, 0, -0.71]]
    image = np.float32([planes(*np.meshgrid(np.arange(7), np.arange(6)))])
    settings = flexible(output_width=8, output_height=5)
    inputs = [net.input(image), net.input(matrix[None])]
    net.give(net.op("TransformTensorBilinear", inputs, settings, version=2))
    across, down = np.meshgrid(np.arange(8) + 0.5, np.arange(5) + 0.5)
    x, y = (row[0] * across + row[1] * down + row[3] - 0.5 for row in matrix[:2])
    inside = (x >= 0) & (x <= 6) & (y >= 0) & (y <= 5)
    assert 0 < inside.mean() < 1
    assert_close(in_idaten(net), [np.float32([planes(x, y) * inside[..., None]])])


def test_pooling_with_places_and_unpooling_keep_only_the_maxima():
    net, x = Net(), normal(1, 4, 9, 5)
    settings = struct.pack("<10i", 1, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    pooled = [net.tensor(np.float32), net.tensor(np.float32)]
    net.node("MaxPoolingWithArgmax2D", [net.input(x)], pooled, settings)
    net.give(pooled[0], net.op("MaxUnpooling2D", pooled, settings))
    maxima = x.reshape(1, 2, 2, 3, 3, 5).max(axis=(2, 4))
    assert_close(in_idaten(net), [maxima, x * (x == maxima.repeat(2, 1).repeat(3, 2))])


@pytest.mark.parametrize("lengths", [(1, 16), (4, 8)])
def test_fourier_transform(lengths):
    net = Net()
    spectrum = net.op("RFFT2D", [net.input(normal(2, 3, 12)), ints(lengths)], dtype=np.complex64)
    rows = net.op("RESHAPE", [spectrum, ints([2, -1])], dtype=np.complex64)
    assert_agrees(net.give(*(net.op(name, [rows]) for name in ("REAL", "IMAG", "COMPLEX_ABS"))))


def running_sum():
    def handle(net):
        return net.op("VAR_HANDLE", [], options("VarHandle", sharedName="sum"), "resource")

    net = Net()
    start = Net(net)
    start.node("ASSIGN_VARIABLE", [handle(start), normal(3)], [])
    net.node("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=start.index))
    variable = handle(net)
    before = net.op("READ_VARIABLE", [variable], shape=(3,))
    total = net.op("ADD", [before, net.input(normal(3, seed=1))], options("Add"), shape=(3,))
    net.node("ASSIGN_VARIABLE", [variable, total], [])
    return net.give(total)


@pytest.mark.parametrize("make", [lstm, running_sum])
def test_the_interpreter_keeps_variables_as_litert_does(make):
    net = make()

    def outputs(engine):
        engine.allocate_tensors()
        for run in range(4):
            if run == 3:
                engine.reset_all_variables()
            engine.set_tensor(net.graph.inputs[0], net.feed[0])
            engine.invoke()
            yield engine.get_tensor(net.graph.outputs[0])

    expected = list(outputs(Interpreter(model_content=net.serialised())))
    assert not np.allclose(expected[0], expected[1])
    assert_close(outputs(idaten.Interpreter(model_content=net.serialised())), expected)


def test_a_session_refuses_resource_variables():
    with pytest.raises(idaten.UnsupportedError, match=r"only Python's idaten\.Interpreter keeps"):
        in_idaten(running_sum())
