"""Writes each fuzz target's first inputs and its dictionary, and the models that some need.

Usage: python fuzz_seeds.py FOLDER
"""

import ast
import contextlib
import hashlib
import io
import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

import embedding_models
from chat_folders import give_template
from chats import calling, result, say, tool
from conftest import BUILD_DIR, ROOT
from json_schemas import CASES, random_schema
from server_traffic import malformed_message, random_request
from templates import OWN
from tiny_models import FAMILIES, VARIANTS, quantisable, write_model

LARGEST = 48 << 10
# The sources whose string literals are a target's dictionary.
WORDS = {
    "gguf": ["src/models", *ROOT.glob("src/llm/gguf_vocabulary_*")],
    "safetensors": ["src/models", "src/containers/safetensors.cpp"],
    "tokenizer": ["src/text/tokenizer"],
    "onnx": ["src/frontends/onnx"],
    "tflite": ["src/frontends/tflite/operators/custom.cpp"],
    "npy": ["apps/cli/graphs/npy.cpp"],
    "weights_cache": ["src/lowering/weights_index.cpp"],
    "jinja": ["src/text/chat"],
    "schema": ["src/text/grammar"],
    "replies": ["src/text/reply"],
    "http": ["apps/server/http", "apps/server/routes.cpp"],
    "requests": ["apps/server/apis"],
}
GRAPH_TESTS = [
    *(f"test_onnx_{name}.py" for name in ("operators", "contributed", "quantised", "loading")),
    *(f"test_tflite_{name}.py" for name in ("operators", "loading")),
]
LITERAL = re.compile(r'R"\((.*?)\)"|"((?:[^"\\\n]|\\.)*)"', re.DOTALL)


def literals(*paths):
    """The strings in some sources, in C++ or in Python."""
    for path in (ROOT / path for path in paths):
        for file in [path] if path.is_file() else sorted(path.rglob("*")):
            if file.suffix == ".py":
                values = (
                    getattr(node, "value", None) for node in ast.walk(ast.parse(file.read_text()))
                )
                yield from (value for value in values if isinstance(value, str))
            elif file.suffix in (".cpp", ".h"):
                for raw, plain in LITERAL.findall(file.read_text()):
                    yield raw or plain.replace("\\n", "\n").replace('\\"', '"')


def encoded(text):
    return text.encode(errors="replace") if isinstance(text, str) else text


def joined(*parts):
    return b"\0".join(map(encoded, parts))


def files_of(folder, *names):
    return [(folder / name).read_bytes() if (folder / name).exists() else b"" for name in names]


def graphs():
    """The models that the operators' tests make."""
    import idaten

    models = []
    original = idaten.InferenceSession.__init__

    def record(session, model, *args, **options):
        with contextlib.suppress(OSError, TypeError):
            models.append(model if isinstance(model, bytes) else Path(model).read_bytes())
        original(session, model, *args, **options)

    idaten.InferenceSession.__init__ = record
    assert pytest.main(["-q", *(str(Path(__file__).parent / name) for name in GRAPH_TESTS)]) == 0
    for model in models:
        yield "tflite" if model[4:8] == b"TFL3" or model[:2] == b"PK" else "onnx", model


def language_models(scratch):
    folders = [write_model(scratch / name, spec) for name, spec in VARIANTS.items()]
    folders += [write_model(scratch / f"wide {name}", quantisable(name)) for name in FAMILIES]
    for name in ("embedder", "reranker", "qwen3_embedder"):
        folders.append(getattr(embedding_models, f"write_{name}")(scratch / name))
    for folder in folders:
        weights = (folder / "model.safetensors").read_bytes()
        header = weights[8 : 8 + int.from_bytes(weights[:8], "little")]
        modules = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]
        config, *rest = files_of(folder, "config.json", *modules, "1_Pooling/config.json")
        if len(weights) < 8 << 20:
            yield "safetensors", joined(config, header, "", *rest)
        if folder.name == "llama":
            places = dict.fromkeys(load_file(folder / "model.safetensors"), "one.safetensors")
            yield "safetensors", joined(config, header, json.dumps({"weight_map": places}))
        names = ["tokenizer", "tokenizer_config", "special_tokens_map", "generation_config"]
        yield "tokenizer", joined(*files_of(folder, *(f"{name}.json" for name in names)))

        file = scratch / "model.gguf"
        type_name = "q4_k_m" if folder.name.startswith("wide") else "f16"
        command = [BUILD_DIR / "idaten", "quantize", folder, file, "--type", type_name]
        if subprocess.run(command, capture_output=True, check=False).returncode == 0:
            yield "gguf", file.read_bytes()[: gguf.GGUFReader(file).data_offset]


def arrays():
    dtypes = ["<f4", ">f8", "f2", "i1", ">u2", "i8", "?", "c8", "U3"]
    for dtype, shape, order in itertools.product(dtypes, [(), (0,), (2, 3, 2)], "CF"):
        for version in ((1, 0), (2, 0), (3, 0)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), version)
            yield "npy", file.getvalue()


def texts():
    tests = set(literals("tests/text", "tests/llm", "tests/python"))
    for source in [*OWN.values(), *(text for text in tests if re.search("{[{%]", text))]:
        yield "jinja", source
    for text in literals("tests/text/reply", "tests/python/test_tool_grammars.py"):
        if re.search(r"<[\w|/]|\[TOOL", text):
            yield from (("replies", bytes([n, 1]) + encoded(text)) for n in range(9))
    random = Random(1)
    schemas = [schema for schema, _ in CASES.values()] + [random_schema(random) for _ in range(200)]
    yield from (("schema", json.dumps(schema)) for schema in schemas)


def traffic():
    random, server = Random(1), SimpleNamespace(url="http://localhost")
    for _ in range(150):
        request = random_request(random)
        for limit in {"max_tokens", "max_output_tokens"} & set(request.body):
            request.body[limit] = 3
        yield "requests", joined(request.path.removeprefix("/v1/"), json.dumps(request.body))
        yield "http", malformed_message(server, request, random)
    call = calling(("f", '{"a": 1}'))
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "1", "content": "b"}
    turns = [say("user", "a"), say("assistant", [use]), say("user", [answer])]
    items = [
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "b"},
    ]
    for path, body in [
        ("chat/completions", {"messages": [turns[0], call, result("b")], "tools": [tool("f")]}),
        ("completions", {"prompt": [[1, 2]], "logit_bias": {"1": 2}, "echo": True, "logprobs": 1}),
        ("messages", {"messages": turns, "thinking": {"type": "enabled", "budget_tokens": 9}}),
        ("messages/count_tokens", {"messages": turns}),
        ("responses", {"input": [turns[0], *items], "reasoning": {"effort": "low"}}),
        ("embeddings", {"input": ["a", "b"], "dimensions": 4, "encoding_format": "base64"}),
        ("embeddings", {"input": [[1, 2]]}),
        ("rerank", {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1}),
    ]:
        limit = {} if path in ("embeddings", "rerank") else {"max_tokens": 2}
        yield "requests", joined(path, json.dumps(limit | body))
    for path in ("/", "/health?a", "/metrics", "/v1/models/tiny"):
        for method in ("GET", "HEAD", "OPTIONS"):
            headers = "Host: localhost:1\r\nOrigin: http://localhost:1\r\nExpect: 100-continue"
            yield "http", f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n" * 2
    head = "POST /v1/completions HTTP/1.1\r\nHost: [::1]\r\nTransfer-Encoding: chunked\r\n\r\n"
    yield "http", head + '5;a=b\r\n{"pro\r\n9\r\nmpt":"a"}\r\n0\r\nAfter: all\r\n\r\n'


def write_fixtures(folder):
    small = FAMILIES["qwen3"].changed(num_hidden_layers=1)
    give_template(write_model(folder / "generator", small), OWN["Hermes"])
    embedding_models.write_embedder(folder / "embedder")
    embedding_models.write_reranker(folder / "reranker")


def main(folder):
    write_fixtures(folder / "fixtures")
    for target, sources in WORDS.items():
        (folder / target).mkdir(exist_ok=True)
        words = sorted({encoded(word) for word in literals(*sources) if 1 < len(word) <= 40})
        lines = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
        (folder / f"{target}.dict").write_text("".join(f'"{line}"\n' for line in lines))
    with tempfile.TemporaryDirectory() as scratch:
        seeds = [graphs(), language_models(Path(scratch)), arrays(), texts(), traffic()]
        for target, seed in itertools.chain([("weights_cache", bytes(512))], *seeds):
            if len(contents := encoded(seed)) <= LARGEST:
                (folder / target / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
