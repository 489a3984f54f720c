"""The ordinary binary on old x86 CPUs, which qemu plays. A newer instruction would kill it."""

import json
import os
import platform
import re
import shutil
import subprocess

import numpy as np
import pytest

import small_graphs as graphs
from commands import json_output, quantize, require, score
from tiny_models import TEXT, quantisable, write_model

TIERS = {"qemu64": "sse2", "Nehalem": "sse4.1", "IvyBridge": "sse4.1", "Haswell": "avx2"}
# It lists AVX2, under an operating system that would not save the registers.
TIERS["Haswell,-xsave"] = "sse4.1"


@pytest.fixture(scope="module")
def emulate(is_sanitized):
    if platform.machine() != "x86_64":
        pytest.skip("the binary is not for x86-64")
    if is_sanitized:
        pytest.skip("qemu cannot map a sanitizer's shadow memory")
    require(shutil.which("qemu-x86_64"), "qemu-user is not installed")

    def on(cpu, program):
        def run(*args, stdin=b"", env=None):
            command = ["qemu-x86_64", "-cpu", cpu, program, *map(str, args)]
            environment = os.environ | {"IDATEN_ISA": ""} | (env or {})
            result = subprocess.run(command, input=stdin, env=environment, capture_output=True)
            assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
            return result

        return run

    return on


@pytest.mark.parametrize(("cpu", "tier"), TIERS.items())
def test_no_cap_leads_above_what_the_cpu_has(emulate, idaten_path, cpu, tier):
    old = emulate(cpu, idaten_path)
    report = json_output(old, "cpu")
    assert report["isa"] == report["supported_isas"][-1] == tier
    assert json_output(old, "cpu", env={"IDATEN_ISA": report["compiled_isas"][-1]})["isa"] == tier


def test_kernel_tests_pass_on_nehalem(emulate, build_dir, tmp_path):
    tests = emulate("Nehalem", build_dir / "tests/kernels/kernels_test")
    tests("--gtest_list_tests", f"--gtest_output=json:{tmp_path}/list.json")
    # These tiers have no crossed products.
    chosen = [
        f"{suite['name']}.{case['name']}"
        for suite in json.loads((tmp_path / "list.json").read_text())["testsuites"]
        for case in suite["testsuite"]
        if re.search(r"\bsse", case.get("value_param", "")) and "Cross" not in case["name"]
    ]
    output = tests("--gtest_brief=1", "--gtest_filter=" + ":".join(chosen)).stdout.decode()
    assert chosen
    assert f"[  PASSED  ] {len(chosen)} tests" in output


@pytest.mark.parametrize("cpu", ["qemu64", "Nehalem"])
def test_a_language_model_gives_its_tiers_logits(emulate, idaten, idaten_path, tmp_path, cpu):
    source = write_model(tmp_path / "source", quantisable("qwen3"))
    model = quantize(idaten, source, tmp_path / "model.gguf", "q4_0")
    options = {"text": TEXT[:80]}
    native = score(idaten, model, env={"IDATEN_ISA": TIERS[cpu]}, **options)
    above = {"IDATEN_ISA": "avx512vnni"}
    emulated = score(emulate(cpu, idaten_path), model, "-t", 2, env=above, **options)
    np.testing.assert_array_equal(emulated.logits, native.logits)


@pytest.mark.parametrize("cpu", ["qemu64", "Nehalem"])
def test_a_convolutional_network_agrees_with_onnx_runtime(emulate, idaten_path, tmp_path, cpu):
    model, image = graphs.classifier(), graphs.random_floats(2, 3, 20, 12)
    np.save(tmp_path / "image.npy", image)
    arguments = ["--input", f"image={tmp_path}/image.npy", "--output-dir", tmp_path]
    emulate(cpu, idaten_path)("infer", graphs.saved(model, tmp_path), *arguments)
    outputs = [np.load(tmp_path / f"{name}.npy") for name in ["logits", "features"]]
    graphs.assert_close(outputs, graphs.onnx_runtime_session(model).run(None, {"image": image}))
