"""On real models, Idaten's outputs are those of LiteRT and of ONNX Runtime's exact mode."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from bench.graphs.agreement import TOLERANCE, disagreement, relative_error
from bench.graphs.runners import ENGINES, OURS, import_onnx_runtime, reference_runner
from bench.graphs.samples import channels_last
from bench.graphs.zoo import DEFAULT_FOLDER, MODELS, cached_file, is_cached
from commands import json_output
from conftest import hub_refusal

pytestmark = pytest.mark.full

FOLDER = Path(os.environ.get("IDATEN_ONNX_DIR", DEFAULT_FOLDER))
# Far above the tolerance, so that an engine which ignores its input cannot pass.
CLEARLY_DIFFERENT = 0.05
FILES = [f"{name}{suffix}" for name, model in MODELS.items() for suffix in model.suffixes]
VARIANTS = [file for file in FILES if MODELS[Path(file).stem].base]


def model_and_path(file):
    model, suffix = MODELS[Path(file).stem], Path(file).suffix
    needs_hub = model.repository and not is_cached(FOLDER, model, suffix)
    if needs_hub and (reason := hub_refusal(model.repository, model.file)):
        pytest.skip(f"{model.repository} is not available: {reason}")
    return model, cached_file(FOLDER, model, suffix)


def our_runner(path, threads=1):
    (engine,) = (ENGINES[name] for name in OURS if ENGINES[name].suffix == path.suffix)
    return engine.start()(path, threads)


@pytest.mark.parametrize("file", FILES)
def test_outputs_are_those_of_the_formats_own_engine_at_any_thread_count(file):
    model, path = model_and_path(file)
    ours, theirs = [our_runner(path, threads) for threads in (1, 2, 3)], reference_runner(path)

    cases = [(model.inputs_for(path.suffix, 0), model.inputs_for(path.suffix, 1))]
    if model.other_length and path.suffix == ".onnx":
        # One session shrinks and then grows again.
        cases.append((model.inputs(2, model.other_length), model.inputs(3, model.other_length)))
    cases.append(cases[0][::-1])
    for inputs, others in cases:
        alone, *shared = (run(inputs) for run in ours)
        assert disagreement(model.precision, alone, theirs(inputs), partial(theirs, others)) <= 1
        for outputs in shared:
            assert all(outputs[name].tobytes() == alone[name].tobytes() for name in alone)


@pytest.mark.parametrize("file", VARIANTS)
def test_low_precision_costs_no_more_accuracy_than_in_the_formats_own_engine(file):
    model, path = model_and_path(file)
    exact = reference_runner(model_and_path(model.base + path.suffix)[1])
    samples = [model.inputs_for(path.suffix, seed) for seed in range(3)]

    def joined_outputs(run):
        return np.concatenate([value.ravel() for each in samples for value in run(each).values()])

    truth = joined_outputs(exact)
    ours = np.linalg.norm(joined_outputs(our_runner(path)) - truth)
    theirs = np.linalg.norm(joined_outputs(reference_runner(path)) - truth)
    # ONNX Runtime leaves out the rounding to f16 between operators, which the file asks for.
    assert ours <= (4 if file.endswith("f16.onnx") else 1.25) * theirs


@pytest.mark.parametrize("file", FILES)
def test_different_inputs_give_clearly_different_outputs(file):
    model, path = model_and_path(file)
    run = our_runner(path)
    first, second = (run(model.inputs_for(path.suffix, seed)) for seed in (0, 1))
    for output in first:
        a, b = first[output].ravel(), second[output].ravel()
        common = min(a.size, b.size)  # The length of speech depends on the phonemes.
        difference = np.abs(a[:common] - b[:common]).max()
        assert difference > CLEARLY_DIFFERENT * np.abs(a).max(), output


@pytest.mark.parametrize("file", VARIANTS)
def test_the_check_of_a_low_precision_model_refuses_wrong_outputs(file):
    model, path = model_and_path(file)
    run = reference_runner(path)
    right, contrast, stale = (run(model.inputs_for(path.suffix, seed)) for seed in range(3))
    halved = {name: value / 2 for name, value in right.items()}
    for wrong in (stale, halved):
        assert disagreement(model.precision, wrong, right, lambda: contrast) > 1


@pytest.mark.parametrize("file", FILES)
def test_the_workspace_is_near_the_largest_live_set(idaten, tmp_path, file):
    model, path = model_and_path(file)
    options = []
    for index, (key, values) in enumerate(model.inputs_for(path.suffix, 0).items()):
        np.save(tmp_path / f"{index}.npy", values)
        options += ["--input", f"{key}={tmp_path / f'{index}.npy'}"]
    report = json_output(idaten, "inspect", path, *options)
    assert 0 < report["workspace_bytes"] <= 1.1 * report["largest_live_set_bytes"]


@pytest.mark.parametrize(
    "name", ["mobilenetv1_sparse", "mobilenetv3_small", "resnet18", "unet", "detector", "minilm"]
)
def test_the_benchmark_gives_xnnpack_the_same_network(name):
    model, onnx = model_and_path(f"{name}.onnx")
    _, tflite = model_and_path(f"{name}.tflite")
    outputs = reference_runner(tflite)(model.inputs_for(".tflite", 1))
    expected = channels_last(reference_runner(onnx)(model.inputs(1)))
    assert relative_error(outputs, expected) <= TOLERANCE


@pytest.mark.parametrize("optimiser", ["session", "transformers"])
def test_an_encoder_that_onnx_runtime_has_optimised_gives_the_same(tmp_path, optimiser):
    runtime = import_onnx_runtime()
    model, path = model_and_path("minilm.onnx")
    optimised = tmp_path / "optimised.onnx"
    inputs = model.inputs_for(".onnx", 1)
    inputs["attention_mask"][:, -5:] = 0
    if optimiser == "session":
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(optimised)
        runtime.InferenceSession(path, options)
    else:
        from onnxruntime.transformers.optimizer import optimize_model

        optimize_model(str(path), "bert", 12, 384, opt_level=0).save_model_to_file(str(optimised))
    assert b"BiasGelu" in optimised.read_bytes()
    expected = reference_runner(optimised)(inputs)
    assert relative_error(our_runner(optimised)(inputs), expected) <= TOLERANCE
