"""ONNX's own node tests: each gives the expected values or is refused as unsupported."""

import functools
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import idaten
from bench.graphs.runners import import_onnx_runtime

# The numeric and boolean types that NumPy has.
ORDINARY_TYPES = {
    getattr(TensorProto, name)
    for name in ["BOOL", "FLOAT16", "FLOAT", "DOUBLE"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}


def is_inference_on_ordinary_tensors(case):
    graph = case.model.graph
    ports = [*graph.input, *graph.output]
    return all(port.type.tensor_type.elem_type in ORDINARY_TYPES for port in ports) and not any(
        node.domain.endswith("training") for node in graph.node
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # The cases divide by zero and overflow on purpose.
    CASES = {
        case.name.removeprefix("test_"): case
        for case in load_model_tests(kind="node")
        if is_inference_on_ordinary_tensors(case)
    }


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def assert_matches(actual, expected, case):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    # The expected values were rounded at every step of their own computation, so a value that
    # nearly cancels is known only to a few units in the last place of the largest.
    scale = np.abs(expected[np.isfinite(expected)].astype(np.float64)).max(initial=0)
    noise = 2 * float(np.finfo(expected.dtype).eps) * scale
    np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=max(case.atol, noise))


def assert_all_match(results, outputs, case):
    for actual, expected in zip(results, outputs, strict=True):
        assert_matches(actual, as_array(expected), case)


def feed_of(case, inputs):
    names = [port.name for port in case.model.graph.input]
    return dict(zip(names, map(as_array, inputs), strict=True))


def as_given(model, feed):
    pass


def with_weights(model, feed):
    """All inputs but the first become initializers, which are folded and packed."""
    for name in list(feed)[1:]:
        model.graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))


def with_dynamic_extents(model, feed):
    for port in model.graph.input:
        for axis in port.type.tensor_type.shape.dim:
            axis.Clear()


VARIANTS = [as_given, with_weights, with_dynamic_extents]


@functools.cache
def passes(name, variant):
    """False if the case is refused."""
    case = CASES[name]
    for inputs, outputs in case.data_sets:
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        feed = feed_of(case, inputs)
        variant(model, feed)
        try:
            results = idaten.InferenceSession(model.SerializeToString(), threads=1).run(None, feed)
        except idaten.UnsupportedError:
            return False
        assert_all_match(results, outputs, case)
    return True


@pytest.mark.parametrize("name", CASES)
def test_case_is_right_or_refused(name):
    supported = {variant for variant in VARIANTS if passes(name, variant)}
    assert not supported or with_weights in supported, "knowing more must not refuse more"


@pytest.mark.parametrize(
    ("variant", "share"), [(as_given, 0.975), (with_weights, 0.975), (with_dynamic_extents, 0.94)]
)
def test_most_cases_pass(variant, share):
    refused = [name for name in CASES if not passes(name, variant)]
    print(f"{len(CASES) - len(refused)} of {len(CASES)} pass; refused: {' '.join(refused)}")
    assert len(CASES) > 1500
    assert len(refused) <= (1 - share) * len(CASES)


def outcome_in_onnx_runtime(case):
    runtime = import_onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # A refusal is expected, and not worth a line.
    for inputs, outputs in case.data_sets:
        try:
            session = runtime.InferenceSession(case.model.SerializeToString(), options)
            results = session.run(None, feed_of(case, inputs))
        except Exception as error:  # Its errors share no narrower base.
            return "opset too new" if "under development" in str(error) else "refused"
        try:
            assert_all_match(results, outputs, case)
        except AssertionError:
            return "wrong"
    return "pass"


@pytest.mark.full
def test_more_cases_pass_than_in_onnx_runtime():
    theirs = Counter(map(outcome_in_onnx_runtime, CASES.values()))
    print(f"ONNX Runtime, of {len(CASES)}: {dict(theirs)}")
    assert len(CASES) / 2 < theirs["pass"] <= sum(passes(name, as_given) for name in CASES)
