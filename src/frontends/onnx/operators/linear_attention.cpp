// ONNX's linear attention, as a loop over time.
#include "frontends/onnx/operators/attention.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

enum Input { Queries, Keys, Contents, PastState, Decay, Beta };

// The node's inputs, each as [batch, heads, time, ...] with a matrix for every step.
Values read_steps(const Node& node) {
  const int64_t query_heads = node.count("q_num_heads");
  const int64_t key_heads = node.count("kv_num_heads");
  const int64_t heads = node.integer("v_num_heads", 0) != 0 ? node.count("v_num_heads") : key_heads;
  require(query_heads % key_heads == 0 && heads % key_heads == 0 &&
              (heads == key_heads || query_heads == key_heads),
          "counts of heads that divide each other");
  const auto by_head = [&](size_t input, Integers count) {
    return split_heads(cast(node.input(input), DType::F32), count);
  };
  const Value contents = by_head(Contents, heads);
  const Value queries = by_head(Queries, query_heads);
  // The queries that read one state are the rows of a matrix.
  const Value grouped = reshape(
      queries, {extent(queries, 0), key_heads, query_heads / key_heads, extents(queries, 2)});
  Values steps(Beta + 1);
  steps[Queries] = repeat_heads(move_axis(grouped, 2, 3), contents);
  steps[Keys] = unsqueeze(repeat_heads(by_head(Keys, key_heads), contents), {3});
  steps[Contents] = unsqueeze(contents, {3});

  const auto [decays, corrects] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  require(decays == bool(node.optional_input(Decay)) && corrects == bool(node.optional_input(Beta)),
          "the inputs that its update rule uses, and no others");
  if (decays) {
    steps[Decay] = unsqueeze(unary(UnaryKind::Exp, by_head(Decay, heads)), {4});
  }
  if (corrects) {
    steps[Beta] = unsqueeze(by_head(Beta, extent(node.input(Beta), 2)), {4});
  }
  return steps;
}

Results map_linear_attention(const Node& node) {
  node.ignore({"chunk_size"});
  Values steps = read_steps(node);
  const float scale = take_scale(node, steps[Queries], true);
  const Value contents = steps[Contents];
  const Value past = node.optional_input(PastState);
  const Value state_extents =
      node.builder.join({extents(contents, 0, 2), extent(steps[Keys], -1), extent(contents, -1)});
  const Value time = extent(contents, 2);
  const Value first = past ? reshape(cast(past, DType::F32), {state_extents})
                           : expand(scalar_like(contents, 0), {state_extents});
  const LoopInputs inputs = {reshape(time, {}), {}, {first}, steps};
  const Values results = loop(node.builder, inputs, [&](const Trip& trip) {
    const auto now = [&](Input input) { return gather(trip.captured[input], trip.iteration, 2); };
    Value state = steps[Decay] ? trip.carried[0] * now(Decay) : trip.carried[0];
    const Value key = now(Keys);
    const Value update =
        steps[Beta] ? now(Beta) * (now(Contents) - matmul(key, state)) : now(Contents);
    state = state + move_axis(key, 2, 3) * update;
    Values outputs = {trip.condition, state, matmul(now(Queries), state) * scale};
    if (node.wants(2)) {
      outputs.push_back(state);
    }
    return outputs;
  });

  const DType dtype = node.input(Queries).dtype();
  const DType state_dtype = past ? past.dtype() : dtype;
  const Value width = extent(contents, 1) * extent(steps[Queries], 3) * extent(contents, -1);
  const Value y = move_axis(reshape(results[1], {time, extent(contents, 0), width}), 0, 1);
  const Value states = node.wants(2) ? reshape(results[2], {time, state_extents}) : Value{};
  return {cast(y, dtype), cast(results[0], state_dtype),
          states ? cast(move_axis(states, 0, 1), state_dtype) : states};
}

constexpr Mapping linear_attention_table[] = {{"LinearAttention", map_linear_attention}};

}  // namespace

constinit const std::span<const Mapping> linear_attention_mappings = linear_attention_table;

}  // namespace idaten::frontends::onnx
