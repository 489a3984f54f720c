"""Every weight type of the `gguf` package decodes as it does there and runs, whole or split."""

import re
from dataclasses import replace

import gguf
import numpy as np
import pytest
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as TensorType

from bench.random_blocks import dequantize, set_scales
from bench.random_model import TYPE_MIXES, Shape, write_model
from bench.type_mixes import WEIGHT_TYPES, TypeMix
from commands import assert_error, quantize, relative_error, score
from gguf_files import editable, rewrite

SHAPE = Shape(1, 256, 768, heads=4, kv_heads=2, head_size=64, vocabulary=301)
BLOCK_TYPES = [kind.name for kind in WEIGHT_TYPES if GGML_QUANT_SIZES[kind][0] > 1]
MATRIX = "blk.0.ffn_up.weight"
# Of the worst position's logits, which the rounding of activations to 8 bits moves by about 3%.
TOLERANCE = 0.08


@pytest.fixture
def model(tmp_path):
    """Writes a model with every matrix, the embedding included, in one type."""

    def write(name):
        mix = TYPE_MIXES[name.lower()]
        return write_model(tmp_path / "model.gguf", SHAPE, replace(mix, head=mix.matrices))

    return write


def refusal(idaten, path, *patterns):
    assert_error(idaten("run", path, "-p", "Hello", check=False), *patterns)


@pytest.mark.parametrize("name", BLOCK_TYPES)
def test_random_bytes_decode_to_the_same_bits(idaten, model, tmp_path, name):
    path, kind = model(name), TensorType[name]
    with editable(path, MATRIX) as tensor, np.errstate(all="ignore"):
        blocks = tensor.data.reshape(-1, GGML_QUANT_SIZES[kind][1])
        candidates = np.random.default_rng(0).integers(256, size=blocks.shape, dtype=np.uint8)
        largest = abs(dequantize(candidates, kind)).max(axis=1)
        usable = (largest > 1e-36) & (largest < 1e37)  # Workers flush subnormals to zero.
        assert usable.mean() > 0.9
        blocks[usable] = candidates[usable]
        expected = dequantize(np.array(tensor.data), kind)
    with editable(quantize(idaten, path, tmp_path / "f32.gguf", "f32"), MATRIX) as tensor:
        np.testing.assert_array_equal(tensor.data.view(np.uint32), expected.view(np.uint32))


def assert_runs_like_its_floats(idaten, path):
    floats = rewrite(
        path,
        path.with_name("floats.gguf"),
        lambda tensor: (dequantize(tensor.data, tensor.tensor_type), TensorType.F32),
    )
    logits = score(idaten, path, "-t", 1).logits
    assert relative_error(logits, score(idaten, floats).logits) < TOLERANCE
    assert np.array_equal(score(idaten, path, "-t", 2, "--prefill-chunk", 1).logits, logits)


@pytest.mark.parametrize("name", [kind.name for kind in WEIGHT_TYPES])
def test_a_model_runs_like_its_dequantised_weights(idaten, model, name):
    assert_runs_like_its_floats(idaten, model(name))


def test_matrices_that_would_be_fused_may_differ_in_type(idaten, tmp_path):
    types = {"attn_k": "Q3_K", "attn_v": "BF16", "ffn_gate": "IQ4_XS", "ffn_down": "Q5_1"}
    promotions = {name: lambda *_, kind=kind: TensorType[kind] for name, kind in types.items()}
    mix = TypeMix(gguf.LlamaFileType.GUESSED, TensorType.Q4_K, promotions=promotions)
    assert_runs_like_its_floats(idaten, write_model(tmp_path / "model.gguf", SHAPE, mix))


@pytest.mark.parametrize("kind", [kind for kind in TensorType if kind not in WEIGHT_TYPES], ids=str)
def test_the_other_types_are_refused_by_name(idaten, model, kind):
    path = model("F32")
    with editable(path, MATRIX) as tensor:
        tensor.field.parts[-2][0] = kind
    refusal(idaten, path, MATRIX, rf"type {kind.name}\b")


def test_a_row_must_be_whole_blocks(idaten, model):
    path = model("Q4_K")
    with editable(path, MATRIX) as tensor:
        tensor.field.parts[-3][:] = [768 // 2, 256 * 2]
    refusal(idaten, path, "model.gguf", MATRIX, "rows of 384", "Q4_K", "256")


# NVFP4 has no way to write one.
@pytest.mark.parametrize("name", [name for name in BLOCK_TYPES if name != "NVFP4"])
def test_a_scale_must_be_finite(idaten, model, name):
    path, kind = model(name), TensorType[name]
    with editable(path, MATRIX) as tensor, np.errstate(over="ignore"):
        last_block = tensor.data[700:701, -GGML_QUANT_SIZES[kind][1] :]
        set_scales(last_block, kind, np.float32([3e38]))
    refusal(idaten, path, "model.gguf", MATRIX, "not finite", "row 700")


@pytest.mark.parametrize(("name", "word"), [("Q4_1", 1), ("Q5_K", 1), ("Q2_K", -1)])
def test_a_minimum_must_be_finite(idaten, model, name, word):
    path = model(name)
    with editable(path, MATRIX) as tensor:
        tensor.data.view(np.float16)[3, word] = np.nan
    refusal(idaten, path, MATRIX, "not finite", "row 3")


@pytest.fixture
def shards(model, tmp_path):
    """Of 13 tensors. As in many published models, the first shard has only metadata."""
    rewrite(model("Q4_0"), tmp_path / "part.gguf", split_max_tensors=5, small_first_shard=True)
    return sorted(tmp_path.glob("part-*-of-00004.gguf"))


def test_any_shard_stands_for_the_model(idaten, shards, tmp_path):
    whole = score(idaten, tmp_path / "model.gguf")
    assert len(shards) == 4
    for shard in shards:
        assert np.array_equal(score(idaten, shard).logits, whole.logits)
        assert re.fullmatch(rb"\[\d+.*\]\n", idaten("tokenize", shard, stdin=b"Hi").stdout)


def test_quantize_joins_shards_and_overwrites_none(idaten, shards, tmp_path):
    joined = quantize(idaten, shards[1], tmp_path / "joined.gguf", "f16")
    expected = quantize(idaten, tmp_path / "model.gguf", tmp_path / "expected.gguf", "f16")
    assert joined.read_bytes() == expected.read_bytes()
    result = idaten("quantize", shards[0], shards[2], "--type", "f16", check=False)
    assert_error(result, shards[2].name, "itself")


@pytest.mark.parametrize("missing", [0, 3])
def test_a_missing_shard(idaten, shards, missing):
    shards[missing].unlink()
    refusal(idaten, shards[1], shards[missing].name, "missing")


def test_a_truncated_shard(idaten, shards):
    shards[2].write_bytes(shards[2].read_bytes()[:-100])
    refusal(idaten, shards[0], shards[2].name, "incomplete")


def test_a_renamed_shard(idaten, shards):
    refusal(idaten, shards[1].rename(shards[1].with_name("new.gguf")), "new.gguf", "00002-of-00004")


def test_a_shard_in_the_wrong_place(idaten, shards):
    shards[2].write_bytes(shards[1].read_bytes())
    refusal(idaten, shards[0], shards[2].name, "shard 2 of 4.*shard 3 of 4")


@pytest.mark.parametrize(
    ("layers", "size", "index", "pattern"),
    [(2, 8, 2, "24 tensors.*13"), (1, 6, 1, "earlier shard"), (1, 6, 3, "11 tensors, not 13")],
)
def test_a_shard_of_another_set(idaten, shards, tmp_path, layers, size, index, pattern):
    other = write_model(tmp_path / "other.gguf", replace(SHAPE, layers=layers), TYPE_MIXES["q4_0"])
    rewrite(other, tmp_path / "cut.gguf", split_max_tensors=size, small_first_shard=True)
    sorted(tmp_path.glob("cut-*"))[index].replace(shards[index])
    refusal(idaten, shards[0], r"part-0000\d-of-00004", pattern)
