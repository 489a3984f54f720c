// Llama, and the families that differ from it in a detail: Mistral, Qwen2 and Qwen3.
#include "models/blocks.h"
#include "models/family.h"
#include "models/llama_import.h"

namespace idaten::models {
namespace {

using ir::Value;

Value build_llama(Decoder& d) {
  Value x = d.embed(d.tokens(), "token_embd", d.config().vocabulary);
  for (size_t layer = 0; layer < d.config().layers; ++layer) {
    x = llama_layer(d, x, layer_prefix(layer),
                    {.pairs = RopePairs::Adjacent, .window = d.window(layer)});
  }
  return d.logits(d.rms_norm(x, "output_norm"));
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

}  // namespace

const Family llama = {"llama", "llama", import_llama, build_llama};
const Family mistral = {"llama", "mistral", import_mistral, build_llama};
const Family qwen2 = {"qwen2", "qwen2", import_qwen2, build_qwen2};
const Family qwen3 = {"qwen3", "qwen3", import_qwen3, build_qwen3};

}  // namespace idaten::models
