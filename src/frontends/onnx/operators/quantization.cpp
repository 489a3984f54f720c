// ONNX's quantised operators, computed exactly in wider types.
#include <cstdint>

#include "frontends/onnx/operators/image.h"

namespace idaten::frontends::onnx {
namespace {

// A scale or a zero point for the whole tensor, for each index of one axis, or for blocks along it.
Value spread(Value parameter, Value x, int64_t axis, int64_t block = 0) {
  if (!parameter) {
    return {};
  }
  if (block > 0) {
    return gather(parameter, iota(extent(x, axis)) / block, axis);
  }
  if (parameter.shape().elements() == 1) {
    return reshape(parameter, {});
  }
  return parameter.rank() == 1 ? along_axis(parameter, x.axis(axis), x.rank()) : parameter;
}

Value centred(Value x, Value zero_point, DType dtype) {
  return zero_point ? cast(x, dtype) - cast(zero_point, dtype) : cast(x, dtype);
}

// Rounds to even, and relies on a cast from a float saturating.
Value to_codes(Value scaled, Value zero_point, DType dtype) {
  const Value rounded = unary(UnaryKind::Round, widen(scaled));
  return cast(zero_point ? rounded + cast(zero_point, rounded.dtype()) : rounded, dtype);
}

Value spread_input(const Node& node, size_t input) {
  return spread(node.optional_input(input), node.input(0), node.integer("axis", 1),
                node.integer("block_size", 0));
}

Results map_quantize(const Node& node) {
  node.ignore({"saturate"});
  const Value zero_point = spread_input(node, 2);
  const DType precision = node.dtype("precision", node.input(1).dtype());
  const Value scaled = cast(node.input(0), precision) / cast(spread_input(node, 1), precision);
  return to_codes(scaled, zero_point,
                  node.dtype("output_dtype", zero_point ? zero_point.dtype() : DType::U8));
}

Results map_dequantize(const Node& node) {
  const DType dtype = node.dtype("output_dtype", node.input(1).dtype());
  return cast(centred(node.input(0), spread_input(node, 2), DType::F32) *
                  cast(spread_input(node, 1), DType::F32),
              dtype);
}

Results map_dynamic_quantize(const Node& node) {
  const Value x = node.input(0);
  const Value low = minimum(emit(ir::Reduce{ReduceKind::Minimum, false}, {x}), 0);
  const Value high = maximum(emit(ir::Reduce{ReduceKind::Maximum, false}, {x}), 0);
  const Value scale = select(equal(low, high), scalar_like(x, 1), (high - low) / UINT8_MAX);
  const Value zero_point = to_codes(0 - low / scale, {}, DType::U8);
  return {to_codes(x / scale, zero_point, DType::U8), scale, zero_point};
}

// The inputs of a product: each operand, and its zero point.
struct Operands {
  size_t left;
  size_t left_zero;
  size_t right;
  size_t right_zero;
};
constexpr Operands integer_operands = {0, 2, 1, 3};
constexpr Operands scaled_operands = {0, 2, 3, 5};

Value integer_matmul(const Node& node, const Operands& at) {
  const Value left = node.input(at.left);
  return matmul(centred(left, spread(node.optional_input(at.left_zero), left, -2), DType::I32),
                centred(node.input(at.right), node.optional_input(at.right_zero), DType::I32));
}

Value integer_convolution(const Node& node, const Operands& at, Value bias) {
  const Value weight = node.input(at.right);
  return emit(read_convolution(node, weight),
              {centred(node.input(at.left), node.optional_input(at.left_zero), DType::F64),
               centred(weight, spread(node.optional_input(at.right_zero), weight, 0), DType::F64),
               bias ? cast(bias, DType::F64) : bias});
}

Value requantize(const Node& node, Value sums, int64_t right_axis) {
  const Value scale =
      spread(node.input(1), sums, -2) * spread(node.input(4), sums, right_axis) / node.input(6);
  return to_codes(cast(sums, DType::F64) * cast(scale, DType::F64), node.input(7),
                  node.input(7).dtype());
}

Results map_matmul_integer(const Node& node) {
  return integer_matmul(node, integer_operands);
}

Results map_conv_integer(const Node& node) {
  return cast(integer_convolution(node, integer_operands, {}), DType::I32);
}

Results map_scaled_matmul(const Node& node) {
  return requantize(node, integer_matmul(node, scaled_operands), -1);
}

Results map_scaled_conv(const Node& node) {
  return requantize(node, integer_convolution(node, scaled_operands, node.optional_input(8)), 1);
}

constexpr Mapping mappings[] = {
    {"ConvInteger", map_conv_integer},
    {"DequantizeLinear", map_dequantize},
    {"DynamicQuantizeLinear", map_dynamic_quantize},
    {"MatMulInteger", map_matmul_integer},
    {"QLinearConv", map_scaled_conv},
    {"QLinearMatMul", map_scaled_matmul},
    {"QuantizeLinear", map_quantize},
};

}  // namespace

constinit const std::span<const Mapping> quantization_mappings = mappings;

}  // namespace idaten::frontends::onnx
