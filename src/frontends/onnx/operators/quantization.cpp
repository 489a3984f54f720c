// ONNX's quantised operators.
#include "frontends/onnx/operators/quantization.h"

#include <algorithm>
#include <cmath>

#include "frontends/dynamic_linear.h"
#include "frontends/onnx/operators/image.h"
#include "frontends/packed_codes.h"

namespace idaten::frontends::onnx {
namespace {

bool is_single(Value parameter) {
  return !parameter || parameter.shape().elements() == 1;
}

ir::Scaled read_layout(const Node& node) {
  const int64_t block = node.integer("block_size", 0);
  require(block >= 0 && block <= INT32_MAX, "a possible block size");
  return {node.integer("axis", 1), static_cast<size_t>(block)};
}

Value saturate(Value codes, const CodeType& type) {
  const double count = 1 << type.bits;
  const double lowest = type.dtype == DType::I8 ? -count / 2 : 0;
  return minimum(maximum(codes, lowest), lowest + count - 1);
}

// It divides in f32, as ONNX Runtime does, whatever precision the node names.
Results map_quantize(const Node& node) {
  node.ignore({"saturate", "precision"});
  const auto [axis, block] = read_layout(node);
  const Value zero = node.optional_input(2);
  const int64_t named = node.integer("output_dtype", 0);
  const CodeType type = named != 0 ? to_code_type(named)
                        : zero     ? node.constants.type_of(zero)
                                   : CodeType{DType::U8, 8};
  const Value codes = quantise(cast(node.input(0), DType::F32), type.dtype,
                               checked_scale(node.input(1), block != 0), zero, axis, block);
  return type.is_narrow() ? saturate(codes, type) : codes;
}

Results map_dequantize(const Node& node) {
  const auto [axis, block] = read_layout(node);
  const Value scale = checked_scale(node.input(1), block != 0);
  return cast(dequantise(node.input(0), scale, node.optional_input(2), axis, block),
              node.dtype("output_dtype", node.input(1).dtype()));
}

Results map_dynamic_quantize(const Node& node) {
  const auto [codes, scale, zero] = quantise_to_range(node.input(0));
  return {codes, reshape(scale, {}), reshape(zero, {})};
}

Value to_target(Value x, const Target& target) {
  return target.scale ? quantise(x, target.dtype, target.scale, target.zero) : x;
}

template <typename Layer>
Value emit_layer(Layer op, const Quantised& x, const Quantised& weight, Value bias,
                 const Target& target) {
  op.result.dtype = target.scale ? DType::F32 : target.dtype;
  return to_target(
      emit(op, {x.codes, weight.codes, bias, {}, x.scale, x.zero, weight.scale, weight.zero}),
      target);
}

// For parameters that differ between the matrices of a batch, which IntegerLinear does not take.
Value broadcast_matmul(const Quantised& left, const Quantised& right, Value bias,
                       const Target& target) {
  const auto centred = [](const Quantised& x) {
    const Value wide = cast(x.codes, DType::I32);
    return x.zero ? wide - cast(x.zero, DType::I32) : wide;
  };
  const bool bias_is_integer = bias && is_integer(bias.dtype());
  Value y = matmul(centred(left), centred(right));
  y = bias_is_integer ? y + bias : y;
  if (!left.scale) {
    return y;
  }
  y = cast(y, DType::F32) * (left.scale * right.scale);
  return to_target(bias && !bias_is_integer ? y + bias : y, target);
}

Quantised read_unscaled(const Node& node, size_t operand) {
  return {node.input(operand), {}, node.optional_input(operand + 2)};
}

Results map_matmul_integer(const Node& node) {
  return integer_matmul(read_unscaled(node, 0), read_unscaled(node, 1), {}, {DType::I32});
}

Results map_scaled_matmul(const Node& node) {
  return integer_matmul(read_quantised(node, 0), read_quantised(node, 3), {},
                        read_target(node, 6, node.input(0).dtype()));
}

Value integer_convolution(const Node& node, const Quantised& x, const Quantised& weight, Value bias,
                          const Target& target) {
  return emit_layer(ir::IntegerConvolution{{}, read_convolution(node, weight.codes)}, x, weight,
                    bias, target);
}

Results map_conv_integer(const Node& node) {
  return integer_convolution(node, read_unscaled(node, 0), read_unscaled(node, 1), {},
                             {DType::I32});
}

Results map_scaled_conv(const Node& node) {
  const Quantised x = read_quantised(node, 0);
  const Quantised weight = read_quantised(node, 3);
  return integer_convolution(node, x, weight, safe_bias(node.optional_input(8), x, weight),
                             read_target(node, 6, node.input(0).dtype()));
}

// The node that gives a value, before any cast to 16 bits, if it is a Dequantise.
std::optional<ir::Node> dequantiser(Value value) {
  const std::vector<ir::Node>& nodes = value.builder->graph.nodes();
  const auto giving = [&](ir::ValueId id) {
    const auto found = std::ranges::partition_point(
        nodes, [&](const ir::Node& node) { return node.outputs.empty() || node.output() < id; });
    return found != nodes.end() && found->output() == id ? &*found : nullptr;
  };
  const ir::Node* node = giving(value.id);
  if (node != nullptr && std::holds_alternative<ir::Cast>(node->op) && is_float(value.dtype())) {
    node = giving(node->inputs[ir::Cast::X]);
  }
  return node != nullptr && std::holds_alternative<ir::Dequantise>(node->op) ? std::optional(*node)
                                                                             : std::nullopt;
}

// Of a constant that is [blocks, columns] or a vector; in the order [columns, blocks].
std::vector<float> by_column(Value parameter) {
  if (!parameter) {
    return {};
  }
  const std::shared_ptr<const ir::Literal> literal = parameter.info().read();
  const size_t blocks = parameter.rank() == 2 ? parameter.shape()[0] : 1;
  std::vector<float> values(literal->view().size());
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] =
        literal->view().get<float>(index % blocks * (values.size() / blocks) + index / blocks);
  }
  return values;
}

constexpr Mapping quantization_table[] = {
    {"ConvInteger", map_conv_integer},
    {"DequantizeLinear", map_dequantize, true},
    {"DynamicQuantizeLinear", map_dynamic_quantize},
    {"MatMulInteger", map_matmul_integer},
    {"QLinearConv", map_scaled_conv},
    {"QLinearMatMul", map_scaled_matmul},
    {"QuantizeLinear", map_quantize, true},
};

}  // namespace

Value checked_scale(Value scale, bool is_blocked) {
  if (!scale.info().is_constant()) {
    return cast(scale, DType::F32);
  }
  const std::string name = scale.info().name;
  const std::vector<float> values = scale.info().read()->view().to_vector<float>();
  for (const float value : values) {
    if (!std::isfinite(value) || (value == 0 && !is_blocked)) {
      fail(ErrorCode::InvalidFile, "its scale{} must be finite and not zero, but is {}",
           name.empty() ? name : " '" + name + "'", value);
    }
  }
  return scale.dtype() == DType::F32
             ? scale
             : scale.builder->constant({DType::F32, scale.shape()}, values.data());
}

Quantised read_quantised(const Node& node, size_t first) {
  return {node.input(first), checked_scale(node.input(first + 1)), node.optional_input(first + 2)};
}

Target read_target(const Node& node, size_t first, DType otherwise) {
  const Value zero = node.optional_input(first + 1);
  for (const Value parameter : {node.input(first), zero}) {
    require(is_single(parameter) || !parameter.shape().is_fixed(),
            "one scale and one zero point for its result");
  }
  return {zero ? zero.dtype() : otherwise, checked_scale(node.input(first)), zero};
}

Value safe_bias(Value bias, const Quantised& x, const Quantised& weight) {
  if (!bias || bias.dtype() != DType::I32) {
    return bias;
  }
  const auto is_small = [](float code) { return std::abs(code) < 0x1p30F; };
  if (bias.info().is_constant() &&
      std::ranges::all_of(bias.info().read()->view().to_vector<float>(), is_small)) {
    return bias;
  }
  return cast(bias, DType::F32) * (reshape(x.scale, {}) * weight.scale);
}

Quantised quantise_to_range(Value x) {
  const Values parts = x.builder->add_node(ir::QuantiseToRange{DType::U8}, {x});
  return {parts[0], parts[1], parts[2]};
}

Value integer_matmul(Quantised left, Quantised right, Value bias, const Target& target) {
  // The left's parameters may be a vector with an element for each row.
  for (Value* parameter : {&left.scale, &left.zero}) {
    if (!is_single(*parameter) && parameter->rank() == 1 && left.codes.rank() > 1) {
      *parameter = unsqueeze(*parameter, {1});
    }
  }
  const auto fits = [](Value parameter, size_t rank) {
    return is_single(parameter) || parameter.shape().rank() == rank;
  };
  const size_t rank = left.codes.shape().rank();
  if (right.codes.shape().rank() < 2 || !fits(left.scale, rank) || !fits(left.zero, rank) ||
      !fits(right.scale, 1) || !fits(right.zero, 1) ||
      (bias && !bias.shape().matches({right.codes.shape().back()}))) {
    return broadcast_matmul(left, right, bias, target);
  }
  right.codes = move_axis(right.codes, -1, -2);
  return emit_layer(ir::IntegerLinear{}, left, right, bias, target);
}

Value weight_only_matmul(const Node& node, Value x, Value weight) {
  const std::optional<ir::Node> source = dequantiser(weight);
  if (!source || weight.shape().rank() != 2 || x.dtype() != weight.dtype() ||
      x.dtype() == DType::F64) {
    return {};
  }
  const auto& op = std::get<ir::Dequantise>(source->op);
  const auto input = [&](size_t index) { return Value{x.builder, source->inputs[index]}; };
  const Quantised from = {input(ir::Scaled::X), input(ir::Scaled::Scale), input(ir::Scaled::Zero)};
  const auto is_known = [](Value value) { return !value || value.info().is_constant(); };
  const CodeType type = node.constants.type_of(from.codes);
  const bool is_uniform = is_single(from.scale) && is_single(from.zero);
  // Unblocked weights are better left to IntegerLinear if x has codes too.
  if (!is_known(from.codes) || !is_known(from.scale) || !is_known(from.zero) || type.bits > 8 ||
      weight.shape().elements() == 0 || op.block % 16 != 0 ||
      (!is_uniform && weight.axis(op.axis) != (op.block != 0 ? 0 : 1)) ||
      (op.block == 0 && (!type.is_narrow() || dequantiser(x)))) {
    return {};
  }
  const Shape shape = weight.shape();
  return dynamic_linear(x,
                        {.name = from.codes.info().name,
                         .columns = shape[1],
                         .depth = shape[0],
                         .bits = static_cast<int>(type.bits),
                         .is_signed = type.dtype == DType::I8,
                         .read = reader_of(pack_columns(*from.codes.info().literal, type.bits)),
                         .block = op.block,
                         .scales = by_column(from.scale),
                         .zeros = from.zero ? by_column(from.zero) : std::vector{0.0F}},
                        {}, ActivationBits::Sixteen);
}

constinit const std::span<const Mapping> quantization_mappings = quantization_table;

}  // namespace idaten::frontends::onnx
