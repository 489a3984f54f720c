"""What ONNX's node tests leave out: files, scopes, functions, dynamic shapes and bad input."""

import random
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store
from onnx import TensorProto, helper, numpy_helper

import idaten
from onnx_nodes import Net

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
WEIGHT = np.arange(60, dtype=np.float32).reshape(3, 20)


def parse(graph, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header} {graph}")


def load(model):
    return idaten.InferenceSession(model.SerializeToString(), threads=1)


def assert_agrees_with_onnx_runtime(model, *feeds):
    session = load(model)
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    for feed in feeds:
        for actual, expected in zip(session.run(None, feed), peer.run(None, feed), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


def product_model(weight=None):
    model = parse("g (float[2, 3] x) => (float[2, 20] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(weight or numpy_helper.from_array(WEIGHT, "w"))
    return model


def save_with_external_weight(path, location, **entries):
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHT.shape)
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(product_model(weight).SerializeToString())
    return path


def assert_multiplies(source):
    (y,) = idaten.InferenceSession(source, threads=1).run(None, {"x": X})
    np.testing.assert_array_equal(y, X @ WEIGHT)


@pytest.mark.parametrize("raw", [False, True])
def test_weights_load_from_a_file_and_from_bytes(tmp_path, raw):
    values = WEIGHT.tobytes() if raw else WEIGHT.ravel()
    model = product_model(helper.make_tensor("w", TensorProto.FLOAT, WEIGHT.shape, values, raw))
    onnx.save(model, tmp_path / "model.onnx")
    assert_multiplies(tmp_path / "model.onnx")
    assert_multiplies(model.SerializeToString())


def test_an_initializer_that_is_also_an_input_is_a_weight():
    model = product_model()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, WEIGHT.shape))
    assert [port.name for port in load(model).get_inputs()] == ["x"]


def test_external_data_may_be_unaligned_and_in_a_subfolder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"abc" + WEIGHT.tobytes())
    assert_multiplies(save_with_external_weight(tmp_path / "m.onnx", "data/w", offset=3))


def test_external_data_follows_the_links_of_the_hugging_face_cache(tmp_path):
    save_with_external_weight(tmp_path / "blobs/1111", "model.data")
    (tmp_path / "blobs/2222").write_bytes(WEIGHT.tobytes())
    folder = tmp_path / "snapshots/main/onnx"
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../../blobs/1111")
    (folder / "model.data").symlink_to("../../../blobs/2222")
    assert_multiplies(folder / "model.onnx")


@pytest.mark.parametrize("shared", [["1111"], ["2222"], ["1111", "2222"]])
def test_external_data_follows_links_into_the_caches_shared_blobs(tmp_path, shared):
    blobs, folder = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/main"
    save_with_external_weight(blobs / "1111", "model.data")
    (blobs / "2222").write_bytes(WEIGHT.tobytes())
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../blobs/1111")
    (folder / "model.data").symlink_to("../../blobs/2222")
    for name in shared:
        size = (blobs / name).stat().st_size
        assert publish_blob_to_shared_store(
            blob_path=str(blobs / name), xet_hash=name * 16, cache_dir=tmp_path, expected_size=size
        )
    assert_multiplies(folder / "model.onnx")


def test_more_data_files_than_may_be_open(idaten_path, tmp_path):
    net = Net()
    total = net.input(np.zeros(32, np.float32))
    for _ in range(300):
        total = net.Add(total, np.ones(32, np.float32))
    apart = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(net.model(), tmp_path / "m.onnx", save_as_external_data=True, **apart)
    np.save(tmp_path / "x.npy", net.feed["x0"])
    command = [idaten_path, "infer", "m.onnx", "--input", "x0=x.npy", "--output-dir", "out"]
    subprocess.run(["prlimit", "--nofile=256", *command], cwd=tmp_path, check=True)
    assert np.load(tmp_path / f"out/{total}.npy").tolist() == [300] * 32


@pytest.mark.parametrize("location", ["../w", "a/../../w", "{root}/w", "link", "up/w", ""])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    path = save_with_external_weight(tmp_path / "model/m.onnx", location.format(root=tmp_path))
    (tmp_path / "model/link").symlink_to("../w")
    (tmp_path / "model/up").symlink_to("..")
    with pytest.raises(idaten.Error, match="outside the model's folder"):
        idaten.InferenceSession(path)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent", {}, "absent: No such file"),
        ("w", {"offset": 4}, "ends at byte 244 of .* which has 240"),
        ("w", {"offset": 2**64 - 1}, "overflows"),
        ("w", {"offset": -4}, "'-4' for a count"),
        ("w", {"length": 8}, "takes 240 bytes, but it has 8"),
    ],
)
def test_external_data_that_does_not_fit_is_an_error(tmp_path, location, entries, message):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    with pytest.raises(idaten.Error, match=f"initializer 'w': .*{message}"):
        idaten.InferenceSession(save_with_external_weight(tmp_path / "m.onnx", location, **entries))


def test_a_model_given_as_bytes_cannot_reach_external_data(tmp_path):
    with pytest.raises(idaten.Error, match="must be loaded by its path"):
        idaten.InferenceSession(save_with_external_weight(tmp_path / "m.onnx", "w").read_bytes())


NESTED = """
g (float[n, 3] x, int64 trips, bool add) => (float[m, 3] rows, float[k] sums) {
  two = Constant<value_float = 2.0>()
  twice = Mul(x, two)
  always = Constant<value = bool {1}>()
  first = Constant<value = float[1, 3] {1, 2, 3}>()
  rows, sums = Loop(trips, always, first) <body = body (int64 i, bool go, float[m, 3] before)
      => (bool more, float[p, 3] after, float sum) {
    more = Identity(go)
    added = If(add) <
      then_branch = yes () => (float[n, 3] a) { a = Add(twice, two) },
      else_branch = no () => (float[n, 3] b) { b = Neg(x) }>
    after = Concat<axis = 0>(before, added)
    sum = ReduceSum<keepdims = 0>(after)
  }>
}"""


def nested_feed(trips, add):
    return {"x": X, "trips": np.array(trips), "add": np.array(add)}


def test_subgraphs_capture_values_and_carry_growing_ones():
    assert_agrees_with_onnx_runtime(parse(NESTED), nested_feed(3, True), nested_feed(2, False))


def test_nodes_may_come_in_any_order():
    model = parse(NESTED)
    feed = nested_feed(3, True)
    expected = load(model).run(None, feed)
    model.graph.node.reverse()
    np.testing.assert_equal(load(model).run(None, feed), expected)


def test_functions_take_attributes_defaults_and_absent_inputs():
    model = parse("""
        g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z) {
          y = local.Outer<slope = 0.5>(x)
          z = local.Inner(x)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Outer <slope> (x) => (y) {
          top = Constant<value_float = 1.0>()
          y = local.Inner<leak: float = @slope>(x, top)
        }
        <domain: "local", opset_import: ["": 18]>
        Inner <leak: float = 0.25> (x, top) => (y) {
          leaky = LeakyRelu<alpha: float = @leak>(x)
          y = Clip(leaky, "", top)
        }""")
    y, z = load(model).run(None, {"x": X})
    np.testing.assert_array_equal(y, np.minimum(np.where(X > 0, X, X / 2), 1))
    np.testing.assert_array_equal(z, np.where(X > 0, X, X / 4))


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (18, "y = Flatten<axis = 2>(x)"),
        (18, "a, y, b = Split<axis = 2, num_outputs = 3>(x)"),
        (18, "r = Constant<value_ints = [2, 1, 3, 1]>() y = Tile(x, r)"),
        (18, "y = DepthToSpace<blocksize = 2>(x)"),
        (18, "y = SpaceToDepth<blocksize = 2>(x)"),
        (18, "y = Trilu<upper = 0>(x)"),
        (18, "y = LRN<size = 3, alpha = 0.5>(x)"),
        (18, 'y = Einsum<equation = "...ij,...kj,...kl->l...i">(x, x, x)'),
        (18, "s = Shape<end = 2>(x) r = Constant<value_ints = [-1, 2]>() "
             "t = Concat<axis = 0>(s, r) y = Reshape(x, t)"),
        (11, "y = Softmax<axis = 2>(x)"),
        (10, "s = Constant<value = float[4] {1, 1, 2, 3}>() y = Resize(x, s)"),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [2]>(x)"),
        (7, "y = Clip<min = -0.5, max = 0.25>(x)"),
        (7, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5>(x)"),
        (7, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
        (7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 2.0]>(x)'),
    ],
)  # fmt: skip
def test_operators_of_any_opset_follow_dynamic_extents(opset, nodes):
    model = parse(f"g (float[n, 4, h, w] x) => (float[] y) {{ {nodes} }}", opset)
    generator = np.random.default_rng(0)
    shapes = [(1, 4, 6, 2), (3, 4, 8, 4)]
    feeds = [{"x": generator.uniform(-1, 1, shape).astype(np.float32)} for shape in shapes]
    assert_agrees_with_onnx_runtime(model, *feeds)


@pytest.mark.parametrize(("limit", "least_score"), [(5, 0.3), (1000, 0.6), (0, 0.3), (5, 2.0)])
def test_suppression_of_many_boxes(limit, least_score):
    model = parse("""
        g (float[2, n, 4] boxes, float[2, 3, n] scores, int64 limit, float least)
            => (int64[k, 3] kept) {
          overlap = Constant<value_float = 0.2>()
          kept = NonMaxSuppression(boxes, scores, limit, overlap, least)
        }""")
    generator = np.random.default_rng(0)
    feed = {
        "boxes": generator.random((2, 100, 4), np.float32),
        "scores": generator.random((2, 3, 100), np.float32),
        "limit": np.array(limit),
        "least": np.array(least_score, np.float32),
    }
    assert_agrees_with_onnx_runtime(model, feed)


def test_noise_is_normal_and_differs_between_nodes():
    model = parse("""g (float[n] x) => (float[n] a, float[n] b) {
        a = RandomNormalLike(x)
        b = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
    }""")
    a, b = load(model).run(None, {"x": np.zeros(100_000, np.float32)})
    moments = [a.mean(), a.std(), (a**4).mean() / 3, b.mean(), b.std()]
    np.testing.assert_allclose(moments, [0, 1, 1, 3, 2], atol=0.04)
    assert np.abs(np.corrcoef([a[1:], a[:-1], b[1:]]) - np.eye(3)).max() < 0.02


@pytest.mark.parametrize(("seed", "draws"), [("", 4), (", seed = 7.0", 1)])
def test_noise_repeats_only_with_a_seed(seed, draws):
    model = parse(f"g () => (float[8] y) {{ y = RandomNormal<shape = [8]{seed}>() }}")
    sessions = [load(model), load(model)]
    assert len({session.run(None, {})[0].tobytes() for session in sessions * 2}) == draws


@pytest.mark.parametrize(
    ("node", "weights"),
    [
        ("ConvTranspose<strides = [2, 2]>", (8, 8, 5, 3)),
        ("Conv<pads = [2, 1, 2, 1]>", (8, 8, 3, 3)),
        ("Conv<pads = [2, 1, 2, 1], group = 8>", (8, 1, 3, 3)),
    ],
)
def test_a_convolution_of_an_image_with_no_rows_gives_its_bias(node, weights):
    model = parse(f"g (float[2, 8, 0, 9] x) => (float[?, ?, ?, ?] y) {{ y = {node}(x, w, b) }}")
    bias = np.arange(8, dtype=np.float32)
    for name, value in (("w", np.ones(weights, np.float32)), ("b", bias)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    (y,) = load(model).run(None, {"x": np.zeros((2, 8, 0, 9), np.float32)})
    assert y.size != 0 and (y == bias[:, None, None]).all()


def test_everything_unsupported_is_listed_at_once():
    model = parse("""g (float[2, 3] x, bool c) => (float[2, 3] y) {
        [first] a = Imagined(x)
        [second] b = Imagined(a)
        [third] d = Relu<novel = 1>(x)
        y = If(c) <then_branch = yes () => (float[2, 3] t) { [fourth] t = other.Thing(b) },
                   else_branch = no () => (float[2, 3] e) { e = Abs(d) }>
    }""")
    with pytest.raises(idaten.UnsupportedError) as refusal:
        load(model)
    assert str(refusal.value) == (
        "not supported: Imagined ('first', 'second'); "
        "Relu with the attribute novel ('third'); other.Thing ('fourth')"
    )


def test_an_extent_that_a_mapping_needs_must_be_fixed():
    model = parse(
        "g (float[2,4,8] x, float[c, 1, 3] w) => (float[] y) { y, s = CausalConvWithState(x, w) }",
        opset=27,
    )
    with pytest.raises(idaten.UnsupportedError, match="axis 0 is known only at run time"):
        load(model)


def test_a_future_opset_is_unsupported():
    with pytest.raises(idaten.UnsupportedError, match="opset 1000"):
        load(parse("g (float x) => (float y) { y = Abs(x) }", 1000))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Add(x, y) y = Abs(a)", "cycle through the value"),
        ("y = Abs(y)", "cycle through the value 'y'"),
        ("y = Abs(x) y = Neg(x)", "two nodes give the value 'y'"),
        ("[n] y = Abs(z)", "Abs 'n': nothing gives the value 'z'"),
        ("a = Abs(x)", "nothing gives the value 'y'"),
        ("[n] y = Add(x)", "Add 'n': input 1 is missing"),
        ("[n] y, z = Abs(x)", "Abs 'n': .*fewer outputs"),
        ("[n] y = MatMul(x, x)", r"MatMul 'n': .*\[2, 3\] and \[2, 3\]"),
        ("y = Softmax<axis = 0.5>(x)", "axis has the wrong type"),
        ("y = DepthToSpace<blocksize = 0>(x)", "blocksize is 0"),
        ("s = Constant<value_ints = [1, 4]>() y, z = Split<axis = 1>(x, s)", "add up"),
        (
            "s = Constant<value_ints = [4294967296, 4294967296]>() y = ConstantOfShape(s)",
            "overflow",
        ),
    ],
)
def test_an_invalid_graph_names_its_fault(nodes, message):
    with pytest.raises(idaten.Error, match=message) as error:
        load(parse(f"g (float[2, 3] x) => (float[] y) {{ {nodes} }}"))
    assert not isinstance(error.value, idaten.UnsupportedError)


@pytest.mark.parametrize(
    ("extents", "message"),
    [([2**40, 2**40], "overflows"), ([3, -20], "extent -20"), ([3, 21], "takes 252 bytes")],
)
def test_a_weight_must_have_the_size_it_claims(extents, message):
    model = product_model()
    model.graph.initializer[0].dims[:] = extents
    with pytest.raises(idaten.Error, match=f"initializer 'w': .*{message}"):
        load(model)


def test_an_index_out_of_range_is_an_error_and_the_session_lives_on():
    session = load(parse("g (float[2, 3] x, int64 i) => (float[3] y) { y = Gather(x, i) }"))
    for index in (2, -3, 2**62):
        with pytest.raises(idaten.Error, match="index"):
            session.run(None, {"x": X, "i": np.array(index)})
    np.testing.assert_array_equal(session.run(None, {"x": X, "i": np.array(-1)})[0], X[1])


def test_a_recursive_function_is_an_error():
    model = parse("""g (float x) => (float y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }""")
    with pytest.raises(idaten.Error, match="nested more than 64 deep"):
        load(model)


def test_functions_cannot_expand_without_bound():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = [
        f"{header} F{level} (x) => (y) {{ a = local.F{level + 1}(x) y = local.F{level + 1}(a) }}"
        for level in range(40)
    ] + [f"{header} F40 (x) => (y) {{ y = Identity(x) }}"]
    with pytest.raises(idaten.Error, match="expands to more than"):
        load(parse("g (float x) => (float y) { y = local.F0(x) }" + " ".join(functions)))


def test_deeply_nested_graphs_are_an_error():
    # Written by hand, since protobuf itself refuses such depth.
    def field(number, payload):
        size = len(payload)
        return (
            bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload
        )

    graph_type = onnx.AttributeProto(type=onnx.AttributeProto.GRAPH).SerializeToString()
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, graph_type + field(6, graph)))
    with pytest.raises(idaten.Error, match="nested more than 64 deep"):
        idaten.InferenceSession(field(7, graph))


def test_a_truncated_file_is_an_error(tmp_path):
    whole = product_model().SerializeToString()
    for size in range(0, len(whole) - 20, 7):
        (tmp_path / "m.onnx").write_bytes(whole[:size])
        with pytest.raises(idaten.Error, match=r"m\.onnx: not an ONNX model"):
            idaten.InferenceSession(tmp_path / "m.onnx")


@pytest.mark.parametrize("model", [product_model(), parse(NESTED)], ids=["weights", "subgraphs"])
def test_a_damaged_file_loads_or_gives_one_line(model):
    whole = model.SerializeToString()
    generator = random.Random(0)
    messages = []
    for _ in range(2000):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            idaten.InferenceSession(damaged, threads=1)
        except idaten.Error as error:
            messages.append(str(error))
    assert len(messages) > 200
    assert all(len(message.splitlines()) == 1 for message in messages)
