#include "models/experts.h"

#include <array>

#include "base/error.h"
#include "models/decoder.h"
#include "quant/stacks.h"

namespace idaten::models {
namespace {

using ir::Value;

void refuse_other_routing(const Settings& keys) {
  // GGUF's number for a softmax. Zero leaves that, and the next two, to the architecture.
  constexpr double softmax = 1;
  using Supported = std::pair<const char*, double>;
  for (const auto& [key, value] :
       {Supported{"expert_gating_func", softmax}, Supported{"expert_weights_scale", 1},
        Supported{"expert_group_count", 1}}) {
    if (keys.number(key).value_or(0) != 0) {
      keys.require(key, value);
    }
  }
}

Value project_experts(Value x, Value choices, const ir::Parameters& parameters,
                      const std::optional<ir::ExpertGate>& gate = {}) {
  return ir::apply(ir::ExpertLinear{gate}, {x, choices, parameters.weight, parameters.bias});
}

// For a gate and an operand that cannot be one matrix.
Value gate_apart(const Decoder& d, const ir::ExpertGate& op, Value gate, Value up) {
  if (op.is_plain()) {
    return unary(op.activation, gate) * up;
  }
  gate = unary(UnaryKind::Clamp, gate, -__builtin_inff(), op.limit) * d.scalar(op.sharpness);
  up = unary(UnaryKind::Clamp, up, -op.limit, op.limit) + d.scalar(op.offset);
  return unary(op.activation, gate) / d.scalar(op.sharpness) * up;
}

Value hidden_slots(Decoder& d, const Mixture& mixture, const std::string& layer, Value x,
                   Value choices) {
  const auto weights = [&](const char* name, size_t columns) {
    return d.weights(layer + name, {mixture.experts, columns, x.shape().back()});
  };
  if (d.has(layer + "ffn_gate_up_exps.weight")) {
    return project_experts(x, choices, weights("ffn_gate_up_exps", 2 * mixture.width),
                           mixture.gate);
  }
  const ir::Parameters gate = weights("ffn_gate_exps", mixture.width);
  const ir::Parameters up = weights("ffn_up_exps", mixture.width);
  const auto stored = [&](Value constant) { return *d.graph().value(constant.id).stored; };
  if (stored(gate.weight).format != stored(up.weight).format || !gate.bias != !up.bias) {
    const Value gates = project_experts(x, choices, gate);
    return gate_apart(d, mixture.gate, gates, project_experts(x, choices, up));
  }
  ir::Parameters both = {ir::constant(d.graph(), layer + "ffn_gate_up_exps.weight",
                                      quant::join_rows(stored(gate.weight), stored(up.weight)))};
  if (gate.bias) {
    const auto floats = [&](Value bias) {
      return quant::convert(stored(bias), quant::Format::F32);
    };
    both.bias = ir::constant(d.graph(), layer + "ffn_gate_up_exps.bias",
                             quant::join_rows(floats(gate.bias), floats(up.bias)));
  }
  return project_experts(x, choices, both, mixture.gate);
}

}  // namespace

Mixture read_mixture(const Decoder& d) {
  const Settings& keys = d.settings();
  if (keys.count("expert_count").value_or(0) == 0) {
    return {};
  }
  refuse_other_routing(keys);
  const bool has_own_width = keys.of_layer("expert_feed_forward_length", 0).value_or(0) != 0;
  const Mixture mixture = {
      .experts = keys.size("expert_count"),
      .chosen = keys.size("expert_used_count"),
      .width = keys.size_of_layer(
          has_own_width ? "expert_feed_forward_length" : "feed_forward_length", 0),
      .normalised = keys.flag("expert_weights_norm").value_or(true)};
  if (mixture.chosen > mixture.experts) {
    fail(ErrorCode::InvalidFile, "{} is {}, of only {} experts", keys.name("expert_used_count"),
         mixture.chosen, mixture.experts);
  }
  return mixture;
}

Value mix_experts(Decoder& d, const Mixture& mixture, const std::string& layer, Value x,
                  const Routing& routing) {
  if (mixture.experts == 0) {
    fail(ErrorCode::InvalidFile, "{} is missing or zero, but the model has experts",
         d.settings().name("expert_count"));
  }
  const Value logits =
      d.project(routing.x ? routing.x : x, layer + "ffn_gate_inp", mixture.experts);
  const Value choices = ir::apply(ir::ChooseExperts{mixture.chosen}, {logits});
  const Value hidden = hidden_slots(d, mixture, layer, x, choices);
  const Value slots = project_experts(
      hidden, choices,
      d.weights(layer + "ffn_down_exps", {mixture.experts, d.config().hidden, mixture.width}));
  return ir::apply(ir::MixExperts{mixture.normalised}, {slots, choices, logits, routing.scales});
}

Mixture mixture_of(const FolderConfig& config, const std::string& width_key) {
  return {.experts =
              config.get<uint32_t>(config.has("num_experts") ? "num_experts" : "num_local_experts"),
          .chosen = config.get<uint32_t>("num_experts_per_tok"),
          .width = config.get<uint32_t>(width_key)};
}

std::span<const Renaming> expert_renamings() {
  static constexpr auto renamings = std::to_array<Renaming>({
      {"layers.#.mlp.gate", "blk.#.ffn_gate_inp"},
      {"layers.#.mlp.experts.gate_up_proj", "blk.#.ffn_gate_up_exps.weight"},
      {"layers.#.mlp.experts.down_proj", "blk.#.ffn_down_exps.weight"},
      {"layers.#.mlp.experts.#.gate_proj", "blk.#.ffn_gate_exps"},
      {"layers.#.mlp.experts.#.up_proj", "blk.#.ffn_up_exps"},
      {"layers.#.mlp.experts.#.down_proj", "blk.#.ffn_down_exps"},
      {"layers.#.block_sparse_moe.gate", "blk.#.ffn_gate_inp"},
      {"layers.#.block_sparse_moe.experts.#.w1", "blk.#.ffn_gate_exps"},
      {"layers.#.block_sparse_moe.experts.#.w3", "blk.#.ffn_up_exps"},
      {"layers.#.block_sparse_moe.experts.#.w2", "blk.#.ffn_down_exps"},
  });
  return renamings;
}

void import_mixture(const Mixture& mixture, FolderImport& import, const HalfOfBoth& half_of) {
  import.set_count("expert_count", static_cast<uint32_t>(mixture.experts));
  import.set_count("expert_used_count", static_cast<uint32_t>(mixture.chosen));
  import.set_count("expert_feed_forward_length", static_cast<uint32_t>(mixture.width));
  if (!mixture.normalised) {
    import.set("expert_weights_norm", false);
  }
  constexpr std::string_view fused = "ffn_gate_up_exps";
  containers::TensorMap halves;
  for (const auto& [name, both] : import.tensors()) {
    const size_t place = name.find(fused);
    if (place == std::string::npos) {
      continue;
    }
    if (both.shape.rank() != (name.ends_with(".bias") ? 2U : 3U) ||
        both.shape[1] != 2 * mixture.width) {
      fail(ErrorCode::InvalidFile, "tensor {} has the shape {}, but each expert needs {} columns",
           containers::printable(name), both.shape.to_string(), 2 * mixture.width);
    }
    for (const size_t half : {0, 1}) {
      halves[std::string(name).replace(place, fused.size(),
                                       half == 0 ? "ffn_gate_exps" : "ffn_up_exps")] =
          half_of ? half_of(both, half)
                  : quant::slice_rows(both, half * mixture.width, mixture.width);
    }
  }
  std::erase_if(import.tensors(),
                [&](const auto& entry) { return entry.first.find(fused) != std::string::npos; });
  import.tensors().merge(halves);
  if (!halves.empty()) {
    fail(ErrorCode::InvalidFile, "the folder holds {} both fused and for each expert",
         containers::printable(halves.begin()->first));
  }
}

}  // namespace idaten::models
