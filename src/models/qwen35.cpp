// Qwen3.5 and its successors, dense or with experts. Most layers are gated delta-nets, and the
// others have attention with a gate on its result.
#include <algorithm>
#include <array>
#include <iterator>

#include "models/blocks.h"
#include "models/delta_net.h"
#include "models/experts.h"
#include "models/family.h"
#include "models/llama_import.h"
#include "models/rope_import.h"
#include "models/tensor_views.h"
#include "quant/stacks.h"

namespace idaten::models {
namespace {

using ir::Value;

constexpr uint32_t usual_attention_interval = 4;

bool is_recurrent_layer(const Settings& settings, size_t layer) {
  if (const auto listed = settings.of_layer("attention.recurrent_layers", layer)) {
    return *listed != 0;
  }
  return (layer + 1) % settings.size("full_attention_interval", usual_attention_interval) != 0;
}

// Each head's rows of attn_q are its query's, which are half 0, and then its gate's.
Value project_half_of_q(Decoder& d, Value h, const std::string& name, size_t half) {
  const size_t size = d.config().head_size;
  const size_t width = d.config().heads * size;
  const auto rows = [&](const std::string& kind, const Shape& shape) {
    const quant::StoredTensor picked =
        quant::permute(d.stored(name + "attn_q" + kind, shape),
                       [=](size_t row) { return (row / size * 2 + half) * size + row % size; });
    return ir::constant(d.graph(), name + (half == 0 ? "attn_q" : "attn_gate") + kind,
                        quant::slice(picked, 0, width));
  };
  return linear(h, {rows(".weight", {2 * width, d.config().hidden}),
                    d.has(name + "attn_q.bias") ? rows(".bias", {2 * width}) : Value()});
}

Value gated_attention(Decoder& d, Value h, const std::string& name) {
  const Config& config = d.config();
  const size_t kv_width = config.kv_heads * config.head_size;
  split_fused_heads(d, name, 2 * config.heads * config.head_size, kv_width);
  const Value q = d.rms_norm(d.heads(project_half_of_q(d, h, name, 0)), name + "attn_q_norm");
  const Value k =
      d.rms_norm(d.heads(d.project(h, name + "attn_k", kv_width)), name + "attn_k_norm");
  const Value v = d.heads(d.project(h, name + "attn_v", kv_width));
  const Value gate = unary(UnaryKind::Sigmoid, project_half_of_q(d, h, name, 1));
  const Value turned_q = d.rope(q, RopePairs::Halves);
  const Value turned_k = d.rope(k, RopePairs::Halves);
  return d.project(d.attention(turned_q, turned_k, v) * gate, name + "attn_output", config.hidden,
                   config.heads);
}

// An MLP that every token goes through, with a gate of one column.
Value gated_shared_expert(Decoder& d, Value h, const std::string& name) {
  const size_t width =
      d.settings().size("expert_shared_feed_forward_length", d.config().feed_forward);
  const std::string tensor = name + "ffn_gate_inp_shexp.weight";
  const Shape row = {1, d.config().hidden};
  // Files have it as a vector or as a matrix.
  const quant::StoredTensor& weight = d.stored(tensor, d.has(tensor, row) ? row : Shape{row[1]});
  const Value gate = linear(h, {ir::constant(d.graph(), tensor, reshaped(weight, row))});
  return gated_mlp(d, h, name, width, UnaryKind::Silu, "_shexp") * unary(UnaryKind::Sigmoid, gate);
}

Value build_qwen35(Decoder& d) {
  const Config& config = d.config();
  const Mixture mixture = read_mixture(d);
  Value x = d.embed(d.tokens(), "token_embd", config.vocabulary);
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = layer_prefix(layer);
    Value h = d.rms_norm(x, name + "attn_norm");
    x = x + (is_recurrent_layer(d.settings(), layer) ? gated_delta_net(d, h, name)
                                                     : gated_attention(d, h, name));
    h = d.rms_norm(x, name + "post_attention_norm");
    if (mixture.experts == 0) {
      x = x + gated_mlp(d, h, name, config.feed_forward);
    } else {
      x = x + gated_shared_expert(d, h, name);
      x = x + mix_experts(d, mixture, name, h);
    }
  }
  // The remaining layers predict further tokens.
  for (size_t layer = config.layers;
       layer < d.settings().size("block_count") && d.has(layer_prefix(layer) + "attn_norm.weight");
       ++layer) {
    d.ignore(layer_prefix(layer));
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

constexpr auto qwen35_renamings = std::to_array<Renaming>({
    {"layers.#.linear_attn.in_proj_qkv", "blk.#.attn_qkv"},
    {"layers.#.linear_attn.in_proj_z", "blk.#.attn_gate"},
    {"layers.#.linear_attn.in_proj_a", "blk.#.ssm_alpha"},
    {"layers.#.linear_attn.in_proj_b", "blk.#.ssm_beta"},
    {"layers.#.linear_attn.conv1d", "blk.#.ssm_conv1d"},
    {"layers.#.linear_attn.A_log", "blk.#.ssm_a"},
    {"layers.#.linear_attn.dt_bias", "blk.#.ssm_dt.bias"},
    {"layers.#.linear_attn.norm", "blk.#.ssm_norm"},
    {"layers.#.linear_attn.out_proj", "blk.#.ssm_out"},
    {"layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
    {"layers.#.mlp.shared_expert.gate_proj", "blk.#.ffn_gate_shexp"},
    {"layers.#.mlp.shared_expert.up_proj", "blk.#.ffn_up_shexp"},
    {"layers.#.mlp.shared_expert.down_proj", "blk.#.ffn_down_shexp"},
    {"layers.#.mlp.shared_expert_gate", "blk.#.ffn_gate_inp_shexp"},
});

FolderConfig qwen35_text(const FolderConfig& whole, std::string_view own_defaults) {
  return whole.text().with_defaults(formatted(
      R"({{"head_dim": 256, "max_position_embeddings": 32768, "num_attention_heads": 16,
           "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
           "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
           {}}})",
      own_defaults));
}

void import_hybrid_layers(const FolderConfig& whole, const FolderConfig& config,
                          FolderImport& import) {
  const uint32_t head_size = import_sizes(config, import);
  config.require<std::string>("hidden_act", "silu");
  config.require("attn_output_gate", true);
  if (config.find<std::string>("output_gate_type") != "silu") {
    config.require<std::string>("output_gate_type", "swish");
  }
  import.set_count("full_attention_interval",
                   config.get("full_attention_interval", usual_attention_interval));
  if (std::vector<bool> listed = layers_of_type(config, "linear_attention"); !listed.empty()) {
    import.set("attention.recurrent_layers", std::move(listed));
  }
  import.set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  import_rope(config, import, {.head_size = head_size, .may_be_partial = true});

  import.drop("mtp.");
  std::vector<Renaming> renamings(qwen35_renamings.begin(), qwen35_renamings.end());
  std::ranges::copy(expert_renamings(), std::back_inserter(renamings));
  import_tensors(import, renamings);
  import_delta_nets(config, import);
  // A folder holds these norms' weights less one.
  for (const char* norm :
       {"attn_norm.", "attn_q_norm.", "attn_k_norm.", "post_attention_norm.", "output_norm."}) {
    import.transform(norm, [](const quant::StoredTensor& weight) {
      return mapped(weight, [](float value) { return value + 1; });
    });
  }
  check_attention_biases(config, import);
  import.tie_output(config.get("tie_word_embeddings", false) ||
                    whole.get("tie_word_embeddings", false));
}

void import_qwen35(const FolderConfig& whole, FolderImport& import) {
  const FolderConfig config = qwen35_text(whole, R"("hidden_size": 4096, "intermediate_size": 12288,
      "num_hidden_layers": 32, "num_key_value_heads": 4)");
  import_hybrid_layers(whole, config, import);
}

void import_qwen35_moe(const FolderConfig& whole, FolderImport& import) {
  const FolderConfig config = qwen35_text(whole, R"("hidden_size": 2048, "num_hidden_layers": 40,
      "num_key_value_heads": 2, "num_experts": 256, "num_experts_per_tok": 8,
      "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512)");
  config.require("norm_topk_prob", true);
  import_hybrid_layers(whole, config, import);
  import_mixture(mixture_of(config, "moe_intermediate_size"), import);
  import.set_count("expert_shared_feed_forward_length",
                   config.get<uint32_t>("shared_expert_intermediate_size"));
  // As a vector, it is never quantised.
  import.transform("ffn_gate_inp_shexp.",
                   [](const quant::StoredTensor& row) { return reshaped(row, {row.columns()}); });
}

}  // namespace

extern const Family qwen35 = {"qwen35", "qwen3_5", import_qwen35, build_qwen35};
extern const Family qwen35_text_only = {"qwen35", "qwen3_5_text", import_qwen35, build_qwen35};
extern const Family qwen35_moe = {"qwen35moe", "qwen3_5_moe", import_qwen35_moe, build_qwen35};
extern const Family qwen35_moe_text_only = {"qwen35moe", "qwen3_5_moe_text", import_qwen35_moe,
                                            build_qwen35};

}  // namespace idaten::models
