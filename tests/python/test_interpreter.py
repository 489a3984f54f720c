"""idaten.Interpreter behaves as LiteRT's does, in use and in misuse."""

import gc
import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

import idaten
import small_graphs as graphs
from small_graphs import random_floats

Type, Operator = schema.TensorType, schema.BuiltinOperator
WEIGHTS = random_floats(4, 3)
ROW = random_floats(1, 3)
X, SHIFT, PRODUCT, SUM, CODES = 0, 1, 3, 4, 5  # The first subgraph's tensors.


def model_content(signatures=("affine", "negate")):
    """The first subgraph gives x W + shift, in floats and in codes. The second gives -x."""

    def rows(name, width, kind=Type.FLOAT32, coding=None):
        return schema.TensorT([1, width], kind, 0, name, coding, shapeSignature=[-1, width])

    def ports(**indices):
        return [schema.TensorMapT(name, index) for name, index in indices.items()]

    coding = schema.QuantizationParametersT(scale=[0.125], zeroPoint=[-3])
    tensors = [
        rows("x:0", 3),
        schema.TensorT([4], name="shift:0"),
        schema.TensorT([4, 3], buffer=1, name="weights"),
        rows("product", 4),
        rows("sum:0", 4),
        rows("codes:0", 4, Type.INT8, coding),
    ]
    options = schema.BuiltinOptions
    linear = options.FullyConnectedOptions, schema.FullyConnectedOptionsT()
    operators = [
        schema.OperatorT(0, [X, 2, -1], [PRODUCT], *linear),
        schema.OperatorT(1, [PRODUCT, SHIFT], [SUM], options.AddOptions, schema.AddOptionsT()),
        schema.OperatorT(2, [SUM], [CODES]),
    ]
    subgraphs = [
        schema.SubGraphT(tensors, [X, SHIFT], [CODES, SUM], operators),
        schema.SubGraphT([rows("y", 2), rows("x", 2)], [1], [0], [schema.OperatorT(3, [1], [0])]),
    ]
    entries = {
        "affine": (ports(x=X, shift=SHIFT), ports(sum=SUM, codes=CODES), "affine", 0),
        "negate": (ports(value=1), ports(negated=0), "negate", 1),
    }
    kinds = Operator.FULLY_CONNECTED, Operator.ADD, Operator.QUANTIZE, Operator.NEG
    model = schema.ModelT(
        3,
        [schema.OperatorCodeT(kind, builtinCode=kind) for kind in kinds],
        subgraphs,
        buffers=[schema.BufferT(), schema.BufferT(WEIGHTS.ravel().view(np.uint8))],
        signatureDefs=[schema.SignatureDefT(*entries[key]) for key in signatures],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


CONTENT = model_content()


def assert_same(ours, theirs):
    """In types and in the order of keys too."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)
    else:
        assert ours == theirs


def details(interpreter):
    return interpreter.get_input_details(), interpreter.get_output_details()


def run(interpreter, x=ROW):
    interpreter.allocate_tensors()
    interpreter.set_tensor(X, x)
    interpreter.set_tensor(SHIFT, np.arange(4, dtype=np.float32))
    interpreter.invoke()
    return interpreter.get_tensor(SUM), interpreter.get_tensor(CODES)


def describing(interpreter):
    yield details(interpreter), interpreter.get_signature_list()
    yield interpreter.allocate_tensors(), details(interpreter)


def copying(interpreter):
    first = run(interpreter)
    x = random_floats(1, 6)[:, ::2]
    yield run(interpreter, x), first
    x[:] = 0
    interpreter.get_tensor(SUM)[:] = 0
    yield interpreter.get_tensor(np.int32(X)), interpreter.get_tensor(SUM)


def viewing(interpreter):
    x, total = interpreter.tensor(X), interpreter.tensor(SUM)
    run(interpreter)
    for value in (1, 2):
        x()[0] = value
        interpreter.invoke()
        yield total().copy()


def resizing(interpreter):
    for rows, strict in ((5, True), (2, False), (2, True), (1, True)):
        interpreter.resize_tensor_input(X, [rows, 3], strict)
        yield interpreter.get_input_details()
        yield run(interpreter, random_floats(rows, 3)), details(interpreter)
    for shape in ([2, 2, 3], [4, 3], [1, 3]):  # Beyond the signature, and back.
        interpreter.resize_tensor_input(X, shape)
        yield run(interpreter, random_floats(*shape)), details(interpreter)
    interpreter.resize_tensor_input(X, (1, 3))  # Changes nothing, so nothing is to be allocated.
    yield interpreter.invoke()


def calling_signatures(interpreter):
    affine, negate = map(interpreter.get_signature_runner, ["affine", "negate"])
    for rows in (1, 7, 7, 2):
        yield affine(shift=random_floats(4), x=random_floats(rows, 3))
        yield negate(value=random_floats(rows + 1, 2)), interpreter.get_tensor(0, 1)
        for runner in (affine, negate):
            yield runner.get_input_details(), runner.get_output_details()
        yield details(interpreter)


@pytest.mark.parametrize("use", [describing, copying, viewing, resizing, calling_signatures])
def test_results_are_literts(use):
    ours, theirs = (list(use(each.Interpreter(model_content=CONTENT))) for each in (idaten, litert))
    assert_same(ours, theirs)


def allocated(interpreter):
    interpreter.allocate_tensors()
    return interpreter


def resized(interpreter, shape=(2, 3)):
    allocated(interpreter).resize_tensor_input(X, shape)
    return interpreter


MISUSES = {
    "set before allocating": lambda i: i.set_tensor(X, ROW),
    "get before allocating": lambda i: i.get_tensor(SUM),
    "view before allocating": lambda i: i.tensor(X)(),
    "invoke before allocating": lambda i: i.invoke(),
    "invoke after resizing": lambda i: resized(i).invoke(),
    "wrong type": lambda i: allocated(i).set_tensor(X, ROW.astype(np.float64)),
    "a list": lambda i: allocated(i).set_tensor(X, ROW.tolist()),
    "wrong rank": lambda i: allocated(i).set_tensor(X, ROW[0]),
    "wrong size": lambda i: allocated(i).set_tensor(X, ROW[:, :1]),
    "set beyond the tensors": lambda i: allocated(i).set_tensor(99, ROW),
    "get beyond the tensors": lambda i: allocated(i).get_tensor(-1),
    "get beyond the subgraphs": lambda i: allocated(i).get_tensor(0, 2),
    "a name as index": lambda i: allocated(i).get_tensor("sum:0"),
    "resize beyond the tensors": lambda i: i.resize_tensor_input(99, [1, 3]),
    "resize to a matrix": lambda i: i.resize_tensor_input(X, [[1, 3]]),
    "strictly resize a fixed axis": lambda i: i.resize_tensor_input(X, [1, 6], strict=True),
    "strictly resize the rank": lambda i: i.resize_tensor_input(X, [1, 1, 3], strict=True),
    "resize to what cannot run": lambda i: allocated(resized(i, [1, 5])),
    "invoke under a view": lambda i: (allocated(i).tensor(X)(), i.invoke()),
    "allocate under a slice": lambda i: (allocated(i).tensor(SUM)()[0, 1:], i.allocate_tensors()),
    "resize under a view": lambda i: (allocated(i).tensor(X)(), i.resize_tensor_input(X, [2, 3])),
    "no signature key": lambda i: i.get_signature_runner(),
    "wrong signature key": lambda i: i.get_signature_runner("other"),
    "missing keyword": lambda i: i.get_signature_runner("affine")(x=ROW),
    "wrong keyword": lambda i: i.get_signature_runner("negate")(x=ROW),
}


def assert_refused_alike(act):
    with pytest.raises((ValueError, RuntimeError, TypeError)) as theirs:
        act(litert)
    with pytest.raises(theirs.type):
        act(idaten)


@pytest.mark.parametrize("misuse", MISUSES)
def test_misuse_raises_what_litert_raises(misuse):
    assert_refused_alike(lambda module: MISUSES[misuse](module.Interpreter(model_content=CONTENT)))


BAD_ARGUMENTS = {
    "no model": {},
    "two models": {"model_path": __file__, "model_content": CONTENT},
    "missing file": {"model_path": "missing.tflite"},
    "another kind of file": {"model_path": __file__},
    "truncated": {"model_content": CONTENT[:200]},
    "onnx": {"model_content": graphs.difference().SerializeToString()},
    "no threads": {"model_content": CONTENT, "num_threads": 0},
    "fractional threads": {"model_content": CONTENT, "num_threads": 1.5},
    "unknown keyword": {"model_content": CONTENT, "threads": 1},
}


@pytest.mark.parametrize("case", BAD_ARGUMENTS)
def test_bad_arguments_raise_what_litert_raises(case):
    assert_refused_alike(lambda module: module.Interpreter(**BAD_ARGUMENTS[case]))


def test_a_lone_signature_needs_no_key():
    runner = idaten.Interpreter(model_content=model_content(["negate"])).get_signature_runner()
    assert_same(runner(value=ROW[:, :2]), {"negated": -ROW[:, :2]})


def test_a_failed_resize_can_be_undone():
    interpreter = idaten.Interpreter(model_content=CONTENT)
    expected = run(interpreter)
    with pytest.raises(idaten.Error):
        allocated(resized(interpreter, [1, 5]))
    interpreter.resize_tensor_input(X, [1, 3])
    assert_same(run(interpreter), expected)


def bundle():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("first.tflite", model_content([]))
        archive.writestr("second.tflite", CONTENT)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "member"), [(CONTENT, ""), (bundle(), "second.tflite")], ids=["file", "bundle"]
)
def test_the_file_may_be_deleted_once_it_is_loaded(tmp_path, content, member):
    path = tmp_path / "modèle 1"
    path.write_bytes(content)
    ours, theirs = idaten.Interpreter(path / member), litert.Interpreter(model_content=CONTENT)
    path.unlink()
    assert_same(list(calling_signatures(ours)), list(calling_signatures(theirs)))


def test_a_view_outlives_its_interpreter():
    interpreter = idaten.Interpreter(model_content=CONTENT)
    expected, _ = run(interpreter)
    view = interpreter.tensor(SUM)()
    del interpreter
    gc.collect()
    assert_same(view, expected)


def test_delegates_give_a_warning():
    with pytest.warns(UserWarning, match="delegates"):
        idaten.Interpreter(model_content=CONTENT, experimental_delegates=[object()])
