"""Idaten as an external delegate of the stock LiteRT."""

import ctypes
import importlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import test_tflite_models as models
import test_tflite_operators as operators
from bench.graphs.agreement import disagreement
from bench.graphs.runners import interpreter_runner, litert_delegate, reference_runner
from test_real_graphs import model_and_path
from tflite_nodes import (
    Net,
    assert_close,
    in_idaten,
    in_litert,
    ints,
    normal,
    options,
    run_interpreter,
)

pytestmark = pytest.mark.plugins
WITHOUT_XNNPACK = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def interpreter_of(content, threads=1, resolver=WITHOUT_XNNPACK, **settings):
    return Interpreter(
        model_content=content,
        num_threads=threads,
        experimental_delegates=[litert_delegate(**settings)],
        experimental_op_resolver_type=resolver,
    )


def steps(interpreter):
    """What the host runs. It lists replaced operators too, so this walks back from the outputs."""
    # Delegates come last in the list, and so override the operators that they replace.
    producers = {out: each for each in interpreter._get_ops_details() for out in each["outputs"]}
    pending = [output["index"] for output in interpreter.get_output_details()]
    found = {}
    while pending:
        if node := producers.pop(pending.pop(), None):
            found[node["index"]] = node["op_name"]
            pending.extend(node["inputs"])
    return sorted(found.values())


def delegated_whole(net, feed=None):
    interpreter = interpreter_of(net.serialised(), slow_operators=True)
    assert steps(interpreter) == ["DELEGATE"]
    return run_interpreter(interpreter, net, feed)


def layer(net, x, rows, seed):
    """Its weight is widened by a node of its own, which must stay beside it."""
    weight = net.op("DEQUANTIZE", [net.constant(np.float16(normal(64, 64, seed=seed)))])
    return net.op("FULLY_CONNECTED", [x, weight], options("FullyConnected"), shape=(rows, 64))


def around_unsupported(rows=32, **fields):
    """Idaten does not set diagonals. The first layer's result also goes past that."""
    net = Net()
    first = layer(net, net.input(normal(rows, 64), **fields), rows, 1)
    squares = net.op("RESHAPE", [first, ints([-1, 8, 8])], shape=(rows, 8, 8))
    sums = net.op("SUM", [squares, ints([2])], options("Reducer"), shape=(rows, 8))
    middle = net.op("MATRIX_SET_DIAG", [squares, sums], shape=(rows, 8, 8))
    back = net.op("RESHAPE", [middle, ints([-1, 64])], shape=(rows, 64))
    return net.give(net.op("ADD", [layer(net, back, rows, 2), first], options("Add")))


@pytest.mark.parametrize(
    "name",
    [
        *("mobilenetv2", "mobilenetv2_int8", "resnet18", "minilm", "minilm_dynamic"),
        *("face_detection_sparse", "selfie_segmentation"),
    ],
)
def test_a_real_model_is_delegated_whole(name):
    model, path = model_and_path(f"{name}.tflite")
    interpreters = [interpreter_of(path.read_bytes(), threads) for threads in (1, 2)]
    assert steps(interpreters[0]) == ["DELEGATE"]
    theirs, inputs = reference_runner(path), partial(model.inputs_for, ".tflite")
    alone, shared = (interpreter_runner(each)(inputs(0)) for each in interpreters)
    assert disagreement(model.precision, alone, theirs(inputs(0)), lambda: theirs(inputs(1))) <= 1
    assert all(alone[output].tobytes() == shared[output].tobytes() for output in alone)


@pytest.mark.parametrize("resolver", [WITHOUT_XNNPACK, OpResolverType.AUTO])
def test_an_unsupported_operator_leaves_two_partitions_around_it(tmp_path, resolver):
    net = around_unsupported()
    interpreter = interpreter_of(net.serialised(), resolver=resolver, report=tmp_path / "report")
    assert_close(run_interpreter(interpreter, net), in_litert(net))
    assert steps(interpreter) == ["DELEGATE", "DELEGATE", "MATRIX_SET_DIAG"]
    assert (tmp_path / "report").read_text().splitlines() == [
        "Idaten takes 8 of 9 nodes, in 2 partitions",
        "  partition 1: 1 DEQUANTIZE, 1 FULLY_CONNECTED, 1 RESHAPE, 1 SUM",
        "  partition 2: 1 ADD, 1 DEQUANTIZE, 1 FULLY_CONNECTED, 1 RESHAPE",
        "  the host keeps MATRIX_SET_DIAG 't8': not supported: MATRIX_SET_DIAG ('t8')",
    ]


def test_a_fragment_too_small_to_pay_stays_with_the_host():
    content = around_unsupported(rows=1).serialised()
    assert "DELEGATE" not in steps(interpreter_of(content))
    assert steps(interpreter_of(content, least_work=0)).count("DELEGATE") == 2


def test_a_large_node_without_a_kernel_stays_with_the_host():
    net = Net()
    strides = options("Conv3D", strideD=1, strideH=1, strideW=1)
    operands = [net.input(normal(1, 4, 8, 8, 4)), normal(3, 3, 3, 4, 64)]
    volume = net.op("CONV_3D", operands, strides, shape=(1, 4, 8, 8, 64))
    net.give(layer(net, volume, 256, 1))
    interpreter = interpreter_of(net.serialised())
    assert steps(interpreter) == ["CONV_3D", "DELEGATE"]
    assert_close(run_interpreter(interpreter, net), in_litert(net))
    assert_close(delegated_whole(net), in_litert(net))


def test_a_delegates_partitions_share_threads_but_two_delegates_do_not():
    def threads():
        return {path.name for path in Path("/proc/self/task").iterdir()}

    net = around_unsupported()
    interpreters = [interpreter_of(net.serialised(), threads=3) for _ in range(2)]
    for interpreter in interpreters:
        before = threads()
        interpreter.allocate_tensors()
        assert len(threads() - before) == 2


@pytest.mark.parametrize("signature", [[-1, 64], None])
def test_resized_inputs_stay_delegated(signature):
    net = around_unsupported(shapeSignature=signature)
    interpreter = interpreter_of(net.serialised(), threads=2)
    for rows in (32, 1, 300, 32):
        feed = [normal(rows, 64)]
        assert_close(run_interpreter(interpreter, net, feed), in_litert(net, feed))
    assert steps(interpreter).count("DELEGATE") == 2


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{case.name}-{dtype.__name__}")
        for case in operators.CASES
        for dtype in (np.float32, *case.coded[:1])
    ],
)
def test_an_operator_reads_as_it_does_from_a_file(case, dtype):
    net = operators.build(case, dtype)
    assert_close(delegated_whole(net), in_idaten(net), tolerance=0)


@pytest.mark.parametrize(("name", "shape", "axis", "settings"), operators.LAYERS)
def test_a_layer_reads_as_it_does_from_a_file(name, shape, axis, settings):
    net = Net()
    x, weight = net.input(normal(2, 7, 8, 6)), net.constant(normal(*shape))
    operators.add_layer(net, name, settings, x, weight, normal(shape[axis]))
    assert_close(delegated_whole(net), in_litert(net))


@pytest.mark.parametrize(
    "check",
    [
        models.test_landmarks_make_a_matrix_that_maps_a_crop_onto_their_box,
        models.test_transformed_tensor_samples_a_plane_and_is_zero_outside,
        models.test_pooling_with_places_and_unpooling_keep_only_the_maxima,
        models.test_shapes_that_are_computed_follow_a_dynamic_batch,
        partial(models.test_dynamic_range_matrix, 4, 32),
    ],
)
def test_custom_operators_and_coded_weights_pass_the_front_ends_checks(monkeypatch, check):
    runs = []

    def through_delegate(net, feed=None):
        runs.append(net)
        return delegated_whole(net, feed)

    monkeypatch.setattr(models, "in_idaten", through_delegate)
    monkeypatch.setattr("tflite_nodes.in_idaten", through_delegate)
    check()
    assert runs


@pytest.mark.parametrize("make", [models.lstm, models.running_sum])
def test_variables_stay_with_the_host(make):
    net = make()
    ours = interpreter_of(net.serialised(), least_work=0)
    theirs = Interpreter(model_content=net.serialised())
    for _ in range(3):
        assert_close(run_interpreter(ours, net), run_interpreter(theirs, net))


@pytest.mark.parametrize("condition", [True, False])
def test_the_branches_of_an_if_are_delegated(tmp_path, condition):
    net = Net()
    then, otherwise = (models.binary_graph(net, name) for name in ("ADD", "MUL"))
    inputs = [net.input(each) for each in (np.array([condition]), *then.feed)]
    branches = options("If", thenSubgraphIndex=then.index, elseSubgraphIndex=otherwise.index)
    net.give(net.op("IF", inputs, branches))
    interpreter = interpreter_of(net.serialised(), report=tmp_path / "report")
    assert_close(run_interpreter(interpreter, net), in_litert(net))
    assert (tmp_path / "report").read_text().count("Idaten takes 1 of 1 node") == 2


def test_a_bad_input_is_the_hosts_error_and_the_interpreter_goes_on():
    net = Net()
    net.give(net.op("GATHER", [normal(10, 8), net.input(ints([1, 9]))], options("Gather")))
    interpreter = interpreter_of(net.serialised())
    with pytest.raises(RuntimeError, match=r"Idaten: .*index"):
        run_interpreter(interpreter, net, [ints([1, 10])])
    assert_close(run_interpreter(interpreter, net), in_litert(net))


def test_a_bad_option_is_the_hosts_error():
    with pytest.raises(ValueError, match="Idaten: there is no option '%s%n'"):
        litert_delegate(**{"%s%n": 1})


def test_a_host_whose_tensors_have_another_layout_is_refused():
    pointer, messages = ctypes.c_void_p, []
    library = ctypes.CDLL(importlib.import_module("idaten_litert").get_library_path())
    library.tflite_plugin_create_delegate.restype = ctypes.POINTER(pointer)
    delegate = library.tflite_plugin_create_delegate(None, None, ctypes.c_size_t(0), None)

    # Two f32 tensors with one more member, a pointer, where the second is expected to start.
    tensors = (pointer * 30)(1, *[0] * 13, 0x7F0012345678, 1)
    report = ctypes.CFUNCTYPE(None, pointer, ctypes.c_char_p, ctypes.c_char_p)(
        lambda _, text, argument: messages.append(text % argument)
    )
    context = (pointer * 25)(2, 0, ctypes.addressof(tensors), 0, 0, ctypes.cast(report, pointer))
    assert ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(delegate[1])(context, delegate) == 1
    library.tflite_plugin_destroy_delegate(delegate)
    assert b"Idaten: this version of the host lays out its tensors differently" in messages[0]
