"""`infer`, `bench` and `inspect` on ONNX graphs."""

import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from numpy.lib import format as npy

import small_graphs as graphs
from commands import assert_error, json_output
from mock_hub import REPOSITORY, MockHub
from small_graphs import assert_close, onnx_runtime_session, random_floats

IMAGE = random_floats(2, 3, 20, 12)
SVG = "{http://www.w3.org/2000/svg}"


def npy_bytes(array, version=None):
    file = io.BytesIO()
    npy.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


@pytest.fixture
def arguments(tmp_path):
    """Saves a model and its inputs, each an array or a file's bytes, and names them."""

    def save(model, **inputs):
        words = [graphs.saved(model, tmp_path)]
        for name, value in inputs.items():
            path = tmp_path / f"{name}.npy"
            path.write_bytes(value if isinstance(value, bytes) else npy_bytes(value))
            words += ["--input", f"{name}={path}"]
        return words

    return save


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new/results"


def test_outputs_are_onnx_runtimes(idaten, arguments, out):
    model = graphs.classifier()
    result = idaten("infer", *arguments(model, image=IMAGE), "--output-dir", out, "-t", 2)
    assert {path.name for path in out.iterdir()} == {"logits.npy", "features.npy"}
    outputs = [np.load(out / "logits.npy"), np.load(out / "features.npy")]
    assert_close(outputs, onnx_runtime_session(model).run(None, {"image": IMAGE}))
    assert result.stdout.decode().startswith(f"logits f32 [2, 10] -> {out}/logits.npy\n")


@pytest.mark.parametrize(
    ("dtype", "shape", "order", "version"),
    [
        *((code, (2, 3), "C", (1, 0)) for code in ["f2", "f8", "i1", "i2", "i4", "u1", "u8", "?"]),
        *((code, (2, 3, 4), "F", (2, 0)) for code in ["f4", ">f4", ">i8", ">u2", "u4"]),
        *(("f4", shape, "C", (3, 0)) for shape in [(), (5,), (0,), (2, 0, 3)]),
    ],
)
def test_any_npy_file_is_read_and_written(idaten, arguments, out, dtype, shape, order, version):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, order)
    plain = x.astype(x.dtype.newbyteorder("="), "C")
    model = graphs.identity(plain.dtype, shape)
    idaten("infer", *arguments(model, x=npy_bytes(x, version)), "-o", out)
    np.testing.assert_array_equal(np.load(out / "y.npy"), plain, strict=True)


GOOD = npy_bytes(np.zeros((2, 3), "f4"))
BAD_FILES = {
    "empty": (b"", "not an .npy file"),
    "archive": (b"PK\3\4" + GOOD, "unzip"),
    "short header": (GOOD[:40], "cut short"),
    "short data": (GOOD[:-1], "cut short"),
    "future": (GOOD[:6] + b"\4" + GOOD[7:], "version is 4.0"),
    "negative": (GOOD.replace(b"(2, 3)", b"(-2,3)"), "damaged"),
    "no comma": (GOOD.replace(b"(2, 3)", b"(2  3)"), "damaged"),
    "other key": (GOOD.replace(b"shape", b"shake"), "damaged"),
    "huge": (GOOD.replace(b"(2, 3), }" + b" " * 12, b"(2000000000000, 3), }"), "cut short"),
    "overflow": (GOOD.replace(b"2, 3), }" + b" " * 18, b"9000000000000000000, 3), }"), "overflow"),
    "complex": (npy_bytes(np.zeros(2, "c8")), "type is <c8"),
    "objects": (npy_bytes(np.array([None])), r"type is \|O"),
    "records": (npy_bytes(np.zeros(2, "f4,i4")), "a record"),
    "other type": (npy_bytes(np.zeros((2, 3))), "x must have the type f32, not f64"),
    "other shape": (npy_bytes(np.zeros(6, "f4")), r"x must have the shape \[2, 3\], not \[6\]"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_an_error_and_nothing_is_written(idaten, arguments, out, case):
    contents, message = BAD_FILES[case]
    words = arguments(graphs.identity("f4", [2, 3]), x=contents)
    assert_error(idaten("infer", *words, "-o", out, check=False), message)
    assert not out.exists()


@pytest.mark.parametrize(
    ("command", "extra", "message"),
    [
        ("infer", [], r"input b \(f32 \[\?, 3\]\) is missing"),
        ("infer", ["--input", "c=c.npy"], 'no input "c"; its inputs are: a, b'),
        ("infer", ["--input", "b.npy"], "write NAME=b.npy"),
        ("infer", ["--input", "b=absent.npy"], "absent.npy: no such file"),
        ("bench", ["--shape", "a=2x3"], "input a is given twice"),
        ("bench", ["--shape", "b=2x"], "not a shape"),
        ("bench", ["--shape", "b=2x4"], r"must have the shape \[\?, 3\]"),
        ("bench", ["--shape", "b=99999999999999x3"], "not enough memory"),
        ("bench", ["--decode", "3"], "for language models"),
        ("inspect", ["--memory-plan", "/absent/plan.svg"], "cannot write"),
    ],
)
def test_a_mistake_says_what_was_expected(idaten, arguments, command, extra, message):
    words = arguments(graphs.difference(), a=GOOD)
    assert_error(idaten(command, *words, *extra, check=False), message)


def test_each_kind_of_model_has_its_own_commands_and_options(idaten):
    assert_error(idaten("chat", "model.onnx", check=False), "infer, inspect and bench")
    assert_error(idaten("bench", "model.gguf", "--shape", "1", check=False), "for .onnx files")


def test_output_names_become_safe_and_distinct_file_names(idaten, arguments, out):
    names = ["../up", "/a/b", "_a_b", "-rf", "x\ny", "z" * 300]
    words = arguments(graphs.identity("f4", [2, 3], names), x=GOOD)
    outputs = json_output(idaten, "infer", *words, "-o", out)["outputs"]
    stems = ["_._up", "_a_b", "_a_b-2", "_rf", "x_y", "z" * 200]
    assert {output["name"]: output["file"] for output in outputs} == {
        name: f"{out}/{stem}.npy" for name, stem in zip(names, stems, strict=True)
    }
    assert sorted(path.stem for path in out.iterdir()) == stems


def test_the_profile_and_the_trace_tell_of_the_same_run(idaten, arguments, tmp_path):
    words = ["infer", *arguments(graphs.classifier(), image=IMAGE), "--profile"]
    profile = json_output(idaten, *words, "--trace", tmp_path / "trace.json")["profile"]
    for table in (profile["operators"], profile["kernels"]):
        assert sum(row["ms"] for row in table) == pytest.approx(profile["total_ms"])
    stem = [row for row in profile["operators"] if row["node"] == "stem"]
    assert {row["operator"] for row in stem} == {"convolution+activation"}
    multiplications = 2 * 8 * 18 * 10 * 3 * 3 * 3
    assert sum(1e6 * row["ms"] * row["gflops"] for row in stem) == pytest.approx(
        2 * multiplications
    )

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) == sum(row["steps"] for row in profile["kernels"])
    assert sum(event["dur"] for event in slices) == pytest.approx(1e3 * profile["total_ms"])
    assert [event["ts"] for event in slices] == sorted(event["ts"] for event in slices)

    table = idaten(*words).stdout.decode()
    assert re.search(r"ms +share +GFLOP/s +steps +operator +kernel +node\n", table)
    assert re.search(r"\d% +\d+\.\d +1 +convolution\+activation +\S.* stem\n", table)


def test_the_profile_adds_up_a_loops_trips(idaten, arguments):
    words = arguments(graphs.counter(), trips=np.int64(7), start=np.float32([0]))
    rows = json_output(idaten, "infer", *words, "--profile")["profile"]["operators"]
    assert [row["steps"] for row in rows if row["operator"] == "binary"] == [7]


def test_the_profile_gives_the_share_of_cold_operators(idaten, arguments):
    words = arguments(graphs.nonzero(), x=random_floats(5000))
    profile = json_output(idaten, "infer", *words, "--profile")["profile"]
    cold = [row["share"] for row in profile["operators"] if row["kernel"] == "reference"]
    assert 0 < profile["reference_share"] == pytest.approx(sum(cold))


def test_bench_reports_times_and_memory(idaten, arguments):
    words = [*arguments(graphs.classifier()), "--shape", "2x3x32x32"]
    report = json_output(idaten, "bench", *words, "-r", 3, "-t", 2)
    assert (report["runs"], report["threads"]) == (3, 2)
    assert 0 < report["median_ms"] <= report["p95_ms"]
    assert report["packed_bytes"] >= 4 * (8 * 27 + 16 * 72 + 160)
    assert report["peak_memory_bytes"] > report["workspace_bytes"] >= 4 * 2 * 8 * 30 * 30


@pytest.mark.parametrize(("extra", "rows"), [([], 1), (["--shape", "b=5x3"], 5)])
def test_a_dynamic_extent_follows_its_namesake_or_is_one(idaten, arguments, extra, rows):
    report = json_output(idaten, "bench", *arguments(graphs.difference()), "-r", 1, *extra)
    assert report["input_shapes"] == f"a [{rows}, 3], b [{rows}, 3]"


def test_inspect_lists_the_inputs_even_if_they_cannot_be_guessed(idaten, arguments):
    result = idaten("inspect", *arguments(graphs.classifier()))
    assert b"image f32 [batch, 3, height, ?]" in result.stdout
    assert b"--shape" in result.stderr


def test_the_drawing_shows_the_plan_that_inspect_reports(idaten, arguments, tmp_path):
    words = arguments(graphs.classifier(first_node="<b>&\x01\ufffe名"), image=IMAGE)
    report = json_output(idaten, "inspect", *words, "--memory-plan", tmp_path / "plan.svg")
    assert report["outputs"][0] == {"name": "logits", "type": "f32", "shape": ["batch", 10]}
    assert report["operators"]["convolution+activation"] == 1
    assert sum(report["kernels"].values()) == report["steps"]
    both_convolutions = 4 * 2 * (8 + 16) * 18 * 10
    assert report["workspace_bytes"] >= report["largest_live_set_bytes"] >= both_convolutions

    buffers = ElementTree.parse(tmp_path / "plan.svg").findall(f"{SVG}rect[@class='buffer']")
    assert any(b.findtext(f"{SVG}title").endswith("<b>&\\x01\ufffd名") for b in buffers)
    boxes = np.float64([[b.get(key) for key in ("x", "y", "width", "height")] for b in buffers])
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:] - 0.02
    overlaps = (np.maximum(starts[:, None], starts) < np.minimum(ends[:, None], ends)).all(axis=-1)
    assert len(buffers) >= 2 and not np.triu(overlaps, 1).any()


def test_a_model_and_its_weights_come_from_the_hub(idaten, arguments, tmp_path, out):
    model, path = graphs.classifier(), tmp_path / "net.onnx"
    expected = onnx_runtime_session(model).run(["logits"], {"image": IMAGE})
    inputs = arguments(model, image=IMAGE)[1:]
    onnx.save(model, path, save_as_external_data=True, location="net.onnx_data")
    hub = MockHub({f"onnx/{file.name}": file.read_bytes() for file in tmp_path.glob("net.*")})
    env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "cache", "no_proxy": "*"}
    env |= {"HF_HOME": tmp_path, "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
    try:
        idaten("infer", f"hf:{REPOSITORY}/onnx/net.onnx", *inputs, "-o", out, env=env)
        misspelt = idaten("inspect", f"hf:{REPOSITORY}/net.onnx", env=env, check=False)
    finally:
        hub.close()
    assert_close([np.load(out / "logits.npy")], expected)
    assert_error(misspelt, "its ONNX files are onnx/net.onnx")


def test_dynamic_extents_get_the_kernels_of_fixed_ones(idaten, arguments):
    model = graphs.classifier()
    dynamic = json_output(idaten, "inspect", *arguments(model, image=IMAGE))["kernels"]
    model.graph.input[0].CopyFrom(graphs.port("image", "f4", IMAGE.shape))
    assert json_output(idaten, "inspect", *arguments(model, image=IMAGE))["kernels"] == dynamic
    assert "reference" not in dynamic
