#include "models/gemma4_import.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/numerals.h"
#include "models/experts.h"
#include "models/gemma.h"
#include "models/tensor_views.h"

namespace idaten::models {
namespace {

constexpr auto gemma4_renamings = std::to_array<Renaming>({
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"layers.#.per_layer_input_gate", "blk.#.inp_gate"},
    {"layers.#.per_layer_projection", "blk.#.proj"},
    {"layers.#.post_per_layer_input_norm", "blk.#.post_norm"},
    {"layers.#.layer_scalar", "blk.#.layer_output_scale.weight"},
    {"layers.#.pre_feedforward_layernorm_2", "blk.#.pre_ffw_norm_2"},
    {"layers.#.post_feedforward_layernorm_1", "blk.#.post_ffw_norm_1"},
    {"layers.#.post_feedforward_layernorm_2", "blk.#.post_ffw_norm_2"},
    {"layers.#.router.proj", "blk.#.ffn_gate_inp"},
    {"layers.#.router.scale", "blk.#.ffn_gate_inp.scale"},
    {"layers.#.router.per_expert_scale", "blk.#.ffn_down_exps.scale"},
    {"layers.#.experts.gate_up_proj", "blk.#.ffn_gate_up_exps.weight"},
    {"layers.#.experts.down_proj", "blk.#.ffn_down_exps.weight"},
});

constexpr std::string_view gemma4_defaults = R"({
  "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
  "rope_parameters": {
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25,
                       "rope_theta": 1000000}}})";

struct LayerHeads {
  uint32_t size;
  uint32_t kv_count;
};

// Newer files list the layers that differ, by their numbers.
void apply_per_layer_config(const FolderConfig& text, std::vector<LayerHeads>& layers) {
  for (const std::string& number : text.keys("per_layer_config")) {
    const std::string section = "per_layer_config/" + number;
    const size_t layer = parse_whole_number<size_t>(number).value_or(layers.size());
    if (layer >= layers.size()) {
      fail(ErrorCode::InvalidFile, "in config.json, {} is not one of the {} layers",
           containers::printable(text.name(section)), layers.size());
    }
    layers[layer] = {text.get(section + "/head_dim", layers[layer].size),
                     text.get(section + "/num_key_value_heads", layers[layer].kv_count)};
  }
}

std::vector<LayerHeads> heads_of_layers(const FolderConfig& text,
                                        const std::vector<bool>& windowed) {
  const LayerHeads usual = {text.get<uint32_t>("head_dim"),
                            text.get<uint32_t>("num_key_value_heads")};
  std::vector<LayerHeads> layers(windowed.size(), usual);
  if (text.mentions("per_layer_config")) {
    apply_per_layer_config(text, layers);
    return layers;
  }
  const LayerHeads full = {text.get<uint32_t>("global_head_dim"),
                           text.get("attention_k_eq_v", false)
                               ? text.get("num_global_key_value_heads", usual.kv_count)
                               : usual.kv_count};
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    layers[layer] = windowed[layer] ? usual : full;
  }
  return layers;
}

GemmaHeadSizes import_heads(const FolderConfig& text, FolderImport& import,
                            const std::vector<bool>& windowed) {
  const std::vector<LayerHeads> layers = heads_of_layers(text, windowed);
  const size_t first_windowed =
      std::find(windowed.begin(), windowed.end(), true) - windowed.begin();
  const GemmaHeadSizes sizes = {layers.back().size,
                                layers[std::min(first_windowed, layers.size() - 1)].size};
  std::vector<int32_t> kv_heads;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    if (layers[layer].size != (windowed[layer] ? sizes.windowed : sizes.full)) {
      fail(ErrorCode::Unsupported, "in config.json, {} gives layers of one type different head_dim",
           text.name("per_layer_config"));
    }
    kv_heads.push_back(static_cast<int32_t>(layers[layer].kv_count));
  }
  import.set("attention.head_count_kv", kv_heads);
  for (const std::string key : {"attention.key_length", "attention.value_length"}) {
    import.set_count(key, sizes.full);
    import.set_count(key + windowed_suffix, sizes.windowed);
  }
  return sizes;
}

// GGUF says that keys serve as values only by leaving the values' projection out.
void check_value_projections(const FolderConfig& text, FolderImport& import,
                             const std::vector<bool>& windowed, size_t caching_layers) {
  const bool keys_are_values = text.get("attention_k_eq_v", false);
  for (size_t layer = 0; layer < caching_layers; ++layer) {
    const std::string name = layer_prefix(layer) + "attn_v.weight";
    if (const bool wanted = windowed[layer] || !keys_are_values;
        import.tensors().contains(name) != wanted) {
      fail(ErrorCode::InvalidFile, "in config.json, {} is {}, but there is {} tensor {}",
           text.name("attention_k_eq_v"), keys_are_values, wanted ? "no" : "a", name);
    }
  }
}

}  // namespace

void import_gemma4(const FolderConfig& config, FolderImport& import) {
  const FolderConfig text = config.text().with_defaults(gemma4_defaults);
  import_gemma(config, text, import, gemma4_renamings);
  // "vision" concerns only the tokens of images.
  text.require<std::string>("use_bidirectional_attention", "vision");
  if (!text.has("layer_types")) {
    text.require("sliding_window_pattern", gemma_period);
  }
  std::vector<bool> windowed = gemma_layer_kinds(text, import);
  const auto sharing = text.get("num_kv_shared_layers", 0U);
  if (sharing >= windowed.size()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} is {}, of only {} layers",
         text.name("num_kv_shared_layers"), sharing, windowed.size());
  }
  windowed.back() = false;  // As in transformers, whatever the file says.
  const GemmaHeadSizes head_sizes = import_heads(text, import, windowed);
  import_gemma_attention(text, import, windowed, head_sizes);
  // llama.cpp insists on these divisors, whatever the scaling.
  const size_t pairs = head_sizes.full / 2;
  if (!import.tensors().contains("rope_factors_long.weight")) {
    import.tensors().try_emplace(
        "rope_freqs.weight", computed_vector(pairs, [=] { return std::vector<float>(pairs, 1); }));
  }
  import.set_count("attention.shared_kv_layers", sharing);
  check_value_projections(text, import, windowed, windowed.size() - sharing);

  import.set_count("embedding_length_per_layer_input", text.get("hidden_size_per_layer_input", 0U));
  if (text.get("use_double_wide_mlp", false)) {
    const auto width = text.get<uint32_t>("intermediate_size");
    std::vector<uint32_t> widths(windowed.size() - sharing, width);
    widths.resize(windowed.size(), 2 * width);
    import.set("feed_forward_length", widths);
  }
  if (text.get("enable_moe_block", false)) {
    import_mixture({text.get<uint32_t>("num_experts"), text.get<uint32_t>("top_k_experts"),
                    text.get<uint32_t>("moe_intermediate_size")},
                   import);
  }
}

}  // namespace idaten::models
