"""`--weights-cache` never changes a result, and never leaves a wrong or partial file."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import small_graphs as graphs
from commands import assert_error, full_disk, greedy, quantize, score
from tiny_models import quantisable, write_model


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model", quantisable("qwen3"), shards=2)


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "caches").mkdir()
    return tmp_path / "caches/weights"


def stamp(path):
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.exists() else None


@pytest.fixture
def rebuilds(idaten, cache):
    """Checks the logits with the cache, and says whether that wrote the file."""

    def start(model, *args, env=None):
        before = stamp(cache)
        cached = score(idaten, model, "--weights-cache", cache, *args, text="some text", env=env)
        plain = score(idaten, model, *args, text="some text", env=env)
        np.testing.assert_array_equal(cached.logits, plain.logits)
        return stamp(cache) != before

    return start


def change_in_place(path, offset):
    """Keeps the file's size, number and date."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(8))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_every_source_file_belongs_to_the_identity(idaten, folder, rebuilds):
    gguf = quantize(idaten, folder, folder.parent / "model.gguf", "q4_0")
    for model, files in [(gguf, [gguf]), (folder, sorted(folder.glob("*.safetensors")))]:
        assert rebuilds(model)
        assert not rebuilds(model)
        for file in files:
            change_in_place(file, file.stat().st_size // 2)
            assert rebuilds(model)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rope_theta": 123.0}))
    assert rebuilds(folder)


def test_the_isa_the_settings_and_the_shards_belong_to_the_identity(folder, rebuilds):
    assert rebuilds(folder, "-t", 2)
    assert not rebuilds(folder, "-t", 1)
    assert rebuilds(folder, env={"IDATEN_HALF_PRODUCTS": "bf16"})
    assert rebuilds(folder, "--numa", 2)
    assert not rebuilds(folder, "--numa", 2)
    assert rebuilds(folder, "--numa", 2, env={"IDATEN_ISA": "scalar"})


def test_bound_groups_copy_their_shards(folder, rebuilds):
    two_nodes = {"HWLOC_SYNTHETIC": "pack:2 numa:1 core:1 pu:1"}
    assert rebuilds(folder, "--numa", 2, env=two_nodes)
    assert not rebuilds(folder, "--numa", 2, env=two_nodes)


def test_onnx_external_data_belongs_to_the_identity(idaten, tmp_path, cache):
    model, data = tmp_path / "model.onnx", tmp_path / "data"
    onnx.save(graphs.classifier(), model, save_as_external_data=True, location=data.name)
    np.save(tmp_path / "image.npy", graphs.random_floats(1, 3, 8, 8))

    def logits(*args):
        idaten("infer", model, "--input", f"image={tmp_path}/image.npy", "-o", tmp_path, *args)
        return np.load(tmp_path / "logits.npy").tolist()

    first = logits("--weights-cache", cache)
    written = stamp(cache)
    for command in ("inspect", "bench"):
        repeats = ["-r", 1] if command == "bench" else []
        idaten(command, model, "--shape", "image=1x3x8x8", "--weights-cache", cache, *repeats)
    assert logits("--weights-cache", cache) == first == logits()
    assert stamp(cache) == written
    change_in_place(data, data.stat().st_size // 8 * 4)
    assert logits("--weights-cache", cache) == logits() != first


def test_a_draft_model_shares_the_file(idaten, folder, cache):
    draft = quantize(idaten, folder, folder.parent / "draft.gguf", "q8_0")
    greedy(idaten, folder, "-p", "a", "--draft", draft, "--weights-cache", cache)
    written = stamp(cache)
    for model in (folder, draft):
        greedy(idaten, model, "-p", "a", "--weights-cache", cache)
    assert stamp(cache) == written


def test_the_model_is_refused_as_its_own_cache(idaten, folder):
    file = next(folder.glob("*.safetensors"))
    before = file.read_bytes()
    result = idaten("run", folder, "-p", "a", "--weights-cache", file, check=False)
    assert_error(result, file.name, "not a weights cache")
    assert file.read_bytes() == before


def test_a_link_leads_to_the_rebuilt_file(folder, cache, rebuilds):
    target = cache.with_name("target")
    target.touch()
    cache.symlink_to(target)
    assert rebuilds(folder)
    assert cache.is_symlink()


def test_racing_processes_leave_one_whole_file(idaten, folder, cache, rebuilds):
    def answer(*args):
        return greedy(idaten, folder, "-p", "a", "-t", 1, *args, count=4)["logprobs"]

    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: answer("--weights-cache", cache), range(4)))
    assert answers == [answer()] * 4
    assert list(cache.parent.iterdir()) == [cache]
    assert not rebuilds(folder)


@pytest.mark.parametrize("kills", [False, True], ids=["refused", "killed"])
def test_a_write_that_stops_leaves_the_old_file(idaten_path, folder, cache, kills):
    limit_files = full_disk(50_000, kills)
    cache.touch()
    if kills:
        try:
            os.close(os.open(cache.parent, os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            pytest.skip("this file system has no nameless files")
    command = [idaten_path, "run", folder, "-p", "a", "--weights-cache", cache]
    result = subprocess.run(command, capture_output=True, preexec_fn=limit_files, check=False)
    if not kills:
        assert_error(result, "weights: cannot write")
    else:
        assert result.returncode == -signal.SIGXFSZ
    assert list(cache.parent.iterdir()) == [cache]
    assert cache.read_bytes() == b""
    subprocess.run([*command, "-n", "1"], capture_output=True, check=True)
    assert cache.stat().st_size > 50_000


def test_a_new_file_is_private_and_a_rebuilt_one_keeps_its_mode(idaten, folder, cache):
    command = ["run", folder, "-p", "a", "-n", 1, "--weights-cache", cache]
    idaten(*command)
    assert cache.stat().st_mode & 0o777 == 0o600
    cache.chmod(0o640)
    before = cache.stat().st_ino
    idaten(*command, "--numa", 2)
    assert (cache.stat().st_ino != before, cache.stat().st_mode & 0o777) == (True, 0o640)
