"""Idaten and llama.cpp run each other's files, and Idaten loses no more accuracy to them."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
import pytest

from bench.logits import kl_divergence
from bench.random_model import TYPE_MIXES, Shape
from bench.random_model import write_model as write_gguf
from bench.type_mixes import WEIGHT_TYPES
from commands import json_output, quantize, relative_error, score
from gguf_files import rewrite
from peers import (
    REAL_MODELS,
    ggml_quantize,
    llama_cpp_logits,
    llama_quantize,
    open_in_llama_cpp,
    transformers_logits,
)
from tiny_models import FAMILIES, TEXT, VARIANTS, quantisable, write_model

pytestmark = pytest.mark.full

ROOT = Path(__file__).resolve().parents[2]
QUANTISED_TYPES = ["q8_0", "q4_0", "q4_1", "q4_k_m", "q6_k"]
BLOCK_TYPES = [kind for kind in WEIGHT_TYPES if gguf.GGML_QUANT_SIZES[kind][0] > 1]
K_MIXES = ["q4_k_m", "q5_k_m", "q6_k"]
# At the worst position. llama.cpp rounds activations to f16 for f16 weights, and both engines
# round them to 8 bits for quantised ones.
F16_TOLERANCE = 2e-2
QUANTISED_TOLERANCE = 0.15


def write_for_llama_cpp(folder, spec):
    return write_model(folder, spec.changed(**spec.for_llama_cpp))


def assert_same_logits(idaten, path, tolerance):
    scores = score(idaten, path)
    assert relative_error(scores.logits, llama_cpp_logits(path, scores.windows)) < tolerance


def tensor_types(path):
    return {tensor.name: tensor.tensor_type for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("variant", VARIANTS)
def test_llama_cpp_runs_our_f16(idaten, tmp_path, variant):
    folder = write_for_llama_cpp(tmp_path / "model", VARIANTS[variant])
    assert_same_logits(
        idaten, quantize(idaten, folder, tmp_path / "f16.gguf", "f16"), F16_TOLERANCE
    )


@pytest.mark.parametrize("type_name", ["q8_0", "q4_0", *K_MIXES])
@pytest.mark.parametrize("hidden", [96, 256])
@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_runs_our_quantised_files(idaten, tmp_path, family, hidden, type_name):
    folder = write_for_llama_cpp(tmp_path / "model", quantisable(family, hidden))
    ours = quantize(idaten, folder, tmp_path / "ours.gguf", type_name)
    assert_same_logits(idaten, ours, QUANTISED_TOLERANCE)

    f16 = quantize(idaten, folder, tmp_path / "f16.gguf", "f16")
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert tensor_types(ours) == tensor_types(theirs)


@pytest.mark.parametrize("type_name", QUANTISED_TYPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_we_run_what_llama_cpp_quantises(idaten, tmp_path, family, type_name):
    folder = write_for_llama_cpp(tmp_path / "model", quantisable(family))
    f16 = quantize(idaten, folder, tmp_path / "f16.gguf", "f16")
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert TYPE_MIXES[type_name].matrices in tensor_types(theirs).values()
    assert_same_logits(idaten, theirs, QUANTISED_TOLERANCE)


@pytest.mark.parametrize("type_name", K_MIXES)
@pytest.mark.parametrize(("family", "layers"), [("gpt2", 12), ("llama", 30), ("llama", 80)])
def test_deep_models_get_llama_cpps_type_mix(idaten, tmp_path, family, layers, type_name):
    sizes = {"n_layer": layers, "n_inner": 256}
    if family == "llama":
        sizes = {"num_hidden_layers": layers, "intermediate_size": 256}
    folder = write_for_llama_cpp(tmp_path / "model", quantisable(family).changed(**sizes))
    f16 = quantize(idaten, folder, tmp_path / "f16.gguf", "f16")
    ours = quantize(idaten, f16, tmp_path / "ours.gguf", type_name)
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert tensor_types(ours) == tensor_types(theirs)


@pytest.mark.parametrize("type_name", ["q8_0", "q4_0", "q3_k_m", "q3_k_l", "q4_k_s", *K_MIXES])
def test_benchmark_models_have_llama_cpps_type_mix(tmp_path, type_name):
    shape = Shape(16, 256, 512, heads=2, kv_heads=1, vocabulary=300)
    ours = write_gguf(tmp_path / "ours.gguf", shape, TYPE_MIXES[type_name])
    f16 = write_gguf(tmp_path / "f16.gguf", shape, TYPE_MIXES["f16"])
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert tensor_types(ours) == tensor_types(theirs)


@pytest.mark.parametrize("type_name", TYPE_MIXES)
def test_both_run_benchmark_models_alike(idaten, tmp_path, type_name):
    shape = Shape(2, 256, 512, heads=2, kv_heads=1, vocabulary=300, architecture="llama")
    path = write_gguf(tmp_path / "model.gguf", shape, TYPE_MIXES[type_name])
    assert_same_logits(idaten, path, QUANTISED_TOLERANCE)


@pytest.fixture(scope="module")
def long_text():
    """About 6,000 tokens of the project's own writing: its documents, then its headers."""
    patterns = ["*.md", "docs/*.md", "src/*/*.h"]
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    text = re.sub(r" +", " ", "\n".join(path.read_text(encoding="utf-8") for path in paths))
    assert len(text) > 20_000
    return text[:20_000]


@pytest.fixture(scope="module", params=REAL_MODELS)
def real_folder(request, hub_model):
    return hub_model(request.param)


@pytest.fixture(scope="module")
def real_f16(idaten, real_folder, tmp_path_factory):
    path = quantize(idaten, real_folder, tmp_path_factory.mktemp("real") / "f16.gguf", "f16")
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def float_model(idaten, real_folder, long_text):
    """The windows of the long text, and their logits with float weights."""
    windows = json_output(idaten, "perplexity", real_folder, stdin=long_text.encode())["windows"]
    return windows, transformers_logits(real_folder, windows)


def test_llama_cpp_reads_our_vocabulary(idaten, real_folder, real_f16):
    text = f"{TEXT}\n\n  Naïve café, 12345 × 韋駄天; it's done.\t🙂"
    expected = json.loads(idaten("tokenize", real_folder, stdin=text.encode()).stdout)
    with open_in_llama_cpp(real_f16) as model:
        assert model.tokenize(text) == expected


def divergences(reference, logits):
    """In pieces, since the whole would take gigabytes in f64."""
    pieces = [slice(start, start + 64) for start in range(0, len(reference), 64)]
    return np.concatenate([kl_divergence(reference[piece], logits[piece]) for piece in pieces])


def assert_ratio(label, ours, theirs, capsys):
    ratio = ours.mean() / theirs.mean()
    noise = (ours - theirs).std() / np.sqrt(len(ours)) / theirs.mean()
    with capsys.disabled():
        print(
            f"\nKL, {label}, {len(ours)} tokens: Idaten {ours.mean():.5f}, "
            f"llama.cpp {theirs.mean():.5f}, ratio {ratio:.3f} +- {noise:.3f}"
        )
    assert ratio <= 1.05


@pytest.mark.parametrize("type_name", QUANTISED_TYPES)
def test_divergence_is_within_5_percent_of_llama_cpps(
    idaten, real_f16, float_model, long_text, type_name, request, capsys
):
    windows, reference = float_model
    path = llama_quantize(real_f16, real_f16.with_name("quantised.gguf"), type_name)
    ours = divergences(reference, score(idaten, path, text=long_text).logits)
    theirs = divergences(reference, llama_cpp_logits(path, windows))
    path.unlink()
    assert_ratio(request.node.callspec.id, ours, theirs, capsys)


@pytest.mark.parametrize("real_folder", REAL_MODELS[:1], indirect=True)
@pytest.mark.parametrize("kind", BLOCK_TYPES, ids=lambda kind: kind.name)
def test_divergence_with_each_type(idaten, real_f16, float_model, long_text, kind, capsys):
    """Only some matrices take the type: a model this small would be noise at one or two bits."""

    def convert(tensor):
        if tensor.name in {f"blk.{layer}.ffn_down.weight" for layer in range(12, 20)}:
            return ggml_quantize(tensor.data, kind), kind
        return tensor.data, tensor.tensor_type

    path = rewrite(real_f16, real_f16.with_name("quantised.gguf"), convert)
    windows = float_model[0][:2]
    reference = float_model[1][: sum(map(len, windows))]
    scores = score(idaten, path, text=long_text[:4500])
    assert scores.windows[:2] == windows
    theirs = divergences(reference, llama_cpp_logits(path, windows))
    path.unlink()
    assert_ratio(kind.name, divergences(reference, scores.logits[: len(reference)]), theirs, capsys)


@pytest.mark.parametrize("type_name", K_MIXES)
def test_our_quantiser_is_no_worse_than_llama_cpps(
    idaten, real_f16, long_text, type_name, request, capsys
):
    def perplexity(path):
        report = json_output(idaten, "perplexity", path, stdin=long_text.encode())
        path.unlink()
        return report["perplexity"]

    path = real_f16.with_name("quantised.gguf")
    ours = perplexity(quantize(idaten, real_f16, path, type_name))
    theirs = perplexity(llama_quantize(real_f16, path, type_name))
    with capsys.disabled():
        print(f"\nPerplexity, {request.node.callspec.id}: ours {ours:.2f}, theirs {theirs:.2f}")
    assert ours <= theirs * 1.005  # About twice the sampling error of a Q6_K file on this text.
