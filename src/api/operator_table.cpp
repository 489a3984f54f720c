#include "api/operator_table.h"

#include <algorithm>
#include <cmath>

#include "api/coded_weights.h"
#include "base/error.h"
#include "ir/recurrent.h"

namespace idaten::api {
namespace {

using Types = std::span<const ir::TensorType* const>;
using ir::Operator;

template <typename Op>
Operator plain(Attributes& /*attributes*/, Types /*inputs*/) {
  return Op{};
}

template <typename Op>
Operator along_axis(Attributes& attributes, Types /*inputs*/) {
  return Op{.axis = attributes.integer("axis", Op{}.axis)};
}

template <UnaryKind Kind>
Operator unary(Attributes& attributes, Types /*inputs*/) {
  switch (Kind) {
    case UnaryKind::Clamp:
      return ir::Unary{
          {Kind, attributes.real("low", -INFINITY), attributes.real("high", INFINITY)}};
    case UnaryKind::Elu:
      return ir::Unary{{Kind, attributes.real("alpha", 1)}};
    case UnaryKind::LeakyRelu:
      return ir::Unary{{Kind, attributes.real("alpha", 0.01F)}};
    case UnaryKind::HardSigmoid:
      return ir::Unary{{Kind, attributes.real("alpha", 0.2F), attributes.real("beta", 0.5F)}};
    default:
      return ir::Unary{{Kind}};
  }
}

Operator relu(Attributes& /*attributes*/, Types /*inputs*/) {
  return ir::Unary{{UnaryKind::Clamp, 0, INFINITY}};
}

template <BinaryKind Kind>
Operator binary(Attributes& /*attributes*/, Types /*inputs*/) {
  return ir::Binary{Kind};
}

DType target_dtype(Attributes& attributes) {
  std::array<std::string_view, dtypes.size()> names;
  std::ranges::transform(dtypes, names.begin(), &DTypeInfo::name);
  return static_cast<DType>(attributes.index_among("to", names));
}

Operator cast(Attributes& attributes, Types /*inputs*/) {
  return ir::Cast{target_dtype(attributes)};
}

ir::Scaled scaled(Attributes& attributes) {
  return {attributes.integer("axis", 0), attributes.size("block", 0)};
}

Operator quantise(Attributes& attributes, Types /*inputs*/) {
  return ir::Quantise{scaled(attributes), target_dtype(attributes)};
}

Operator dequantise(Attributes& attributes, Types /*inputs*/) {
  return ir::Dequantise{scaled(attributes)};
}

Operator reshape(Attributes& attributes, Types /*inputs*/) {
  return ir::Reshape{attributes.flag("allow_zero")};
}

Operator transpose(Attributes& attributes, Types /*inputs*/) {
  const std::vector<int64_t> axes = attributes.integers("permutation");
  ir::Transpose op;
  for (const int64_t axis : axes) {
    op.permutation.push_back(convert_scalar<size_t>(axis < 0 ? axis + std::ssize(axes) : axis));
  }
  return op;
}

Operator pad(Attributes& attributes, Types /*inputs*/) {
  return ir::Pad{attributes.choice<ir::PadMode>("mode", {"constant", "reflect", "edge", "wrap"})};
}

Operator gather_nd(Attributes& attributes, Types /*inputs*/) {
  return ir::GatherNd{attributes.size("batch_axes", 0)};
}

std::optional<BinaryKind> combination(Attributes& attributes) {
  using enum BinaryKind;
  constexpr std::optional<BinaryKind> kinds[] = {{}, Add, Multiply, Minimum, Maximum};
  return kinds[attributes.choice<size_t>("combine",
                                         {"replace", "add", "multiply", "minimum", "maximum"})];
}

Operator scatter_elements(Attributes& attributes, Types /*inputs*/) {
  return ir::ScatterElements{attributes.integer("axis", 0), combination(attributes)};
}

Operator scatter_nd(Attributes& attributes, Types /*inputs*/) {
  return ir::ScatterNd{combination(attributes)};
}

Operator top_k(Attributes& attributes, Types /*inputs*/) {
  return ir::TopK{attributes.integer("axis", -1), attributes.flag("largest", true)};
}

template <ReduceKind Kind>
Operator reduce(Attributes& attributes, Types /*inputs*/) {
  return ir::Reduce{Kind, attributes.flag("keep_axes")};
}

template <bool Largest>
Operator arg_reduce(Attributes& attributes, Types /*inputs*/) {
  return ir::ArgReduce{attributes.integer("axis", -1), Largest, attributes.flag("keep_axis"),
                       attributes.flag("last_of_equals")};
}

Operator cumulative_sum(Attributes& attributes, Types /*inputs*/) {
  return ir::CumulativeSum{attributes.flag("exclusive"), attributes.flag("reverse")};
}

template <bool Logarithm>
Operator softmax(Attributes& attributes, Types /*inputs*/) {
  return ir::Softmax{attributes.integer("axis", -1), Logarithm};
}

template <bool Centred>
Operator norm(Attributes& attributes, Types /*inputs*/) {
  return ir::Norm{Centred, attributes.real("epsilon", 1e-5F)};
}

Operator group_norm(Attributes& attributes, Types /*inputs*/) {
  return ir::GroupNorm{attributes.size("groups", 0), attributes.real("epsilon", 1e-5F)};
}

Shape shape_of(Types inputs, size_t index) {
  return index < inputs.size() && inputs[index] != nullptr ? inputs[index]->shape
                                                           : Shape::unranked();
}

Operator attention(Attributes& attributes, Types inputs) {
  const Shape queries = shape_of(inputs, ir::DotProductAttention::Queries);
  if (!attributes.has("scale") && (queries.rank() == 0 || queries.back() == dynamic)) {
    fail(ErrorCode::InvalidArgument, "it needs a scale, or queries of a fixed depth");
  }
  const auto depth = static_cast<float>(queries.rank() == 0 ? 1 : queries.back());
  return ir::DotProductAttention{attributes.real("scale", 1 / std::sqrt(depth))};
}

template <ir::Cell Cell>
Operator recurrent(Attributes& attributes, Types /*inputs*/) {
  ir::Recurrent op = {
      .cell = Cell,
      .direction = attributes.choice<ir::Direction>("direction", {"forward", "backward", "both"}),
      .clip = attributes.real("clip", INFINITY),
      .linear_before_reset = Cell == ir::Cell::Gru && attributes.flag("linear_before_reset"),
      .couples_input_and_forget = Cell == ir::Cell::Lstm && attributes.flag("coupled")};
  op.activations = ir::usual_activations(Cell, op.direction);
  return op;
}

// One number stands for all `count`.
std::vector<size_t> per_axis(Attributes& attributes, std::string_view name, size_t count,
                             size_t otherwise) {
  std::vector<size_t> values = attributes.sizes(name);
  if (values.size() > 1 && values.size() != count) {
    fail(ErrorCode::InvalidArgument, "it needs 1 or {} numbers as {}, not {}", count, name,
         values.size());
  }
  values.resize(count, values.empty() ? otherwise : values.front());
  return values;
}

ir::Window window_of(Attributes& attributes, const std::vector<size_t>& sizes) {
  const size_t axes = sizes.size();
  const std::vector<size_t> strides = per_axis(attributes, "strides", axes, 1);
  const std::vector<size_t> dilations = per_axis(attributes, "dilations", axes, 1);
  const std::vector<size_t> pads = per_axis(attributes, "pads", 2 * axes, 0);
  ir::Window window = {
      .padding = attributes.choice<ir::Padding>("padding", {"explicit", "same", "same_lower"})};
  if (window.padding != ir::Padding::Explicit && attributes.has("pads")) {
    fail(ErrorCode::InvalidArgument, "it takes pads or padding, not both");
  }
  for (size_t axis = 0; axis < axes; ++axis) {
    window.axes.push_back({sizes[axis], strides[axis], dilations[axis],
                           static_cast<int64_t>(pads[axis]),
                           static_cast<int64_t>(pads[axes + axis])});
  }
  return window;
}

template <bool Transposed>
Operator convolution(Attributes& attributes, Types inputs) {
  const Shape weight = shape_of(inputs, ir::Convolution::Weight);
  if (!weight.is_fixed() || weight.rank() < 3) {
    fail(ErrorCode::InvalidArgument, "it needs a weight of fixed shape, with at least 3 axes");
  }
  ir::Convolution op = {.groups = attributes.size("groups", 1), .transposed = Transposed};
  op.window = window_of(attributes, {weight.begin() + 2, weight.end()});
  if (Transposed) {
    op.output_padding = per_axis(attributes, "output_padding", weight.rank() - 2, 0);
  }
  return op;
}

ir::Window pool_window(Attributes& attributes, Types inputs) {
  if (!attributes.has("window")) {
    fail(ErrorCode::InvalidArgument, "it needs the attribute window");
  }
  const size_t rank = shape_of(inputs, 0).rank();
  return window_of(attributes, rank > 2 ? per_axis(attributes, "window", rank - 2, 1)
                                        : attributes.sizes("window"));
}

template <ir::PoolKind Kind>
Operator pool(Attributes& attributes, Types inputs) {
  const bool counts_padding = Kind == ir::PoolKind::Average && attributes.flag("count_padding");
  ir::Window window = pool_window(attributes, inputs);
  window.ceil_mode = attributes.flag("ceil_mode");
  return ir::Pool{counts_padding ? ir::PoolKind::AverageWithPadding : Kind, std::move(window)};
}

Operator unpool(Attributes& attributes, Types inputs) {
  return ir::Unpool{pool_window(attributes, inputs)};
}

ir::Interpolation interpolation(Attributes& attributes, ir::Interpolation otherwise) {
  return attributes.choice("interpolation", {"nearest", "linear", "cubic"}, otherwise);
}

Operator resize(Attributes& attributes, Types /*inputs*/) {
  ir::Resize op;
  op.interpolation = interpolation(attributes, op.interpolation);
  op.coordinates = attributes.choice<ir::Coordinates>(
      "coordinates", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nearest", "crop"});
  op.rounding =
      attributes.choice<ir::Rounding>("rounding", {"half_down", "half_up", "floor", "ceil"});
  op.aspect_ratio =
      attributes.choice<ir::AspectRatio>("aspect_ratio", {"stretch", "not_larger", "not_smaller"});
  op.axes = attributes.integers("axes");
  op.cubic_coefficient = attributes.real("cubic_coefficient", op.cubic_coefficient);
  op.exclude_outside = attributes.flag("exclude_outside");
  op.antialias = attributes.flag("antialias");
  op.outside_value = attributes.real("outside_value", 0);
  return op;
}

Operator grid_sample(Attributes& attributes, Types /*inputs*/) {
  return ir::GridSample{interpolation(attributes, ir::Interpolation::Linear),
                        attributes.choice<ir::Border>("border", {"zeros", "edge", "reflect"}),
                        attributes.flag("align_corners")};
}

Operator rotary_table(Attributes& attributes, Types /*inputs*/) {
  return ir::RotaryTable{attributes.flag("interleaved"), attributes.real("magnitude", 1)};
}

Operator rope(Attributes& attributes, Types /*inputs*/) {
  return ir::Rope{attributes.flag("interleaved")};
}

Operator conditional(Attributes& attributes, Types /*inputs*/) {
  ir::If op = {attributes.graph("then_branch")};
  op.else_branch = attributes.graph("else_branch");
  return op;
}

Operator loop(Attributes& attributes, Types /*inputs*/) {
  const size_t carried = attributes.size("carried");
  return ir::Loop{attributes.graph("body"), carried};
}

constexpr NamedOperator table[] = {
    {"abs", unary<UnaryKind::Abs>},
    {"acos", unary<UnaryKind::Acos>},
    {"acosh", unary<UnaryKind::Acosh>},
    {"add", binary<BinaryKind::Add>},
    {"arg_maximum", arg_reduce<true>},
    {"arg_maximum_pool", pool<ir::PoolKind::ArgMaximum>},
    {"arg_minimum", arg_reduce<false>},
    {"asin", unary<UnaryKind::Asin>},
    {"asinh", unary<UnaryKind::Asinh>},
    {"atan", unary<UnaryKind::Atan>},
    {"atan2", binary<BinaryKind::Atan2>},
    {"atanh", unary<UnaryKind::Atanh>},
    {"attention", attention},
    {"average_pool", pool<ir::PoolKind::Average>},
    {"bitwise_and", binary<BinaryKind::And>},
    {"bitwise_not", unary<UnaryKind::Not>},
    {"bitwise_or", binary<BinaryKind::Or>},
    {"bitwise_xor", binary<BinaryKind::Xor>},
    {"cast", cast},
    {"cbrt", unary<UnaryKind::Cbrt>},
    {"ceil", unary<UnaryKind::Ceil>},
    {"clamp", unary<UnaryKind::Clamp>},
    {"concat", along_axis<ir::Concat>},
    {"conditional", conditional},
    {"convolution", convolution<false>},
    {"copy_sign", binary<BinaryKind::CopySign>},
    {"cos", unary<UnaryKind::Cos>},
    {"cosh", unary<UnaryKind::Cosh>},
    {"cumulative_sum", cumulative_sum, {1}},
    {"dequantise", dequantise, {1, 1, DType::F32}},
    {"divide", binary<BinaryKind::Divide>},
    {"dynamic_linear", nullptr, {2, 4, DType::F32}, add_dynamic_linear},
    {"elu", unary<UnaryKind::Elu>},
    {"embedding", plain<ir::Embedding>, {1, 1, DType::I32}},
    {"equal", binary<BinaryKind::Equal>},
    {"erf", unary<UnaryKind::Erf>},
    {"exp", unary<UnaryKind::Exp>},
    {"expand", plain<ir::Expand>, {1}},
    {"floor", unary<UnaryKind::Floor>},
    {"gather", along_axis<ir::Gather>, {1}},
    {"gather_elements", along_axis<ir::GatherElements>, {1}},
    {"gather_nd", gather_nd, {1}},
    {"gelu", unary<UnaryKind::Gelu>},
    {"gelu_tanh", unary<UnaryKind::GeluTanh>},
    {"grid_sample", grid_sample},
    {"group_norm", group_norm},
    {"gru", recurrent<ir::Cell::Gru>, {4, 4, DType::I32}},
    {"hard_sigmoid", unary<UnaryKind::HardSigmoid>},
    {"hard_swish", unary<UnaryKind::HardSwish>},
    {"identity", unary<UnaryKind::Identity>},
    {"is_inf", unary<UnaryKind::IsInf>},
    {"is_nan", unary<UnaryKind::IsNan>},
    {"layer_norm", norm<true>},
    {"leaky_relu", unary<UnaryKind::LeakyRelu>},
    {"less", binary<BinaryKind::Less>},
    {"less_or_equal", binary<BinaryKind::LessOrEqual>},
    {"linear", plain<ir::Linear>},
    {"log", unary<UnaryKind::Log>},
    {"log_softmax", softmax<true>},
    {"loop", loop, {0}},
    {"lstm", recurrent<ir::Cell::Lstm>, {4, 4, DType::I32}},
    {"matmul", plain<ir::MatMul>},
    {"maximum", binary<BinaryKind::Maximum>},
    {"maximum_pool", pool<ir::PoolKind::Maximum>},
    {"minimum", binary<BinaryKind::Minimum>},
    {"modulus", binary<BinaryKind::Modulus>},
    {"multiply", binary<BinaryKind::Multiply>},
    {"negate", unary<UnaryKind::Negate>},
    {"non_zero", plain<ir::NonZero>},
    {"pad", pad, {1}},
    {"pow", binary<BinaryKind::Pow>},
    {"prelu", binary<BinaryKind::Prelu>},
    {"quantise", quantise},
    {"range", plain<ir::Range>},
    {"reciprocal", unary<UnaryKind::Reciprocal>},
    {"reduce_maximum", reduce<ReduceKind::Maximum>, {1}},
    {"reduce_mean", reduce<ReduceKind::Mean>, {1}},
    {"reduce_minimum", reduce<ReduceKind::Minimum>, {1}},
    {"reduce_product", reduce<ReduceKind::Product>, {1}},
    {"reduce_sum", reduce<ReduceKind::Sum>, {1}},
    {"relu", relu},
    {"remainder", binary<BinaryKind::Remainder>},
    {"reshape", reshape, {1}},
    {"resize", resize, {3}},
    {"rms_norm", norm<false>},
    {"rnn", recurrent<ir::Cell::Plain>, {4, 4, DType::I32}},
    {"rope", rope},
    {"rotary_table", rotary_table, {0, 0, DType::I32}},
    {"round", unary<UnaryKind::Round>},
    {"rsqrt", unary<UnaryKind::Rsqrt>},
    {"scatter_elements", scatter_elements, {1}},
    {"scatter_nd", scatter_nd, {1}},
    {"select", plain<ir::Select>},
    {"shape_of", plain<ir::ShapeOf>},
    {"shift_left", binary<BinaryKind::ShiftLeft>},
    {"shift_right", binary<BinaryKind::ShiftRight>},
    {"sigmoid", unary<UnaryKind::Sigmoid>},
    {"sign", unary<UnaryKind::Sign>},
    {"silu", unary<UnaryKind::Silu>},
    {"sin", unary<UnaryKind::Sin>},
    {"sinh", unary<UnaryKind::Sinh>},
    {"slice", plain<ir::Slice>, {1, 4}},
    {"softmax", softmax<false>},
    {"softplus", unary<UnaryKind::Softplus>},
    {"sqrt", unary<UnaryKind::Sqrt>},
    {"square", unary<UnaryKind::Square>},
    {"squared_difference", binary<BinaryKind::SquaredDifference>},
    {"squeeze", plain<ir::Squeeze>, {1}},
    {"subtract", binary<BinaryKind::Subtract>},
    {"tan", unary<UnaryKind::Tan>},
    {"tanh", unary<UnaryKind::Tanh>},
    {"top_k", top_k, {1}},
    {"transpose", transpose},
    {"transposed_convolution", convolution<true>},
    {"truncate", unary<UnaryKind::Truncate>},
    {"unpool", unpool, {1, 2}},
    {"unsqueeze", plain<ir::Unsqueeze>, {1}},
};

}  // namespace

std::span<const NamedOperator> named_operators() {
  return table;
}

const NamedOperator& find_operator(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &NamedOperator::name);
  if (found == std::end(table)) {
    fail(ErrorCode::InvalidArgument, "there is no operator \"{}\"", name);
  }
  return *found;
}

}  // namespace idaten::api
