"""The JavaScript package in Node."""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import small_graphs as graphs
import test_tflite_loading as tflite
from commands import greedy, quantize
from disassembly import webassembly_of
from scripted_model import CONCLUSION, PLAIN, THOUGHT
from target_models import TOO_LARGE, integer_cnn, write_hollow_model
from tflite_nodes import in_litert

pytestmark = pytest.mark.wasm
ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "build/wasm/js/idaten"
BUILDS = pytest.mark.parametrize(
    "build",
    [{"tier": t, "threads": n} for t in ("scalar", "simd128", "relaxed") for n in (1, 3)],
    ids=lambda build: "{tier}-{threads}".format(**build),
)
PRELUDE = """
import * as fs from "node:fs";
import { IdatenError, loadGraph, loadLanguageModel, supportedTiers } from "idaten";
const given = JSON.parse(fs.readFileSync(0));
const plain = (tensors) =>
  Object.values(tensors).map(({ data, shape }) => [[...data].map(Number), shape]);
const user = (content) => [{ role: "user", content }];
const failure = (promise) => promise.then(() => "no error", (error) =>
  error instanceof IdatenError ? `${error.code}: ${error.message}` : `${error}`);
"""


@pytest.fixture
def node(tmp_path):
    """Runs a function's body with the package installed, and gives what it returns."""
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/idaten").symlink_to(PACKAGE)

    def run(body, *flags, **given):
        script = f"{PRELUDE} console.log(JSON.stringify(await (async () => {{ {body} }})()));"
        result = subprocess.run(
            ["node", *flags, "--input-type=module", "--eval", script],
            input=json.dumps(given, default=lambda x: x.ravel().tolist() if np.ndim(x) else str(x)),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return json.loads(result.stdout)

    return run


def arrays(tensors, dtype=np.float32):
    return [np.array(data, dtype).reshape(shape) for data, shape in tensors]


@BUILDS
def test_an_onnx_model_agrees_with_onnx_runtime(node, tmp_path, build):
    model, image = graphs.classifier(), graphs.random_floats(2, 3, 40, 24)
    facts, outputs = node(
        """const { run, close, ...facts } = await loadGraph(given.model, given.build);
        const image = { data: Float32Array.from(given.image), shape: [2, 3, 40, 24] };
        return [facts, plain(await run({ image }))];""",
        model=graphs.saved(model, tmp_path).name,
        build=build,
        image=image,
    )
    assert facts | build == facts
    assert facts["inputs"] == [{"name": "image", "dtype": "f32", "shape": [None, 3, None, None]}]
    expected = graphs.onnx_runtime_session(model).run(None, {"image": image})
    graphs.assert_close(arrays(outputs), expected)


@BUILDS
def test_an_integer_model_gives_the_native_codes(node, tmp_path, build):
    net = integer_cnn()
    outputs = node(
        """const { run } = await loadGraph(fs.readFileSync(given.model), given.build);
        const x0 = { data: Uint8Array.from(given.x), shape: [1, 3, 33, 33] };
        return plain(await run({ x0 }));""",
        model=graphs.saved(net.model(), tmp_path),
        build=build,
        x=net.feed["x0"],
    )
    np.testing.assert_array_equal(arrays(outputs, np.uint8), net.run())


def test_a_tflite_model_agrees_with_litert(node, tmp_path):
    net = tflite.cnn()
    outputs = node(
        """const blob = await fs.openAsBlob(given.model);
        const { inputs: [{ name, shape }], run } = await loadGraph(blob);
        return plain(await run({ [name]: { data: Float32Array.from(given.x), shape } }));""",
        model=tflite.saved(tmp_path, "model.tflite", net.serialised()),
        x=net.feed[0],
    )
    graphs.assert_close(arrays(outputs), in_litert(net))


def test_a_view_gives_its_own_bytes_and_a_link_its_target(node, tmp_path):
    (tmp_path / "link.onnx").symlink_to(graphs.saved(graphs.identity(np.uint8), tmp_path))
    result = node(
        """const { run } = await loadGraph("link.onnx");
        const data = Buffer.from([1, 2, 3, 4, 5]).subarray(2);
        return plain(await run({ x: { data, shape: [3] } }));"""
    )
    assert result == [[[3, 4, 5], [3]]]


def test_a_graph_survives_bad_input(node, tmp_path):
    errors, result = node(
        """const { run, close } = await loadGraph(given.model);
        const x = (...indices) => ({ data: BigInt64Array.from(indices), shape: [indices.length] });
        const bad = [{}, { y: x(1n) }, { x: [1] }, { x: { ...x(1n), shape: [2] } },
                     { x: { ...x(1n), shape: [1, 1] } }, { x: x(9n) }];
        const errors = await Promise.all(bad.map((inputs) => failure(run(inputs))));
        // More often than the stack could take, if an error kept any of it.
        for (let count = 0; count < 20000; count++) await failure(run(bad[4]));
        const result = plain(await run({ x: x(3n, 1n) }));
        close();
        return [[...errors, await failure(run({ x: x(1n) }))], result];""",
        model=graphs.saved(graphs.lookup(), tmp_path),
    )
    patterns = [
        "x is missing",
        "no input y",
        "BigInt64Array",
        "not fill",
        "shape",
        "index",
        "closed",
    ]
    for error, pattern in zip(errors, patterns, strict=True):
        assert re.match(f"invalid-argument: .*{pattern}", error)
    assert result == [[[30, 10], [2]]]


def test_a_failed_load_has_the_engines_message(node, idaten, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF\x03\0\0\0" + b"\xff" * 20)
    damaged, *others = node(
        """return Promise.all([
          loadLanguageModel("bad.gguf"), loadGraph("none.onnx"), loadGraph(new Uint8Array(9)),
          loadGraph(7), loadGraph("a", { threads: 0 }), loadGraph("a", { tier: "avx2" }),
          loadLanguageModel("bad.gguf", { contxt: 9 }),
          loadGraph("a", { signal: AbortSignal.abort() }),
        ].map(failure));"""
    )
    native = idaten("inspect", tmp_path / "bad.gguf", check=False).stderr.decode()
    assert damaged == native.strip().replace("error", "invalid-file", 1)
    patterns = ["not-found: .*none.onnx", "invalid-file", "invalid-argument", "invalid-.*threads"]
    patterns += ["unsupported: tier", "invalid-argument: there is no option contxt", "AbortError"]
    for error, pattern in zip(others, patterns, strict=True):
        assert re.match(pattern, error)


@pytest.mark.parametrize("size", TOO_LARGE)
def test_a_model_beyond_the_address_space_is_refused(node, tmp_path, size):
    model = write_hollow_model(tmp_path / "model.gguf", TOO_LARGE[size])
    assert "32-bit address" in node("return failure(loadLanguageModel(given.model));", model=model)


@BUILDS
def test_a_chat_streams_whole_characters(node, scripted_file, build):
    pieces, answer = node(
        """const stream = (await loadLanguageModel(given.model, given.build)).chat(user("Hi"));
        const pieces = [];
        for await (const piece of stream) pieces.push(piece);
        return [pieces, stream.answer];""",
        model=scripted_file,
        build=build,
    )
    assert len(pieces) > 3
    assert "".join(pieces) == answer["text"] == PLAIN.text
    assert answer["finishReason"] == "end"


def test_answers_can_be_cut_short_and_the_model_goes_on(node, scripted_file):
    left, aborted, errors, reasoned = node(
        """const model = await loadLanguageModel(given.model, { context: 200 });
        const left = model.chat(user("[endless]"));
        for await (const _ of left) break;
        const stopper = new AbortController();
        const aborted = model.chat(user("[endless]"), { signal: stopper.signal });
        for await (const _ of aborted) stopper.abort();
        const bad = [
          model.generate("a".repeat(300)), model.generate(), model.chat([{ role: "user" }]),
          ...[{ maxTokens: -1 }, { topP: 2 }, { max_tokens: 1 }].map((o) => model.generate("a", o)),
        ];
        const errors = await Promise.all(bad.map((stream) => failure(stream.whole())));
        const reasoned = await model.chat(user("[think]")).whole();
        for await (const _ of model.chat(user("[endless]"))) {
          model.close();
          break;
        }
        return [left.answer, aborted.answer, errors, reasoned];""",
        model=scripted_file,
    )
    assert left["finishReason"] == aborted["finishReason"] == "cancelled"
    patterns = ["context-overflow", "prompt", "content", "maxTokens", "top.p", "option max_tokens"]
    for error, pattern in zip(errors, patterns, strict=True):
        assert re.search(pattern, error)
    assert (reasoned["reasoning"].strip(), reasoned["text"]) == (THOUGHT, CONCLUSION)


def test_a_real_model_answers_as_the_program_does(node, idaten, hub_model, tmp_path):
    source = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    model, question = (
        quantize(idaten, source, tmp_path / "a.gguf", "q8_0"),
        "Name France's capital.",
    )
    answer = node(
        """const model = await loadLanguageModel(given.model);
        return model.chat(user(given.question), { temperature: 0, maxTokens: 8 }).whole();""",
        model=model,
        question=question,
    )
    assert "Paris" in answer["text"]
    assert answer["tokens"] == greedy(idaten, model, "-p", question, count=8)["tokens"]


@pytest.mark.parametrize(
    ("refused", "tier"), [(None, "relaxed"), (0x92, "simd128"), (0xFD, "scalar")]
)
def test_the_best_tier_that_the_engine_accepts_is_chosen(node, tmp_path, refused, tier):
    chosen = node(
        """const { validate } = WebAssembly;
        WebAssembly.validate = (bytes) => !bytes.includes(given.refused) && validate(bytes);
        return (await loadGraph(given.model)).tier;""",
        model=graphs.saved(graphs.lookup(), tmp_path),
        refused=refused,
    )
    assert chosen == tier


def test_each_graph_module_is_small_and_holds_no_later_instructions():
    modules = list(PACKAGE.glob("wasm/graphs-*.wasm"))
    assert len(modules) == 6
    for module in modules:
        scripts = [module.with_suffix(".js"), *PACKAGE.glob("*.js")]
        assert sum(len(gzip.compress(file.read_bytes())) for file in [module, *scripts]) < 1_500_000
        code = webassembly_of(module)
        assert ("v128.load" in code) == ("scalar" not in module.name)
        assert (".relaxed_" in code) == ("relaxed" in module.name)


def test_the_types_accept_right_calls_and_refuse_wrong_ones(node, tmp_path):
    (tmp_path / "use.mts").write_text(
        """import { loadGraph, loadLanguageModel } from "idaten";
        const graph = await loadGraph("a");
        const { y } = await graph.run({ x: { data: new Int8Array(1), shape: [] } });
        if (y.dtype === "f32") Math.exp(y.data[0]);
        const model = await loadLanguageModel(new Blob([]), { kv: "q8_0" });
        for await (const piece of model.chat([{ role: "user", content: "" }])) piece.trim();
        // @ts-expect-error
        model.generate("", { max_tokens: 1 });
        // @ts-expect-error
        Math.exp(y.data[0]);"""
    )
    options = ["--noEmit", "--strict", "--target", "es2022", "--module", "node16"]
    environment = os.environ | {"NODE_PATH": "/usr/share/nodejs"}
    subprocess.run(["tsc", *options, "use.mts"], cwd=tmp_path, env=environment, check=True)
