// The operators on 8-bit codes that ONNX Runtime's quantiser and optimiser write.
#include "frontends/onnx/operators/quantization.h"

namespace idaten::frontends::onnx {
namespace {

Value real_input(const Node& node, size_t first) {
  const auto [codes, scale, zero] = read_quantised(node, first);
  return dequantise(codes, scale, zero);
}

// With the scale and zero point from input `first` on. By default it has the dtype of `like`.
Value to_codes(const Node& node, Value y, size_t first, size_t like = 0) {
  const auto [dtype, scale, zero] = read_target(node, first, node.input(like).dtype());
  return quantise(y, dtype, scale, zero);
}

Results map_quantize(const Node& node) {
  return node.map_as("QuantizeLinear", node.inputs);
}

Results map_dequantize(const Node& node) {
  return node.map_as("DequantizeLinear", node.inputs);
}

template <BinaryKind Kind>
Results map_binary(const Node& node) {
  return to_codes(node, binary(Kind, real_input(node, 0), real_input(node, 3)), 6);
}

Results map_sigmoid(const Node& node) {
  return to_codes(node, unary(UnaryKind::Sigmoid, real_input(node, 0)), 3);
}

Results map_leaky_relu(const Node& node) {
  return to_codes(node, node.map_as("LeakyRelu", {real_input(node, 0)})[0], 3);
}

// Its default axis is the last, as a Softmax's has been since opset 13.
Results map_softmax(const Node& node) {
  const int64_t opset = node.required<int64_t>("opset");
  const bool has_axis = node.find<int64_t>("axis") != nullptr;
  return to_codes(node, node.map_as("Softmax", {real_input(node, 0)}, has_axis ? opset : 13)[0], 3);
}

// Runs an operator on the node's inputs, of which the first has its channels last if so told.
template <typename Operator>
Value on_image(const Node& node, bool channels_last, const Operator& apply) {
  Values inputs = node.inputs;
  inputs[0] = move_axis(node.input(0), channels_last ? -1 : 1, 1);
  return move_axis(apply(inputs), 1, channels_last ? -1 : 1);
}

Value pool(const Node& node, std::string_view type) {
  const Quantised x = read_quantised(node, 0);
  return on_image(node, node.flag("channels_last"), [&](const Values& inputs) {
    return to_codes(node, node.map_as(type, {dequantise(inputs[0], x.scale, x.zero)})[0], 3);
  });
}

Results map_average_pool(const Node& node) {
  return pool(node, "AveragePool");
}

Results map_global_average_pool(const Node& node) {
  return pool(node, "GlobalAveragePool");
}

Results map_max_pool(const Node& node) {
  return on_image(node, true,
                  [&](const Values& inputs) { return node.map_as("MaxPool", inputs)[0]; });
}

Results map_conv(const Node& node) {
  return on_image(node, node.flag("channels_last"),
                  [&](const Values& inputs) { return node.map_as("QLinearConv", inputs)[0]; });
}

Results map_concat(const Node& node) {
  Values parts;
  for (size_t first = 2; first < node.inputs.size(); first += 3) {
    parts.push_back(real_input(node, first));
  }
  return to_codes(node, node.map_as("Concat", parts)[0], 0, 2);
}

Results map_where(const Node& node) {
  return to_codes(node, select(node.input(0), real_input(node, 1), real_input(node, 4)), 7, 1);
}

Results map_gemm(const Node& node) {
  Quantised left = read_quantised(node, 0);
  Quantised right = read_quantised(node, 3);
  left.codes = node.flag("transA") ? transpose(left.codes, {1, 0}) : left.codes;
  right.codes = node.flag("transB") ? transpose(right.codes, {1, 0}) : right.codes;
  if (const float alpha = node.real("alpha", 1); alpha != 1) {
    left.scale = left.scale * alpha;
  }
  Value bias = safe_bias(node.optional_input(6), left, right);
  bias = bias && bias.shape().rank() == 2 && bias.shape()[0] == 1 ? squeeze(bias, {0}) : bias;
  return integer_matmul(
      left, right, bias,
      node.optional_input(7) ? read_target(node, 7, left.codes.dtype()) : Target{DType::F32});
}

Results map_dynamic_matmul(const Node& node) {
  return integer_matmul(quantise_to_range(node.input(0)), read_quantised(node, 1),
                        node.optional_input(4), {DType::F32});
}

Results map_matmul_to_float(const Node& node) {
  const auto operand = [&](size_t input) {
    return Quantised{node.input(input), checked_scale(node.input(input + 2)),
                     node.optional_input(input + 4)};
  };
  return cast(integer_matmul(operand(0), operand(1), widen(node.optional_input(6)), {DType::F32}),
              node.input(2).dtype());
}

// An LSTM in f32. The weights are transposed, and have parameters for each direction or each row.
Results map_lstm(const Node& node) {
  const auto weights = [&](size_t input, size_t scale) {
    const auto by_row = [](Value parameter) {
      return unsqueeze(parameter, axis_range(parameter.rank(), 3));
    };
    const Value codes = cast(transpose(node.input(input), {0, 2, 1}), DType::F32);
    return (codes - by_row(cast(node.input(scale + 1), DType::F32))) *
           by_row(checked_scale(node.input(scale)));
  };
  constexpr size_t first_scale = ir::Recurrent::Peepholes + 1;
  Values inputs = node.inputs;
  inputs.resize(first_scale);
  inputs[ir::Recurrent::InputWeights] = weights(ir::Recurrent::InputWeights, first_scale);
  inputs[ir::Recurrent::StateWeights] = weights(ir::Recurrent::StateWeights, first_scale + 2);
  return node.map_as("LSTM", inputs);
}

constexpr Mapping microsoft_quantization_table[] = {
    {"DequantizeLinear", map_dequantize, true},
    {"DynamicQuantizeLSTM", map_lstm},
    {"DynamicQuantizeMatMul", map_dynamic_matmul},
    {"MatMulIntegerToFloat", map_matmul_to_float},
    {"NhwcMaxPool", map_max_pool},
    {"QGemm", map_gemm},
    {"QLinearAdd", map_binary<BinaryKind::Add>},
    {"QLinearAveragePool", map_average_pool},
    {"QLinearConcat", map_concat},
    {"QLinearConv", map_conv},
    {"QLinearGlobalAveragePool", map_global_average_pool},
    {"QLinearLeakyRelu", map_leaky_relu},
    {"QLinearMul", map_binary<BinaryKind::Multiply>},
    {"QLinearSigmoid", map_sigmoid},
    {"QLinearSoftmax", map_softmax},
    {"QLinearWhere", map_where},
    {"QuantizeLinear", map_quantize, true},
};

}  // namespace

constinit const std::span<const Mapping> microsoft_quantization_mappings =
    microsoft_quantization_table;

}  // namespace idaten::frontends::onnx
