#include "lowering/convolution/layer.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/convolution/neighbours.h"
#include "platform/cpu_features.h"

namespace idaten::lowering::convolution {
namespace {

using ir::Convolution;

ir::AxisOrder pixel_order(const Layer& layer, const Emission& steps) {
  const size_t rank = steps.shape(layer.node.output()).rank();
  return layer.op.window.axes.empty() ? ir::row_major_order(rank) : ir::channels_last_order(rank);
}

bool is_padded(const Layer& layer) {
  return layer.residual != layer.input(Convolution::Residual);
}

DType type_of(ir::ValueId id, const Emission& steps) {
  return id == ir::absent ? DType::F32 : steps.type(id).dtype;
}

// Where a block's channels start in a pixel of its image.
std::byte* address(const Runs& tensor, DType type, const Geometry& geometry, const Block& block,
                   size_t pixel) {
  pixel += block.image * geometry.rows.output * geometry.columns.output;
  return tensor.data<std::byte>() + (pixel * tensor.stride + block.channels.first) * size_of(type);
}

// Calls body(pixel, staged) for the first pixel of each of a block's rows, and its place in
// scratch.
template <typename Body>
void for_each_staged_row(const Geometry& geometry, const Block& block, std::byte* scratch,
                         const Body& body) {
  const size_t width = geometry.columns.output;
  const auto stride = static_cast<ptrdiff_t>(block.channels.size());
  for (size_t row = 0; row < block.rows.size(); ++row) {
    body((block.rows.first + row) * width + block.columns.first,
         Conversion::Rows{scratch + row * width * stride * sizeof(float), stride});
  }
}

// Kernels clamp without leaving their registers, so an activation that clamps moves there.
Epilogue simplified(const Epilogue& epilogue, bool has_residual) {
  const auto [kind, low, high] = epilogue.activation;
  if (kind != UnaryKind::Clamp || has_residual) {
    return epilogue;
  }
  const auto outer = [&](float x) { return std::min(std::max(x, epilogue.low), epilogue.high); };
  return {{}, outer(low), outer(high)};
}

}  // namespace

Layer::Layer(const Convolution& convolution, const ir::Node& graph_node,
             const Compilation& compilation)
    : op(convolution),
      node(graph_node),
      kernels(compilation.isa.convolution()),
      residual(input(Convolution::Residual)),
      result(node.output()) {
  const Shape& weight = compilation.graph.value(input(Convolution::Weight)).type.shape;
  depth = op.transposed ? weight[0] / op.groups : weight[1];
  outputs = op.transposed ? weight[1] : weight[0] / op.groups;
  taps = weight.elements(2);
  if (fast_convolution(&node, compilation.graph) == nullptr) {
    return;
  }
  if (const ir::Node* pad = absorbed_padding(node, compilation)) {
    residual = pad->inputs[ir::Pad::X];
  }
  if (const ir::Node* prelu = absorbed_prelu(node, compilation)) {
    slopes = prelu->inputs[ir::Binary::Right];
    result = prelu->output();
  }
}

bool computes_in_halves(const Compilation& compilation) {
  const kernels::HalfProductKernel& kernel = compilation.isa.convolution().halves;
  return compilation.arithmetic == Arithmetic::NativeF16 && kernel.multiply != nullptr &&
         (kernel.feature == nullptr ||
          std::ranges::count(platform::cpu_features(), kernel.feature) != 0);
}

bool shares_vectors(const Layer& layer) {
  return layer.op.groups > 1 && !layer.op.transposed && layer.depth == layer.outputs &&
         layer.depth >= kernels::least_group && layer.depth < layer.kernels.lanes &&
         layer.kernels.lanes % layer.depth == 0;
}

Geometry::Geometry(const Layer& layer, const Emission& steps) {
  const Shape& x = steps.shape(layer.input(Convolution::X));
  const size_t axes = layer.op.window.axes.size();
  images = axes == 0 ? x.elements() / layer.depth : x[0];
  rows = axes == 2 ? place_window(layer.op, 0, x[2]) : ir::PlacedAxis{{}, 1, 1};
  columns = axes == 0 ? rows : place_window(layer.op, axes - 1, x.back());
  const size_t pixels = layer.op.transposed ? images * x.elements(2) : output_pixels();
  flops = 2 * static_cast<double>(pixels) *
          static_cast<double>(steps.shape(layer.input(Convolution::Weight)).elements());
}

Runs input_pixels(const Layer& layer, Emission& steps) {
  return steps.input_runs(layer.input(Convolution::X), pixel_order(layer, steps));
}

InputImage input_image(const Layer& layer, const Geometry& geometry, Emission& steps, DType wanted,
                       bool takes_planes) {
  // The few planes of a photograph are as quick to read as they would be to interleave.
  constexpr size_t most_planes = 4;
  const ir::ValueId id = layer.input(Convolution::X);
  const DType type = steps.type(id).dtype;
  const size_t depth = layer.in_phases ? layer.depth / 4 : layer.depth;
  InputImage::Source source = {{}, type, {}, geometry.columns.input, layer.op.groups * depth};
  if (steps.shape(id).elements() == 0) {
    // Nothing is read, but kernels work out the addresses of a row's pixels, and need a buffer.
    source.tensor = steps.temporary(
        checked_multiply(std::max<size_t>(source.width, 1), source.channels * size_of(type)));
    source.steps = {0, 1, 0, static_cast<ptrdiff_t>(source.channels)};
  } else if (takes_planes && depth <= most_planes && type == wanted) {
    source.tensor = steps.input(id);
    const ir::Strides& strides = source.tensor.strides;
    const size_t axes = layer.op.window.axes.size();
    source.steps = {strides[0], strides[1], axes == 2 ? strides[2] : 0, strides[axes + 1]};
  } else {
    const Runs x = input_pixels(layer, steps);
    const ptrdiff_t row = x.stride * static_cast<ptrdiff_t>(geometry.columns.input);
    source.tensor = x;
    source.steps = {row * static_cast<ptrdiff_t>(geometry.rows.input), 1, row, x.stride};
  }
  return readable_image(source, geometry, wanted, steps);
}

InputImage readable_image(InputImage::Source source, const Geometry& geometry, DType wanted,
                          Emission& steps) {
  // A block has a few rows, or a few hundred pixels of one, and converts all between its taps.
  constexpr size_t most_skipped_rows = 16;
  constexpr size_t most_skipped_columns = 512;
  const auto skipped = [](const ir::PlacedAxis& axis) {
    return (axis.size - 1) * (axis.dilation - 1);
  };
  if (source.type != wanted && (skipped(geometry.rows) > most_skipped_rows ||
                                skipped(geometry.columns) > most_skipped_columns)) {
    source = converted_whole(source, geometry.images, geometry.rows.input, wanted, steps);
  }
  return {source, wanted, steps.isa()};
}

Outputs::Outputs(const Layer& layer, Emission& steps, Result result)
    : bias_(steps.dense_input(layer.input(Convolution::Bias))),
      slopes_(steps.dense_input(layer.slopes)),
      residual_(steps.input_runs(layer.residual, pixel_order(layer, steps))),
      residual_channels_(is_padded(layer) ? steps.shape(layer.residual)[1] : SIZE_MAX),
      out_(result == Result::None
               ? Runs()
               : steps.output_runs(
                     layer.result, pixel_order(layer, steps), 1,
                     {result == Result::Apart || is_padded(layer) ? ir::absent : layer.residual})),
      epilogue_(simplified(layer.op.epilogue, residual_.slot != nullptr)),
      residual_type_(type_of(layer.input(Convolution::Residual), steps)),
      type_(type_of(layer.node.output(), steps)),
      widen_(steps.isa(), residual_type_, DType::F32),
      narrow_(steps.isa(), DType::F32, type_) {}

const float* Outputs::bias(size_t channel) const {
  return bias_.slot == nullptr ? nullptr : bias_.data() + channel;
}

size_t Outputs::scratch_bytes(size_t rows, size_t columns, size_t width, size_t channels) const {
  const size_t pixels = (rows - 1) * width + std::min(columns, width);
  return widen_ || narrow_ ? checked_multiply(pixels, channels * sizeof(float)) : 0;
}

kernels::Destination Outputs::open(const Geometry& geometry, const Block& block,
                                   std::byte* scratch) const {
  const auto stride = static_cast<ptrdiff_t>(block.channels.size());
  const auto floats = [&](const Runs& tensor, DType type) {
    if (type == DType::F32) {
      return reinterpret_cast<float*>(address(tensor, type, geometry, block, 0));
    }
    const size_t corner = block.rows.first * geometry.columns.output + block.columns.first;
    return reinterpret_cast<float*>(scratch) - static_cast<ptrdiff_t>(corner) * stride;
  };
  if (widen_) {
    for_each_staged_row(geometry, block, scratch, [&](size_t pixel, Conversion::Rows staged) {
      widen_({address(residual_, residual_type_, geometry, block, pixel), residual_.stride}, staged,
             block.columns.size(), block.channels.size());
    });
  }
  const size_t channel = block.channels.first;
  return {.out = out_.slot == nullptr ? nullptr : floats(out_, type_),
          .out_stride = narrow_ ? stride : out_.stride,
          .residual = residual_.slot == nullptr ? nullptr : floats(residual_, residual_type_),
          .residual_stride = widen_ ? stride : residual_.stride,
          .epilogue = epilogue_,
          .slopes = slopes_.slot == nullptr ? nullptr : slopes_.data() + channel,
          .residual_channels = residual_channels_ - std::min(residual_channels_, channel)};
}

void Outputs::close(const Geometry& geometry, const Block& block, std::byte* scratch) const {
  if (narrow_) {
    for_each_staged_row(geometry, block, scratch, [&](size_t pixel, Conversion::Rows staged) {
      narrow_(staged, {address(out_, type_, geometry, block, pixel), out_.stride},
              block.columns.size(), block.channels.size());
    });
  }
}

}  // namespace idaten::lowering::convolution
