#include "models/blocks.h"

namespace idaten::models {

using ir::Value;

Value self_attention(Decoder& d, Value h, const std::string& name,
                     const AttentionVariant& variant) {
  const Config& config = d.config();
  if (variant.needs_qkv_biases) {
    d.require_biases(name, {"attn_q", "attn_k", "attn_v"});
  }
  Value q = d.heads(d.project(h, name + "attn_q", config.heads * config.head_size));
  Value k = d.heads(d.project(h, name + "attn_k", config.kv_heads * config.head_size));
  const Value v = d.heads(d.project(h, name + "attn_v", config.kv_heads * config.head_size));
  if (variant.normalises_heads) {
    q = d.rms_norm(q, name + "attn_q_norm");
    k = d.rms_norm(k, name + "attn_k_norm");
  }
  if (variant.pairs) {
    q = d.rope(q, *variant.pairs);
    k = d.rope(k, *variant.pairs);
  }
  return d.project(d.attention(q, k, v, variant.window), name + "attn_output", config.hidden,
                   config.heads);
}

Value gated_mlp(Modules& d, Value h, const std::string& name, size_t width, UnaryKind activation,
                const std::string& suffix) {
  const Value gate = unary(activation, d.project(h, name + "ffn_gate" + suffix, width));
  const Value up = d.project(h, name + "ffn_up" + suffix, width);
  return d.project(gate * up, name + "ffn_down" + suffix, d.config().hidden, mlp_segments);
}

Value llama_layer(Decoder& d, Value x, const std::string& name, const AttentionVariant& variant) {
  x = x + self_attention(d, d.rms_norm(x, name + "attn_norm"), name, variant);
  return x + gated_mlp(d, d.rms_norm(x, name + "ffn_norm"), name, d.config().feed_forward);
}

}  // namespace idaten::models
