"""The static Arm64 program of scripts/build-arm64.sh, on CPUs that qemu plays."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import small_graphs as graphs
from commands import assert_error, json_output, quantize, relative_error, score

pytestmark = pytest.mark.arm64

PROGRAM = Path(__file__).resolve().parents[2] / "build/arm64-static/idaten"
TIERS = {"cortex-a53": "neon", "neoverse-n1": "dotprod", "max": "bf16"}
TEXT = "The capital of France is Paris, and that of Italy is Rome."


def on(cpu):
    def run(*args, stdin=b"", env=None, check=True):
        command = ["qemu-aarch64", "-cpu", cpu, PROGRAM, *map(str, args)]
        environment = os.environ | {"IDATEN_ISA": ""} | (env or {})
        result = subprocess.run(command, input=stdin, env=environment, capture_output=True)
        assert result.returncode == 0 or not check, result.stderr.decode(errors="replace")
        return result

    return run


@pytest.fixture(scope="module")
def model(idaten, hub_model, tmp_path_factory):
    source = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    return quantize(idaten, source, tmp_path_factory.mktemp("arm64") / "model.gguf", "q4_0")


def test_it_needs_no_loader_or_library():
    segments = subprocess.check_output(["readelf", "--program-headers", PROGRAM], text=True)
    assert "LOAD" in segments
    assert "INTERP" not in segments
    assert "DYNAMIC" not in segments


@pytest.mark.parametrize(("cpu", "tier"), TIERS.items())
def test_no_cap_leads_above_what_the_cpu_has(cpu, tier):
    assert json_output(on(cpu), "cpu")["isa"] == tier
    assert json_output(on(cpu), "cpu", env={"IDATEN_ISA": "bf16"})["isa"] == tier


def test_every_cpu_gives_a_real_models_logits_with_the_same_bits(idaten, model):
    native = score(idaten, model, text=TEXT).logits
    first, *others = (score(on(cpu), model, "-t", 2, text=TEXT).logits for cpu in TIERS)
    # Sums over lanes differ in their last bits, and rounding activations to int8 magnifies that.
    assert relative_error(first, native) < 0.05
    for logits in others:
        np.testing.assert_array_equal(logits, first)


def test_it_chats(model):
    question = b"Name the capital of France.\n"
    assert b"Paris" in on("neoverse-n1")("chat", model, "--temp", 0, "-n", 8, stdin=question).stdout


@pytest.mark.parametrize("cpu", TIERS)
def test_a_convolutional_network_agrees_with_onnx_runtime(tmp_path, cpu):
    network, image = graphs.classifier(), graphs.random_floats(2, 3, 20, 12)
    np.save(tmp_path / "image.npy", image)
    arguments = ["--input", f"image={tmp_path}/image.npy", "--output-dir", tmp_path]
    on(cpu)("infer", graphs.saved(network, tmp_path), *arguments)
    outputs = [np.load(tmp_path / f"{name}.npy") for name in ["logits", "features"]]
    graphs.assert_close(outputs, graphs.onnx_runtime_session(network).run(None, {"image": image}))


def test_a_download_is_refused_with_the_way_out(tmp_path):
    env = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    result = on("cortex-a53")("inspect", "hf:owner/name", env=env, check=False)
    assert_error(result, "cannot download", "copy it here")
