// GPT-2: learned positions, layer norm, and one matrix for Q, K and V.
#include <array>

#include "base/error.h"
#include "models/decoder.h"
#include "models/family.h"
#include "models/folder_import.h"

namespace idaten::models {
namespace {

using ir::Value;

Value gpt2_layer(Decoder& d, const std::string& name, Value x) {
  const Config& config = d.config();
  d.require_biases(name,
                   {"attn_norm", "attn_qkv", "attn_output", "ffn_norm", "ffn_up", "ffn_down"});
  const Value qkv =
      d.project(d.layer_norm(x, name + "attn_norm"), name + "attn_qkv", 3 * config.hidden);
  const Value q = d.heads(slice_columns(qkv, 0, config.hidden));
  const Value k = d.heads(slice_columns(qkv, config.hidden, config.hidden));
  const Value v = d.heads(slice_columns(qkv, 2 * config.hidden, config.hidden));
  x = x + d.project(d.attention(q, k, v), name + "attn_output", config.hidden, config.heads);

  Value h = d.layer_norm(x, name + "ffn_norm");
  h = gelu_tanh(d.project(h, name + "ffn_up", config.feed_forward));
  return x + d.project(h, name + "ffn_down", config.hidden, mlp_segments);
}

Value build_gpt2(Decoder& d) {
  Value x = d.embed(d.tokens(), "token_embd", d.config().vocabulary);
  x = x + d.embed(d.positions(), "position_embd", d.config().context);
  for (size_t index = 0; index < d.config().layers; ++index) {
    x = gpt2_layer(d, layer_prefix(index), x);
  }
  d.require_biases("", {"output_norm"});
  return d.logits(d.layer_norm(x, "output_norm"));
}

constexpr auto gpt2_renamings = std::to_array<Renaming>({
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"h.#.ln_1", "blk.#.attn_norm"},
    {"h.#.attn", ""},  // The causal mask, which older checkpoints store.
    {"h.#.attn.c_attn", "blk.#.attn_qkv"},
    {"h.#.attn.c_proj", "blk.#.attn_output"},
    {"h.#.ln_2", "blk.#.ffn_norm"},
    {"h.#.mlp.c_fc", "blk.#.ffn_up"},
    {"h.#.mlp.c_proj", "blk.#.ffn_down"},
    {"ln_f", "output_norm"},
    {"lm_head", "output"},
});

void import_gpt2(const FolderConfig& config, FolderImport& import) {
  const auto hidden = config.get<uint32_t>("n_embd");
  if (config.get<std::string>("activation_function", "") != "gelu_pytorch_tanh") {
    config.require<std::string>("activation_function", "gelu_new");
  }
  config.require_multiple("n_embd", "n_head");
  config.require("scale_attn_weights", true);
  config.require("scale_attn_by_inverse_layer_idx", false);
  import.set_count("block_count", config.get<uint32_t>("n_layer"));
  import.set_count("context_length", config.get<uint32_t>("n_positions"));
  import.set_count("embedding_length", hidden);
  import.set_count("feed_forward_length", config.get("n_inner", 4 * hidden));
  import.set_count("attention.head_count", config.get<uint32_t>("n_head"));
  import.set_number("attention.layer_norm_epsilon", config.get("layer_norm_epsilon", 1e-5));
  import.rename({"transformer."}, gpt2_renamings);
  import.tie_output(config.get("tie_word_embeddings", true));
  // Its layers are Conv1D modules, whose weights are [inputs, outputs].
  for (const char* name : {"attn_qkv", "attn_output", "ffn_up", "ffn_down"}) {
    import.transform(formatted("{}.weight", name), quant::transpose);
  }
}

}  // namespace

extern const Family gpt2 = {"gpt2", "gpt2", import_gpt2, build_gpt2};

}  // namespace idaten::models
