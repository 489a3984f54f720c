"""Idaten as an execution provider of the stock ONNX Runtime."""

import ctypes
import importlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, parser
from onnx.backend.test.loader import load_model_tests

from bench.graphs.agreement import disagreement
from bench.graphs.runners import add_provider, import_onnx_runtime, reference_runner
from onnx_nodes import Net
from small_graphs import port
from test_onnx_conformance import as_array, assert_matches
from test_real_graphs import model_and_path

pytestmark = pytest.mark.plugins
runtime = import_onnx_runtime()
OURS = "IdatenExecutionProvider"


def session_of(model, threads=1, plugged=True, whole=False, **settings):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Some failures are expected.
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(whole)))
    if plugged:
        add_provider(options, **{key: str(value) for key, value in settings.items()})
    source = model if isinstance(model, Path) else model.SerializeToString()
    return runtime.InferenceSession(source, options, enable_fallback=False)


def partitions(session):
    """As the host itself recorded them."""
    groups = session.get_provider_graph_assignment_info()
    return [sorted(n.op_type for n in each.get_nodes()) for each in groups if each.ep_name == OURS]


def assert_same_as_host(session, model, feed):
    expected = session_of(model, plugged=False).run(None, feed)
    for ours, theirs in zip(session.run(None, feed), expected, strict=True):
        limit = 1e-5 * np.abs(theirs).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=limit, strict=True)


def layers(net, x, width=64):
    return net.Relu(net.MatMul(x, net.floats(width, width) / 8))


def around_unsupported(rows=32):
    """Idaten inverts no matrices. The first layer's result also goes past it."""
    net = Net()
    first = layers(net, net.input(net.floats(rows, 64)))
    squares = net.Add(net.Reshape(first, np.int64([-1, 16, 2, 2])), np.float32(9 * np.eye(2)))
    middle = net.Reshape(net.ms_Inverse(squares), np.int64([-1, 64]))
    net.Mul(net.MatMul(middle, net.floats(64, 64)), first)
    return net


@pytest.mark.parametrize("name", ["mobilenetv2", "mobilenetv2_int8", "resnet18", "minilm"])
def test_a_real_model_is_delegated_whole(name):
    model, path = model_and_path(f"{name}.onnx")
    sessions = [session_of(path, threads, whole=True) for threads in (1, 2)]
    assert len(partitions(sessions[0])) == 1
    names, theirs = [output.name for output in sessions[0].get_outputs()], reference_runner(path)
    for inputs in [model.inputs(0), *([model.inputs(1, 19)] if model.other_length else [])]:
        alone, shared = (session.run(None, inputs) for session in sessions)
        found = dict(zip(names, alone, strict=True))
        assert (
            disagreement(model.precision, found, theirs(inputs), lambda: theirs(model.inputs(2)))
            <= 1
        )
        assert [each.tobytes() for each in alone] == [each.tobytes() for each in shared]


def test_an_unsupported_operator_leaves_two_partitions_around_it(tmp_path):
    net = around_unsupported()
    session = session_of(net.model(), report=tmp_path / "report")
    assert partitions(session) == [
        ["Add", "MatMul", "Relu", "Reshape"],
        ["MatMul", "Mul", "Reshape"],
    ]
    assert_same_as_host(session, net.model(), net.feed)
    assert (tmp_path / "report").read_text().splitlines() == [
        "Idaten takes 7 of 8 nodes, in 2 partitions",
        "  partition 1: 1 Add, 1 MatMul, 1 Relu, 1 Reshape",
        "  partition 2: 1 MatMul, 1 Mul, 1 Reshape",
        "  the host keeps Inverse 'n4': not supported: com.microsoft.Inverse ('n4')",
    ]
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        session_of(net.model(), whole=True)


def test_a_fragment_too_small_to_pay_stays_with_the_host(tmp_path):
    net = around_unsupported(rows=1)
    assert partitions(session_of(net.model(), report=tmp_path / "report")) == []
    assert (tmp_path / "report").read_text().count("too small to pay") == 7
    assert len(partitions(session_of(net.model(), least_work=0))) == 2


@pytest.mark.parametrize("dynamic_axes", [0, 1])
def test_a_large_node_without_a_kernel_stays_with_the_host(tmp_path, dynamic_axes):
    net = Net()
    x = layers(net, net.input(net.floats(2, 4, 4, 8, 64)))
    net.MatMul(net.Relu(net.Conv(x, net.floats(4, 4, 3, 3, 1))), net.floats(64, 64))
    model = net.model(dynamic_axes)
    session = session_of(model, report=tmp_path / "report")
    assert partitions(session) == [["MatMul", "Relu"], ["MatMul", "Relu"]]
    assert "keeps Conv 'n2': Idaten has no kernel" in (tmp_path / "report").read_text()
    assert_same_as_host(session, model, net.feed)
    assert_same_as_host(session_of(model, whole=True, slow_operators=True), model, net.feed)


def test_a_node_without_a_kernel_is_taken_if_it_is_a_tiny_share_of_the_work():
    net = Net()
    x = net.Atan(net.input(net.floats(64, 1024)))
    net.MatMul(x, net.floats(1024, 2048))
    assert partitions(session_of(net.model())) == [["Atan", "MatMul"]]


def test_a_convolution_whose_weight_is_dequantised_has_its_kernel():
    net = Net()
    weight = net.DequantizeLinear(net.codes(np.int8, 16, 16, 3, 3), np.float32(0.01))
    net.Conv(net.input(net.floats(1, 16, 32, 32)), weight)
    assert partitions(session_of(net.model())) == [["Conv", "DequantizeLinear"]]


def parsed(text):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>{text}')


def test_a_loops_state_may_outgrow_its_declared_shape():
    model = parsed("""
        g (float[1] x, int64 n) => (float[N] y) <float[1] last> {
            last = Loop(n, , x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[M] w) {
                d = Identity(c)
                e = Exp(v)
                w = Concat<axis = 0>(v, e)
            }>
            y = Neg(last)
        }""")
    session = session_of(model, least_work=0)
    assert ["Neg"] in partitions(session)
    assert_same_as_host(session, model, {"x": np.float32([-1]), "n": np.array(3)})


def test_a_batch_that_was_opened_after_the_export_passes_between_partitions():
    model = parsed("""
        g (float[N, 2, 2] x) => (float[N, 2, 2] y) <float[1, 2, 2] a, float[1, 2, 2] b> {
            a = Exp(x)
            b = com.microsoft.Inverse(a)
            y = Neg(b)
        }""")
    session = session_of(model, least_work=0)
    assert partitions(session) == [["Exp"], ["Neg"]]
    assert_same_as_host(session, model, {"x": np.float32([np.eye(2) * n for n in (1, 2, 3)])})


def test_control_flow_within_a_sequence_map_is_delegated_and_reported(tmp_path):
    model = parsed("""
        g (seq(float[N]) s, bool c, int64 n) => (seq(float[N]) y) {
            y = SequenceMap(s) <body = each (float[N] e) => (float[N] o) {
                first = If(c) <then_branch = yes () => (float[N] a) { a = Relu(e) },
                               else_branch = no () => (float[N] b) { b = Neg(e) }>
                second = If(c) <then_branch = yes () => (float[N] f) { f = Exp(first) },
                                else_branch = no () => (float[N] h) { h = Abs(first) }>
                o = Loop(n, , second) <body = b (int64 i, bool k, float[N] v)
                                             => (bool d, float[N] w) {
                    d = Identity(k)
                    w = Add(v, e)
                }>
            }>
        }""")
    session = session_of(model, report=tmp_path / "report")
    report = (tmp_path / "report").read_text()
    assert all(f"1 {name}" in report for name in ("Relu", "Neg", "Exp", "Abs", "Add"))
    for condition in (True, False):
        feed = {"s": [np.float32([1, -2]), np.float32([-3])], "c": np.array(condition)}
        feed["n"] = np.array(3)
        (theirs,) = session_of(model, plugged=False).run(None, feed)
        for pair in zip(session.run(None, feed)[0], theirs, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-6, strict=True)


def test_dynamic_shapes_stay_delegated_in_concurrent_runs():
    net = around_unsupported()
    model = net.model(dynamic_axes=1)
    session = session_of(model, threads=2)
    assert len(partitions(session)) == 2
    feeds = [{"x0": net.floats(rows, 64)} for rows in (1, 300, 7, 64)]
    for feed in feeds:
        assert_same_as_host(session, model, feed)
    expected = [session.run(None, feed)[0].tobytes() for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda feed: session.run(None, feed)[0].tobytes(), feeds * 50)
        assert list(found) == expected * 50


def test_it_starts_no_threads_and_writes_into_the_callers_buffer():
    def thread_count():
        return len(list(Path("/proc/self/task").iterdir()))

    net = Net()
    layers(net, net.input(net.floats(512, 256)), 256)
    before = thread_count()
    host = session_of(net.model(), threads=3, plugged=False)
    hosts = thread_count() - before
    session = session_of(net.model(), threads=3, whole=True)
    output, binding = np.zeros((512, 256), np.float32), session.io_binding()
    binding.bind_cpu_input("x0", net.feed["x0"])
    binding.bind_output("n1_0", "cpu", 0, output.dtype, output.shape, output.ctypes.data)
    for _ in range(5):
        session.run_with_iobinding(binding)
    assert thread_count() - before == 2 * hosts
    np.testing.assert_allclose(output, host.run(None, net.feed)[0], atol=1e-4)


def test_an_initializer_that_is_also_an_input_can_be_overridden():
    net = Net()
    layers(net, net.input(net.floats(8, 64)))
    model = net.model()
    model.graph.input.append(port("c0", np.float32, [64, 64]))
    session = session_of(model, whole=True)
    assert_same_as_host(session, model, net.feed)
    assert_same_as_host(session, model, net.feed | {"c0": net.floats(64, 64)})


def test_the_branches_of_an_if_are_delegated_with_what_they_capture(tmp_path):
    net = Net()
    x, weight = net.input(net.floats(32, 64)), net.constant(net.floats(64, 64))

    def branch(name, operator):
        nodes = [
            helper.make_node("MatMul", [x, weight], [f"{name}_product"]),
            helper.make_node(operator, [f"{name}_product"], [name]),
        ]
        return helper.make_graph(nodes, name, [], [port(name, np.float32, [32, 64])])

    net.If(net.input(True), then_branch=branch("yes", "Relu"), else_branch=branch("no", "Neg"))
    session = session_of(net.model(), report=tmp_path / "report")
    assert "2 of 2 nodes of graph 'no' of If 'n0'" in (tmp_path / "report").read_text()
    for condition in (True, False):
        assert_same_as_host(session, net.model(), net.feed | {"x1": np.array(condition)})


def test_a_bad_input_is_the_hosts_error_and_the_session_goes_on():
    net = Net()
    net.Gather(net.floats(10, 8), net.input(np.int64([1, 9])))
    session = session_of(net.model(), whole=True)
    with pytest.raises(Exception, match=r"Idaten: .*index"):
        session.run(None, {"x0": np.int64([1, 10])})
    assert_same_as_host(session, net.model(), net.feed)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"speed": 2}, "there is no option 'speed'; the options are"),
        ({"least_work": -1}, "least_work must be a whole number from 0 up, not '-1'"),
        ({"native_f16": "maybe"}, "native_f16 must be true or false, not 'maybe'"),
        ({"report": "no/such/folder"}, "cannot write the report to no/such/folder"),
    ],
)
def test_a_bad_option_is_the_hosts_error(settings, message):
    with pytest.raises(Exception, match=f"Idaten: .*{message}"):
        session_of(around_unsupported().model(), **settings)


def test_a_report_replaces_only_another_report(tmp_path):
    model, path = around_unsupported().model(), tmp_path / "report"
    for _ in range(2):
        session_of(model, report=path)
    path.write_bytes(b"a model")
    with pytest.raises(Exception, match="is not a report"):
        session_of(model, report=path)
    assert path.read_bytes() == b"a model"


def test_an_old_host_is_told_the_version_that_it_needs():
    pointer, function = ctypes.c_void_p, ctypes.CFUNCTYPE
    messages, version = [], ctypes.create_string_buffer(b"1.23.2")

    def table(*functions):
        return (pointer * len(functions))(*(ctypes.cast(each, pointer) for each in functions))

    # OrtApi starts with CreateStatus, and OrtApiBase has GetApi and GetVersionString.
    api = table(
        function(pointer, ctypes.c_int, ctypes.c_char_p)(lambda _, m: messages.append(m) or 1)
    )
    base = table(
        function(pointer, ctypes.c_uint32)(lambda n: ctypes.addressof(api) if n <= 23 else None),
        function(pointer)(lambda: ctypes.addressof(version)),
    )
    library = ctypes.CDLL(importlib.import_module("onnxruntime_ep_idaten").get_library_path())
    assert library.CreateEpFactories(b"idaten", base, None, None, ctypes.c_size_t(0), None) == 1
    assert messages == [b"Idaten needs ONNX Runtime 1.24 or newer, and this is 1.23.2"]


def as_value(value):
    if isinstance(value, list):
        return [as_value(each) for each in value]
    return as_array(value) if isinstance(value, TensorProto | np.generic) else value


def assert_value_matches(actual, expected, case):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_value_matches(*pair, case)
    elif expected is None:
        assert actual is None
    else:
        assert_matches(actual, expected, case)


def run_node_test(case, plugged):
    session = session_of(case.model, plugged=plugged, least_work=0, slow_operators=True)
    for inputs, outputs in case.data_sets:
        names = [port.name for port in case.model.graph.input]
        feed = dict(zip(names, as_value(list(inputs)), strict=True))
        assert_value_matches(session.run(None, feed), as_value(list(outputs)), case)
    return bool(partitions(session))


def test_no_node_test_that_the_host_passes_alone_fails_with_idaten():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases divide by zero and overflow on purpose.
        cases = {case.name: case for case in load_model_tests(kind="node")}
    passed, delegated, failures = 0, 0, {}
    for name, case in cases.items():
        try:
            run_node_test(case, plugged=False)
        except Exception:  # Its errors share no narrower base.
            continue
        passed += 1
        try:
            delegated += run_node_test(case, plugged=True)
        except Exception as error:
            failures[name] = " ".join(str(error).split())[:300]
    print(f"Of {len(cases)} cases the host passes {passed}, and Idaten takes part in {delegated}")
    assert failures == {}
    assert passed > len(cases) / 2
    assert delegated > 0.95 * passed
