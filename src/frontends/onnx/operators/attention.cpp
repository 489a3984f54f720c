// ONNX's attention operators, and the others that transformers are built from.
#include "frontends/onnx/operators/attention.h"

#include <cmath>

namespace idaten::frontends::onnx {
namespace {

enum AttentionInput { Query, Key, Content, Mask, PastKeys, PastValues, KeyCounts };

// What is added to the scores: the mask, and minus infinity wherever a query must not look.
Value attention_bias(const Node& node, Value queries, Value keys) {
  const auto as_bias = [&](Value allowed) {
    return select(allowed, scalar_like(queries, 0), scalar_like(queries, -INFINITY));
  };
  Value bias;
  const auto restrict_to = [&](Value allowed) {
    bias = bias ? bias + as_bias(allowed) : as_bias(allowed);
  };
  if (const Value mask = node.optional_input(Mask)) {
    bias = mask.dtype() == DType::Bool ? as_bias(mask) : cast(mask, queries.dtype());
    const Value amounts = node.builder.join({0, extent(keys, 2) - extent(bias, -1)});
    bias =
        emit(ir::Pad{}, {bias, amounts, scalar_like(bias, -INFINITY), node.builder.integers({-1})});
  }
  const Value key_positions = iota(extent(keys, 2));
  Value query_positions = unsqueeze(iota(extent(queries, 2)), {1});
  if (node.optional_input(PastKeys)) {
    query_positions = query_positions + extent(node.input(PastKeys), 2);
  } else if (node.optional_input(KeyCounts)) {
    const Value counts = along_axis(node.input(KeyCounts), 0, 4);
    query_positions = query_positions + (counts - extent(queries, 2));
    restrict_to(less(key_positions, counts));
  }
  const int64_t behind = node.integer("left_window_size", -1);
  const int64_t ahead = node.integer("right_window_size", -1);
  if (behind >= 0) {
    restrict_to(less_or_equal(query_positions - key_positions, behind));
  }
  if (const bool causal = node.flag("is_causal"); causal || ahead >= 0) {
    restrict_to(less_or_equal(key_positions - query_positions, causal ? 0 : ahead));
  }
  return bias;
}

Results map_attention(const Node& node) {
  const DType dtype = node.input(Query).dtype();
  const bool packed = node.input(Query).rank() == 3;
  node.ignore({"q_num_heads", "kv_num_heads"});
  const auto by_head = [&](size_t input, std::string_view heads) {
    return packed ? split_heads(node.input(input), node.count(heads)) : node.input(input);
  };
  const auto after_past = [&](size_t past, Value x) {
    return node.optional_input(past) ? concat({node.input(past), x}, 2) : x;
  };
  const Value present_keys = after_past(PastKeys, by_head(Key, "kv_num_heads"));
  const Value present_values = after_past(PastValues, by_head(Content, "kv_num_heads"));
  Value queries = widen(by_head(Query, "q_num_heads"));
  const Value keys = repeat_heads(widen(present_keys), queries);
  const Value values = repeat_heads(cast(present_values, queries.dtype()), queries);

  const float scale = take_scale(node, queries, false);
  const float cap = node.real("softcap", 0);
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  node.ignore({"softmax_precision"});
  const Value bias = attention_bias(node, queries, keys);

  Value y;
  Value shown;
  if (queries.dtype() == DType::F32 && cap <= 0 && !node.wants(3)) {
    y = unless_blind(
        emit(ir::DotProductAttention{scale}, {queries, move_axis(keys, 2, 3), values, bias}), bias);
  } else {
    const Value scores = matmul(queries, move_axis(keys, 2, 3)) * scale;
    const Value capped = cap > 0 ? unary(UnaryKind::Tanh, scores / cap) * cap : scores;
    const Value biased = bias ? capped + bias : capped;
    const Value weights = unless_blind(emit(ir::Softmax{}, {biased}), bias);
    shown = cast(stage == 0 ? scores : stage == 1 ? capped : stage == 2 ? biased : weights, dtype);
    y = matmul(weights, values);
  }
  return {cast(packed ? merge_heads(y) : y, dtype), present_keys, present_values, shown};
}

// Without subgraphs, the passes find the attention in it.
Results map_flex_attention(const Node& node) {
  Value queries = widen(node.input(Query));
  const auto operand = [&](size_t input) {
    return repeat_heads(widen(node.input(input)), queries);
  };
  const DType precision = node.dtype("softmax_precision", queries.dtype());
  const auto modify = [&](std::string_view name, Value x) {
    const auto* graph = node.find<std::shared_ptr<const GraphView>>(name);
    const Values results =
        graph != nullptr ? node.inline_graph(**graph, node.builder, {x}, node.captured) : Values{x};
    require(results.size() == 1, "subgraphs with one output");
    return results[0];
  };
  const float scale = take_scale(node, queries, false);
  const Value scores = cast(matmul(queries, move_axis(operand(Key), 2, 3)) * scale, precision);
  const Value weights = modify("prob_mod", emit(ir::Softmax{}, {modify("score_mod", scores)}));
  return cast(matmul(cast(weights, queries.dtype()), operand(Content)), node.input(Query).dtype());
}

Results map_rotary_embedding(const Node& node) {
  const Value input = widen(node.input(0));
  node.ignore({"num_heads"});
  const Value x = input.rank() == 3 ? split_heads(input, node.count("num_heads")) : input;
  const auto factors = [&](size_t cache) {
    return node.optional_input(3) ? gather(node.input(cache), node.input(3)) : node.input(cache);
  };
  const Value y = rotate(node, x, factors(1), factors(2));
  return cast(input.rank() == 3 ? merge_heads(y) : y, node.input(0).dtype());
}

Results map_causal_conv(const Node& node) {
  const Value x = node.input(0);
  const auto taps = static_cast<size_t>(node.input(1).fixed_extent(2));
  const auto dilation = static_cast<size_t>(node.count("dilation", 1));
  const auto history = static_cast<int64_t>((taps - 1) * dilation);
  const Value past = node.optional_input(3)
                         ? node.input(3)
                         : expand(scalar_like(x, 0), {extents(x, 0, 2), history});
  const Value samples = concat({past, x}, 2);
  ir::Convolution op = {.groups = static_cast<size_t>(node.input(1).fixed_extent(0))};
  op.window.axes.push_back({.size = taps, .dilation = dilation});
  // The convolution's window would not fit if there were no new samples.
  Value y = x.shape()[x.axis(2)] == 0
                ? x
                : emit(op, {widen(samples), widen(node.input(1)), widen(node.optional_input(2))});
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = unary(UnaryKind::Silu, y);
  }
  return {cast(y, x.dtype()), slice(samples, 2, extent(x, 2), to_end)};
}

constexpr Mapping attention_table[] = {
    {"Attention", map_attention},
    {"CausalConvWithState", map_causal_conv},
    {"RotaryEmbedding", map_rotary_embedding},
};

constexpr Mapping preview_attention_table[] = {{"FlexAttention", map_flex_attention}};

}  // namespace

Value split_heads(Value x, Integers heads) {
  const Value count = x.builder->join({heads});
  return transpose(reshape(x, {extents(x, 0, 2), count, extent(x, 2) / count}), {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  const Value y = transpose(x, {0, 2, 1, 3});
  return reshape(y, {extents(y, 0, 2), extent(y, 2) * extent(y, 3)});
}

float take_scale(const Node& node, Value& queries, bool zero_means_default) {
  if (const auto* given = node.find<float>("scale");
      given != nullptr && (*given != 0 || !zero_means_default)) {
    return *given;
  }
  if (const size_t size = queries.shape()[queries.axis(-1)]; size != dynamic) {
    return 1 / std::sqrt(static_cast<float>(size));
  }
  queries = queries * unary(UnaryKind::Rsqrt, cast(extent(queries, -1), queries.dtype()));
  return 1;
}

Value rotate(const Node& node, Value x, Value cosines, Value sines) {
  cosines = unsqueeze(widen(cosines), {1});
  sines = unsqueeze(widen(sines), {1});
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  const Value size = turned != 0 ? node.builder.integers({turned}) : extent(x, 3);
  const bool interleaved = node.flag("interleaved");
  const Value first = interleaved ? slice(x, 3, 0, size, 2) : slice(x, 3, 0, size / 2);
  const Value second = interleaved ? slice(x, 3, 1, size, 2) : slice(x, 3, size / 2, size);
  const int64_t pairing = interleaved ? 4 : 3;
  const Value pairs = concat({unsqueeze(first * cosines - second * sines, {pairing}),
                              unsqueeze(first * sines + second * cosines, {pairing})},
                             pairing);
  const Value y = reshape(pairs, {extents(x, 0, 3), size});
  return turned != 0 ? concat({y, slice(x, 3, size, to_end)}, 3) : y;
}

constinit const std::span<const Mapping> preview_attention_mappings = preview_attention_table;
constinit const std::span<const Mapping> attention_mappings = attention_table;

}  // namespace idaten::frontends::onnx
