// MiniCPM: Llama with factors on the embedding, on what each block adds, and on the logits.
#include <cmath>

#include "models/blocks.h"
#include "models/family.h"
#include "models/llama_import.h"

namespace idaten::models {
namespace {

// Only norms read the state, so it is kept divided by the blocks' factor, and their epsilon by the
// square. The blocks' results are then added as they are, which a matmul does as it stores them.
ir::Value build_minicpm(Decoder& d) {
  const Config& config = d.config();
  // Early files have no such keys, and are of models with these factors.
  const double embedding_scale = d.settings().positive("embedding_scale", 12);
  const double block_scale =
      d.settings().positive("residual_scale", 1.4 / std::sqrt(config.layers));
  const double logit_divisor = d.settings().positive("logit_scale", config.hidden / 256.0);
  const auto epsilon = static_cast<float>(config.norm_epsilon / (block_scale * block_scale));
  const auto norm = [&](ir::Value state, const std::string& name) {
    return rms_norm(state, d.weights(name, {config.hidden}), epsilon);
  };

  ir::Value x = d.embed(d.tokens(), "token_embd", config.vocabulary) *
                d.scalar(embedding_scale / block_scale);
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = layer_prefix(layer);
    x = x + self_attention(d, norm(x, name + "attn_norm"), name, {.pairs = RopePairs::Adjacent});
    x = x + gated_mlp(d, norm(x, name + "ffn_norm"), name, config.feed_forward);
  }
  return d.logits(norm(x, "output_norm") / d.scalar(logit_divisor));
}

void import_minicpm(const FolderConfig& given, FolderImport& import) {
  const FolderConfig config = given.with_defaults(R"({"tie_word_embeddings": true})");
  config.require_unset("sparse_config");
  config.require("num_experts", 0U);
  interleave_rotated_rows(import, import_like_llama(config, import));
  check_attention_biases(config, import);
  import.set_number("embedding_scale", config.get<double>("scale_emb"));
  import.set_number("residual_scale", config.get<double>("scale_depth") /
                                          std::sqrt(config.get<double>("num_hidden_layers")));
  import.set_number("logit_scale",
                    config.get<double>("hidden_size") / config.get<double>("dim_model_base"));
}

}  // namespace

extern const Family minicpm = {"minicpm", "minicpm", import_minicpm, build_minicpm};

}  // namespace idaten::models
