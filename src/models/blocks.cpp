#include "models/blocks.h"

namespace idaten::models {

using ir::Value;

void split_fused_heads(Modules& d, const std::string& name, size_t queries, size_t keys) {
  if (d.has(name + "attn_qkv.weight")) {
    d.split(name + "attn_qkv",
            {{name + "attn_q", queries}, {name + "attn_k", keys}, {name + "attn_v", keys}});
  }
}

Heads project_heads(Decoder& d, Value h, const std::string& name) {
  const size_t queries = d.config().heads * d.config().head_size;
  const size_t keys = d.config().kv_heads * d.config().head_size;
  split_fused_heads(d, name, queries, keys);
  return {d.heads(d.project(h, name + "attn_q", queries)),
          d.heads(d.project(h, name + "attn_k", keys)),
          d.heads(d.project(h, name + "attn_v", keys))};
}

Value self_attention(Decoder& d, Value h, const std::string& name,
                     const AttentionVariant& variant) {
  const Config& config = d.config();
  auto [q, k, v] = project_heads(d, h, name);
  if (variant.needs_qkv_biases) {
    d.require_biases(name, {"attn_q", "attn_k", "attn_v"});
  }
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
