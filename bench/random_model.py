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
from bench.shapes import SHAPES, Shape, add_hyperparameters, layer_dimensions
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
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: TensorType

    @property
    def size(self) -> int:
        block_length, block_size = GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // block_length * block_size


# These make attention and the output about as peaked as a trained model's. Flat attention would
# average the positions together, and give nearly the same logits at each. The last keeps Gemma,
# which magnifies its tied embedding, from only repeating its input.
NORM_GAINS = {"attn_q_norm": 2.0, "output_norm": 3.0, "post_ffw_norm": 4.0}
# The matrices that quantisers leave alone.
FLOAT_MATRICES = ("ffn_gate_inp", "ssm_conv1d")
# Random layers make all tokens' activations alike, and a router would send them to the same few
# experts. An embedding of this deviation keeps them apart. It also steadies delta-nets, which would
# magnify the rounding of activations to 0.3 nats in any engine, and so hide a fault.
STRONG_EMBEDDING_DEVIATION = 2.0
# Of the logarithms of a router's rows' lengths. It gives the busiest experts 3 to 5 times
# their share of the tokens, and leaves some nearly idle.
ROUTER_SKEW = 0.25


def list_tensors(shape: Shape, mix: TypeMix) -> list[Tensor]:
    def type_of(name: str, dims: tuple[int, ...], index: int) -> TensorType:
        module = name.split(".")[0].removesuffix("_exps")
        if len(dims) == 1 or module in FLOAT_MATRICES:
            return TensorType.F32
        return mix.layer_type(module, dims[-1], index, shape.layers)

    table, head_type = (shape.vocabulary, shape.hidden), mix.head_type(shape.hidden)
    tables = [Tensor("token_embd.weight", table, head_type)]
    if shape.experts:
        tables.append(Tensor("output.weight", table, head_type))
    return [
        *tables,
        Tensor("output_norm.weight", (shape.hidden,), TensorType.F32),
        *(
            Tensor(f"blk.{i}.{name}", dims, type_of(name, dims, i))
            for i in range(shape.layers)
            for name, dims in layer_dimensions(shape, i).items()
        ),
    ]


def random_data(tensor: Tensor, shape: Shape, random: np.random.Generator) -> NDArray[Any]:
    module = tensor.name.removesuffix(".weight").split(".")[-1]
    deviation = tensor.shape[-1] ** -0.5  # Keeps the scale of the activations through a matmul.
    if module == "ssm_a":
        # The heads' memories last from about one token to a thousand.
        return -(10 ** random.uniform(-3, 0, tensor.shape)).astype(np.float32)
    if len(tensor.shape) == 1:
        gain = np.full(tensor.shape, NORM_GAINS.get(module, 1.0))
        if module == "output_norm" and shape.delta_net:
            # The head is that embedding. Random signs keep it from only repeating its input.
            gain *= random.choice([-1, 1], tensor.shape) * deviation / STRONG_EMBEDDING_DEVIATION
        return np.asarray(gain * random.uniform(0.8, 1.2, tensor.shape), np.float32)
    if module == "ffn_gate_inp":
        lengths = random.lognormal(0, ROUTER_SKEW, (tensor.shape[0], 1))
        return (lengths * random.normal(0, deviation, tensor.shape)).astype(np.float32)
    if module == "token_embd" and (shape.experts or shape.delta_net):
        deviation = STRONG_EMBEDDING_DEVIATION
    return random_matrix(tensor.type, math.prod(tensor.shape), deviation, random)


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


def write_header(
    path: Path, shape: Shape, mix: TypeMix, template: str = CHAT_TEMPLATE
) -> GGUFWriter:
    """Writes all but the tensors' data, which the returned writer takes in list_tensors' order."""
    writer = GGUFWriter(path, shape.architecture)
    writer.add_name(f"{shape.architecture} with random weights")
    writer.add_file_type(mix.file_type)
    writer.add_quantization_version(GGML_QUANT_VERSION)
    add_hyperparameters(writer, shape)
    add_tokenizer(writer, shape.vocabulary)
    writer.add_chat_template(template)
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
        writer.write_tensor_data(random_data(tensor, shape, random))
    writer.close()
    return partial.replace(path)


def cached_model(folder: Path, shape_name: str, type_name: str) -> Path:
    path = folder / f"{shape_name}-{type_name}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_model(path, SHAPES[shape_name], TYPE_MIXES[type_name])
    return path
