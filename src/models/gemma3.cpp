// Gemma 3: norms on both sides of attention and of the MLP, and on queries and keys.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/blocks.h"
#include "models/family.h"
#include "models/gemma.h"
#include "models/tensor_views.h"

namespace idaten::models {
namespace {

using ir::Value;

// GGUF has no key for it: scores are divided by the root of this, and the 27B model is known by its
// depth.
size_t gemma3_score_divisor(size_t layers, size_t hidden, size_t heads, size_t head_size) {
  return layers == 62 ? hidden / heads : head_size;
}

Value gemma3_layer(Decoder& d, Value x, const std::string& name, const Rotary& rope,
                   size_t window) {
  const Config& config = d.config();
  const size_t divisor =
      gemma3_score_divisor(config.layers, config.hidden, config.heads, config.head_size);
  Value h = d.rms_norm(x, name + "attn_norm");
  auto [q, k, v] = project_heads(d, h, name);
  q = rope(d.rms_norm(q, name + "attn_q_norm"));
  k = rope(d.rms_norm(k, name + "attn_k_norm"));
  h = d.attend(q, d.cache(k, v, window), {.scale = 1 / std::sqrt(static_cast<float>(divisor))});
  h = d.project(h, name + "attn_output", config.hidden, config.heads);
  x = x + d.rms_norm(h, name + "post_attention_norm");

  h = d.rms_norm(x, name + "ffn_norm");
  h = gated_mlp(d, h, name, config.feed_forward, UnaryKind::GeluTanh);
  return x + d.rms_norm(h, name + "post_ffw_norm");
}

Value build_gemma3(Decoder& d) {
  const Config& config = d.config();
  // Ollama's own files have other keys for RoPE, and a soft cap that the model lacks.
  if (!d.settings().number("rope.freq_base")) {
    fail(ErrorCode::Unsupported,
         "the file has no {}; use the model's folder, or a file from llama.cpp's converter",
         d.settings().name("rope.freq_base"));
  }
  const Rotary global = d.rotary(read_rope(d.settings(), config.head_size), RopePairs::Halves);
  const Rotary local =
      d.rotary(read_rope(d.settings(), config.head_size, windowed_suffix), RopePairs::Halves);
  const bool has_window = d.settings().count("attention.sliding_window").value_or(0) != 0;
  Value x = gemma_embedding(d);
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const Rotary& rope = has_window && d.is_windowed(layer, gemma_period) ? local : global;
    x = gemma3_layer(d, x, layer_prefix(layer), rope, d.window(layer, gemma_period));
  }
  return gemma_logits(d, x);
}

// Those of transformers, which the multimodal models' files rely on.
constexpr std::string_view gemma3_defaults = R"({
  "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "max_position_embeddings": 131072, "query_pre_attn_scalar": 256, "sliding_window": 4096,
  "rope_theta": 1000000})";

void import_gemma3(const FolderConfig& config, FolderImport& import) {
  const FolderConfig text = config.text().with_defaults(gemma3_defaults);
  const uint32_t head_size = import_gemma(config, text, import);
  text.require("use_bidirectional_attention", false);
  import_gemma_attention(text, import, gemma_layer_kinds(text, import), {head_size, head_size});

  // A folder holds a norm's weights less one.
  import.transform("norm.weight", [](const quant::StoredTensor& tensor) {
    return mapped(tensor, [](float weight) { return weight + 1; });
  });
  // The queries' norm makes up for a scale that is not the one GGUF implies.
  const auto scalar = text.get<double>("query_pre_attn_scalar");
  if (!(scalar > 0)) {
    fail(ErrorCode::InvalidFile, "in config.json, {} is {}; it must be positive",
         text.name("query_pre_attn_scalar"), scalar);
  }
  const size_t implied = gemma3_score_divisor(
      text.get<uint32_t>("num_hidden_layers"), text.get<uint32_t>("hidden_size"),
      std::max(text.get<uint32_t>("num_attention_heads"), 1U), head_size);
  const auto gain = static_cast<float>(std::sqrt(implied / scalar));
  import.transform("attn_q_norm.", [=](const quant::StoredTensor& tensor) {
    return mapped(tensor, [=](float weight) { return weight * gain; });
  });
}

}  // namespace

extern const Family gemma3 = {"gemma3", "gemma3", import_gemma3, build_gemma3};
extern const Family gemma3_text = {"gemma3", "gemma3_text", import_gemma3, build_gemma3};

}  // namespace idaten::models
