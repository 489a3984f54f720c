// TFLite's operators that compute each element by itself, and its conversions.
#include <cmath>

#include "frontends/tflite/node.h"
#include "frontends/tflite/tensors.h"

namespace idaten::frontends::tflite {
namespace {

Results apply(const Node& node, UnaryKind kind, float alpha = 0, float beta = 0) {
  return {unary(kind, node.real(0, node.form(0)), alpha, beta), node.form(0)};
}

template <UnaryKind Kind>
Results map_unary(const Node& node) {
  return apply(node, Kind);
}

Results map_relu(const Node& node) {
  return apply(node, UnaryKind::Clamp, 0, INFINITY);
}

template <int Low, int High>
Results map_bounded_relu(const Node& node) {
  return apply(node, UnaryKind::Clamp, Low, High);
}

Results map_leaky_relu(const Node& node) {
  return apply(node, UnaryKind::LeakyRelu, node.options.alpha);
}

Results map_elu(const Node& node) {
  return apply(node, UnaryKind::Elu, 1);
}

Results map_gelu(const Node& node) {
  return apply(node, node.options.approximate ? UnaryKind::GeluTanh : UnaryKind::Gelu);
}

Results combine(const Node& node, BinaryKind kind, size_t left = 0) {
  const Value first = node.broadcast(left);
  return {node.activated(binary(kind, first, node.broadcast(1 - left))), node.common_form()};
}

template <BinaryKind Kind>
Results map_binary(const Node& node) {
  return combine(node, Kind);
}

template <BinaryKind Kind>
Results map_swapped(const Node& node) {
  return combine(node, Kind, 1);
}

Results map_not_equal(const Node& node) {
  return {unary(UnaryKind::Not, combine(node, BinaryKind::Equal)[0].value), node.common_form()};
}

Results map_floor_div(const Node& node) {
  const Value left = node.broadcast(0);
  const Value right = node.broadcast(1);
  return {is_float(left.dtype()) ? unary(UnaryKind::Floor, left / right)
                                 : (left - binary(BinaryKind::Modulus, left, right)) / right,
          node.common_form()};
}

Results map_add_n(const Node& node) {
  Value sum = node.real(0, node.form(0));
  for (size_t input = 1; input < node.input_count(); ++input) {
    sum = sum + node.real(input, node.form(0));
  }
  return {sum, node.form(0)};
}

Results map_clamp(const Node& node) {
  const Value raised = maximum(node.broadcast(1), node.broadcast(0));
  return {minimum(raised, node.broadcast(2)), node.common_form()};
}

Results map_select_v2(const Node& node) {
  return {emit(ir::Select{}, {node.broadcast(0), node.broadcast(1), node.broadcast(2)}),
          node.common_form()};
}

// A condition that is a vector chooses whole rows.
Results map_select(const Node& node) {
  if (node.rank(0) != 1) {
    return map_select_v2(node);
  }
  return emit(ir::Select{}, {along_axis(node.raw(0), 0, node.rank(1)), node.real(1), node.real(2)});
}

Results map_zeros_like(const Node& node) {
  const Value x = node.raw(0);
  return expand(scalar_like(x, 0), {extents(x)});
}

Results map_cast(const Node& node) {
  return {cast(node.raw(0, node.form(0)), dtype_of(node.output_tensor())), node.form(0)};
}

Results map_quantize(const Node& node) {
  refuse_if(dtype_of(node.output_tensor()) == DType::I32, "an i32 result");
  require(is_quantised(node.output_tensor()), "a scale for its result");
  const Value x = node.real(0, node.form(0));
  require(is_float(x.dtype()), "floats, or a scale for its input");
  return {x, node.form(0)};
}

// Every constant is made dense when it is read.
Results map_densify(const Node& node) {
  return node.operand(0);
}

Results map_dequantize(const Node& node) {
  require(is_quantised(node.tensor(0)) || is_float(dtype_of(node.tensor(0))),
          "16-bit floats, or a scale for its input");
  if (dtype_of(node.output_tensor()) != DType::F32) {
    return {node.real(0, node.form(0)), node.form(0)};
  }
  Results results = map_densify(node);
  results[0].is_decoded = true;
  return results;
}

constexpr Mapping elementwise_table[] = {
    {"ABS", map_unary<UnaryKind::Abs>},
    {"ADD", map_binary<BinaryKind::Add>},
    {"ADD_N", map_add_n},
    {"ATAN2", map_binary<BinaryKind::Atan2>},
    {"BITWISE_XOR", map_binary<BinaryKind::Xor>},
    {"CAST", map_cast},
    {"CEIL", map_unary<UnaryKind::Ceil>},
    {"COS", map_unary<UnaryKind::Cos>},
    {"DENSIFY", map_densify},
    {"DEQUANTIZE", map_dequantize},
    {"DIV", map_binary<BinaryKind::Divide>},
    {"ELU", map_elu},
    {"EQUAL", map_binary<BinaryKind::Equal>},
    {"EXP", map_unary<UnaryKind::Exp>},
    {"FLOOR", map_unary<UnaryKind::Floor>},
    {"FLOOR_DIV", map_floor_div},
    {"FLOOR_MOD", map_binary<BinaryKind::Modulus>},
    {"GELU", map_gelu},
    {"GREATER", map_swapped<BinaryKind::Less>},
    {"GREATER_EQUAL", map_swapped<BinaryKind::LessOrEqual>},
    {"HARD_SWISH", map_unary<UnaryKind::HardSwish>},
    {"LEAKY_RELU", map_leaky_relu},
    {"LESS", map_binary<BinaryKind::Less>},
    {"LESS_EQUAL", map_binary<BinaryKind::LessOrEqual>},
    {"LOG", map_unary<UnaryKind::Log>},
    {"LOGICAL_AND", map_binary<BinaryKind::And>},
    {"LOGICAL_NOT", map_unary<UnaryKind::Not>},
    {"LOGICAL_OR", map_binary<BinaryKind::Or>},
    {"LOGISTIC", map_unary<UnaryKind::Sigmoid>},
    {"MAXIMUM", map_binary<BinaryKind::Maximum>},
    {"MINIMUM", map_binary<BinaryKind::Minimum>},
    {"MUL", map_binary<BinaryKind::Multiply>},
    {"NEG", map_unary<UnaryKind::Negate>},
    {"NOT_EQUAL", map_not_equal},
    {"POW", map_binary<BinaryKind::Pow>},
    {"PRELU", map_binary<BinaryKind::Prelu>},
    {"QUANTIZE", map_quantize},
    {"RELU", map_relu},
    {"RELU6", map_bounded_relu<0, 6>},
    {"RELU_0_TO_1", map_bounded_relu<0, 1>},
    {"RELU_N1_TO_1", map_bounded_relu<-1, 1>},
    {"RIGHT_SHIFT", map_binary<BinaryKind::ShiftRight>},
    {"ROUND", map_unary<UnaryKind::Round>},
    {"RSQRT", map_unary<UnaryKind::Rsqrt>},
    {"SELECT", map_select},
    {"SELECT_V2", map_select_v2},
    {"SIGN", map_unary<UnaryKind::Sign>},
    {"SIN", map_unary<UnaryKind::Sin>},
    {"SQRT", map_unary<UnaryKind::Sqrt>},
    {"SQUARE", map_unary<UnaryKind::Square>},
    {"SQUARED_DIFFERENCE", map_binary<BinaryKind::SquaredDifference>},
    {"STABLEHLO_ADD", map_binary<BinaryKind::Add>},
    {"STABLEHLO_CLAMP", map_clamp},
    {"STABLEHLO_MAXIMUM", map_binary<BinaryKind::Maximum>},
    {"STABLEHLO_MINIMUM", map_binary<BinaryKind::Minimum>},
    {"STABLEHLO_MULTIPLY", map_binary<BinaryKind::Multiply>},
    {"SUB", map_binary<BinaryKind::Subtract>},
    {"TANH", map_unary<UnaryKind::Tanh>},
    {"ZEROS_LIKE", map_zeros_like},
};

}  // namespace

constinit const std::span<const Mapping> elementwise_mappings = elementwise_table;

}  // namespace idaten::frontends::tflite
