// gpt-oss: experts with biases and a clamped gate, and attention with sinks, in which every other
// layer has a window.
#include <array>
#include <vector>

#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"
#include "models/llama_import.h"
#include "models/rope_import.h"
#include "quant/stacks.h"

namespace idaten::models {
namespace {

using ir::Value;

// GGUF has no keys for these.
constexpr double swiglu_alpha = 1.702;
constexpr double swiglu_limit = 7;

Value build_gpt_oss(Decoder& d) {
  const Config& config = d.config();
  Mixture mixture = read_mixture(d);
  mixture.gate = {
      .sharpness = static_cast<float>(swiglu_alpha), .limit = swiglu_limit, .offset = 1};
  RopeConfig rope = read_rope(d.settings(), config.head_size);
  d.settings().require(formatted("rope.freq_base{}", windowed_suffix), rope.base);
  if (rope.yarn) {
    rope.yarn->truncates = d.settings().flag("rope.scaling.yarn_truncate").value_or(false);
  }
  const Rotary turn = d.rotary(rope, RopePairs::Halves);

  Value x = d.embed(d.tokens(), "token_embd", config.vocabulary);
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = layer_prefix(layer);
    d.require_biases(name, {"ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"});
    auto [q, k, v] = project_heads(d, d.rms_norm(x, name + "attn_norm"), name);
    q = turn(q);
    const KvCache cache = d.cache(turn(k), v, d.window(layer, 2));
    const Value sinks = d.tensor(name + "attn_sinks.weight", {config.heads});
    x = x + d.project(d.attend(q, cache, {.sinks = sinks}), name + "attn_output", config.hidden,
                      config.heads);
    x = x + mix_experts(d, mixture, name, d.rms_norm(x, name + "post_attention_norm"));
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

constexpr auto gpt_oss_renamings = std::to_array<Renaming>({
    {"layers.#.self_attn.sinks", "blk.#.attn_sinks.weight"},
    {"layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
    {"layers.#.mlp.router", "blk.#.ffn_gate_inp"},
    {"layers.#.mlp.experts.gate_up_proj", "blk.#.ffn_gate_up_exps.weight"},
    {"layers.#.mlp.experts.gate_up_proj_bias", "blk.#.ffn_gate_up_exps.bias"},
    {"layers.#.mlp.experts.down_proj", "blk.#.ffn_down_exps.weight"},
    {"layers.#.mlp.experts.down_proj_bias", "blk.#.ffn_down_exps.bias"},
});

constexpr std::string_view gpt_oss_defaults = R"({
  "attention_bias": true, "head_dim": 64, "max_position_embeddings": 131072,
  "num_experts_per_tok": 4, "num_key_value_heads": 8, "num_local_experts": 128,
  "rms_norm_eps": 1e-5, "rope_theta": 150000, "sliding_window": 128})";
constexpr std::string_view gpt_oss_default_rope = R"({
  "max_position_embeddings": 131072, "rope_theta": 150000,
  "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                      "original_max_position_embeddings": 4096}})";

// A folder has each expert's matrix as [depth, columns] in floats, but not in MXFP4.
quant::StoredTensor with_depth_last(const quant::StoredTensor& stack) {
  return stack.format == quant::Format::MXFP4 ? stack : quant::transpose_entries(stack);
}

void import_gpt_oss(const FolderConfig& folder, FolderImport& import) {
  const FolderConfig config = folder.with_defaults(gpt_oss_defaults);
  config.require("swiglu_alpha", swiglu_alpha);
  config.require("swiglu_limit", swiglu_limit);
  const bool has_rope = config.has("rope_scaling") || config.has("rope_parameters");
  import_rope(has_rope ? config : folder.with_defaults(gpt_oss_default_rope), import,
              {.head_size = import_sizes(config, import)});
  import.set_count("attention.sliding_window", config.get<uint32_t>("sliding_window"));
  if (std::vector<bool> marks = layers_of_type(config, "sliding_attention"); !marks.empty()) {
    import.set("attention.sliding_window_pattern", std::move(marks));
  }
  import_tensors(import, gpt_oss_renamings);
  check_attention_biases(config, import);
  import.tie_output(config.get("tie_word_embeddings", false));
  import.transform("_exps.weight", with_depth_last);
  import_mixture(mixture_of(config, "intermediate_size"), import, quant::alternate_rows);
}

}  // namespace

extern const Family gpt_oss = {"gpt-oss", "gpt_oss", import_gpt_oss, build_gpt_oss};

}  // namespace idaten::models
