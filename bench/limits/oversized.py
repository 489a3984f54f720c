"""Inputs past the limits of docs/limits.md, each with a pattern for its refusal."""

import json
import os
import struct
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import helper

from bench.limits.graphs import bench_job
from bench.limits.growth import messages, properties, tools, with_schema, words
from bench.limits.jobs import TINY, Job, request, tiny_model, written
from bench.random_model import TYPE_MIXES, list_tensors, write_header

MEBIBYTE = 1 << 20
# Of address space, in which each must be refused.
MEMORY_CAP = 1024 * MEBIBYTE


def sparse(path: Path, start: bytes, size: int) -> Path:
    os.truncate(written(path, start), size)
    return path


def gguf_header(folder: Path) -> Job:
    start = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2000 * MEBIBYTE)
    return Job(["inspect", sparse(folder / "model.gguf", start, 4000 * MEBIBYTE)])


def safetensors_header(folder: Path) -> Job:
    written(folder / "model/config.json", '{"model_type": "llama"}')
    start = struct.pack("<Q", 2000 * MEBIBYTE) + b"{"
    return Job(
        ["inspect", sparse(folder / "model/model.safetensors", start, 4000 * MEBIBYTE).parent]
    )


def json_file(folder: Path) -> Job:
    return Job(["tokenize", sparse(folder / "model/tokenizer.json", b"{", 2000 * MEBIBYTE).parent])


def tokenizer_file(text: str) -> Callable[[Path], Job]:
    return lambda folder: Job(["tokenize", written(folder / "model/tokenizer.json", text).parent])


def template(source: str) -> Callable[[Path], Job]:
    def make(folder: Path) -> Job:
        path, mix = folder / "model.gguf", TYPE_MIXES["q4_0"]
        write_header(path, TINY, mix, source).close()
        os.truncate(path, path.stat().st_size + sum(t.size + 64 for t in list_tensors(TINY, mix)))
        return Job(["run", path, "-p", "a"])

    return make


def doubling_functions(folder: Path) -> Job:
    def call(level: int, x: str, y: str) -> onnx.NodeProto:
        if level == 0:
            return helper.make_node("Neg", [x], [y])
        return helper.make_node(f"F{level}", [x], [y], domain="own")

    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    functions = [
        helper.make_function(
            "own", f"F{n + 1}", ["a"], ["c"], [call(n, "a", "b"), call(n, "b", "c")], opsets
        )
        for n in range(40)
    ]
    return bench_job(folder, [call(40, "x0", "y")], ["y"], functions=functions)


def nested_functions(folder: Path) -> Job:
    opsets = [helper.make_opsetid("own", 1)]
    call = helper.make_node("F", ["x0"], ["y"], domain="own")
    function = helper.make_function("own", "F", ["x0"], ["y"], [call], opsets)
    return bench_job(folder, [call], ["y"], functions=[function])


def negation(*shape: int) -> Callable[[Path], Job]:
    nodes = [helper.make_node("Neg", ["x0"], ["y"])]
    return lambda folder: bench_job(folder, nodes, ["y"], shape=shape)


def vast_resize(folder: Path) -> Job:
    sizes = helper.make_tensor("sizes", onnx.TensorProto.INT64, [4], [1, 8, 1 << 29, 1 << 10])
    return bench_job(
        folder, [helper.make_node("Resize", ["x0", "", "", "sizes"], ["y"])], ["y"], [sizes]
    )


def npy_file(folder: Path) -> Job:
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1000000000000,)}\n"
    file = written(folder / "x.npy", b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header)
    return Job([*negation(1)(folder).arguments, "--input", f"x0={file}"])


def schema(value: object) -> Callable[[Path], Job]:
    return lambda folder: with_schema(folder, value)


def completion(**fields: object) -> Callable[[Path], Job]:
    return lambda folder: request(folder, "completions", {"prompt": "a"} | fields)


def endless_references(count: int) -> object:
    links = {f"{n}": {"$ref": f"#/$defs/{n + 1}"} for n in range(count)}
    return {"$ref": "#/$defs/0", "$defs": links | {f"{count}": {}}}


NESTED = json.loads("[" * 200 + "]" * 200)
SQUARED = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
DOUBLED = (
    "{% set n = namespace(s='a') %}{% for _ in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}"
)

OVERSIZED: dict[str, tuple[Callable[[Path], Job], str]] = {
    "GGUF header": (gguf_header, "more than 268435456 bytes"),
    "safetensors header": (safetensors_header, "not a safetensors file"),
    "JSON file": (json_file, "limit of 268435456"),
    "JSON nesting": (tokenizer_file('{"a":' + "[" * 10 * MEBIBYTE), "64"),
    "token id": (
        tokenizer_file('{"model": {"type": "BPE", "vocab": {"a": 2000000000}}}'),
        "below 4194304",
    ),
    "prompt file": (
        lambda folder: Job(["tokenize", tiny_model(folder)], body="a " * 33 * MEBIBYTE),
        "64.0 MiB",
    ),
    "prompt in a context": (
        lambda folder: Job(
            ["run", tiny_model(folder), "--context", 4096], body="a " * 30 * MEBIBYTE
        ),
        "context holds",
    ),
    "template source": (template("a" * 2 * MEBIBYTE), "limit"),
    "template nesting": (template("{{" + "(" * 100_000 + ")" * 100_000 + "}}"), "deep"),
    "template recursion": (template("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "deep"),
    "template range": (template("{{ range(1000000000) }}"), "range"),
    "template string": (template(DOUBLED), "MiB"),
    "template steps": (template(SQUARED), "steps|memory"),
    "graph nodes": (doubling_functions, "nodes"),
    "graph nesting": (nested_functions, "64"),
    "tensor axes": (negation(*[1] * 9), "8"),
    "tensor size": (negation(1 << 20, 1 << 20), "memory"),
    "result size": (vast_resize, "not enough memory for a result"),
    "npy size": (npy_file, "x.npy"),
    "schema nesting": (schema({"const": NESTED}), "64"),
    "schema keys": (lambda folder: properties(folder, 100_000), "4096"),
    "schema references": (schema(endless_references(1000)), "128"),
    "schema alternatives": (
        schema({"allOf": [{"anyOf": [{"minimum": n}, {"maximum": n}]} for n in range(40)]}),
        "1024",
    ),
    "schema pattern": (schema({"type": "string", "pattern": "^[ab]*a[ab]{30}$"}), "states|complex"),
    "schema transitions": (schema({"enum": words(200_000)}), "large"),
    "request body": (completion(prompt="a" * 17 * MEBIBYTE), "^413"),
    "request nesting": (completion(stop=NESTED), "64"),
    "request values": (completion(prompt=[1] * 4_000_000), "1000000"),
    "request prompt": (completion(prompt="a " * 7 * MEBIBYTE), "context"),
    "messages": (lambda folder: messages(folder, 20_000), "16384"),
    "tools": (lambda folder: tools(folder, 600), "512"),
    "choices": (completion(n=1000), "128"),
    "stop strings": (completion(stop=words(100)), "64"),
}
