"""What only Qwen3.5 has: the orders of its heads, the forms of its files, and its settings."""

import gguf
import numpy as np
import pytest

from commands import assert_error, json_output, quantize, relative_error, score
from gguf_files import edited, merge_rows
from peers import llama_cpp_logits
from tiny_models import FAMILIES, quantisable, write_model

MERGES = {
    "0.attn_qkv_gate": ["0.attn_qkv", "0.attn_gate"],
    "0.ssm_beta_alpha": ["0.ssm_beta", "0.ssm_alpha"],
    "1.attn_qkv": ["1.attn_q", "1.attn_k", "1.attn_v"],
}


def count(value):
    return value, gguf.GGUFValueType.UINT32


def merge_projections(_, tensors):
    merge_rows(tensors, MERGES)


def add_prediction_layer(settings, tensors):
    settings |= {"qwen35.block_count": count(4), "qwen35.nextn_predict_layers": count(1)}
    tensors |= {n.replace("blk.1.", "blk.3."): w for n, w in tensors.items() if "blk.1." in n}
    norm = tensors["output_norm.weight"]
    tensors |= {"blk.3.nextn.enorm.weight": norm, "blk.3.nextn.hnorm.weight": norm}
    tensors["blk.3.nextn.eh_proj.weight"] = np.zeros((len(norm), 2 * len(norm)), np.float32)


def make_shared_gates_matrices(_, tensors):
    tensors |= {name: data[None] for name, data in tensors.items() if "gate_inp_shexp" in name}


def float_file(idaten, folder, family="qwen35"):
    return quantize(idaten, write_model(folder / "m", FAMILIES[family]), folder / "m.gguf", "f32")


FORMS = [
    ("qwen35", merge_projections),
    ("qwen35", add_prediction_layer),
    ("qwen35moe", make_shared_gates_matrices),
]


@pytest.mark.parametrize(("family", "edit"), FORMS)
def test_other_forms_of_a_file_give_the_same_logits(idaten, tmp_path, family, edit):
    plain = float_file(idaten, tmp_path, family)
    other = edited(plain, tmp_path / "other.gguf", edit)
    assert np.array_equal(score(idaten, other).logits, score(idaten, plain).logits)


@pytest.mark.full
@pytest.mark.parametrize(("family", "edit"), FORMS)
def test_llama_cpp_reads_those_forms_alike(idaten, tmp_path, family, edit):
    other = edited(float_file(idaten, tmp_path, family), tmp_path / "other.gguf", edit)
    scores = score(idaten, other)
    assert relative_error(scores.logits, llama_cpp_logits(other, scores.windows)) < 1e-2


def test_heads_that_share_blocks_of_weights_stay_in_order_and_are_sharded(idaten, tmp_path):
    folder = write_model(tmp_path / "model", quantisable("qwen35"))
    blocks = quantize(idaten, folder, tmp_path / "q6_k.gguf", "q6_k")
    # The same weights as floats, whose heads are grouped otherwise.
    floats = quantize(idaten, blocks, tmp_path / "f32.gguf", "f32")
    text = "The lighthouse keeper kept two clocks."
    logits = score(idaten, blocks, text=text).logits
    assert relative_error(logits, score(idaten, floats, text=text).logits) < 0.1
    assert np.array_equal(score(idaten, blocks, "--numa", 2, text=text).logits, logits)
    assert json_output(idaten, "inspect", blocks, "--numa", 2)["global_waits_per_layer"] == 2


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"attn_output_gate": False}, "attn_output_gate"),
        ({"output_gate_type": "sigmoid"}, "output_gate_type"),
        ({"layer_types": ["linear_attention", "sliding_attention", "mamba"]}, "layer_types/1"),
        ({"full_attention_interval": 0}, "full_attention_interval is 0"),
        ({"full_attention_interval": 3}, "no tensor blk.1.ssm_out"),
        ({"linear_num_key_heads": 4}, "not a multiple of linear_num_key_heads"),
        ({"linear_key_head_dim": 2**31 - 1}, "attn_qkv.weight has the shape|too large|overflow"),
        ({"linear_value_head_dim": 0}, "ssm_out"),
        ({"linear_conv_kernel_dim": 9}, "conv_kernel is 9"),
    ],
    ids=str,
)
def test_a_setting_that_cannot_be_followed_is_named(idaten, tmp_path, settings, pattern):
    spec = FAMILIES["qwen35"]
    folder = write_model(tmp_path / "model", spec.changed(**settings), spec.weights(spec.config))
    assert_error(idaten("run", folder, "-p", "a", check=False), pattern)


def test_a_file_with_rotated_weights_is_refused(idaten, tmp_path):
    def mark(settings, _):
        settings["prism.hadamard.version"] = count(1)

    rotated = edited(float_file(idaten, tmp_path), tmp_path / "rotated.gguf", mark)
    assert_error(idaten("run", rotated, "-p", "a", check=False), "prism.hadamard")
