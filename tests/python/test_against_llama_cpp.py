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
from commands import json_output, quantize, relative_error, score
from peers import (
    REAL_MODELS,
    llama_cpp_logits,
    llama_quantize,
    open_in_llama_cpp,
    transformers_logits,
)
from tiny_models import FAMILIES, TEXT, VARIANTS, quantisable, write_model

pytestmark = pytest.mark.full

ROOT = Path(__file__).resolve().parents[2]
QUANTISED_TYPES = ["q8_0", "q4_0", "q4_1", "q6_k"]
# At the worst position. llama.cpp rounds activations to f16 for f16 weights, and both engines
# round them to 8 bits for quantised ones.
F16_TOLERANCE = 2e-2
QUANTISED_TOLERANCE = 0.15
# llama.cpp ignores a sliding window in the llama architecture, which is Mistral's in GGUF.
WITHOUT_WINDOW = [name for name in FAMILIES if name != "mistral"]


def assert_same_logits(idaten, path, tolerance):
    scores = score(idaten, path)
    assert relative_error(scores.logits, llama_cpp_logits(path, scores.windows)) < tolerance


def tensor_types(path):
    return {tensor.name: tensor.tensor_type for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "mistral"])
def test_llama_cpp_runs_our_f16(idaten, tmp_path, variant):
    folder = write_model(tmp_path / "model", VARIANTS[variant])
    assert_same_logits(
        idaten, quantize(idaten, folder, tmp_path / "f16.gguf", "f16"), F16_TOLERANCE
    )


@pytest.mark.parametrize("type_name", ["q8_0", "q4_0"])
@pytest.mark.parametrize("hidden", [96, 256])
@pytest.mark.parametrize("family", WITHOUT_WINDOW)
def test_llama_cpp_runs_our_quantised_files(idaten, tmp_path, family, hidden, type_name):
    folder = write_model(tmp_path / "model", quantisable(family, hidden))
    ours = quantize(idaten, folder, tmp_path / "ours.gguf", type_name)
    assert_same_logits(idaten, ours, QUANTISED_TOLERANCE)

    f16 = quantize(idaten, folder, tmp_path / "f16.gguf", "f16")
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert tensor_types(ours) == tensor_types(theirs)


@pytest.mark.parametrize("type_name", QUANTISED_TYPES)
@pytest.mark.parametrize("family", WITHOUT_WINDOW)
def test_we_run_what_llama_cpp_quantises(idaten, tmp_path, family, type_name):
    folder = write_model(tmp_path / "model", quantisable(family))
    f16 = quantize(idaten, folder, tmp_path / "f16.gguf", "f16")
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert gguf.GGMLQuantizationType[type_name.upper()] in tensor_types(theirs).values()
    assert_same_logits(idaten, theirs, QUANTISED_TOLERANCE)


@pytest.mark.parametrize("type_name", ["q8_0", "q4_0"])
def test_benchmark_models_have_llama_cpps_type_mix(tmp_path, type_name):
    shape = Shape(16, 256, 512, heads=2, kv_heads=1, vocabulary=300)
    ours = write_gguf(tmp_path / "ours.gguf", shape, TYPE_MIXES[type_name])
    f16 = write_gguf(tmp_path / "f16.gguf", shape, TYPE_MIXES["f16"])
    theirs = llama_quantize(f16, tmp_path / "theirs.gguf", type_name)
    assert tensor_types(ours) == tensor_types(theirs)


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


@pytest.mark.parametrize("type_name", QUANTISED_TYPES)
def test_divergence_is_within_5_percent_of_llama_cpps(
    idaten, real_f16, float_model, long_text, type_name, request, capsys
):
    windows, reference = float_model
    path = llama_quantize(real_f16, real_f16.with_name("quantised.gguf"), type_name)
    ours = divergences(reference, score(idaten, path, text=long_text).logits)
    theirs = divergences(reference, llama_cpp_logits(path, windows))
    path.unlink()

    ratio = ours.mean() / theirs.mean()
    noise = (ours - theirs).std() / np.sqrt(len(ours)) / theirs.mean()
    with capsys.disabled():
        print(
            f"\nKL, {request.node.callspec.id}, {len(ours)} tokens: Idaten {ours.mean():.5f}, "
            f"llama.cpp {theirs.mean():.5f}, ratio {ratio:.3f} +- {noise:.3f}"
        )
    assert ratio <= 1.05
