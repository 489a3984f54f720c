"""Whole models on another system's build, beside this machine's. test-cross.sh runs these."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from commands import quantize, relative_error, score
from disassembly import HOT_LOOPS, linked, loops_of
from small_graphs import assert_close, saved
from target_models import TOO_LARGE, float_cnn, integer_cnn, write_hollow_model
from tiny_models import quantisable, write_model

pytestmark = pytest.mark.cross
BUILD = Path(os.environ.get("IDATEN_CROSS_BUILD_DIR", ""))
TARGET = os.environ.get("IDATEN_CROSS_TARGET", "")
# Each is CPU:CHOSEN, as in that script.
MACHINES = [machine.split(":")[:2] for machine in os.environ.get("IDATEN_MACHINES", "").split()]


@pytest.fixture(params=MACHINES, ids=":".join)
def run_model(request, tmp_path):
    cpu, tier = request.param
    (program,) = BUILD.glob("tests/targets/run_model" + (".js" if TARGET == "wasm" else ""))

    def run(model, values, dtype, check=True):
        values.tofile(tmp_path / "in")
        command = [*shlex.split(os.environ["IDATEN_EMULATOR"]), program, model, "in", "out"]
        environment = os.environ | {"QEMU_CPU": cpu, "IDATEN_ISA": tier.removesuffix("_in_order")}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        if not check:
            return result
        assert result.stdout.decode().strip() == environment["IDATEN_ISA"], result.stderr
        return np.fromfile(tmp_path / "out", dtype)

    return run


def test_a_float_cnn_agrees_with_onnx_runtime(run_model, tmp_path):
    net = float_cnn()
    actual = run_model(saved(net.model(), tmp_path), net.feed["x0"], np.float32)
    assert_close([actual], [net.run_onnx_runtime()[0].ravel()])


def test_an_integer_cnn_gives_this_machines_codes(run_model, tmp_path):
    net = integer_cnn()
    (expected,) = net.run()
    assert len(np.unique(expected)) > 50
    actual = run_model(saved(net.model(), tmp_path), net.feed["x0"], np.uint8)
    np.testing.assert_array_equal(actual, expected.ravel())


@pytest.mark.parametrize("type_name", ["q4_0", "q4_k_m", "q8_0"])
def test_a_quantised_language_model_gives_this_machines_logits(
    idaten, run_model, tmp_path, type_name
):
    folder = write_model(tmp_path / "model", quantisable("qwen3"))
    model = quantize(idaten, folder, tmp_path / "model.gguf", type_name)
    expected = score(idaten, model)
    tokens = np.int32(expected.windows[0][:70])
    actual = run_model(model, tokens, np.float32).reshape(len(tokens), -1)
    # A last bit can tip the rounding of an 8-bit activation.
    assert relative_error(actual, expected.logits[: len(tokens)]) < 0.1


@pytest.mark.skipif(TARGET in ("arm64", "riscv64"), reason="this target has 64-bit addresses")
@pytest.mark.parametrize("size", TOO_LARGE)
def test_a_model_beyond_the_address_space_is_refused(run_model, tmp_path, size):
    model = write_hollow_model(tmp_path / "model.gguf", TOO_LARGE[size])
    result = run_model(model, np.int32([1]), np.float32, check=False)
    assert result.returncode == 1
    assert b"32-bit" in result.stderr


@pytest.mark.parametrize(("tier", "source", "instruction"), HOT_LOOPS.get(TARGET, []))
def test_hot_loops_hold_vector_instructions(tier, source, instruction, tmp_path):
    objects = BUILD.glob(f"**/idaten_*{tier}.dir/**/{source}.cpp.*")
    (path,) = (each for each in objects if each.suffix != ".d")
    if TARGET == "riscv64":
        path = linked(path, tmp_path)
    assert any(instruction in loop for loop in loops_of(path))
