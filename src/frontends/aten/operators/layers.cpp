// ATen's matrix products, attention and normalisations.
#include <cmath>

#include "frontends/aten/operators/quantisation.h"
#include "frontends/compositions.h"

namespace idaten::frontends::aten {
namespace {

Results map_matmul(const Node& node) {
  return matmul(node.input(0), node.input(1));
}

Results map_add_matmul(const Node& node) {
  enum { Bias, Left, Right, Beta, Alpha };
  const auto scaled = [&](Value x, size_t factor) {
    return node.real(factor) == 1 ? x : x * node.real(factor);
  };
  const Value y = scaled(matmul(node.input(Left), node.input(Right)), Alpha);
  return node.real(Beta) == 0 ? y : y + scaled(node.input(Bias), Beta);
}

Results map_linear(const Node& node) {
  enum { X, Weight, Bias };
  if (const Value y = coded_linear(node)) {
    return y;
  }
  const Value y = matmul(node.input(X), transpose(node.input(Weight), {1, 0}));
  return node.has(Bias) ? y + layer_bias(node) : y;
}

Results map_attention(const Node& node) {
  enum { Query, Key, Content, Mask, Dropout, IsCausal, Scale, IsGrouped };
  refuse_if(node.real(Dropout) != 0, "dropout");
  refuse_if(node.result_dtype() == DType::F64, "tensors of f64");
  const Value queries = widen(node.input(Query));
  const auto operand = [&](size_t argument) {
    const Value x = widen(node.input(argument));
    refuse_if(node.flag(IsGrouped) && x.rank() != 4, "grouped heads and other than four axes");
    return node.flag(IsGrouped) ? repeat_heads(x, queries) : x;
  };
  const Value keys = operand(Key);
  Value bias = widen(node.optional_input(Mask));
  if (node.flag(IsCausal)) {
    refuse_if(node.has(Mask), "both a mask and is_causal");
    bias = less_or_equal(iota(extent(keys, -2)), unsqueeze(iota(extent(queries, -2)), {1}));
  }
  if (bias && bias.dtype() == DType::Bool) {
    bias = select(bias, scalar_like(queries, 0), scalar_like(queries, -INFINITY));
  }
  const double scale =
      node.has(Scale) ? node.real(Scale) : 1 / std::sqrt(node.fixed_extent(Query, -1));
  const Value y = emit(ir::DotProductAttention{static_cast<float>(scale)},
                       {queries, move_axis(keys, -1, -2), operand(Content), bias});
  return node.has(Mask) ? unless_blind(y, bias) : y;
}

Results map_batch_norm(const Node& node) {
  enum { X, Scale, Bias, Mean, Variance, Momentum, Epsilon };
  const Value x = widen(node.input(X));
  const auto parameter = [&](size_t argument, double otherwise = 0) {
    return node.has(argument) ? node.operand(argument, x.dtype()) : scalar_like(x, otherwise);
  };
  const Value scale =
      parameter(Scale, 1) / unary(UnaryKind::Sqrt, parameter(Variance) + node.real(Epsilon));
  const Value shift = parameter(Bias) - parameter(Mean) * scale;
  return x * along_axis(scale, 1, x.rank()) + along_axis(shift, 1, x.rank());
}

Results map_layer_norm(const Node& node) {
  enum { X, NormalisedShape, Scale, Bias, Epsilon };
  const Value x = node.input(X);
  const int64_t axes = std::ssize(node.sizes(NormalisedShape));
  const auto row = [&](size_t argument) {
    const Value given = node.has(argument) ? node.operand(argument, x.dtype()) : Value{};
    return given && axes != 1 ? reshape(given, {-1}) : given;
  };
  const ir::Norm op = {true, static_cast<float>(node.real(Epsilon))};
  const Value y = emit(op, {axes == 1 ? x : flatten(x, -axes), row(Scale), row(Bias)});
  return axes == 1 ? y : reshape(y, {extents(x)});
}

Value group_norm(const Node& node, int64_t groups, double epsilon) {
  const Value x = node.input(0);
  const auto per_channel = [&](size_t argument, double otherwise) {
    return node.has(argument) ? node.operand(argument, x.dtype())
                              : expand(scalar_like(x, otherwise), {extent(x, 1)});
  };
  return emit(ir::GroupNorm{static_cast<size_t>(groups), static_cast<float>(epsilon)},
              {x, per_channel(1, 1), per_channel(2, 0)});
}

Results map_group_norm(const Node& node) {
  enum { Groups = 6, Epsilon };
  require(node.integer(Groups) > 0, "a positive number of groups");
  return group_norm(node, node.integer(Groups), node.real(Epsilon));
}

// Instance norm is exported as this, with all images as the channels of one.
Results map_batch_norm_without_statistics(const Node& node) {
  enum { Epsilon = 5 };
  refuse_if(node.fixed_extent(0, 0) != 1, "statistics over several images");
  return group_norm(node, 0, node.real(Epsilon));
}

constexpr Mapping layer_table[] = {
    {"._native_batch_norm_legit.no_stats", map_batch_norm_without_statistics},
    {"._native_batch_norm_legit_no_training", map_batch_norm},
    {".addmm", map_add_matmul},
    {".bmm .mm", map_matmul},
    {".linear", map_linear},
    {".native_group_norm", map_group_norm},
    {".native_layer_norm", map_layer_norm},
    {".scaled_dot_product_attention", map_attention},
};

}  // namespace

constinit const std::span<const Mapping> layer_mappings = layer_table;

}  // namespace idaten::frontends::aten
