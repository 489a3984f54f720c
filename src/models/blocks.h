// The parts of a layer that most families take from Llama. Biases are used wherever a checkpoint
// holds them, and `name` is the layer's prefix.
#pragma once

#include <optional>
#include <string>

#include "models/decoder.h"

namespace idaten::models {

struct AttentionVariant {
  std::optional<RopePairs> pairs;  // Nothing for a layer without positions.
  bool normalises_heads = false;
  bool needs_qkv_biases = false;
  size_t window = 0;
};

// If the layer has attn_qkv, makes attn_q, attn_k and attn_v of it, with these numbers of columns.
void split_fused_heads(Modules& d, const std::string& name, size_t queries, size_t keys);

struct Heads {
  ir::Value queries;
  ir::Value keys;
  ir::Value values;
};

Heads project_heads(Decoder& d, ir::Value h, const std::string& name);

// From the normalised state, through attn_q, attn_k and attn_v, to the result of attn_output.
ir::Value self_attention(Decoder& d, ir::Value h, const std::string& name,
                         const AttentionVariant& variant);

// ffn_down(activation(ffn_gate(h)) * ffn_up(h)). The modules' names may have a suffix.
ir::Value gated_mlp(Modules& d, ir::Value h, const std::string& name, size_t width,
                    UnaryKind activation = UnaryKind::Silu, const std::string& suffix = "");

// Both of those, each after a norm and added to x.
ir::Value llama_layer(Decoder& d, ir::Value x, const std::string& name,
                      const AttentionVariant& variant);

}  // namespace idaten::models
