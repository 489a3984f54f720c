// The quantising operators of PT2E and of torchao.
#include "frontends/aten/operators/quantisation.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "frontends/compositions.h"
#include "frontends/dynamic_linear.h"

namespace idaten::frontends::aten {
namespace {

// Which elements share a scale: all, those of one index along an axis, or a block of the last axis.
struct Granularity {
  std::optional<int64_t> axis;
  int64_t block = 0;
};

// The places of a quantising or dequantising node's arguments. The highest code follows the lowest.
struct Scheme {
  size_t scale;
  size_t zero;
  size_t lowest;
  Granularity granularity;
};

Granularity read_block_sizes(const Node& node, size_t argument) {
  const Shape& shape = node.tensor(0).shape;
  const std::vector<Integers> sizes = node.sizes(argument);
  require(sizes.size() == shape.rank(), "a block size for each axis");
  List divided;
  for (const int64_t axis : axis_range(0, std::ssize(sizes))) {
    // A symbolic size is the axis's own.
    if (!sizes[axis].value && static_cast<size_t>(sizes[axis].number) != shape[axis]) {
      divided.push_back(axis);
    }
  }
  const auto is_single = [](const Integers& size) { return size.number == 1; };
  if (divided.empty()) {
    return {};
  }
  if (divided.size() == 1 && is_single(sizes[divided[0]])) {
    return {divided[0]};
  }
  refuse_if(!std::all_of(sizes.begin(), sizes.end() - 1, is_single) || sizes.back().number <= 0,
            "blocks that are not along the last axis");
  return {-1, sizes.back().number};
}

Scheme read_scheme(const Node& node) {
  const std::string& type = node.view.type;
  if (type.ends_with("_affine")) {
    return {2, 3, 5, read_block_sizes(node, 1)};
  }
  if (type.ends_with("_per_channel_group")) {
    require(node.integer(6) > 0, "a positive group size");
    return {1, 2, 3, {-1, node.integer(6)}};
  }
  return type.ends_with("_per_channel") ? Scheme{1, 2, 4, {node.integer(3)}} : Scheme{1, 2, 3, {}};
}

// A scale or a zero in the shape that the IR wants beside x.
Value parameter(const Node& node, size_t argument, DType dtype, const Granularity& granularity) {
  if (!node.has(argument)) {
    return {};
  }
  const Value given = node.operand(argument, dtype);
  if (granularity.block != 0) {
    const int64_t blocks = node.fixed_extent(0, -1) / granularity.block;
    return reshape(given, {extents(node.input(0), 0, -1), blocks});
  }
  if (given.rank() == (granularity.axis ? 1 : 0)) {
    return given;
  }
  return granularity.axis ? reshape(given, {-1}) : reshape(given, {});
}

// PT2E rounds both before and after a clamp, to the same codes. The first rounding then changes
// nothing, and without it the layer before can apply the clamp itself.
Value before_rounding(const Node& coder) {
  const auto has_same_codes = [&](const std::optional<Node>& other, std::string_view type) {
    return other && other->view.type == type &&
           std::ranges::all_of(List{1, 2, 3, 4}, [&](int64_t place) {
             return other->real(place) == coder.real(place);
           });
  };
  constexpr std::string_view coding = "quantized_decomposed.quantize_per_tensor";
  const std::optional<Node> clamp = coder.view.type == coding ? coder.producer(0) : std::nullopt;
  const bool is_relu = clamp && clamp->view.type == "aten.relu";
  if (is_relu || (clamp && clamp->view.type == "aten.hardtanh")) {
    const std::optional<Node> decoder = clamp->producer(0);
    if (has_same_codes(decoder, "quantized_decomposed.dequantize_per_tensor") &&
        has_same_codes(decoder->producer(0), coding)) {
      return unary(UnaryKind::Clamp, widen(decoder->producer(0)->input(0)), clamp->real(1, 0),
                   clamp->real(2, INFINITY));
    }
  }
  return widen(coder.input(0));
}

Results map_quantise(const Node& node) {
  const auto [scale, zero, lowest, granularity] = read_scheme(node);
  const DType dtype = node.result_dtype();
  refuse_if(!is_integer(dtype) || size_of(dtype) > 2, "codes that are not 8- or 16-bit integers");
  Value codes = quantise(
      before_rounding(node), dtype, parameter(node, scale, DType::F32, granularity),
      parameter(node, zero, dtype, granularity), granularity.axis.value_or(0), granularity.block);
  const double count = size_of(dtype) == 1 ? 0x100 : 0x10000;
  const double least = dtype == DType::I8 || dtype == DType::I16 ? -count / 2 : 0;
  const double most = least + count - 1;
  codes = node.real(lowest, least) > least ? maximum(codes, node.real(lowest)) : codes;
  return node.real(lowest + 1, most) < most ? minimum(codes, node.real(lowest + 1)) : codes;
}

Results map_dequantise(const Node& node) {
  const auto [scale, zero, lowest, granularity] = read_scheme(node);
  const Value codes = node.input(0);
  return dequantise(codes, parameter(node, scale, DType::F32, granularity),
                    parameter(node, zero, codes.dtype(), granularity), granularity.axis.value_or(0),
                    granularity.block);
}

// The scale and the zero that just cover the range of each row, and the number 0.
Values cover(Value rows, double lowest, double highest, double least_scale, bool is_symmetric) {
  const Value low = minimum(reduce(ReduceKind::Minimum, rows, {-1}), 0);
  const Value high = maximum(reduce(ReduceKind::Maximum, rows, {-1}), 0);
  const Value range = is_symmetric ? maximum(0 - low, high) * 2 : high - low;
  const Value scale = maximum(range / (highest - lowest), least_scale);
  const Value zero =
      is_symmetric
          ? expand(scalar_like(scale, std::trunc((highest + lowest + 1) / 2)), {extents(scale)})
          : lowest - unary(UnaryKind::Round, low / scale);
  return {scale, minimum(maximum(zero, lowest), highest)};
}

Results map_choose_for_tensor(const Node& node) {
  return cover(reshape(widen(node.input(0)), {-1}), node.real(1), node.real(2), node.real(3),
               false);
}

Results map_choose_for_blocks(const Node& node) {
  enum { X, Kind, Blocks, Target, Lowest, Highest, Epsilon, ScaleType, ZeroType, KeepsAxes };
  const Value x = node.input(X);
  const bool is_symmetric = node.text(Kind) == "SYMMETRIC";
  refuse_if(!is_symmetric && node.text(Kind) != "ASYMMETRIC",
            formatted("the mapping {}", node.text(Kind)));
  const List blocks = node.list(Blocks);
  const int64_t width = node.fixed_extent(X, -1);
  refuse_if(std::ssize(blocks) != x.rank() || blocks.back() != width ||
                std::count(blocks.begin(), blocks.end() - 1, 1) != x.rank() - 1,
            "blocks that are not whole rows");
  refuse_if(!node.has(Lowest) || !node.has(Highest), "no stated range of codes");
  const double least_scale = node.real(Epsilon, x.dtype() == DType::F16 ? 0x1p-14 : FLT_MIN);
  Values results =
      cover(widen(x), node.real(Lowest), node.real(Highest), least_scale, is_symmetric);
  // Unless it keeps them, torchao drops each axis that is a single block.
  List dropped = {-1};
  for (const int64_t axis : axis_range(0, x.rank() - 1)) {
    if (node.result().shape.rank() + 1 < x.shape().rank() && node.tensor(X).shape[axis] == 1) {
      dropped.push_back(axis);
    }
  }
  for (Value& result : results) {
    result = node.flag(KeepsAxes) ? result : squeeze(result, dropped);
  }
  return results;
}

bool is_known(const Node& node, size_t argument) {
  return !node.is_tensor(argument) || node.tensor(argument).data;
}

// A constant int8 matrix under a dequantising node, with scales for all, for rows or for blocks.
struct Weight {
  Node decoder;
  Scheme scheme;
  const TensorView& codes;
  int64_t rows;
  int64_t width;
  int64_t block;  // The width, if a row has one scale.
};

std::optional<Weight> coded_weight(const Node& layer, size_t argument) {
  const std::optional<Node> decoder = layer.producer(argument);
  if (!decoder || !is_dequantisation(decoder->view)) {
    return std::nullopt;
  }
  const Scheme scheme = read_scheme(*decoder);
  const auto [axis, block] = scheme.granularity;
  const TensorView& codes = decoder->tensor(0);
  if (!codes.data || dtype_of(codes) != DType::I8 || codes.shape.rank() != 2 ||
      checked_data(codes).empty() || !is_known(*decoder, scheme.scale) ||
      !is_known(*decoder, scheme.zero) || (block == 0 && axis.value_or(0) != 0)) {
    return std::nullopt;
  }
  const int64_t width = decoder->fixed_extent(0, 1);
  require(block == 0 || width % block == 0, "blocks that fill a row");
  return Weight{
      *decoder, scheme, codes, decoder->fixed_extent(0, 0), width, block == 0 ? width : block};
}

std::vector<float> read_floats(const Node& node, size_t argument) {
  if (!node.is_tensor(argument)) {
    return {static_cast<float>(node.real(argument, 0))};
  }
  return node.input(argument).info().read()->view().to_vector<float>();
}

// Of a dequantised operand: one, or one for each index of its first axis. Otherwise there are none.
std::vector<float> static_scales(const Node& layer, size_t argument) {
  const std::optional<Node> decoder = layer.producer(argument);
  if (!decoder || !is_dequantisation(decoder->view)) {
    return {};
  }
  const Scheme scheme = read_scheme(*decoder);
  return is_known(*decoder, scheme.scale) && scheme.granularity.axis.value_or(0) == 0
             ? read_floats(*decoder, scheme.scale)
             : std::vector<float>();
}

// The float tensor that a layer's input is, but for a round trip through 8-bit codes whose scale is
// chosen at run time.
Value before_dynamic_rounding(const Node& layer) {
  const std::optional<Node> decoder = layer.producer(0);
  const auto coder =
      decoder && is_dequantisation(decoder->view) ? decoder->producer(0) : std::nullopt;
  if (!coder || find_mapper(coder->view.type) != map_quantise) {
    return {};
  }
  const Scheme coding = read_scheme(*coder);
  const std::optional<Node> chooser = coder->producer(coding.scale);
  const Mapper choice = chooser ? find_mapper(chooser->view.type) : nullptr;
  const size_t scale = read_scheme(*decoder).scale;
  const bool matches =
      (choice == map_choose_for_blocks || choice == map_choose_for_tensor) &&
      &chooser->tensor(0) == &coder->tensor(0) && decoder->is_tensor(scale) &&
      &decoder->tensor(scale) == &coder->tensor(coding.scale) &&
      coder->real(coding.lowest + 1, 127) - coder->real(coding.lowest, -128) >= 254 &&
      size_of(coder->result_dtype()) == 1;
  return matches ? coder->input(0) : Value{};
}

constexpr Mapping quantisation_table[] = {
    {"quantized_decomposed.choose_qparams.tensor", map_choose_for_tensor},
    {"quantized_decomposed.dequantize_per_channel "
     "quantized_decomposed.dequantize_per_channel_group "
     "quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_tensor.tensor "
     "torchao.dequantize_affine",
     map_dequantise},
    {"quantized_decomposed.quantize_per_channel quantized_decomposed.quantize_per_tensor "
     "quantized_decomposed.quantize_per_tensor.tensor torchao.quantize_affine",
     map_quantise},
    {"torchao.choose_qparams_affine", map_choose_for_blocks},
};

}  // namespace

bool is_dequantisation(const NodeView& node) {
  return find_mapper(node.type) == map_dequantise;
}

Value coded_linear(const Node& node) {
  enum { X, Codes, Bias };
  const std::optional<Weight> weight = coded_weight(node, Codes);
  if (!weight || (weight->block != weight->width && weight->block % 16 != 0)) {
    return {};
  }
  const Value unrounded = before_dynamic_rounding(node);
  const std::optional<Node> before = node.producer(X);
  const bool is_static = before && is_dequantisation(before->view);
  // Whole bytes without blocks suit the passes, as do activations with a scale of their own.
  if (!unrounded && (is_static || (weight->codes.bits == 8 && weight->block == weight->width))) {
    return {};
  }
  CodedMatrix matrix = {.name = weight->codes.name,
                        .columns = weight->codes.shape[0],
                        .depth = weight->codes.shape[1],
                        .bits = static_cast<int>(weight->codes.bits),
                        .is_signed = true,
                        .read = node.scope.graph.bytes.reader(*weight->codes.data),
                        .block = static_cast<size_t>(weight->block),
                        .scales = read_floats(weight->decoder, weight->scheme.scale),
                        .zeros = read_floats(weight->decoder, weight->scheme.zero)};
  return dynamic_linear(unrounded ? unrounded : node.input(X), std::move(matrix),
                        widen(node.optional_input(Bias)),
                        unrounded ? ActivationBits::Eight : ActivationBits::Sixteen);
}

Value layer_bias(const Node& node) {
  enum { X, Codes, Bias };
  const Value bias = node.optional_input(Bias);
  const std::vector<float> x_scale = static_scales(node, X);
  const std::vector<float> weight_scales = static_scales(node, Codes);
  if (!bias || !bias.info().stored || bias.rank() != 1 || x_scale.size() != 1 ||
      (weight_scales.size() != 1 && weight_scales.size() != bias.shape()[0])) {
    return bias;
  }
  const std::vector<float> values = bias.info().stored->to_floats();
  std::vector<float> steps;
  std::vector<int32_t> codes;
  for (const float value : values) {
    steps.push_back(x_scale[0] * weight_scales[steps.size() % weight_scales.size()]);
    const float code = std::nearbyint(value / steps.back());
    if (!std::isnormal(steps.back()) || !std::isless(std::abs(code), 0x1p30F)) {
      return bias;
    }
    codes.push_back(static_cast<int32_t>(code));
  }
  return dequantise(node.builder().constant({DType::I32, bias.shape()}, codes.data()),
                    node.builder().constant({DType::F32, bias.shape()}, steps.data()), {}, 0);
}

// Only the rows that are picked are decoded.
Value packed_embedding(const Node& node) {
  const std::optional<Weight> weight = coded_weight(node, 0);
  if (!weight) {
    return {};
  }
  Builder& builder = node.builder();
  const Node& decoder = weight->decoder;
  const size_t bits = weight->codes.bits;
  const int64_t blocks = weight->width / weight->block;
  const Value indices = reshape(node.input(1), {-1});
  const auto of_rows = [&](size_t argument) {
    if (!decoder.is_tensor(argument)) {
      return builder.scalar(DType::F32, decoder.real(argument, 0));
    }
    const Value all = decoder.input(argument);
    return cast(weight->scheme.granularity.axis
                    ? gather(reshape(all, {weight->rows, blocks, 1}), indices)
                    : all,
                DType::F32);
  };
  const Shape& shape = weight->codes.shape;
  const Value table =
      builder.constant({DType::U8, {shape[0], shape[1] * bits / 8}}, weight->codes.data->data());
  Value codes = gather(table, indices);
  codes = bits == 8 ? codes : unpack_last_axis(codes, bits, builder.integers({weight->width}));
  // Flipping the sign bit adds half of the range.
  const double half = 1 << (bits - 1);
  codes = cast(binary(BinaryKind::Xor, codes, scalar_like(codes, half)), DType::F32);
  const Value y = (reshape(codes, {extents(indices), blocks, weight->block}) -
                   (of_rows(weight->scheme.zero) + half)) *
                  of_rows(weight->scheme.scale);
  return reshape(y, {extents(node.input(1)), weight->width});
}

constinit const std::span<const Mapping> quantisation_mappings = quantisation_table;

}  // namespace idaten::frontends::aten
