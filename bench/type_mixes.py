"""Which type each matrix of a generated model gets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gguf import GGML_QUANT_SIZES, LlamaFileType
from gguf import GGMLQuantizationType as TensorType

# From a layer's index and the number of layers to a wider type, or to None.
Promotion = Callable[[int, int], TensorType | None]

FALLBACKS = {
    TensorType.Q4_K: TensorType.Q5_0,
    TensorType.Q5_K: TensorType.Q5_1,
    TensorType.Q6_K: TensorType.Q8_0,
}


def fitting(wanted: TensorType, columns: int) -> TensorType:
    """A row must be whole blocks."""
    choices = (wanted, FALLBACKS.get(wanted, TensorType.IQ4_NL), TensorType.F16)
    return next(choice for choice in choices if columns % GGML_QUANT_SIZES[choice][0] == 0)


@dataclass(frozen=True)
class TypeMix:
    file_type: LlamaFileType
    matrices: TensorType
    head: TensorType = TensorType.Q6_K  # A tied embedding counts as the output head.
    promotions: Mapping[str, Promotion] = field(default_factory=dict)

    def head_type(self, columns: int) -> TensorType:
        return fitting(self.head, columns)

    def layer_type(self, name: str, columns: int, layer: int, layers: int) -> TensorType:
        promoted = self.promotions[name](layer, layers) if name in self.promotions else None
        return fitting(promoted or self.matrices, columns)


def ends_and_every_third(layer: int, layers: int) -> TensorType | None:
    is_inner = layers // 8 <= layer < 7 * layers // 8
    return None if is_inner and (layer - layers // 8) % 3 != 2 else TensorType.Q6_K


MEDIUM = dict.fromkeys(["attn_v", "attn_qkv", "ffn_down"], ends_and_every_third)
Q3_K_MEDIUM: dict[str, Promotion] = {
    "attn_v": lambda layer, _: TensorType.Q5_K if layer < 2 else TensorType.Q4_K,
    "attn_output": lambda *_: TensorType.Q4_K,
    "ffn_down": lambda layer, layers: TensorType.Q5_K if layer < layers // 16 else TensorType.Q4_K,
}
Q3_K_LARGE: dict[str, Promotion] = dict.fromkeys(Q3_K_MEDIUM, lambda *_: TensorType.Q5_K)
Q4_K_SMALL: dict[str, Promotion] = {
    "attn_v": lambda layer, _: TensorType.Q5_K if layer < 4 else None,
    "ffn_down": lambda layer, layers: TensorType.Q5_K if layer < layers // 8 else None,
}


def uniform_mix(matrices: TensorType) -> TypeMix:
    """Every layer in one type. Only the types narrower than Q6_K get a wider head."""
    names = [f"MOSTLY_{matrices.name}{suffix}" for suffix in ("", "_S", "_MOE")] + ["ALL_F32"]
    file_type = next(LlamaFileType[name] for name in names if name in LlamaFileType.__members__)
    length, size = GGML_QUANT_SIZES[matrices]
    return TypeMix(file_type, matrices, matrices if size >= length else TensorType.Q6_K)


# GGUF has the others for activations and for integers.
WEIGHT_TYPES = [
    kind
    for kind in TensorType
    if kind.name not in {"Q8_1", "Q8_K", "I8", "I16", "I32", "I64", "F64"}
]
# The named mixes are as llama-quantize chooses without an importance matrix.
TYPE_MIXES = {kind.name.lower(): uniform_mix(kind) for kind in WEIGHT_TYPES} | {
    "q3_k_m": TypeMix(LlamaFileType.MOSTLY_Q3_K_M, TensorType.Q3_K, promotions=Q3_K_MEDIUM),
    "q3_k_l": TypeMix(LlamaFileType.MOSTLY_Q3_K_L, TensorType.Q3_K, promotions=Q3_K_LARGE),
    "q4_k_s": TypeMix(LlamaFileType.MOSTLY_Q4_K_S, TensorType.Q4_K, promotions=Q4_K_SMALL),
    "q4_k_m": TypeMix(LlamaFileType.MOSTLY_Q4_K_M, TensorType.Q4_K, promotions=MEDIUM),
    "q5_k_m": TypeMix(LlamaFileType.MOSTLY_Q5_K_M, TensorType.Q5_K, promotions=MEDIUM),
}
