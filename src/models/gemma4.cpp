// Gemma 4. Beyond Gemma 3, its two kinds of attention have heads of their own sizes, keys may serve
// as values, the last layers may read earlier ones' caches, experts may run beside the MLP, and
// each layer may take an embedding of its own.
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"
#include "base/error.h"
#include "models/blocks.h"
#include "models/experts.h"
#include "models/family.h"
#include "models/gemma.h"
#include "models/gemma4_import.h"

namespace idaten::models {
namespace {

using ir::Value;

// What the layers with a window have in common, or those without.
struct AttentionKind {
  size_t head_size;
  Rotary rope;
  KvCache latest;
};

AttentionKind attention_kind(Decoder& d, const std::string& suffix) {
  const size_t head_size = d.settings().size("attention.key_length" + suffix, d.config().head_size);
  d.settings().require("attention.value_length" + suffix, head_size);
  return {head_size, d.rotary(read_rope(d.settings(), head_size, suffix), RopePairs::Halves)};
}

Value gemma4_attention(Decoder& d, Value h, size_t layer, AttentionKind& kind) {
  const Config& config = d.config();
  const std::string name = layer_prefix(layer);
  const size_t kv_heads =
      d.settings().size_of_layer("attention.head_count_kv", layer, config.heads);
  d.settings().require_multiple("attention.head_count", "attention.head_count_kv", layer);
  split_fused_heads(d, name, config.heads * kind.head_size, kv_heads * kind.head_size);
  const auto heads = [&](const char* module, size_t count) {
    return Decoder::heads(d.project(h, name + module, count * kind.head_size), kind.head_size);
  };

  const Value q = kind.rope(d.rms_norm(heads("attn_q", config.heads), name + "attn_q_norm"));
  const uint64_t sharing = d.settings().count("attention.shared_kv_layers").value_or(0);
  if (config.layers - layer > sharing) {
    const Value k = heads("attn_k", kv_heads);
    const Value v = d.has(name + "attn_v.weight") ? heads("attn_v", kv_heads) : k;
    kind.latest = d.cache(kind.rope(d.rms_norm(k, name + "attn_k_norm")), d.rms_norm(v),
                          d.window(layer, gemma_period));
  } else if (kind.latest.stored) {
    // Checkpoints keep these although nothing reads them.
    d.ignore(name + "attn_k");
    d.ignore(name + "attn_v");
  } else {
    fail(ErrorCode::InvalidFile, "{} is {}, which leaves layer {} no cache of its kind to read",
         d.settings().name("attention.shared_kv_layers"), sharing, layer);
  }
  return d.project(d.attend(q, kind.latest, {.scale = 1}), name + "attn_output", config.hidden,
                   config.heads);
}

Value gemma4_feed_forward(Decoder& d, Value x, size_t layer, const Mixture& mixture) {
  const std::string name = layer_prefix(layer);
  const size_t hidden = d.config().hidden;
  const size_t width = d.settings().size_of_layer("feed_forward_length", layer);
  Value dense = gated_mlp(d, d.rms_norm(x, name + "ffn_norm"), name, width, UnaryKind::GeluTanh);
  if (mixture.experts == 0) {
    return dense;
  }
  dense = d.rms_norm(dense, name + "post_ffw_norm_1");
  const Routing routing = {.x = d.rms_norm(x) * d.tensor(name + "ffn_gate_inp.scale", {hidden}) /
                                d.scalar(std::sqrt(hidden)),
                           .scales = d.tensor(name + "ffn_down_exps.scale", {mixture.experts})};
  const Value mixed =
      mix_experts(d, mixture, name, d.rms_norm(x, name + "pre_ffw_norm_2"), routing);
  return dense + d.rms_norm(mixed, name + "post_ffw_norm_2");
}

// [tokens, layers * width], from the tokens and from their embedding x.
Value per_layer_inputs(Decoder& d, Value x, size_t width) {
  const Config& config = d.config();
  const size_t all = checked_multiply(config.layers, width);
  const Value table = d.tensor("per_layer_token_embd.weight", {config.vocabulary, all});
  const Value own =
      Decoder::heads(embedding(table, d.tokens()) * d.scalar(std::sqrt(width)), width);
  // Dividing a norm's input by the root of the hidden size is the same as this larger epsilon.
  const Value projected = rms_norm(Decoder::heads(d.project(x, "per_layer_model_proj", all), width),
                                   d.weights("per_layer_proj_norm", {width}),
                                   config.norm_epsilon * static_cast<float>(config.hidden));
  return reshape_rows((own + projected) * d.scalar(1 / std::numbers::sqrt2), {all});
}

Value build_gemma4(Decoder& d) {
  const Config& config = d.config();
  AttentionKind full = attention_kind(d, "");
  AttentionKind windowed = attention_kind(d, windowed_suffix);
  Mixture mixture = read_mixture(d);
  mixture.gate.activation = UnaryKind::GeluTanh;
  const std::string width_key = "embedding_length_per_layer_input";
  const size_t width =
      d.settings().count(width_key).value_or(0) == 0 ? 0 : d.settings().size(width_key);

  Value x = gemma_embedding(d);
  const Value inputs = width == 0 ? Value() : per_layer_inputs(d, x, width);
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = layer_prefix(layer);
    AttentionKind& kind = d.is_windowed(layer, gemma_period) ? windowed : full;
    Value h = gemma4_attention(d, d.rms_norm(x, name + "attn_norm"), layer, kind);
    x = x + d.rms_norm(h, name + "post_attention_norm");
    x = x + d.rms_norm(gemma4_feed_forward(d, x, layer, mixture), name + "post_ffw_norm");
    if (inputs) {
      h = gelu_tanh(d.project(x, name + "inp_gate", width));
      h = h * slice_columns(inputs, layer * width, width);
      h = d.project(h, name + "proj", config.hidden);  // Too small to be worth cutting.
      x = x + d.rms_norm(h, name + "post_norm");
    }
    if (const std::string scale = name + "layer_output_scale.weight"; d.has(scale)) {
      x = x * d.scalar(d.stored(scale, {1}).to_floats()[0]);
    }
  }
  return gemma_logits(d, x);
}

}  // namespace

extern const Family gemma4 = {"gemma4", "gemma4", import_gemma4, build_gemma4};
extern const Family gemma4_text = {"gemma4", "gemma4_text", import_gemma4, build_gemma4};
extern const Family gemma4_unified = {"gemma4", "gemma4_unified", import_gemma4, build_gemma4};
extern const Family gemma4_unified_text = {"gemma4", "gemma4_unified_text", import_gemma4,
                                           build_gemma4};

}  // namespace idaten::models
