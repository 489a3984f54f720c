// A tiny Qwen3 with random weights and a tied output head.
#pragma once

#include <fmt/core.h>

#include "models/checkpoint.h"
#include "support/random.h"

namespace idaten::testing {

struct ToyDecoder {
  static constexpr uint32_t vocabulary = 101;
  static constexpr uint32_t context = 320;
  static constexpr uint32_t hidden = 64;

  uint32_t layers = 2;
  bool quantised = true;  // In every block format; otherwise in f16 and bf16.
  uint32_t feed_forward = 256;
  uint32_t heads = 4;
  uint32_t kv_heads = 2;
  uint32_t head_size = 24;
  bool has_biases = false;

  models::Checkpoint checkpoint() const {
    models::Checkpoint model;
    model.metadata.set("general.architecture", std::string("qwen3"));
    model.metadata.set("qwen3.block_count", layers);
    model.metadata.set("qwen3.context_length", context);
    model.metadata.set("qwen3.embedding_length", hidden);
    model.metadata.set("qwen3.feed_forward_length", feed_forward);
    model.metadata.set("qwen3.attention.head_count", heads);
    model.metadata.set("qwen3.attention.head_count_kv", kv_heads);
    model.metadata.set("qwen3.attention.key_length", head_size);
    model.metadata.set("qwen3.attention.layer_norm_rms_epsilon", 1e-6F);

    using enum quant::Format;
    Random random;
    const auto add = [&](const std::string& name, const Shape& shape, quant::Format format = F32) {
      const quant::Format as_floats = format == Q8_0 || format == Q6_K ? BF16 : F16;
      model.tensors[name + ".weight"] =
          random.tensor(shape, quantised || format == F32 ? format : as_floats);
      if (has_biases && shape.rank() == 2 && name.starts_with("blk.")) {
        model.tensors[name + ".bias"] = random.tensor({shape[0]}, F32);
      }
    };
    add("token_embd", {vocabulary, hidden}, Q8_0);
    add("output_norm", {hidden});
    for (uint32_t layer = 0; layer < layers; ++layer) {
      const std::string name = fmt::format("blk.{}.", layer);
      add(name + "attn_norm", {hidden});
      add(name + "attn_q", {heads * head_size, hidden}, Q4_0);
      add(name + "attn_k", {kv_heads * head_size, hidden}, Q4_0);
      add(name + "attn_v", {kv_heads * head_size, hidden}, Q8_0);
      add(name + "attn_q_norm", {head_size});
      add(name + "attn_k_norm", {head_size});
      add(name + "attn_output", {hidden, heads * head_size}, Q4_1);
      add(name + "ffn_norm", {hidden});
      add(name + "ffn_gate", {feed_forward, hidden}, Q4_0);
      add(name + "ffn_up", {feed_forward, hidden}, Q4_0);
      add(name + "ffn_down", {hidden, feed_forward}, Q6_K);
    }
    return model;
  }
};

}  // namespace idaten::testing
