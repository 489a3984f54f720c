"""Bad input gives one line that names the cause, a non-zero exit, and no partial file."""

import os
import re
import signal
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest

from bench.random_model import TYPE_MIXES, Shape, list_tensors, write_header
from bench.random_model import write_model as write_gguf
from commands import assert_error, full_disk, quantize
from tiny_models import FAMILIES, quantisable, random_weights, write_model

SHAPE = Shape(1, 256, 64, heads=2, kv_heads=1, head_size=32, vocabulary=300)
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
INCOMPLETE = "incomplete|truncated"


@pytest.fixture
def file(tmp_path):
    return write_gguf(tmp_path / "model.gguf", SHAPE, TYPE_MIXES["q4_0"])


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "folder")


@pytest.fixture
def assert_refused(idaten, tmp_path):
    """Both running and converting the model fail, and converting leaves nothing behind."""

    def check(model, *patterns, env=None):
        output = tmp_path / "output"
        output.mkdir()
        assert_error(idaten("run", model, "-p", "Hello", env=env, check=False), *patterns)
        convert = ["quantize", model, output / "out.gguf", "--type", "q8_0"]
        assert_error(idaten(*convert, env=env, check=False), *patterns)
        assert list(output.iterdir()) == []

    return check


@pytest.mark.parametrize("command", ["run", "chat", "tokenize", "perplexity", "inspect", "bench"])
def test_a_missing_model(idaten, tmp_path, command):
    result = idaten(command, tmp_path / "absent.gguf", stdin=b"Hello", check=False)
    assert_error(result, "absent.gguf", "no such|not found|not exist")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_folder_that_lacks_a_file(idaten, folder, name):
    (folder / name).unlink()
    assert_error(idaten("run", folder, "-p", "Hello", check=False), name.removeprefix("model."))


def test_a_missing_shard(assert_refused, tmp_path):
    folder = write_model(tmp_path / "folder", shards=3)
    (folder / "model-00002-of-00003.safetensors").unlink()
    assert_refused(folder, "model-00002-of-00003")


def test_a_missing_prompt_file(idaten, file, tmp_path):
    assert_error(idaten("run", file, "-f", tmp_path / "absent.txt", check=False), "absent.txt")


@pytest.mark.parametrize("kept", [10, 2000, -50_000, -1], ids=["header", "metadata", "data", "end"])
def test_a_truncated_gguf(assert_refused, file, kept):
    file.write_bytes(file.read_bytes()[:kept])
    assert_refused(file, "model.gguf", INCOMPLETE)


@pytest.mark.parametrize("kept", [100, -1], ids=["header", "end"])
def test_truncated_safetensors(assert_refused, folder, kept):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    assert_refused(folder, "model.safetensors", INCOMPLETE)


def test_a_truncated_configuration(assert_refused, folder):
    os.truncate(folder / "config.json", 50)
    assert_refused(folder, "config.json")


@pytest.mark.parametrize(
    "content",
    [b"", b"<!DOCTYPE html><title>Sign in</title>", b"PK\x03\x04" + bytes(range(256))],
    ids=["empty", "web page", "archive"],
)
def test_a_foreign_file(assert_refused, file, content):
    file.write_bytes(content)
    assert_refused(file, "model.gguf", "not a GGUF|empty")


def test_an_lfs_pointer_in_place_of_a_gguf(assert_refused, file):
    file.write_text(LFS_POINTER)
    assert_refused(file, "model.gguf", "LFS")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_an_lfs_pointer_in_a_folder(assert_refused, folder, name):
    (folder / name).write_text(LFS_POINTER)
    assert_refused(folder, name, "LFS")


def test_an_unknown_architecture_in_a_gguf(idaten, file):
    file.write_bytes(file.read_bytes().replace(b"qwen3", b"zebra"))
    assert_error(idaten("run", file, "-p", "Hello", check=False), "zebra", "architecture")


def test_an_unknown_architecture_in_a_folder(assert_refused, tmp_path):
    spec = FAMILIES["qwen3"].changed(model_type="zebra", architectures=["ZebraForCausalLM"])
    assert_refused(write_model(tmp_path / "folder", spec), "zebra")


def test_an_unknown_tensor_type(assert_refused, file):
    reader = gguf.GGUFReader(file, "r+")
    tensor = next(tensor for tensor in reader.tensors if tensor.name == "blk.0.ffn_up.weight")
    *_, type_field, _offset = tensor.field.parts
    type_field[0] = 199
    reader.data.flush()
    assert_refused(file, "blk.0.ffn_up.weight", "type", "199")


@pytest.mark.parametrize("wrong", [None, np.zeros((5, 76), np.float32)], ids=["absent", "shape"])
def test_a_tensor_that_does_not_fit_the_configuration(idaten, tmp_path, wrong):
    weights = random_weights(FAMILIES["qwen3"]) | {"model.layers.1.mlp.up_proj.weight": wrong}
    present = {name: values for name, values in weights.items() if values is not None}
    result = idaten("run", write_model(tmp_path, weights=present), "-p", "Hello", check=False)
    assert_error(result, r"1\.(mlp\.up_proj|ffn_up)")


@pytest.mark.parametrize(("options", "limit"), [([], 1024), (["--context", 77], 77)])
def test_a_prompt_longer_than_the_context(idaten, folder, options, limit):
    result = idaten("run", folder, "--raw", "-p", "?" * 1500, *options, check=False)
    assert_error(result, "context", r"\b1500\b", rf"\b{limit}\b")


def test_a_model_larger_than_memory(idaten, tmp_path):
    kib = re.findall(r"(?:Mem|Swap)Total:\s+(\d+)", Path("/proc/meminfo").read_text())
    shape, mix = replace(SHAPE, hidden=8192, feed_forward=65536), TYPE_MIXES["f16"]
    layer_bytes = 3 * shape.hidden * shape.feed_forward * 2
    shape = replace(shape, layers=2 * 1024 * sum(map(int, kib)) // layer_bytes + 1)

    path = tmp_path / "huge.gguf"
    write_header(path, shape, mix).close()
    data_bytes = sum(tensor.size for tensor in list_tensors(shape, mix))
    os.truncate(path, path.stat().st_size + gguf.GGUF_DEFAULT_ALIGNMENT + data_bytes)  # Sparse.
    result = idaten("run", path, "-p", "Hello", check=False)
    path.unlink()
    assert_error(result, "memory", r"\d")


def test_no_network(assert_refused, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, but not listening, so connections are refused.
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": tmp_path / "home",
            "HF_HUB_CACHE": tmp_path / "home/hub",
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }
        assert_refused("hf:owner/name", "connect|network|reach", env=env)
    assert [path for path in tmp_path.glob("home/**/*") if path.is_file()] == []


@pytest.mark.parametrize("kills", [False, True], ids=["refused", "killed"])
def test_a_failed_write_keeps_the_old_output(idaten, idaten_path, folder, tmp_path, kills):
    output = tmp_path / "out.gguf"
    output.write_text("GGUF, old")
    command = [idaten_path, "quantize", folder, output, "--type", "f16"]
    limit = full_disk(50_000, kills)
    result = subprocess.run(command, capture_output=True, preexec_fn=limit, timeout=600)
    if kills:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert_error(result, "out.gguf")
        assert set(tmp_path.iterdir()) == {folder, output}
    assert output.read_text() == "GGUF, old"
    idaten(*command[1:])
    idaten("run", output, "-p", "Hello", "-n", 1)


@pytest.mark.parametrize(
    ("options", "env", "pattern"),
    [
        (["--bogus"], {}, "bogus"),
        (["--quant", "q7"], {}, "q7.*q4_k_m"),
        (["-n", "many"], {}, "many"),
        (["--temp", "-1"], {}, "temp"),
        (["--temp", ""], {}, "temp.*empty"),
        (["--seed", ""], {}, "seed"),
        (["--system", "caf\udce9"], {}, "system.*UTF-8"),
        (["--top-p", "2"], {}, "top.p"),
        ([], {"IDATEN_ISA": "abacus"}, "abacus"),
        ([], {"IDATEN_HALF_PRODUCTS": "fast"}, "fast.*exact, bf16"),
    ],
)
def test_a_bad_option(idaten, file, options, env, pattern):
    assert_error(idaten("run", file, "-p", "Hello", *options, env=env, check=False), pattern)


def test_a_prompt_that_is_not_utf8(idaten, file):
    assert_error(idaten("run", file, "-p", "caf\udce9", check=False), "prompt.*UTF-8")


@pytest.mark.parametrize(
    "words", [["bench", "--trace"], ["perplexity", "--save-logits"], ["inspect", "--memory-plan"]]
)
def test_a_report_never_replaces_a_models_file(idaten, folder, words):
    config = folder / "config.json"
    before = config.read_bytes()
    assert_error(idaten(words[0], folder, words[1], config, stdin=b"a b c", check=False), words[1])
    assert config.read_bytes() == before


def test_an_unknown_command(idaten, file):
    assert_error(idaten("train", file, check=False), "train", "run, chat, serve")


def test_a_prompt_without_its_option(idaten, file):
    assert_error(idaten("run", file, "hello", check=False), "hello", "-p")


@pytest.mark.parametrize("command", ["run", "tokenize"])
def test_a_folder_that_holds_only_a_gguf(idaten, file, command):
    assert_error(idaten(command, file.parent, stdin=b"Hello", check=False), "itself.*model.gguf")


@pytest.mark.parametrize("template", ["{% if %}", "{{ raise_exception('no') }}"])
def test_a_broken_template(idaten, tmp_path, template):
    model = write_model(tmp_path / "zebra", replace(FAMILIES["qwen3"], template=template))
    assert_error(idaten("run", model, "-p", "Hello", check=False), "zebra", "--raw")
    idaten("run", model, "-p", "Hello", "-n", 1, "--raw")


@pytest.mark.parametrize("command", ["run", "perplexity"])
def test_a_token_past_the_embeddings(idaten, tmp_path, command):
    weights = random_weights(FAMILIES["gpt2"])
    weights["transformer.wte.weight"] = weights["transformer.wte.weight"][:100]
    model = write_model(tmp_path, FAMILIES["gpt2"], weights)
    assert_error(idaten(command, model, stdin=b"AA~", check=False), "token 126", "100 embeddings")


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_quantize_replaces_only_a_gguf(idaten, folder, name):
    before = (folder / name).read_bytes()
    result = idaten("quantize", folder, folder / name, "--type", "f16", check=False)
    assert_error(result, name, "not a GGUF")
    assert (folder / name).read_bytes() == before
    for _ in range(2):
        quantize(idaten, folder, folder / "out.gguf", "f16")


@pytest.mark.parametrize(
    ("type_name", "value"),
    [("q4_0", np.nan), ("q8_0", -np.inf), ("f16", np.nan), ("f16", 7e4), ("q4_0", 1e6)],
)
def test_a_weight_that_cannot_be_stored(idaten, tmp_path, type_name, value):
    spec = quantisable("qwen3")
    weights = random_weights(spec)
    weights["model.layers.1.mlp.up_proj.weight"][-1, -1] = value
    model = write_model(tmp_path / "model", spec, weights)
    result = idaten("quantize", model, tmp_path / "out.gguf", "--type", type_name, check=False)
    assert_error(result, "blk.1.ffn_up.weight")
    assert list(tmp_path.iterdir()) == [model]
