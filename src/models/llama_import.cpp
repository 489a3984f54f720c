#include "models/llama_import.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "models/rope_import.h"

namespace idaten::models {
namespace {

constexpr auto llama_renamings = std::to_array<Renaming>({
    {"embed_tokens", "token_embd"},
    {"layers.#.input_layernorm", "blk.#.attn_norm"},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q"},
    {"layers.#.self_attn.k_proj", "blk.#.attn_k"},
    {"layers.#.self_attn.v_proj", "blk.#.attn_v"},
    {"layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
    {"layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output"},
    {"layers.#.self_attn.rotary_emb", ""},
    {"layers.#.post_attention_layernorm", "blk.#.ffn_norm"},
    {"layers.#.mlp.gate_proj", "blk.#.ffn_gate"},
    {"layers.#.mlp.up_proj", "blk.#.ffn_up"},
    {"layers.#.mlp.down_proj", "blk.#.ffn_down"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
});

constexpr std::array towers = {"audio_tower",     "embed_audio",  "embed_vision",         "visual",
                               "vision_embedder", "vision_tower", "multi_modal_projector"};

// transformers lets any model see later tokens, or change settings for one layer. The sizes of
// heads are Gemma 4's to read, and elsewhere the tensors' shapes give them away.
void refuse_common_options(const FolderConfig& config) {
  config.require("is_causal", true);
  for (const std::string& layer : config.keys("per_layer_config")) {
    const std::string section = "per_layer_config/" + layer;
    for (const std::string& key : config.keys(section)) {
      if (key != "head_dim" && key != "num_key_value_heads") {
        config.require_unset(formatted("{}/{}", section, key));
      }
    }
  }
}

}  // namespace

uint32_t import_sizes(const FolderConfig& config, FolderImport& import) {
  refuse_common_options(config);
  const auto hidden = config.get<uint32_t>("hidden_size");
  const auto heads = config.get<uint32_t>("num_attention_heads");
  const auto head_size = config.get("head_dim", hidden / std::max(heads, 1U));
  config.require_multiple("num_attention_heads", "num_key_value_heads");
  if (!config.find<uint32_t>("head_dim")) {
    config.require_multiple("hidden_size", "num_attention_heads");
  }
  import.set_count("block_count", config.get<uint32_t>("num_hidden_layers"));
  import.set_count("context_length", config.get<uint32_t>("max_position_embeddings"));
  import.set_count("embedding_length", hidden);
  if (config.find<uint32_t>("intermediate_size") || !config.mentions("moe_intermediate_size")) {
    import.set_count("feed_forward_length", config.get<uint32_t>("intermediate_size"));
  }
  import.set_count("attention.head_count", heads);
  import.set_count("attention.head_count_kv", config.get("num_key_value_heads", heads));
  import.set_count("attention.key_length", head_size);
  import.set_count("attention.value_length", head_size);
  import.set_number("attention.layer_norm_rms_epsilon", config.get("rms_norm_eps", 1e-6));
  return head_size;
}

void import_tensors(FolderImport& import, std::span<const Renaming> own) {
  for (const char* tower : towers) {
    import.drop(formatted("{}.", tower));
    import.drop(formatted("model.{}.", tower));
  }
  std::vector<Renaming> all(own.begin(), own.end());
  all.insert(all.end(), llama_renamings.begin(), llama_renamings.end());
  import.rename({"model.language_model.", "language_model.model.", "language_model.", "model."},
                all);
}

uint32_t import_like_llama(const FolderConfig& config, FolderImport& import,
                           std::span<const Renaming> own) {
  const uint32_t head_size = import_sizes(config, import);
  config.require<std::string>("hidden_act", "silu");
  for (size_t index = 0; config.mentions(formatted("layer_types/{}", index)); ++index) {
    config.require<std::string>(formatted("layer_types/{}", index), "full_attention");
  }
  import_rope(config, import, {.head_size = head_size});
  import_tensors(import, own);
  import.check_biases(config, "mlp_bias", {"ffn_gate", "ffn_up", "ffn_down"});
  import.tie_output(config.get("tie_word_embeddings", false));
  return head_size;
}

void check_attention_biases(const FolderConfig& config, const FolderImport& import) {
  import.check_biases(config, "attention_bias", {"attn_q", "attn_k", "attn_v", "attn_output"});
}

void interleave_rotated_rows(FolderImport& import, size_t head_size) {
  const auto interleave = [=](const quant::StoredTensor& tensor) {
    return quant::permute(tensor, [=](size_t row) {
      const size_t index = row % head_size;
      return row - index + index / 2 + index % 2 * (head_size / 2);
    });
  };
  import.transform("attn_q.", interleave);
  import.transform("attn_k.", interleave);
}

std::vector<bool> layers_of_type(const FolderConfig& config, std::string_view type) {
  std::vector<bool> marks;
  for (const std::string& listed : config.per_layer<std::string>("layer_types")) {
    if (listed != type && listed != "full_attention") {
      fail(ErrorCode::Unsupported,
           "config.json sets {}/{} to {}; only {} and full_attention are supported",
           config.name("layer_types"), marks.size(), containers::printable(listed), type);
    }
    marks.push_back(listed == type);
  }
  return marks;
}

std::vector<bool> all_layers_but_every(const FolderConfig& config, FolderImport& import,
                                       const std::string& key, uint32_t fallback) {
  const auto layers = config.get<uint32_t>("num_hidden_layers");
  if (layers > import.tensors().size()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} is {}, but there are only {} tensors",
         config.name("num_hidden_layers"), layers, import.tensors().size());
  }
  const uint32_t period = config.get(key, fallback);
  if (period == 0) {
    fail(ErrorCode::InvalidFile, "in config.json, {} is 0; it must be positive", config.name(key));
  }
  std::vector<bool> marks(layers);
  for (size_t layer = 0; layer < layers; ++layer) {
    marks[layer] = (layer + 1) % period != 0;
  }
  return marks;
}

}  // namespace idaten::models
