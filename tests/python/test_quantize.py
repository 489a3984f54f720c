"""What `idaten quantize` writes, read back by the `gguf` package."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as TensorType

from bench.vocabulary import CHAT_TEMPLATE
from commands import assert_error, greedy, quantize, relative_error, score
from gguf_files import read_tensors
from tiny_models import END, FAMILIES, VOCABULARY, quantisable, random_weights, write_model


def decode(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.mark.parametrize(
    ("type_name", "tied", "hidden", "matrices", "output"),
    [
        ("f16", False, 256, "F16", "F16"),
        ("q8_0", False, 256, "Q8_0", "Q8_0"),
        ("q4_0", False, 256, "Q4_0", "Q6_K"),
        ("q4_0", True, 256, "Q4_0", "Q6_K"),
        ("q6_k", False, 96, "Q8_0", "Q8_0"),
        ("q4_0", True, 96, "Q4_0", "Q8_0"),  # Q6_K needs rows that are a multiple of 256.
    ],
)
def test_tensors_have_the_usual_types_and_accuracy(
    idaten, tmp_path, type_name, tied, hidden, matrices, output
):
    spec = quantisable("qwen3", hidden).changed(tie_word_embeddings=tied)
    source = write_model(tmp_path / "source", spec)
    tensors = read_tensors(quantize(idaten, source, tmp_path / "out.gguf", type_name))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, spec.config["num_hidden_layers"])
    weights = {names.get_name(name, [".weight"]): w for name, w in random_weights(spec).items()}
    assert set(tensors) == set(weights)
    for name, weight in weights.items():
        is_output = name == ("token_embd.weight" if tied else "output.weight")
        expected = TensorType["F32" if weight.ndim == 1 else output if is_output else matrices]
        assert tensors[name].tensor_type == expected, name
        if expected == TensorType.Q6_K:  # The package only decodes this type.
            bound = 0.02 * np.linalg.norm(weight)
        else:
            theirs = gguf.dequantize(gguf.quantize(weight, expected), expected)
            bound = 1.001 * np.linalg.norm(theirs - weight)
        assert np.linalg.norm(decode(tensors[name]) - weight) <= bound, name


def test_metadata_describes_the_model(idaten, tmp_path):
    source = write_model(tmp_path / "source", quantisable("qwen3"))
    fields = gguf.GGUFReader(quantize(idaten, source, tmp_path / "out.gguf", "q4_0")).fields
    expected = {
        "general.architecture": "qwen3",
        "general.file_type": gguf.LlamaFileType.MOSTLY_Q4_0,
        "qwen3.block_count": 3,
        "qwen3.context_length": 1024,
        "qwen3.embedding_length": 256,
        "qwen3.feed_forward_length": 352,
        "qwen3.attention.head_count": 4,
        "qwen3.attention.head_count_kv": 2,
        "qwen3.rope.freq_base": 500.0,
        "tokenizer.chat_template": CHAT_TEMPLATE,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.tokens": VOCABULARY.tokens,
        "tokenizer.ggml.merges": [" ".join(pair) for pair in VOCABULARY.merges],
        "tokenizer.ggml.eos_token_id": END,
    }
    assert {key: fields[key].contents() for key in expected} == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_an_f16_file_behaves_like_its_folder(idaten, tmp_path, family):
    folder = write_model(tmp_path / "source", FAMILIES[family])
    file = quantize(idaten, folder, tmp_path / "out.gguf", "f16")
    assert relative_error(score(idaten, file).logits, score(idaten, folder).logits) < 1e-2
    prompts = [greedy(idaten, path, "-p", "Hello")["prompt_tokens"] for path in (file, folder)]
    assert prompts[0] == prompts[1]


@pytest.mark.parametrize("family", ["llama", "gpt2"])  # Their tensors are rearranged for GGUF.
def test_a_gguf_quantises_like_its_folder(idaten, tmp_path, family):
    spec = quantisable(family)
    weights = {name: values.astype(np.float16) for name, values in random_weights(spec).items()}
    folder = write_model(tmp_path / "source", spec, weights)
    f16 = quantize(idaten, folder, tmp_path / "f16.gguf", "f16")
    direct = read_tensors(quantize(idaten, folder, tmp_path / "direct.gguf", "q4_0"))
    indirect = read_tensors(quantize(idaten, f16, tmp_path / "indirect.gguf", "q4_0"))
    assert set(direct) == set(indirect)
    for name in direct:
        np.testing.assert_array_equal(decode(direct[name]), decode(indirect[name]), name)


def test_rows_that_fit_no_block_still_give_a_working_file(idaten, tmp_path):
    folder = write_model(tmp_path / "source")
    file = quantize(idaten, folder, tmp_path / "out.gguf", "q8_0")
    assert relative_error(score(idaten, file).logits, score(idaten, folder).logits) < 1e-2


@pytest.mark.parametrize(
    ("type_name", "usual", "fallback"), [("q4_k_m", "Q4_K", "Q5_0"), ("q5_k_m", "Q5_K", "Q5_1")]
)
def test_a_medium_mix_widens_some_layers(idaten, tmp_path, type_name, usual, fallback):
    source = write_model(tmp_path / "source", quantisable("qwen3").changed(num_hidden_layers=8))
    tensors = read_tensors(quantize(idaten, source, tmp_path / "out.gguf", type_name))
    floats = read_tensors(quantize(idaten, source, tmp_path / "f32.gguf", "f32"))
    expected = {"token_embd.weight": usual, "output.weight": "Q6_K"}
    for layer in range(8):
        is_wider = layer in (0, 3, 6, 7)
        expected[f"blk.{layer}.attn_k.weight"] = usual
        expected[f"blk.{layer}.attn_v.weight"] = "Q6_K" if is_wider else usual
        expected[f"blk.{layer}.ffn_down.weight"] = "Q8_0" if is_wider else fallback  # Rows of 352.
    assert {name: tensors[name].tensor_type.name for name in expected} == expected

    # What llama.cpp's encoders lose of normal values.
    errors = {"Q4_K": 0.0714, "Q5_0": 0.0427, "Q5_1": 0.0379, "Q5_K": 0.0361, "Q6_K": 0.0178}
    for name, tensor in tensors.items():
        weight, limit = floats[name].data, errors.get(tensor.tensor_type.name, 0.0054)
        assert np.linalg.norm(decode(tensor) - weight) < 1.01 * limit * np.linalg.norm(weight)


@pytest.mark.parametrize("type_name", ["q4_0", "Q4_K_M"])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_quantising_on_loading_equals_running_the_file(idaten, tmp_path, family, type_name):
    folder = write_model(tmp_path / "source", quantisable(family))
    expected = score(idaten, quantize(idaten, folder, tmp_path / "out.gguf", type_name)).logits
    assert np.array_equal(score(idaten, folder, "--quant", type_name).logits, expected)
    assert np.array_equal(score(idaten, folder, "--quant", type_name, "--numa", 2).logits, expected)
    assert not np.array_equal(score(idaten, folder).logits, expected)


@pytest.mark.parametrize("command", ["run", "chat", "perplexity", "inspect", "bench"])
def test_quant_refuses_to_quantise_twice(idaten, tmp_path, command):
    folder = write_model(tmp_path / "source", quantisable("qwen3"))
    file = quantize(idaten, folder, tmp_path / "out.gguf", "q8_0")
    result = idaten(command, file, "--quant", "q4_0", stdin=b"Hello", check=False)
    assert_error(result, "out.gguf", "already Q8_0")


def test_the_head_is_more_exact_where_the_last_norm_amplifies(idaten, tmp_path):
    spec = quantisable("qwen3", 512)
    weights = random_weights(spec)
    weights["model.norm.weight"][300] = -15
    source = write_model(tmp_path / "source", spec, weights)
    head = read_tensors(quantize(idaten, source, tmp_path / "out.gguf", "q6_k"))["output.weight"]
    errors = (decode(head) - weights["lm_head.weight"]).std(axis=0)
    assert errors[300] < 0.5 * np.median(errors)
