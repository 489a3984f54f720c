"""Bad options, hosts, programs and inputs give a message, and leave the process running."""

import copy
import importlib.metadata
import json
import struct
import zlib
from random import Random

import pytest
import torch
from delegation import Delegated, Function, load, random
from executorch.runtime import Runtime
from executorch_idaten import IdatenPartitioner, _graph, _native
from torch import nn

MAGIC = b"IDATENET"


@pytest.fixture(scope="module")
def delegated():
    def function(ids, embedding, convolution, linear):
        y = nn.functional.max_pool2d(convolution(embedding(ids)).relu(), 2)
        return linear(y.flatten(1)[:, 1:]).softmax(-1)

    layers = nn.Embedding(10, 6), nn.Conv2d(2, 4, 3), nn.Linear(15, 3)
    return Delegated(Function(function, *layers), (torch.ones(1, 2, 6, dtype=torch.long),))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 11}, "no option 'speed'"),
        ({"least_work": -1}, "least_work must be a whole number"),
        ({"native_f16": "maybe"}, "must be true or false"),
        ({"slow_operators": 2}, "must be true or false"),
    ],
)
def test_a_bad_option(options, message):
    with pytest.raises(ValueError, match=message):
        IdatenPartitioner(**options)


def test_a_good_option_reaches_the_runtime():
    inputs = (random(2, 8),)
    Delegated(nn.Linear(8, 8), inputs, native_f16=True).assert_matches_torch(inputs)


def test_a_run_time_option(capfd):
    with pytest.raises(RuntimeError):
        Runtime.get().backend_registry.set_option("IdatenBackend", {"threads": 2})
    assert "no run-time option 'threads'" in capfd.readouterr().err


def test_another_version_of_the_host(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "0.7.0+cpu")
    with pytest.raises(ImportError, match=r"built for ExecuTorch 1\.\d+, but 0\.7\.0\+cpu is"):
        _native._load()


@pytest.mark.parametrize(
    ("place", "message"),
    [(0, "no header"), (8, "version 3 of"), (12, "checksum"), (20, "checksum"), (2000, "checksum")],
)
def test_a_damaged_program(delegated, capfd, place, message):
    damaged = bytearray(delegated.buffer)
    damaged[damaged.index(MAGIC) + place] ^= 2
    with pytest.raises(RuntimeError):
        load(bytes(damaged))
    assert message in capfd.readouterr().err


def test_an_index_out_of_range(delegated, capfd):
    ids = torch.ones(1, 2, 6, dtype=torch.long)
    with pytest.raises(RuntimeError):
        delegated.method.execute((ids * 10,))
    assert "Idaten: " in capfd.readouterr().err
    delegated.method = load(delegated.buffer)
    delegated.assert_matches_torch((ids,))


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


def test_a_wrong_graph_with_a_right_checksum(delegated):
    blob = delegated.buffer[delegated.buffer.index(MAGIC) :]
    (size,) = struct.unpack_from("<Q", blob, 16)
    description, constants = json.loads(blob[24 : 24 + size]), blob[24 + size :]
    _native.check(_graph.seal(description, [constants]))
    values = [None, -1, 0, 1, 3, 2**40, -(2**63), "", "int8", [], [0], {"tensor": 0}, {"real": "x"}]
    choose = Random(0).choice
    refusals = 0
    for _ in range(2000):
        changed = copy.deepcopy(description)
        parent, key = choose(list(leaves(changed)))
        parent[key] = choose(values)
        try:
            _native.check(_graph.seal(changed, [constants]))
        except ValueError:
            refusals += 1
    assert refusals > 1000


def test_version_one_of_the_format_stays_readable():
    text = b"""{"tensors": [{"name": "x", "type": "float32", "shape": [null, 1]},
        {"name": "w", "type": "float32", "shape": [1], "offset": 0, "size": 4, "bits": 8},
        {"name": "y", "type": "float32", "shape": [null, 1]}],
      "nodes": [{"name": "y", "type": "aten.add.Tensor", "outputs": [2],
        "arguments": [{"tensor": 0}, {"tensor": 1}, {"real": "0.5"}]}],
      "inputs": [{"tensor": 0, "order": [0, 1]}], "outputs": [{"tensor": 2, "order": [0, 1]}]}"""
    body = struct.pack("<Q", len(text)) + text + struct.pack("<f", 3)
    blob = MAGIC + struct.pack("<II", 1, zlib.crc32(body)) + body
    _native.check(blob)
    for size in range(len(blob)):
        with pytest.raises(ValueError, match="damaged"):
            _native.check(blob[:size])
