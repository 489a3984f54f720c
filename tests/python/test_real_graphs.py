"""On real ONNX models, Idaten's outputs are those of ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import pytest

from bench.graphs import runners
from bench.graphs.agreement import TOLERANCE, relative_error
from bench.graphs.zoo import DEFAULT_FOLDER, MODELS, cached_model, is_cached
from commands import json_output
from conftest import hub_refusal

pytestmark = pytest.mark.full

FOLDER = Path(os.environ.get("IDATEN_ONNX_DIR", DEFAULT_FOLDER))
# Far above the tolerance, so that an engine which ignores its input cannot pass.
CLEARLY_DIFFERENT = 0.05


def model_path(model):
    needs_hub = model.repository and not is_cached(FOLDER, model)
    if needs_hub and (reason := hub_refusal(model.repository, model.file)):
        pytest.skip(f"{model.repository} is not available: {reason}")
    return cached_model(FOLDER, model)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_outputs_are_onnx_runtimes(name, threads):
    model = MODELS[name]
    path = model_path(model)
    ours, theirs = runners.idaten()(path, threads), runners.onnx_runtime()(path, threads)

    cases = [model.inputs(0), model.inputs(1)]
    if model.other_length:
        # One session shrinks and then grows again.
        cases.insert(1, model.inputs(2, model.other_length))
    for inputs in cases:
        assert relative_error(ours(inputs), theirs(inputs)) <= TOLERANCE


@pytest.mark.parametrize("name", MODELS)
def test_different_inputs_give_clearly_different_outputs(name):
    model = MODELS[name]
    path = model_path(model)
    run = runners.idaten()(path, 1)
    first, second = run(model.inputs(0)), run(model.inputs(1))
    for output in first:
        a, b = first[output].ravel(), second[output].ravel()
        common = min(a.size, b.size)  # The length of speech depends on the phonemes.
        difference = np.abs(a[:common] - b[:common]).max()
        assert difference > CLEARLY_DIFFERENT * np.abs(a).max(), output


@pytest.mark.parametrize("name", MODELS)
def test_the_workspace_is_near_the_largest_live_set(idaten, tmp_path, name):
    options = []
    for index, (key, values) in enumerate(MODELS[name].inputs(0).items()):
        np.save(tmp_path / f"{index}.npy", values)
        options += ["--input", f"{key}={tmp_path / f'{index}.npy'}"]
    report = json_output(idaten, "inspect", model_path(MODELS[name]), *options)
    assert 0 < report["workspace_bytes"] <= 1.1 * report["largest_live_set_bytes"]


@pytest.mark.parametrize("name", ["mobilenetv3_small", "resnet18", "detector", "minilm"])
def test_the_benchmark_gives_xnnpack_the_same_network(name):
    from bench.graphs.tflite.cache import cached_tflite

    path = model_path(MODELS[name])
    inputs = MODELS[name].inputs(1)
    outputs = runners.xnnpack()(cached_tflite(path, inputs), 1)(runners.channels_last(inputs))
    assert relative_error(outputs, runners.onnx_runtime()(path, 1)(inputs)) <= TOLERANCE
