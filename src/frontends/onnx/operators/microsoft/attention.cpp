// The attention operators of the domain com.microsoft.
#include "frontends/onnx/operators/attention.h"

#include <algorithm>
#include <cfloat>

#include "frontends/onnx/operators/quantization.h"

namespace idaten::frontends::onnx {
namespace {

// All three are f32 [batch, heads, time, size], and the last two include the past.
struct Heads {
  Value queries;
  Value keys;
  Value values;
};

// Which keys count, as [batch, 1, 1 or queries, keys]. A vector has where each sequence ends, and
// perhaps then where each starts.
Value visible_keys(Value mask, const Heads& heads) {
  refuse_if(mask.rank() > 3, "a mask with four axes");
  if (mask.rank() > 1) {
    return less(0, unsqueeze(mask, mask.rank() == 2 ? List{1, 2} : List{1}));
  }
  const Value batch = extent(heads.queries, 0);
  const Value bounds = along_axis(cast(mask, DType::I64), 0, 4);
  const Value has_starts = cast(equal(extent(mask, 0), batch * 2), DType::I64);
  const Value positions = iota(extent(heads.keys, 2));
  return both(less(positions, slice(bounds, 0, 0, batch)),
              less_or_equal(slice(bounds, 0, 0 - batch, to_end) * has_starts, positions));
}

// Gives [batch, time, heads * size].
Value attend(const Node& node, Heads heads, Value mask, Value extra_bias, Value past_keys) {
  const auto number = [&](double value) { return node.builder.scalar(DType::F32, value); };
  const float hidden = node.real("mask_filter_value", -10000);
  Value bias = mask ? select(visible_keys(mask, heads), number(0), number(hidden)) : Value{};
  if (node.flag("unidirectional")) {
    const Value count = extent(heads.queries, 2);
    Value latest = unsqueeze(iota(count), {1});
    latest = past_keys ? latest + extent(past_keys, 2) : latest;
    // A lone query is the last, however many keys come with it.
    const Value is_seen =
        binary(BinaryKind::Or, equal(count, 1), less_or_equal(iota(extent(heads.keys, 2)), latest));
    bias = select(is_seen, bias ? bias : number(0), number(-FLT_MAX));
  }
  if (extra_bias) {
    bias = bias ? bias + widen(extra_bias) : widen(extra_bias);
  }
  const float scale = take_scale(node, heads.queries, true);
  return merge_heads(emit(ir::DotProductAttention{scale},
                          {heads.queries, move_axis(heads.keys, 2, 3), heads.values, bias}));
}

Value after(Value past, Value x) {
  return past ? concat({widen(past), x}, 2) : x;
}

struct SelfAttentionInputs {
  Value projected;  // The queries, keys and values, side by side.
  Value mask;
  Value past;  // The keys, stacked on the values.
  Value bias;
};

Results self_attention(const Node& node, const SelfAttentionInputs& in, DType dtype) {
  refuse_if(node.flag("do_rotary"), "rotary embeddings");
  refuse_if(node.flag("past_present_share_buffer"), "one buffer for the past and the present");
  node.ignore({"rotary_embedding_dim"});
  const int64_t count = node.count("num_heads");
  const int64_t width = node.input(1).fixed_extent(1);
  const List widths = node.list("qkv_hidden_sizes", List(3, width / 3));
  const auto is_whole = [&](int64_t part) { return part > 0 && part < width && part % count == 0; };
  require(widths.size() == 3 && std::ranges::all_of(widths, is_whole) &&
              widths[0] + widths[1] + widths[2] == width,
          "a weight that holds whole heads of queries, keys and values");
  const auto part = [&](int64_t begin, int64_t end) {
    return split_heads(slice(in.projected, 2, begin, end), count);
  };
  const auto past = [&](int64_t index) {
    return in.past ? gather(in.past, node.builder.scalar(DType::I64, index)) : Value{};
  };
  const Value past_keys = past(0);
  const Heads heads = {part(0, widths[0]), after(past_keys, part(widths[0], width - widths[2])),
                       after(past(1), part(width - widths[2], width))};
  Results results = cast(attend(node, heads, in.mask, in.bias, past_keys), dtype);
  if (node.wants(1)) {
    results.push_back(
        cast(concat({unsqueeze(heads.keys, {0}), unsqueeze(heads.values, {0})}, 0), dtype));
  }
  return results;
}

Results map_attention(const Node& node) {
  enum { X, Weight, Bias, Mask, Past, ScoreBias };
  Value projected = matmul(widen(node.input(X)), widen(node.input(Weight)));
  projected = node.optional_input(Bias) ? projected + widen(node.input(Bias)) : projected;
  return self_attention(node,
                        {projected, node.optional_input(Mask), node.optional_input(Past),
                         node.optional_input(ScoreBias)},
                        node.input(X).dtype());
}

Results map_quantised_attention(const Node& node) {
  enum { X, Weight, Bias, XScale, WeightScale, Mask, XZero, WeightZero, Past };
  const Value projected = integer_matmul(
      {node.input(X), checked_scale(node.input(XScale)), node.optional_input(XZero)},
      {node.input(Weight), checked_scale(node.input(WeightScale)), node.optional_input(WeightZero)},
      widen(node.input(Bias)), {DType::F32});
  return self_attention(node, {projected, node.optional_input(Mask), node.optional_input(Past)},
                        node.input(Bias).dtype());
}

Results map_multi_head_attention(const Node& node) {
  enum { Query, Key, Content, Bias, Mask, ScoreBias, PastKeys, PastValues, PastLength };
  refuse_if(!node.optional_input(Content), "packed keys and values");
  refuse_if(node.optional_input(PastLength) || node.optional_input(PastLength + 1),
            "one buffer for the past and the present");
  refuse_if(node.wants(3), "its scores as an output");
  const int64_t count = node.count("num_heads");
  const Value bias = widen(node.optional_input(Bias));
  const Value width = extent(node.input(Query), -1);
  // Keys and values that come in heads have their bias already.
  const auto by_head = [&](int64_t input) {
    const Value x = widen(node.input(input));
    if (x.shape().rank() == 4) {
      return x;
    }
    const Value begin = width * input;
    return split_heads(bias ? x + slice(bias, 0, begin, begin + extent(x, 2)) : x, count);
  };
  const Value past_keys = node.optional_input(PastKeys);
  const Heads heads = {by_head(Query), after(past_keys, by_head(Key)),
                       after(node.optional_input(PastValues), by_head(Content))};
  const Value y =
      attend(node, heads, node.optional_input(Mask), node.optional_input(ScoreBias), past_keys);
  const DType dtype = node.input(Query).dtype();
  return {cast(y, dtype), cast(heads.keys, dtype), cast(heads.values, dtype)};
}

Results map_rotary_embedding(const Node& node) {
  enum { X, Positions, Cosines, Sines };
  refuse_if(node.flag("is_packed_batching"), "packed batches");
  refuse_if(node.real("scale", 1) != 1, "a scale");
  const Value input = widen(node.input(X));
  const Integers count = node.integer("num_heads", 0) != 0
                             ? Integers(node.count("num_heads"))
                             : extent(input, -1) / (extent(node.input(Cosines), 1) * 2);
  const Value x = input.rank() == 3 ? split_heads(input, count) : input;
  // One number is the first position.
  const Value given = node.input(Positions);
  const Value positions = given.rank() == 2 ? given : unsqueeze(given + iota(extent(x, 2)), {0});
  const Value y =
      rotate(node, x, gather(node.input(Cosines), positions), gather(node.input(Sines), positions));
  return cast(input.rank() == 3 ? merge_heads(y) : y, node.input(X).dtype());
}

constexpr Mapping microsoft_attention_table[] = {
    {"Attention", map_attention},
    {"MultiHeadAttention", map_multi_head_attention},
    {"QAttention", map_quantised_attention},
    {"RotaryEmbedding", map_rotary_embedding},
};

}  // namespace

constinit const std::span<const Mapping> microsoft_attention_mappings = microsoft_attention_table;

}  // namespace idaten::frontends::onnx
