// Llama, and the families that differ from it in a detail: Mistral, Qwen2 and Qwen3, and their
// mixtures of experts, Mixtral and Qwen3-MoE.
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"
#include "models/llama_import.h"

namespace idaten::models {
namespace {

using ir::Value;

// A model with experts may still have dense layers.
Value build_with_any_experts(Decoder& d, AttentionVariant variant) {
  const Mixture mixture = read_mixture(d);
  Value x = d.embed(d.tokens(), "token_embd", d.config().vocabulary);
  for (size_t layer = 0; layer < d.config().layers; ++layer) {
    const std::string name = layer_prefix(layer);
    variant.window = d.window(layer);
    if (mixture.experts == 0 || d.has(name + "ffn_down.weight")) {
      x = llama_layer(d, x, name, variant);
    } else {
      x = x + self_attention(d, d.rms_norm(x, name + "attn_norm"), name, variant);
      x = x + mix_experts(d, mixture, name, d.rms_norm(x, name + "ffn_norm"));
    }
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

Value build_llama(Decoder& d) {
  return build_with_any_experts(d, {.pairs = RopePairs::Adjacent});
}

Value build_qwen3_moe(Decoder& d) {
  return build_with_any_experts(d, {.pairs = RopePairs::Halves, .normalises_heads = true});
}

// Qwen keeps its window to some layers, and GGUF does not say which, so a window is refused.
Value build_qwen(Decoder& d, const AttentionVariant& variant) {
  Value x = d.embed(d.tokens(), "token_embd", d.config().vocabulary);
  for (size_t layer = 0; layer < d.config().layers; ++layer) {
    x = llama_layer(d, x, layer_prefix(layer), variant);
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

Value build_qwen2(Decoder& d) {
  return build_qwen(d, {.pairs = RopePairs::Halves, .needs_qkv_biases = true});
}

Value build_qwen3(Decoder& d) {
  return build_qwen(d, {.pairs = RopePairs::Halves, .normalises_heads = true});
}

// Zero for none. Null turns the window off, and so does a list of layers that all attend in full;
// silence leaves the default of transformers.
uint32_t window_of(const FolderConfig& config) {
  const uint32_t fallback = config.mentions("sliding_window") ? 0 : 4096;
  return config.mentions("layer_types/0") ? 0 : config.get("sliding_window", fallback);
}

void import_qwen2(const FolderConfig& config, FolderImport& import) {
  import_like_llama(config, import);
  // Qwen's window covers the layers from max_window_layers on.
  if (config.get("use_sliding_window", false) && window_of(config) != 0 &&
      config.get("max_window_layers", 28U) < config.get<uint32_t>("num_hidden_layers")) {
    if (window_of(config) < config.get<uint32_t>("max_position_embeddings")) {
      config.require("use_sliding_window", false);
    }
    // It can still matter in a context that YaRN stretches, which build_graph knows.
    import.set_count("attention.sliding_window", window_of(config));
  }
}

void import_qwen3(const FolderConfig& config, FolderImport& import) {
  import_qwen2(config, import);
  check_attention_biases(config, import);
}

void import_llama(const FolderConfig& config, FolderImport& import) {
  interleave_rotated_rows(import, import_like_llama(config, import));
  check_attention_biases(config, import);
}

void import_mistral(const FolderConfig& config, FolderImport& import) {
  import_llama(config, import);
  if (const uint32_t window = window_of(config); window != 0) {
    import.set_count("attention.sliding_window", window);
  }
}

void import_mixtral(const FolderConfig& folder, FolderImport& import) {
  const FolderConfig config = folder.with_defaults(R"({
    "num_experts_per_tok": 2, "num_key_value_heads": 8, "num_local_experts": 8,
    "rms_norm_eps": 1e-5, "rope_theta": 1000000})");
  interleave_rotated_rows(import, import_like_llama(config, import, expert_renamings()));
  check_attention_biases(config, import);
  import_mixture(mixture_of(config, "intermediate_size"), import);
  if (const auto window = config.find<uint32_t>("sliding_window")) {
    import.set_count("attention.sliding_window", *window);
  }
}

void import_qwen3_moe(const FolderConfig& folder, FolderImport& import) {
  const FolderConfig config = folder.with_defaults(R"({
    "moe_intermediate_size": 768, "num_experts_per_tok": 8, "num_key_value_heads": 4,
    "num_local_experts": 128, "sliding_window": 4096})");
  import_like_llama(config, import, expert_renamings());
  check_attention_biases(config, import);
  Mixture mixture = mixture_of(config, "moe_intermediate_size");
  mixture.normalised = config.get("norm_topk_prob", false);
  import_mixture(mixture, import);
  if (config.get("use_sliding_window", false) && config.has("sliding_window")) {
    import.set_count("attention.sliding_window", config.get<uint32_t>("sliding_window"));
  }
}

}  // namespace

extern const Family llama = {"llama", "llama", import_llama, build_llama};
extern const Family mistral = {"llama", "mistral", import_mistral, build_llama};
extern const Family mixtral = {"llama", "mixtral", import_mixtral, build_llama};
extern const Family qwen2 = {"qwen2", "qwen2", import_qwen2, build_qwen2};
extern const Family qwen3 = {"qwen3", "qwen3", import_qwen3, build_qwen3};
extern const Family qwen3_moe = {"qwen3moe", "qwen3_moe", import_qwen3_moe, build_qwen3_moe};

}  // namespace idaten::models
