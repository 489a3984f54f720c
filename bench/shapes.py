"""The sizes of real models, and the tensors and settings that GGUF files of them have."""

from dataclasses import dataclass

from gguf import GGUFWriter

Dimensions = dict[str, tuple[int, ...]]
# Of Qwen3.5: every fourth layer attends, and the convolutions see four tokens.
ATTENTION_INTERVAL = 4
TAPS = 4


@dataclass(frozen=True)
class Experts:
    """Each is as wide as its model's `feed_forward`."""

    count: int
    chosen: int


@dataclass(frozen=True)
class DeltaNet:
    key_heads: int
    value_heads: int
    head_size: int = 128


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
    architecture: str = "qwen3"  # Or llama, or one of the three below with its own field.
    experts: Experts | None = None  # qwen3moe, whose output head is not tied.
    delta_net: DeltaNet | None = None  # qwen35
    window: int = 0  # gemma3


SHAPES = {
    "qwen3-0.6b": Shape(layers=28, hidden=1024, feed_forward=3072, heads=16),
    "qwen3-4b": Shape(layers=36, hidden=2560, feed_forward=9728, heads=32),
    "smollm2-360m": Shape(32, 960, 2560, 15, 5, 64, 49152, 8192, "llama"),
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 64, 128256, 131072, "llama"),
    # A quarter of the layers, since a peer that repacks holds the weights twice.
    "qwen3-30b-a3b-12-layers": Shape(
        12, 2048, 768, 32, 4, architecture="qwen3moe", experts=Experts(128, 8)
    ),
    "qwen3.5-0.8b": Shape(
        24, 1024, 3584, 8, 2, 256, 248320, 262144, "qwen35", delta_net=DeltaNet(16, 16)
    ),
    "gemma-3-1b": Shape(26, 1152, 6912, 4, 1, 256, 262144, 32768, "gemma3", window=512),
}


def attention_dimensions(shape: Shape) -> Dimensions:
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    gates = queries if shape.delta_net else 0
    norms = () if shape.architecture == "llama" else ("attn_q_norm.weight", "attn_k_norm.weight")
    return {
        "attn_q.weight": (queries + gates, shape.hidden),
        "attn_k.weight": (keys, shape.hidden),
        "attn_v.weight": (keys, shape.hidden),
        **dict.fromkeys(norms, (shape.head_size,)),
        "attn_output.weight": (shape.hidden, queries),
    }


def delta_net_dimensions(net: DeltaNet, hidden: int) -> Dimensions:
    values = net.value_heads * net.head_size
    channels = 2 * net.key_heads * net.head_size + values
    return {
        "attn_qkv.weight": (channels, hidden),
        "attn_gate.weight": (values, hidden),
        "ssm_alpha.weight": (net.value_heads, hidden),
        "ssm_beta.weight": (net.value_heads, hidden),
        "ssm_conv1d.weight": (channels, TAPS),
        "ssm_a": (net.value_heads,),
        "ssm_dt.bias": (net.value_heads,),
        "ssm_norm.weight": (net.head_size,),
        "ssm_out.weight": (hidden, values),
    }


def feed_forward_dimensions(shape: Shape) -> Dimensions:
    widening, narrowing = (shape.feed_forward, shape.hidden), (shape.hidden, shape.feed_forward)
    matrices = {"ffn_gate": widening, "ffn_up": widening, "ffn_down": narrowing}
    if shape.experts is None:
        return {f"{name}.weight": dims for name, dims in matrices.items()}
    return {
        "ffn_gate_inp.weight": (shape.experts.count, shape.hidden),
        **{f"{name}_exps.weight": (shape.experts.count, *dims) for name, dims in matrices.items()},
    }


def layer_dimensions(shape: Shape, index: int) -> Dimensions:
    """By the names that follow blk.INDEX."""
    norms = {
        "qwen35": ("post_attention_norm",),
        "gemma3": ("post_attention_norm", "ffn_norm", "post_ffw_norm"),
    }.get(shape.architecture, ("ffn_norm",))
    return {
        "attn_norm.weight": (shape.hidden,),
        **(
            delta_net_dimensions(shape.delta_net, shape.hidden)
            if shape.delta_net and (index + 1) % ATTENTION_INTERVAL
            else attention_dimensions(shape)
        ),
        **{f"{name}.weight": (shape.hidden,) for name in norms},
        **feed_forward_dimensions(shape),
    }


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
    if shape.window:
        writer.add_sliding_window(shape.window)
    if shape.experts:
        writer.add_expert_count(shape.experts.count)
        writer.add_expert_used_count(shape.experts.chosen)
        writer.add_expert_feed_forward_length(shape.feed_forward)
    if net := shape.delta_net:
        writer.add_rope_dimension_count(shape.head_size // 4)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_full_attention_interval(ATTENTION_INTERVAL)
        writer.add_ssm_conv_kernel(TAPS)
        writer.add_ssm_state_size(net.head_size)
        writer.add_ssm_group_count(net.key_heads)
        writer.add_ssm_time_step_rank(net.value_heads)
        writer.add_ssm_inner_size(net.value_heads * net.head_size)
