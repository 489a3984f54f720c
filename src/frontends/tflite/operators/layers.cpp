// TFLite's convolutions and matrix products.
#include <algorithm>
#include <cfloat>

#include "frontends/dynamic_linear.h"
#include "frontends/packed_codes.h"
#include "frontends/tflite/operators/image.h"
#include "frontends/tflite/tensors.h"

namespace idaten::frontends::tflite {
namespace {

// A layer's inputs, by their places.
struct Layer {
  size_t x = 0;
  size_t weight = 1;
  size_t bias = 2;
};

// An integer bias counts in the product of the other two inputs' scales, whatever its own are.
Value read_bias(const Node& node, const Layer& layer = {}) {
  if (!node.has(layer.bias)) {
    return {};
  }
  Value bias = node.real(layer.bias);
  bias = bias.rank() == 1 ? bias : reshape(bias, {-1});
  if (is_float(bias.dtype())) {
    return bias;
  }
  const std::vector<float>& x_scales = node.tensor(layer.x).quantisation.scales;
  std::vector<float> scales = node.tensor(layer.weight).quantisation.scales;
  require(x_scales.size() == 1 && !scales.empty(), "scales to go with a bias of integers");
  for (float& scale : scales) {
    scale = std::max(scale * x_scales[0], FLT_MIN);
  }
  const Value scale = node.builder.constant(
      {DType::F32, scales.size() == 1 ? Shape{} : Shape{scales.size()}}, scales.data());
  return bias.dtype() == DType::I32 ? dequantise(bias, scale, {}, 0)
                                    : cast(bias, DType::F32) * scale;
}

// Whether floats meet a constant of codes whose rows are outputs, which dynamic_linear can read.
bool is_hybrid(const Node& node, int64_t output_axis) {
  const TensorView& weight = node.tensor(1);
  const Quantisation& given = weight.quantisation;
  if (node.is_coded(0) || !node.is_coded(1) || node.operand(1).value || weight.type->bits > 8) {
    return false;
  }
  // LiteRT takes such bytes for signed ones, whatever their zero point says.
  refuse_if(weight.type->name == "u8", "u8 weights and a float input");
  return weight.sparsity.levels.empty() && given.block % 16 == 0 &&
         (given.scales.size() <= 1 || given.axis == output_axis);
}

CodedMatrix read_coded_matrix(const Node& node, size_t columns, size_t depth) {
  const Operand& operand = node.operand(1);
  const TensorView& tensor = *operand.tensor;
  const Quantisation& given = tensor.quantisation;
  CodedMatrix matrix = {.name = tensor.name,
                        .columns = columns,
                        .depth = depth,
                        .bits = static_cast<int>(tensor.type->bits),
                        .is_signed = dtype_of(tensor) == DType::I8,
                        .read = node.reader.bytes.reader(checked_data(tensor)),
                        .block = static_cast<size_t>(given.block),
                        .scales = given.scales,
                        .zeros = {given.zeros.begin(), given.zeros.end()}};
  if (given.block == 0) {
    check_scales(tensor);
  } else {
    const auto per_block = [&](int32_t index) {
      return index == omitted
                 ? std::vector<float>{}
                 : read_literal(operand.subgraph->tensors[index]).view().to_vector<float>();
    };
    matrix.scales = per_block(given.block_scales);
    matrix.zeros = per_block(given.block_zeros);
  }
  if (std::ranges::all_of(matrix.zeros, [](float zero) { return zero == 0; })) {
    matrix.zeros.assign(matrix.is_signed ? 0 : 1, 0);
  }
  return matrix;
}

// Of a weight whose axes are in the IR's order.
ir::Window window_of(const Node& node, Value weight) {
  List sizes;
  for (const int64_t axis : axis_range(2, weight.rank())) {
    sizes.push_back(weight.fixed_extent(axis));
  }
  return read_window(node.options, sizes);
}

Results convolve(const Node& node, const List& weight_order) {
  require(node.rank(1) == std::ssize(weight_order), "a weight of its image's rank");
  const Value x = read_image(node, 0, node.rank(1) - 2);
  const Value weight = node.real(1, weight_order);
  const size_t depth = weight.fixed_extent(1);
  const size_t channels =
      x.shape()[1] != dynamic ? x.shape()[1]
      : node.view.type == "DEPTHWISE_CONV_2D" && node.tensor(0).shape.size() == 4
          ? node.tensor(0).shape[3]
          : depth;
  require(depth != 0, "a weight that is not empty");
  const ir::Convolution op = {window_of(node, weight), std::max<size_t>(channels / depth, 1)};
  return {node.activated(emit(op, {x, weight, read_bias(node)})), image_form};
}

Results map_conv(const Node& node) {
  const Shape weight = shape_of(node.tensor(1));
  const Options& options = node.options;
  const bool is_pointwise = weight.rank() == 4 && weight[1] == 1 && weight[2] == 1 &&
                            options.stride_height == 1 && options.stride_width == 1 &&
                            node.rank(0) == 4 && node.raw(0).shape()[3] == weight[3];
  if (is_pointwise && is_hybrid(node, 0)) {
    const Value x = node.real(0);
    return node.activated(
        dynamic_linear(x, read_coded_matrix(node, weight[0], weight[3]), read_bias(node)));
  }
  return convolve(node, {0, 3, 1, 2});
}

Results map_depthwise_conv(const Node& node) {
  return convolve(node, {3, 0, 1, 2});
}

Results map_conv_3d(const Node& node) {
  return convolve(node, {4, 3, 0, 1, 2});
}

// Whatever the taps reach beyond the output is cut off evenly, the odd one at the end.
Results map_transpose_conv(const Node& node) {
  constexpr Layer layer = {.x = 2, .weight = 1, .bias = 3};
  require(node.rank(layer.weight) == 4, "a weight of 4 axes");
  const Value x = read_image(node, layer.x);
  const Value weight = node.real(layer.weight, {3, 0, 1, 2});
  const Value bias = read_bias(node, layer);
  ir::Convolution op = {.window = window_of(node, weight), .transposed = true};
  const Value wanted = slice(node.vector(0), 0, 1, 3);
  if (const auto known = wanted.info().literal) {
    op.window.padding = ir::Padding::SameUpper;
    op.output_extents = known->view().to_vector<size_t>();
    return {node.activated(emit(op, {x, weight, bias})), image_form};
  }
  op.window.padding = ir::Padding::Explicit;
  const Value full = emit(op, {x, weight});
  const Value growth = wanted - extents(full, 2);
  const Value before = minimum(growth, 0) / 2;
  const Value y = emit(
      ir::Pad{}, {full, concat({before, growth - before}, 0), {}, node.builder.integers({2, 3})});
  return {node.activated(bias ? y + along_axis(bias, 1, 4) : y), image_form};
}

Results map_fully_connected(const Node& node) {
  refuse_if(node.options.shuffled_weights, "shuffled weights");
  require(node.rank(1) == 2, "a weight that is a matrix");
  const Value given = node.operand(1).value;
  const Integers depth = given ? Integers(extent(node.raw(1), 1)) : node.tensor(1).shape[1];
  const Value x =
      node.options.keep_axes ? node.real(0) : node.decode(0, reshape(node.raw(0), {-1, depth}));
  if (is_hybrid(node, 0)) {
    const Shape shape = shape_of(node.tensor(1));
    return node.activated(
        dynamic_linear(x, read_coded_matrix(node, shape[0], shape[1]), read_bias(node)));
  }
  // An integer layer takes its codes from under the Transpose, and so never moves them.
  const Value product =
      matmul(x, node.is_coded(0) ? transpose(node.real(1), {1, 0}) : node.real(1, {1, 0}));
  const Value bias = read_bias(node);
  return node.activated(bias ? product + bias : product);
}

Results map_batch_matmul(const Node& node) {
  const auto matrices = [&](size_t input, bool is_transposed) {
    List order = axis_range(0, node.rank(input));
    require(order.size() >= 2, "matrices");
    if (is_transposed) {
      std::swap(order.back(), order[order.size() - 2]);
    }
    return node.real(input, order);
  };
  const Value left = matrices(0, node.options.transpose_left);
  const bool by_rows = node.options.transpose_right;
  if (node.rank(1) != 2 || !is_hybrid(node, by_rows ? 0 : 1) ||
      node.tensor(1).quantisation.block != 0) {
    return matmul(left, matrices(1, by_rows));
  }
  const Shape shape = shape_of(node.tensor(1));
  CodedMatrix matrix = read_coded_matrix(node, shape[by_rows ? 0 : 1], shape[by_rows ? 1 : 0]);
  if (!by_rows) {
    matrix.read = reader_of(pack_columns(read_literal(node.tensor(1)), matrix.bits));
  }
  return dynamic_linear(left, std::move(matrix));
}

constexpr Mapping layer_table[] = {
    {"BATCH_MATMUL", map_batch_matmul},
    {"CONV_2D", map_conv},
    {"CONV_3D", map_conv_3d},
    {"DEPTHWISE_CONV_2D", map_depthwise_conv},
    {"FULLY_CONNECTED", map_fully_connected},
    {"TRANSPOSE_CONV", map_transpose_conv},
};

}  // namespace

constinit const std::span<const Mapping> layer_mappings = layer_table;

}  // namespace idaten::frontends::tflite
