"""Mixtures of experts from the command line: their layouts, their types, and what is refused."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as TensorType

from bench.random_blocks import dequantize, random_matrix
from bench.type_mixes import WEIGHT_TYPES
from commands import assert_error, json_output, quantize, relative_error, score
from families.experts import FAMILIES, in_mxfp4
from gguf_files import read_tensors, rewrite
from peers import llama_cpp_logits, transformers_logits
from tiny_models import TEXT, quantisable, random_weights, write_model

SHORT_TEXT = TEXT[:80]
GPT_OSS = quantisable("gpt-oss", 128)
EXPERTS = "model.layers.1.mlp.experts"


def logits_of(idaten, model, *args):
    return score(idaten, model, *args, text=SHORT_TEXT).logits


def as_stored(tensor):
    return tensor.data, tensor.tensor_type


@pytest.fixture(scope="module")
def wide_file(idaten, tmp_path_factory):
    """One layer in f32, whose experts' rows are whole blocks of every type."""
    folder = tmp_path_factory.mktemp("wide")
    spec = quantisable("qwen3moe").changed(num_hidden_layers=1, moe_intermediate_size=256)
    return quantize(idaten, write_model(folder / "model", spec), folder / "f32.gguf", "f32")


@pytest.fixture(scope="module")
def mxfp4_folders(tmp_path_factory):
    """The same model as MXFP4 pairs, which are dealt out to different shards, and as floats."""
    packed, floats = in_mxfp4(random_weights(GPT_OSS))
    return (
        write_model(tmp_path_factory.mktemp("packed"), GPT_OSS, packed, shards=2),
        write_model(tmp_path_factory.mktemp("floats"), GPT_OSS, floats),
    )


def test_mxfp4_pairs_are_read_and_written_exactly(idaten, mxfp4_folders, tmp_path):
    packed, floats = mxfp4_folders
    copy = read_tensors(quantize(idaten, packed, tmp_path / "copy.gguf", "q4_k_m"))
    expected = read_tensors(quantize(idaten, floats, tmp_path / "floats.gguf", "f32"))
    names = [name for name in expected if name.endswith("_exps.weight")]
    assert len(names) == 9
    for name in names:
        assert copy[name].tensor_type == TensorType.MXFP4
        values = gguf.dequantize(copy[name].data, TensorType.MXFP4)
        np.testing.assert_array_equal(values, expected[name].data)

    logits = logits_of(idaten, packed)
    assert relative_error(logits, logits_of(idaten, floats)) < 0.05
    assert np.array_equal(logits_of(idaten, packed, "--numa", 3), logits)


@pytest.mark.full
def test_mxfp4_means_the_same_to_transformers_and_llama_cpp(idaten, mxfp4_folders, tmp_path):
    import torch
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    packed, floats = in_mxfp4(random_weights(GPT_OSS))
    name = f"{EXPERTS}.down_proj"
    pair = (torch.from_numpy(packed[f"{name}_{half}"]) for half in ("blocks", "scales"))
    assert np.array_equal(convert_moe_packed_tensors(*pair, dtype=torch.float32), floats[name])
    scores = score(idaten, mxfp4_folders[0])
    expected = transformers_logits(mxfp4_folders[1], scores.windows)
    assert relative_error(scores.logits, expected) < 0.05

    folder = write_model(tmp_path / "model", GPT_OSS.changed(**GPT_OSS.for_llama_cpp), packed)
    path = quantize(idaten, folder, tmp_path / "model.gguf", "q8_0")
    assert relative_error(score(idaten, path).logits, llama_cpp_logits(path, scores.windows)) < 0.15


@pytest.mark.parametrize(
    "kind", [kind for kind in WEIGHT_TYPES if gguf.GGML_QUANT_SIZES[kind][0] > 1], ids=repr
)
def test_experts_of_every_type_run_like_their_floats(idaten, wide_file, tmp_path, kind):
    random = np.random.default_rng(0)

    def randomise(tensor):
        if not tensor.name.endswith("_exps.weight"):
            return as_stored(tensor)
        blocks = random_matrix(kind, tensor.data.size, 1 / 16, random)
        return blocks.reshape(*tensor.data.shape[:2], -1), kind

    path = rewrite(wide_file, tmp_path / "blocks.gguf", randomise)
    floats = rewrite(
        path,
        tmp_path / "floats.gguf",
        lambda tensor: (dequantize(tensor.data, tensor.tensor_type), TensorType.F32),
    )
    logits = logits_of(idaten, path)
    assert relative_error(logits, logits_of(idaten, floats)) < 0.05
    assert np.array_equal(logits_of(idaten, path, "--numa", 3, "--prefill-chunk", 1), logits)


@pytest.mark.parametrize("family", ["qwen3moe", "gpt-oss"])
def test_a_gate_and_its_operand_may_differ_in_type(idaten, tmp_path, family):
    def widen_gates(tensor):
        if tensor.name.endswith("ffn_gate_exps.weight"):
            return tensor.data.astype(np.float32), TensorType.F32
        return as_stored(tensor)

    folder = write_model(tmp_path / "model", quantisable(family, 128))
    alike = quantize(idaten, folder, tmp_path / "alike.gguf", "f16")
    mixed = rewrite(alike, tmp_path / "mixed.gguf", widen_gates)
    logits = logits_of(idaten, mixed)
    assert relative_error(logits, logits_of(idaten, alike)) < 2e-3
    for groups in (2, 4):
        assert np.array_equal(logits_of(idaten, mixed, "--numa", groups), logits)


def test_inspect_counts_only_the_chosen_experts(idaten, wide_file):
    tensors = read_tensors(wide_file)
    matrices = {name: t.n_bytes for name, t in tensors.items() if len(t.shape) > 1}
    del matrices["token_embd.weight"]
    expected = sum(size * (3 / 7 if "_exps" in name else 1) for name, size in matrices.items())
    report = json_output(idaten, "inspect", wide_file, "--numa", "off")
    assert expected <= report["read_bytes_per_token"] < 1.05 * expected  # Panels are padded.

    def shares(groups):
        nodes = json_output(idaten, "inspect", wide_file, "--numa", groups, "-t", groups)["nodes"]
        return sorted((node["experts"], node["feed_forward"]) for node in nodes)

    assert shares(4) == [(7, 64)] * 4
    assert shares(9) == [(0, 0)] * 2 + [(1, 256)] * 7


@pytest.mark.parametrize("groups", [1, 2, 9])
def test_the_weights_cache_holds_experts(idaten, wide_file, tmp_path, groups):
    cache, expected = tmp_path / "cache", logits_of(idaten, wide_file)
    stamps = set()
    for _ in range(2):
        cached = logits_of(idaten, wide_file, "--numa", groups, "--weights-cache", cache)
        assert np.array_equal(cached, expected)
        stamps.add(cache.stat().st_ctime_ns)
    assert len(stamps) == 1


def assert_refused(idaten, folder, pattern):
    assert_error(idaten("run", folder, "-p", "Hello", check=False), pattern)


@pytest.mark.parametrize(
    ("family", "settings", "pattern"),
    [
        ("mixtral", {"num_experts_per_tok": 9}, "expert_used_count is 9, of only 8"),
        ("mixtral", {"num_experts_per_tok": 0}, "expert_used_count"),
        ("mixtral", {"num_local_experts": 7}, r"ffn_gate_inp.weight has the shape \[8, 84\]"),
        ("qwen3moe", {"hidden_act": "gelu"}, "hidden_act"),
        ("gpt-oss", {"swiglu_limit": 5.0}, "swiglu_limit"),
        ("gpt-oss", {"intermediate_size": 42}, "each expert needs 84"),
    ],
    ids=str,
)
def test_settings_that_do_not_fit_are_refused(idaten, tmp_path, family, settings, pattern):
    spec = FAMILIES[family]
    folder = write_model(tmp_path / "model", spec.changed(**settings), random_weights(spec))
    assert_refused(idaten, folder, pattern)


@pytest.mark.parametrize(
    ("damage", "pattern"),
    [
        (lambda _: None, "no U8 .*down_proj_scales"),
        (lambda scales: scales[:, 1:].copy(), "down_proj_blocks has the shape"),
        (lambda scales: np.full_like(scales, 255), "down_proj has a scale that is not finite"),
    ],
)
def test_a_damaged_mxfp4_pair_is_refused(idaten, tmp_path, damage, pattern):
    weights, name = in_mxfp4(random_weights(GPT_OSS))[0], f"{EXPERTS}.down_proj_scales"
    if (scales := damage(weights.pop(name))) is not None:
        weights[name] = scales
    assert_refused(idaten, write_model(tmp_path / "model", GPT_OSS, weights), pattern)
