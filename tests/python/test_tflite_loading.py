"""Reading .tflite files and .task bundles: their parts, the command line, and bad input."""

import io
import json
import random
import zipfile

import numpy as np
import pytest

from idaten import Error, InferenceSession, UnsupportedError
from test_tflite_models import UNIT_WINDOW, lstm, sparse_weight
from tflite_nodes import (
    Net,
    assert_close,
    codes,
    in_idaten,
    in_litert,
    ints,
    normal,
    options,
    run,
    scaled,
    schema,
)


def cnn(seed=0):
    net = Net()
    x = net.input(normal(1, 6, 6, 16))
    padded = net.op("PAD", [x, ints([[0, 0], [1, 1], [1, 1], [0, 0]])])
    valid = options("Conv2D", padding=schema.Padding.VALID, strideH=1, strideW=1)
    y = net.op("CONV_2D", [padded, normal(16, 3, 3, 16, seed=seed), normal(16)], valid)
    inputs = [net.op("HARD_SWISH", [y]), normal(16, 1, 1, 16), normal(16)]
    y = net.op("CONV_2D", inputs, options("Conv2D", **UNIT_WINDOW))
    return net.give(net.op("RELU", [net.op("ADD", [y, x], options("Add"))]))


def quantised(scaling=None):
    net = Net()
    x = net.input(codes(np.int8, 1, 4, 4, 3), scaled(0.1, 3))
    weight = net.constant(codes(np.int8, 2, 3, 3, 3), scaling or scaled([0.1, 0.2]))
    inputs, settings = [x, weight, ints([5, 6])], options("Conv2D", **UNIT_WINDOW)
    return net.give(net.op("CONV_2D", inputs, settings, np.int8, scaled(2.0)))


def bundle(members, padding=b"", compression=zipfile.ZIP_STORED, counts_padding=False):
    stream = io.BytesIO()
    stream.write(padding if counts_padding else b"")
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return (b"" if counts_padding else padding) + stream.getvalue()


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def test_the_content_tells_the_format(tmp_path):
    net = cnn()
    # Metadata's files are appended to a model as a zip archive.
    path = saved(tmp_path, "model.onnx", net.serialised() + bundle({"labels.txt": b"cat"}))
    assert_close(run(path, net.feed), in_litert(net))


def test_weights_may_follow_the_flatbuffer(tmp_path):
    net = cnn()
    expected, tail = in_litert(net), b""
    for buffer in net.model.buffers[1:]:
        buffer.offset, buffer.size = 4096 + len(tail), len(buffer.data)
        tail, buffer.data = tail + buffer.data.tobytes(), None
    content = net.serialised().ljust(4096, b"\0") + tail
    for source in (content, saved(tmp_path, "m.task", bundle({"m.tflite": content}, b"\0\0"))):
        assert_close(run(source, net.feed), expected)
    with pytest.raises(Error, match=r"tensor 't\d+': .* download is probably incomplete"):
        InferenceSession(content[:-1])


def test_a_signature_is_named_after_the_path(tmp_path):
    net = cnn()
    other = Net(net)
    other.give(other.op("NEG", [other.input(normal(3))])).sign("negate", ["x"], ["minus_x"])
    path = saved(tmp_path, "m.tflite", net.serialised())
    assert_close(InferenceSession(path / "negate").run(["minus_x"], {"x": normal(3)}), [-normal(3)])
    assert [port.name for port in InferenceSession(path).get_inputs()] == ["t0"]
    with pytest.raises(Error, match="no signature 'other'; it has negate"):
        InferenceSession(path / "other")


@pytest.mark.parametrize("counts_padding", [False, True])
def test_members_of_nested_bundles(tmp_path, counts_padding):
    nets = [cnn(seed) for seed in range(3)]
    first, second, third = (net.serialised() for net in nets)
    inner = bundle({"b.tflite": second, "deep/c.tflite": third}, b"\0")
    members = {"a.tflite": first, "notes.txt": b"none", "inner.task": inner}
    path = saved(tmp_path, "all.task", bundle(members, b"\0\0", counts_padding=counts_padding))
    parts = ["a.tflite", "inner.task/b.tflite", "inner.task/deep/c.tflite"]
    for net, part in zip(nets, parts, strict=True):
        # The members differ only in their weights, which one cache must not confuse.
        session = InferenceSession(path / part, weights_cache=tmp_path / "cache")
        assert_close(session.run(None, {"t0": net.feed[0]}), in_litert(net))
    with pytest.raises(Error, match=r"holds a\.tflite, inner\.task; add one to the path"):
        InferenceSession(path)
    with pytest.raises(Error, match=r"no such member; it holds b\.tflite, deep/c\.tflite"):
        InferenceSession(path / "inner.task/d.tflite")


def test_infer_resizes_a_member_of_a_bundle(idaten, tmp_path):
    net, x = cnn(), normal(2, 9, 5, 16)
    members = {"a.tflite": lstm().serialised(), "b.tflite": net.serialised()}
    path = saved(tmp_path, "Both.TASK", bundle(members))
    np.save(tmp_path / "x.npy", x)
    idaten("infer", path / "b.tflite", "--input", tmp_path / "x.npy", "-o", tmp_path / "out")
    assert_close([np.load(each) for each in (tmp_path / "out").iterdir()], in_litert(net, [x]))
    failure = idaten("bench", path / "b.tflite", "--shape", "1x6x6x3", check=False)
    assert b"with inputs t0 [1, 6, 6, 3]" in failure.stderr


@pytest.mark.parametrize(("make", "layers"), [(cnn, 2), (quantised, 1)])
def test_layers_run_fused_and_with_no_copy_of_an_image(idaten, tmp_path, make, layers):
    path = saved(tmp_path, "m.tflite", make().serialised())
    assert json.loads(idaten("inspect", path, "--json").stdout)["steps"] == layers


@pytest.mark.parametrize("pairs", [1, 8, 20])
def test_an_output_may_follow_any_number_of_views(pairs):
    net = Net()
    y = net.op("TANH", [net.input(normal(2, 3, 4))])
    for _ in range(pairs):
        y = net.op("RESHAPE", [net.op("TRANSPOSE", [y, ints([1, 2, 0])]), ints([3, 2, 4])])
    assert_close(in_idaten(net.give(y)), in_litert(net))


def test_one_error_names_every_unsupported_node():
    net = Net()
    x = net.op("MATRIX_DIAG", [net.input(normal(4))], shape=(4, 4))
    shuffled = options("FullyConnected", weightsFormat=1)
    x = net.op("FULLY_CONNECTED", [x, normal(4, 4), -1], shuffled, shape=(4, 4))
    net.give(net.op("FlexErfc", [net.op("FlexErfc", [net.op("TANH", [x])])]))
    with pytest.raises(UnsupportedError) as raised:
        in_idaten(net)
    assert str(raised.value) == (
        "not supported: FULLY_CONNECTED with shuffled weights ('t2'); MATRIX_DIAG ('t1'); "
        "custom FlexErfc ('t5', 't6')"
    )


@pytest.mark.parametrize(
    ("scaling", "message"),
    [
        *((scaled([1, scale]), "has the scale") for scale in (0, np.inf, np.nan, -1)),
        (scaled([1, 2, 3]), "of shape .* has 3 scales for axis 0"),
        (scaled([1, 2], 0, 7), "of shape .* has 2 scales for axis 7"),
        (scaled(1, 300), "of i8 has the zero point 300"),
    ],
)
def test_a_bad_scale_is_named(scaling, message):
    with pytest.raises(Error, match=f"CONV_2D 't2': tensor 't1' {message}"):
        in_idaten(quantised(scaling))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("node", "inputs", [0, 99], "node 0: it refers to tensor 99, but there are 4"),
        ("node", "inputs", [2, 1], "nothing gives tensor 't2' before it is used"),
        ("node", "inputs", [0], "CONV_2D 't2': input 1 is missing"),
        ("node", "opcodeIndex", 5, "node 0: it refers to operator code 5"),
        ("node", "builtinOptions", None, "positive sizes, strides and dilations"),
        ("weight", "buffer", 77, "tensor 't1': it refers to buffer 77"),
        ("weight", "shape", [2, 3, 3, 4], "tensor 't1' .* takes 72 bytes, but it has 54"),
        ("weight", "shape", [2, -3, 3, 3], "tensor 't1' cannot have the extent -3"),
        ("weight", "shape", [2**31 - 1] * 4, "tensor 't1' cannot have the extent"),
        ("graph", "outputs", [-1], "it refers to tensor -1"),
        ("model", "subgraphs", [], "it has no subgraph"),
    ],
)
def test_an_inconsistent_model_is_refused(part, field, value, message):
    net = quantised()
    parts = {
        "node": net.graph.operators[0],
        "weight": net[1],
        "graph": net.graph,
        "model": net.model,
    }
    setattr(parts[part], field, value)
    with pytest.raises(Error, match=message):
        in_idaten(net)


def test_tensors_that_expand_have_one_limit_together():
    net = Net()
    parts = [net.tensor(np.float32, (150, 1 << 20), isVariable=True) for _ in range(2)]
    with pytest.raises(Error, match=r"tensor 't1' makes the sparse tensors and variables expand"):
        InferenceSession(
            net.give(*(net.op("RANK", [x], dtype=np.int32) for x in parts)).serialised()
        )


def test_a_subgraph_that_calls_itself_is_refused():
    net = Net()
    net.give(net.op("STABLEHLO_COMPOSITE", [net.input(normal(3))], options("StableHLOComposite")))
    with pytest.raises(Error, match="subgraph 0 calls itself"):
        in_idaten(net)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"", "not a TFLite model"),
        (b"<!DOCTYPE html><html>", "not a TFLite model"),
        (cnn().serialised()[:5000], "download is incomplete"),
        (bundle({"m.tflite": cnn().serialised()})[:5000], "download is incomplete"),
        (bundle({"m.tflite": b"x" * 99}, compression=zipfile.ZIP_DEFLATED), "is compressed"),
        (bundle({"notes.txt": b"none"}), "holds no TFLite model"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_whole_model_is_refused(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        InferenceSession(saved(tmp_path, "m.tflite", content))


def sparse():
    net = Net()
    inputs = [net.input(normal(1, 16)), sparse_weight(net, np.float32, (2, 4)), -1]
    return net.give(net.op("FULLY_CONNECTED", inputs, options("FullyConnected")))


@pytest.mark.parametrize("make", [quantised, sparse, lstm])
@pytest.mark.parametrize("rounds", [200, pytest.param(5000, marks=pytest.mark.full)])
def test_a_mutated_file_loads_or_gives_an_error(make, rounds):
    generator, model, refused = random.Random(rounds), make().serialised(), 0
    for _ in range(rounds):
        content = bytearray(bundle({"m.tflite": model}) if generator.random() < 0.2 else model)
        for _ in range(generator.randint(1, 4)):
            choices = [0, 1, 127, 255, generator.randrange(256)]
            content[generator.randrange(len(content))] = generator.choice(choices)
        try:
            InferenceSession(content, threads=1)
        except Error as error:
            assert "\n" not in str(error)
            refused += 1
    assert 0 < refused < rounds
