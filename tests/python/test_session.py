"""The Python package behaves as ONNX Runtime's does."""

import os
import pickle
import re
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

import idaten
import small_graphs as graphs
from conftest import ROOT
from small_graphs import assert_close, onnx_runtime_session, random_floats

DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
ROWS = np.zeros((2, 3), np.float32)


def session_of(model, *args, **options):
    return idaten.InferenceSession(model.SerializeToString(), *args, **options)


def run_python(*args):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *map(str, args)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_outputs_are_onnx_runtimes_as_shapes_change():
    ours, theirs = session_of(graphs.classifier()), onnx_runtime_session(graphs.classifier())
    for seed, shape in enumerate([(1, 3, 8, 8), (1, 3, 8, 8), (3, 3, 20, 11), (1, 3, 8, 8)]):
        feed = {"image": random_floats(*shape, seed=seed)}
        for names in (None, [], ["features"], ("features", "logits"), ["logits", "logits"]):
            assert_close(ours.run(names, feed), theirs.run(names, feed))


@pytest.mark.parametrize("model", [graphs.classifier, graphs.counter, graphs.nonzero])
def test_inputs_and_outputs_are_described_as_onnx_runtime_does(model):
    def describe(session):
        ports = session.get_inputs() + session.get_outputs()
        return [(port.name, port.type, port.shape) for port in ports]

    assert describe(session_of(model())) == describe(onnx_runtime_session(model()))


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes, lambda p: bytearray(p.read_bytes())])
def test_a_model_is_a_path_or_bytes(tmp_path, form):
    session = idaten.InferenceSession(form(graphs.saved(graphs.lookup(), tmp_path)))
    (tmp_path / "model.onnx").unlink()
    assert session.run(None, {"x": np.int64([3, 1])})[0].tolist() == [30, 10]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3)])
def test_every_type_comes_back_as_it_went(dtype, shape):
    model = graphs.identity(dtype, [None] * len(shape))
    session = session_of(model)
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x, strict=True)
    assert session.get_inputs()[0].type == onnx_runtime_session(model).get_inputs()[0].type


LAYOUTS = {
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(b"-" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "byte-swapped": lambda x: x.astype(">f4"),
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "subclass": lambda x: x.view(np.recarray),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(layout):
    a, b = random_floats(5, 3), np.broadcast_to(np.float32([1, 2, 3]), (5, 3))
    (y,) = session_of(graphs.difference()).run(None, {"b": b, "a": LAYOUTS[layout](a)})
    np.testing.assert_array_equal(y, a - b, strict=True)


def test_a_run_allocates_no_array_but_its_output():
    session, x = session_of(graphs.difference()), random_floats(100_000, 3)
    x.flags.writeable = False
    tracemalloc.start()
    session.run(None, {"a": x, "b": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes


def test_outputs_are_the_callers_own_even_if_their_shape_depends_on_data():
    session = session_of(graphs.nonzero())
    inputs = [np.float32(x) for x in ([1, 0, 2], [0, 0, 3], [0, 0, 0], [4, 5, 0])]
    results = [session.run(None, {"x": x}) for x in inputs]
    session.run(["where"], {"x": np.float32([7, 7, 7])})
    del session
    for x, (y, where) in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(y, -x, strict=True)
        np.testing.assert_array_equal(where, np.array(np.nonzero(x)), strict=True)
        assert y.flags.owndata and y.flags.writeable and where.flags.owndata


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"a": ROWS}, "input b is missing; the model's inputs are: a, b"),
        (None, {"a": ROWS, "c": ROWS}, "no input 'c'; its inputs are: a, b"),
        (None, {0: ROWS}, "no input 0"),
        (["z"], {"a": ROWS, "b": ROWS}, "no output 'z'; its outputs are: y"),
        (None, {"a": ROWS, "b": np.zeros((2, 3))}, "array of float32, not of float64"),
        (None, {"a": ROWS, "b": None}, "input b must be a tensor(float), an array of float32, not"),
        (None, {"a": ROWS, "b": [[1], [2, 3]]}, "input b must be a tensor(float)"),
        (None, {"a": ROWS, "b": ROWS.T}, "input b must have the shape [?, 3], not [3, 2]"),
        (None, {"a": ROWS, "b": ROWS[0]}, "input b must have the shape [?, 3], not [3]"),
        (None, {"a": ROWS, "b": np.zeros([1] * 9, "f4")}, "8"),
        (None, {"a": ROWS, "b": np.zeros((4, 3), "f4")}, "[4, 3]"),
    ],
)
def test_a_mistake_says_what_was_expected_and_does_no_harm(names, feed, message):
    session = session_of(graphs.difference())
    with pytest.raises(idaten.Error, match=re.escape(message)):
        session.run(names, feed)
    assert (session.run(None, {"a": ROWS + 3, "b": ROWS + 1})[0] == 2).all()


def test_a_bad_index_is_an_error():
    session = session_of(graphs.lookup())
    with pytest.raises(idaten.Error, match="index"):
        session.run(None, {"x": [4]})
    assert session.run(None, {"x": [2]})[0].tolist() == [20]


def test_what_cannot_be_loaded_is_an_error_of_the_right_class(tmp_path):
    for source in (tmp_path / "absent.onnx", tmp_path / os.fsdecode(b"\xff"), tmp_path, b"\xff"):
        with pytest.raises(idaten.Error) as caught:
            idaten.InferenceSession(source)
        assert caught.type is idaten.Error

    model = graphs.identity("f4", [1])
    model.graph.node[0].CopyFrom(helper.make_node("Teleport", ["x"], ["y"], "beam"))
    with pytest.raises(idaten.UnsupportedError, match=r"Teleport.*beam|beam.*Teleport"):
        session_of(model)
    with pytest.raises(idaten.UnsupportedError, match="bfloat16"):
        session_of(graphs.identity(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16), [1]))
    assert issubclass(idaten.UnsupportedError, idaten.Error)


def test_onnx_runtimes_options_are_accepted():
    options = idaten.SessionOptions()
    options.intra_op_num_threads = 3
    options.inter_op_num_threads = 1
    options.graph_optimization_level = idaten.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = idaten.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = idaten.get_available_providers()
    session = session_of(graphs.lookup(), options, providers, [{}], disabled_optimizers=[])
    assert (session.threads, session.get_providers()) == (3, ["CPUExecutionProvider"])
    assert session_of(graphs.lookup(), options, threads=2).threads == 2
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        session_of(graphs.lookup(), providers=[("CUDAExecutionProvider", {}), *providers])
    with pytest.raises(idaten.Error, match="thread count is -1"):
        session_of(graphs.lookup(), threads=-1)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_sessions_share_their_workers():
    def threads():
        return set(Path("/proc/self/task").iterdir())

    before = threads()
    sessions = [session_of(graphs.lookup(), threads=7) for _ in range(3)]
    for session in sessions:
        session.run(None, {"x": [0]})
    assert len(threads() - before) == 6


@pytest.mark.parametrize("threads", [1, 2])
def test_many_threads_get_the_results_that_one_does(threads):
    feeds = [{"image": random_floats(1, 3, 16, 16 + seed % 3, seed=seed)} for seed in range(120)]
    alone = session_of(graphs.classifier(), threads=1)
    shared = session_of(graphs.classifier(), threads=threads)
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda feed: shared.run(None, feed)[0], feeds))
    np.testing.assert_array_equal(results, [alone.run(None, feed)[0] for feed in feeds])


def test_another_thread_runs_meanwhile_and_can_stop_a_run():
    session, options = session_of(graphs.counter()), idaten.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(idaten.Error, match="cancelled"):
        session.run(None, {"trips": 2**62, "start": [0]}, options)
    options.terminate = False
    assert session.run(None, {"trips": 5, "start": [1]}, options)[0].tolist() == [6]


FORK_WHILE_RUNNING = """
import os, threading
import idaten, small_graphs

session = idaten.InferenceSession(small_graphs.classifier().SerializeToString(), threads=2)
feed = {"image": small_graphs.random_floats(1, 3, 64, 64)}
expected = session.run(None, feed)[0]

def keep_running():
    while True:
        session.run(None, feed)

for _ in range(2):
    threading.Thread(target=keep_running, daemon=True).start()
for _ in range(5):
    if (child := os.fork()) == 0:
        os._exit(0 if (session.run(None, feed)[0] == expected).all() else 1)
    print(os.waitpid(child, 0)[1])
"""


def test_forking_and_exiting_are_safe_while_other_threads_run():
    assert run_python("-c", FORK_WHILE_RUNNING).split() == ["0"] * 5


def test_the_example_classifies_a_jpeg(tmp_path):
    model = graphs.classifier()
    Image.new("RGB", (300, 200), (255, 0, 0)).save(tmp_path / "red.jpg", quality=100)
    (tmp_path / "labels.txt").write_text("\n".join("abcdefghij"))
    arguments = [tmp_path / "red.jpg", "--labels", tmp_path / "labels.txt"]
    text = run_python(ROOT / "examples/classify_jpeg.py", graphs.saved(model, tmp_path), *arguments)

    red = np.float32([(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225])
    image = np.tile(red.reshape(1, 3, 1, 1), (224, 224))
    logits = onnx_runtime_session(model).run(["logits"], {"image": image})[0][0]
    assert text.split()[1::2] == ["abcdefghij"[index] for index in np.argsort(-logits)[:5]]
    assert float(text.split("%")[0]) == pytest.approx(
        100 / np.exp(logits - logits.max()).sum(), abs=1
    )


def test_released_memory_goes_back_to_the_system():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    session = session_of(graphs.classifier())
    feed = {"image": random_floats(1, 3, 1500, 1500)}
    expected = session.run(None, feed)
    held = resident_bytes()
    session.release_memory()
    assert resident_bytes() < held - feed["image"].nbytes / 2
    assert_close(session.run(None, feed), expected)
