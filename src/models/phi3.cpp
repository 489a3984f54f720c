// Phi-3 and Phi-4: Llama with one matrix for Q, K and V, and one for the gate and its operand.
#include <array>

#include "models/blocks.h"
#include "models/family.h"
#include "models/llama_import.h"
#include "models/rope_import.h"

namespace idaten::models {
namespace {

ir::Value build_phi3(Decoder& d) {
  const Config& config = d.config();
  ir::Value x = d.embed(d.tokens(), "token_embd", config.vocabulary);
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = layer_prefix(layer);
    d.split(name + "ffn_up",
            {{name + "ffn_gate", config.feed_forward}, {name + "ffn_up", config.feed_forward}});
    x = llama_layer(d, x, name, {.pairs = RopePairs::Halves, .window = d.window(layer)});
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

constexpr auto phi3_renamings = std::to_array<Renaming>({
    {"layers.#.self_attn.qkv_proj", "blk.#.attn_qkv"},
    {"layers.#.mlp.gate_up_proj", "blk.#.ffn_up"},
});

void import_phi3(const FolderConfig& given, FolderImport& import) {
  const FolderConfig config =
      given.with_defaults(R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096})");
  config.require<std::string>("hidden_act", "silu");
  import_rope(config, import, {.head_size = import_sizes(config, import), .may_be_partial = true});
  import.set_count("attention.sliding_window", config.get("sliding_window", 0U));
  import_tensors(import, phi3_renamings);
  import.check_biases(config, "attention_bias", {"attn_qkv", "attn_output"});
  import.check_biases(config, "mlp_bias", {"ffn_up", "ffn_down"});
  import.tie_output(config.get("tie_word_embeddings", false));
}

}  // namespace

extern const Family phi3 = {"phi3", "phi3", import_phi3, build_phi3};

}  // namespace idaten::models
