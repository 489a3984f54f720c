"""Writes GGUF files with random weights, which cost as much to run as trained ones."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, GGML_QUANT_VERSION, GGUFWriter, TokenType
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

from bench.random_blocks import random_matrix
from bench.type_mixes import TYPE_MIXES, TypeMix
from bench.vocabulary import (
    CHAT_TEMPLATE,
    END_OF_TEXT,
    END_OF_TURN,
    SPECIAL_TOKENS,
    make_vocabulary,
)

__all__ = ["SHAPES", "TYPE_MIXES", "Shape", "cached_model", "write_model"]


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int = 8
    head_size: int = 128
    vocabulary: int = 151936
    context: int = 40960
    architecture: str = "qwen3"  # Or llama.


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: TensorType

    @property
    def size(self) -> int:
        block_length, block_size = GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // block_length * block_size


SHAPES = {
    "qwen3-0.6b": Shape(layers=28, hidden=1024, feed_forward=3072, heads=16),
    "qwen3-4b": Shape(layers=36, hidden=2560, feed_forward=9728, heads=32),
    "smollm2-360m": Shape(32, 960, 2560, 15, 5, 64, 49152, 8192, "llama"),
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 64, 128256, 131072, "llama"),
}
# These make attention and the output about as peaked as a trained model's. Flat attention would
# average the positions together, and give nearly the same logits at each.
NORM_GAINS = {"attn_q_norm": 2.0, "output_norm": 3.0}


def list_tensors(shape: Shape, mix: TypeMix) -> list[Tensor]:
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (shape.hidden,),
        "attn_q": (queries, shape.hidden),
        "attn_k": (keys, shape.hidden),
        "attn_v": (keys, shape.hidden),
        "attn_q_norm": (shape.head_size,),
        "attn_k_norm": (shape.head_size,),
        "attn_output": (shape.hidden, queries),
        "ffn_norm": (shape.hidden,),
        "ffn_gate": (shape.feed_forward, shape.hidden),
        "ffn_up": (shape.feed_forward, shape.hidden),
        "ffn_down": (shape.hidden, shape.feed_forward),
    }
    if shape.architecture == "llama":
        del layer["attn_q_norm"], layer["attn_k_norm"]

    def type_of(name: str, dims: tuple[int, ...], index: int) -> TensorType:
        return mix.layer_type(name, dims[1], index, shape.layers) if dims[1:] else TensorType.F32

    return [
        Tensor("token_embd.weight", (shape.vocabulary, shape.hidden), mix.head_type(shape.hidden)),
        Tensor("output_norm.weight", (shape.hidden,), TensorType.F32),
        *(
            Tensor(f"blk.{i}.{name}.weight", dims, type_of(name, dims, i))
            for i in range(shape.layers)
            for name, dims in layer.items()
        ),
    ]


def random_data(tensor: Tensor, random: np.random.Generator) -> NDArray[Any]:
    if len(tensor.shape) == 1:
        gain = NORM_GAINS.get(tensor.name.split(".")[-2], 1.0)
        return (gain * random.uniform(0.8, 1.2, tensor.shape)).astype(np.float32)
    deviation = tensor.shape[1] ** -0.5  # Keeps the scale of the activations through a matmul.
    return random_matrix(tensor.type, math.prod(tensor.shape), deviation, random)


def add_hyperparameters(writer: GGUFWriter, shape: Shape) -> None:
    writer.add_block_count(shape.layers)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_rope_freq_base(1e6)
    writer.add_layer_norm_rms_eps(1e-6)


def add_tokenizer(writer: GGUFWriter, size: int) -> None:
    vocabulary = make_vocabulary(size)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(vocabulary.tokens)
    writer.add_token_types(
        [TokenType.CONTROL if t in SPECIAL_TOKENS else TokenType.NORMAL for t in vocabulary.tokens]
    )
    writer.add_token_merges([" ".join(pair) for pair in vocabulary.merges])
    writer.add_bos_token_id(vocabulary.tokens.index(END_OF_TEXT))
    writer.add_eos_token_id(vocabulary.tokens.index(END_OF_TURN))
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHAT_TEMPLATE)


def write_header(path: Path, shape: Shape, mix: TypeMix) -> GGUFWriter:
    """Writes all but the tensors' data, which the returned writer takes in list_tensors' order."""
    writer = GGUFWriter(path, shape.architecture)
    writer.add_name(f"{shape.architecture} with random weights")
    writer.add_file_type(mix.file_type)
    writer.add_quantization_version(GGML_QUANT_VERSION)
    add_hyperparameters(writer, shape)
    add_tokenizer(writer, shape.vocabulary)
    for tensor in list_tensors(shape, mix):
        # Any NumPy type but uint8 says that the shape counts elements.
        elements = np.dtype(np.float32)
        writer.add_tensor_info(tensor.name, tensor.shape, elements, tensor.size, tensor.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    return writer


def write_model(path: Path, shape: Shape, mix: TypeMix) -> Path:
    partial = path.with_suffix(".partial")
    random = np.random.default_rng(0)
    writer = write_header(partial, shape, mix)
    for tensor in list_tensors(shape, mix):
        writer.write_tensor_data(random_data(tensor, random))
    writer.close()
    return partial.replace(path)


def cached_model(folder: Path, shape_name: str, type_name: str) -> Path:
    path = folder / f"{shape_name}-{type_name}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_model(path, SHAPES[shape_name], TYPE_MIXES[type_name])
    return path
