"""The formats of the KV cache, as --kv chooses them."""

import numpy as np

from bench.random_model import TYPE_MIXES, Shape
from bench.random_model import write_model as write_gguf
from commands import json_output, relative_error, score
from tiny_models import FAMILIES, write_model


def test_q8_0_takes_34_bytes_for_the_defaults_64(idaten, tmp_path):
    shape = Shape(1, 64, 64, heads=2, kv_heads=1, head_size=64, vocabulary=1001)
    model = write_gguf(tmp_path / "model.gguf", shape, TYPE_MIXES["q8_0"])

    def kv_bytes(*options):
        return json_output(idaten, "bench", model, "-p", 8, "-n", 0, "-r", 1, *options)["kv_bytes"]

    assert kv_bytes("--kv", "F16") == kv_bytes()
    assert 64 * kv_bytes("--kv", "q8_0") == 34 * kv_bytes()


def test_q8_0_is_near_f16_and_the_same_in_any_chunks(idaten, tmp_path):
    model = write_model(tmp_path, FAMILIES["qwen3"])
    quantised = score(idaten, model, "--kv", "q8_0").logits
    assert 0 < relative_error(quantised, score(idaten, model).logits) < 0.05
    one_by_one = score(idaten, model, "--kv", "q8_0", "--prefill-chunk", 1, "-t", 3).logits
    np.testing.assert_array_equal(one_by_one, quantised)


def test_another_format_is_refused(idaten, tmp_path):
    result = idaten("perplexity", tmp_path, "--kv", "q4_0", check=False)
    assert result.returncode == 2
    assert b"f16,q8_0" in result.stderr
