// SmolLM3: Llama with no positions in every fourth layer.
#include "models/blocks.h"
#include "models/family.h"
#include "models/llama_import.h"

namespace idaten::models {
namespace {

constexpr uint32_t smollm3_period = 4;

ir::Value build_smollm3(Decoder& d) {
  ir::Value x = d.embed(d.tokens(), "token_embd", d.config().vocabulary);
  for (size_t layer = 0; layer < d.config().layers; ++layer) {
    const std::optional<double> listed = d.settings().of_layer("attention.rope_pattern", layer);
    const bool turns = listed ? *listed != 0 : (layer + 1) % smollm3_period != 0;
    x = llama_layer(d, x, layer_prefix(layer),
                    {.pairs = turns ? std::optional(RopePairs::Adjacent) : std::nullopt});
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

void import_smollm3(const FolderConfig& given, FolderImport& import) {
  const FolderConfig config = given.with_defaults(
      R"({"num_key_value_heads": 4, "rope_theta": 2000000, "tie_word_embeddings": true})");
  if (config.has("sliding_window") && !config.has("layer_types")) {
    config.require("use_sliding_window", false);
  }
  interleave_rotated_rows(import, import_like_llama(config, import));
  check_attention_biases(config, import);
  // Despite its name, the list marks the layers that have RoPE.
  const std::vector<uint32_t> listed = config.per_layer<uint32_t>("no_rope_layers");
  import.set("attention.rope_pattern",
             listed.empty()
                 ? all_layers_but_every(config, import, "no_rope_layer_interval", smollm3_period)
                 : std::vector<bool>(listed.begin(), listed.end()));
}

}  // namespace

extern const Family smollm3 = {"smollm3", "smollm3", import_smollm3, build_smollm3};

}  // namespace idaten::models
